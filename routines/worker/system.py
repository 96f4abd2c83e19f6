"""Runs a system schedule's job: its function, or a fan-out to the agents in resumable pages."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from routines.definitions.registry import System
from routines.errors import InvalidInput
from routines.model import names
from routines.model.checks import check_id, error_text
from routines.model.states import UNFINISHED, State
from routines.publish.sender import BrokerUnavailable, Outgoing, Sender
from routines.schedule.offset import stable_offset
from routines.signals import logger
from routines.worker.attempt import Attempt, Superseded

_PAGE = 500


def run_system_job(attempt: Attempt, sender: Sender) -> None:
    name = attempt.job.routine.removeprefix(names.SYSTEM)
    system = attempt.catalog.registry.systems.get(name)
    is_tick = attempt.record["kind"] == "system"
    if system is None:
        attempt.wait_for_other_worker(f"unknown task: no worker has the system schedule {name!r}")
    elif is_tick and "trigger" not in attempt.record and not attempt.catalog.is_enabled(system):
        attempt.finish(State.SKIPPED, reason="disabled")
    elif is_tick and system.per_agent:
        _fan_out(attempt, sender, system)
    elif _has_agent_left(attempt, system):
        attempt.finish(State.SKIPPED, reason="inactive")
    else:
        system.function(attempt.job)
        attempt.finish(State.SUCCEEDED)


def _has_agent_left(attempt: Attempt, system: System) -> bool:
    """Say whether the agent was switched off or deleted while its job waited for the spread or a retry."""
    job, record = attempt.job, attempt.record
    if not job.agent or system.agents or "trigger" in record or not ("delay" in record or job.attempt > 1):
        return False
    (agent,) = attempt.with_retries(attempt.store.agents.read, [job.agent])
    return not (agent and agent[0])


def _fan_out(attempt: Attempt, sender: Sender, system: System) -> None:
    cursor = attempt.record.get("cursor")
    try:
        pages = _agent_pages(attempt, system, cursor)
    except Exception as error:
        if cursor is not None:
            raise  # Some agents have their jobs, so the rest deserve another attempt.
        logger.exception("The agent source of %s failed", attempt.job.routine)
        attempt.finish(State.REJECTED, reason=f"the agent source failed: {error_text(error)}")
        return
    for agents in pages:
        if agents:
            _create_children(attempt, sender, system, agents)
            cursor = agents[-1]
    if cursor is None:
        attempt.finish(State.REJECTED, reason="no active agent")
    else:
        attempt.finish(State.FANNED)


def _agent_pages(attempt: Attempt, system: System, after: str | None) -> Iterable[list[str]]:
    """Return the agents in order, from the one after `after`."""
    store = attempt.store
    if original := attempt.record.get("retry_of"):
        pages = store.history.children(original, after=after)
        done = ("succeeded", "skipped", *UNFINISHED)
        return ([child["agent"] for child in page if child["state"] not in done] for page in pages)
    if system.agents is None:
        return store.agents.active_pages(after, _PAGE)
    agents = sorted({agent for agent in _valid_ids(system.agents()) if after is None or agent > after})
    return (agents[start : start + _PAGE] for start in range(0, len(agents), _PAGE))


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


def _create_children(attempt: Attempt, sender: Sender, system: System, agents: list[str]) -> None:
    routine, store = attempt.job.routine, attempt.store
    spread = 0 if "trigger" in attempt.record else system.spread
    by_id = {names.derived_id(f"{attempt.id}\t{agent}"): agent for agent in agents}
    rows = [
        (id, agent, spread and stable_offset(f"{routine}\t{agent}", spread)) for id, agent in by_id.items()
    ]
    ready = attempt.with_retries(store.jobs.fan_out, attempt.id, attempt.token, rows, attempt.policy.overlap)
    if ready is None:
        raise Superseded
    with suppress(BrokerUnavailable):  # They are recorded as unsent, so a beat will send them.
        sender.send([Outgoing(id, "agent", routine, attempt.definition, by_id[id]) for id in ready])
