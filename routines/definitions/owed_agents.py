"""The agents that a fan-out and its retries have yet to serve."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from routines.definitions.local_slots import due_agents
from routines.definitions.registry import System
from routines.errors import Conflict, InvalidInput
from routines.model.batches import batched
from routines.model.checks import check_id
from routines.model.states import State, Trigger
from routines.model.stored_job import StoredJob
from routines.schedule.values import LAST_MOMENT
from routines.signals import logger
from routines.store import Store

PAGE = 500
OWED = ""  # Where others have their reason for being left out.


def supplied_agents(system: System | None) -> set[str] | None:
    """Call a schedule's `agents=` function. Return None if its agents are the store's."""
    return set(_valid_ids(system.agents())) if system and system.agents else None


def _valid_ids(agents: Iterable[object]) -> Iterator[str]:
    if isinstance(agents, str):
        raise TypeError("it must return the agents' ids, not one string")
    for agent in agents:
        id = agent.get("id") if isinstance(agent, Mapping) else getattr(agent, "id", agent)
        try:
            # Keys such as UUIDs have a text of their own. A row or a plain object has only a repr.
            yield check_id("agent", id if type(id).__str__ is object.__str__ else str(id))
        except InvalidInput as error:
            logger.error("An agent is left out: %s", error)


def goes_by_its_slot(fan_out: StoredJob) -> bool:
    """Whether it is for the agents that were active at its slot, however late it runs.

    Otherwise it is for those that are active now, as a slot from before the schedule was nobody's.
    """
    return fan_out.get("trigger") in (None, Trigger.BACKFILL) and fan_out["slot"] > fan_out.get("gen", 0)


def latecomers(store: Store, fan_out: StoredJob) -> set[str]:
    """Return the stored agents that were added or switched on too late for a fan-out."""
    if not goes_by_its_slot(fan_out):
        return set()
    # What a source's first sync brings is only new to the store.
    sources = [source for source in store.sources.stored().values() if source.of == "agents"]
    after = max([fan_out["slot"], *(source.report.get("first_synced", 0) for source in sources)])
    joined = store.agents.joined_between(after, LAST_MOMENT)
    return {agent for agent, tenure in joined.items() if not tenure.covers(fan_out["slot"])}


def candidates(store: Store, id: str, supplied: set[str] | None) -> list[str]:
    """Return, in order, the agents that this fan-out or one that it retries failed or never reached.

    Some may have been served since. Raises `Conflict` if too few records are left to tell.
    """
    runs = store.history.read([id])
    while runs and "retry_of" in runs[-1] and (earlier := store.history.read([runs[-1]["retry_of"]])):
        runs += earlier
    agents: set[str] = set()
    broke_off = bool(runs) and "retry_of" not in runs[-1] and "listed_by" not in runs[-1]
    for run in runs:
        on_record = 0
        for page in store.history.children(run["id"]):
            on_record += len(page)
            agents.update(child["agent"] for child in page if child["state"] != State.SUCCEEDED)
        is_needed = broke_off or (run is runs[0] and run["state"] != State.SUCCEEDED)
        if is_needed and on_record < sum(run.get("children", {}).values()):
            raise Conflict(
                "id: retention has deleted some of its agents' records; run it for each that failed"
            )
    if broke_off:
        cursor = runs[-1].get("cursor")
        if supplied is None:
            pages, late = store.agents.active_pages(cursor, PAGE), latecomers(store, runs[-1])
            rest = [agent for page in pages for agent in page if agent not in late]
        else:
            rest = [agent for agent in supplied if cursor is None or agent > cursor]
        if entry := store.timers.entry(runs[-1]["routine"]):
            due = due_agents(store, runs[-1], entry.definition.recurrence, rest)
            agents.update(agent for agent, reason in due.items() if not reason)
    return sorted(agents)


def weigh(store: Store, id: str, supplied: set[str] | None, *, stored_agents: bool) -> Counter[str]:
    """Count the `candidates` by why a retry would leave them out, or as `OWED`."""
    rows = [(agent, is_gone(agent, supplied)) for agent in candidates(store, id, supplied)]
    reasons: Counter[str] = Counter()
    for page in batched(rows, PAGE):
        reasons.update(store.launches.weigh_agents(id, page, stored_agents=stored_agents))
    del reasons["skipped"]
    return reasons


def is_gone(agent: str, supplied: set[str] | None) -> bool:
    return supplied is not None and agent not in supplied
