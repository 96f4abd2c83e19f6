"""Runs a system schedule's job: its function, or a fan-out to the agents."""

from collections.abc import Callable

from routines.definitions.registry import System
from routines.model import names
from routines.model.states import Kind, State
from routines.publish.sender import Sender
from routines.worker.attempt import Attempt
from routines.worker.fan_out import fan_out
from routines.worker.sync import run_sync


async def run_system_job(attempt: Attempt, sender: Sender) -> None:
    name = attempt.job.routine.removeprefix(names.SYSTEM)
    system = attempt.catalog.registry.systems.get(name)
    is_tick = attempt.record["kind"] == Kind.SYSTEM
    if system is None:
        attempt.wait_for_other_worker(f"unknown task: no worker has the system schedule {name!r}")
    elif "owes_then" in attempt.record:
        if system.then:
            await _run(attempt, system.then)
        else:
            attempt.wait_for_other_worker(f"unknown task: no worker has the `then` function of {name!r}")
    elif (
        is_tick
        and "trigger" not in attempt.record
        and not await attempt.call(attempt.catalog.is_enabled, system)
    ):
        attempt.finish(State.SKIPPED, reason="disabled")
    elif system.source:
        run_sync(attempt, system.source)
    elif is_tick and system.per_agent:
        fan_out(attempt, sender, system)
    elif reason := await _why_agent_has_left(attempt, system):
        attempt.finish(State.SKIPPED, reason=reason)
    else:
        await _run(attempt, system.function)


async def _run(attempt: Attempt, function: Callable[..., object]) -> None:
    if (result := await attempt.call(function, attempt.job)) is not None:
        attempt.note().keep_result(result)
    attempt.succeed()


async def _why_agent_has_left(attempt: Attempt, system: System) -> str | None:
    """Say if the agent was switched off or retired while its job waited for the spread or a retry."""
    job, record = attempt.job, attempt.record
    if not job.agent or system.agents or "trigger" in record or not ("delay" in record or job.attempt > 1):
        return None
    present = await attempt.ask(attempt.store.agents.presence, [job.agent])
    return names.SWITCHED_OFF if not present else None if present[job.agent] else names.RETIRED
