"""Gives each agent a child of a per-agent schedule's job, in resumable pages."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from routines.definitions.registry import System
from routines.errors import InvalidInput, PermanentError
from routines.model.checks import check_id, error_text
from routines.model.states import UNFINISHED, Kind, State
from routines.publish.routing import Routes
from routines.publish.sender import BrokerUnavailable, Outgoing, Sender
from routines.schedule.offset import stable_offset
from routines.signals import logger
from routines.worker.attempt import Attempt, Superseded

_PAGE = 500


def fan_out(attempt: Attempt, sender: Sender, system: System) -> None:
    cursor = attempt.record.get("cursor")
    try:
        pages = _agent_pages(attempt, system, cursor)
    except Exception as error:
        if cursor is not None:
            raise  # Some agents have their jobs, so the rest deserve another attempt.
        logger.exception("The agent source of %s failed", attempt.job.routine)
        attempt.note().keep_traceback(error)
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
    routine, definition, routes = attempt.job.routine, attempt.definition, Routes(attempt.catalog.app)
    if definition is None:
        raise PermanentError(f"the stored entry of {routine} cannot be read")
    spread = 0 if "trigger" in attempt.record else system.spread
    rows = [
        (
            agent,
            str(routes.of(Kind.AGENT, routine, definition, agent)),
            spread and stable_offset(f"{routine}\t{agent}", spread),
        )
        for agent in agents
    ]
    ready = attempt.with_retries(
        attempt.store.jobs.fan_out, attempt.id, attempt.token, rows, stored_agents=system.agents is None
    )
    if ready is None:
        raise Superseded
    with suppress(BrokerUnavailable):  # They are recorded as unsent, so a beat will send them.
        sender.send([Outgoing(id, Kind.AGENT, routine, definition, agent) for id, agent in ready])
