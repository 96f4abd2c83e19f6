"""Gives each agent a child of a per-agent schedule's job, in resumable pages."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from routines.definitions.local_slots import due_agents
from routines.definitions.owed_agents import PAGE, candidates, is_gone, supplied_agents
from routines.definitions.registry import System
from routines.errors import PermanentError
from routines.model.batches import batched
from routines.model.checks import error_text
from routines.model.states import Kind, State
from routines.publish.routing import Routes
from routines.publish.sender import BrokerUnavailable, Outgoing, Sender
from routines.schedule.offset import stable_offset
from routines.signals import logger
from routines.worker.attempt import Attempt, Superseded


def fan_out(attempt: Attempt, sender: Sender, system: System) -> None:
    cursor = attempt.record.get("cursor")
    try:
        supplied = supplied_agents(system)
        pages = _agent_pages(attempt, supplied, cursor)
    except Exception as error:
        if cursor is not None:
            raise  # Some agents have their jobs, so the rest deserve another attempt.
        logger.exception("The agent source of %s failed", attempt.job.routine)
        attempt.note().keep_traceback(error)
        attempt.finish(State.REJECTED, reason=f"the agent source failed: {error_text(error)}")
        return
    for page in pages:
        if agents := _due(attempt, page):
            _create_children(attempt, sender, system, agents, supplied)
            cursor = next(reversed(agents))
    if cursor is None and "retry_of" in attempt.record:
        attempt.finish(State.SKIPPED, reason="no agent was left to retry")
    elif cursor is None and "zones" in attempt.record:
        attempt.finish(State.SKIPPED, reason="no active agent is in its zones")
    elif cursor is None:
        attempt.finish(State.REJECTED, reason="no active agent")
    else:
        attempt.finish(State.FANNED)


def _agent_pages(attempt: Attempt, supplied: set[str] | None, after: str | None) -> Iterable[list[str]]:
    """Return the agents in order, from the one after `after`."""
    if original := attempt.record.get("retry_of"):
        agents = candidates(attempt.store, original, supplied)
    elif supplied is None:
        stored, zones, definition = attempt.store.agents, attempt.record.get("zones"), attempt.definition
        # Agents with no zone are in no index, so a slot of the schedule's own zone looks at every agent.
        if not zones or not definition or definition.recurrence.zone in zones:
            return stored.active_pages(after, PAGE)
        return map(stored.active, batched(stored.ever_in(zones, after), PAGE))
    else:
        agents = sorted(supplied)
    return batched((agent for agent in agents if after is None or agent > after), PAGE)


def _due(attempt: Attempt, agents: list[str]) -> dict[str, str | None]:
    if "retry_of" in attempt.record or attempt.definition is None:
        return dict.fromkeys(agents)
    return attempt.with_retries(
        due_agents, attempt.store, attempt.record, attempt.definition.recurrence, agents
    )


def _create_children(
    attempt: Attempt,
    sender: Sender,
    system: System,
    agents: Mapping[str, str | None],
    supplied: set[str] | None,
) -> None:
    routine, definition, routes = attempt.job.routine, attempt.definition, Routes(attempt.catalog.app)
    if definition is None:
        raise PermanentError(f"the stored entry of {routine} cannot be read")
    spread = 0 if "trigger" in attempt.record else system.spread
    rows = [
        (
            agent,
            str(routes.of(Kind.AGENT, routine, definition, agent)),
            spread and stable_offset(f"{routine}\t{agent}", spread),
            is_gone(agent, supplied),
            reason or False,
        )
        for agent, reason in agents.items()
    ]
    ready = attempt.with_retries(
        attempt.store.jobs.fan_out, attempt.id, attempt.token, rows, stored_agents=system.agents is None
    )
    if ready is None:
        raise Superseded
    with suppress(BrokerUnavailable):  # They are recorded as unsent, so a beat will send them.
        sender.send([Outgoing(id, Kind.AGENT, routine, definition, agent) for id, agent in ready])
