"""Runs one attempt's body, and records whatever it raises."""

import asyncio

from celery.exceptions import Retry

from routines.definitions.wrappers import OnError, around_job, job_tags
from routines.model.checks import as_label
from routines.model.masking import mask_text, secrets_in
from routines.model.outcomes import SNOOZED, Skip, Snooze
from routines.model.states import Kind, State
from routines.publish.sender import Sender
from routines.signals import logger
from routines.worker.attempt import Attempt, Superseded
from routines.worker.backlog import drain_backlog
from routines.worker.flow import is_async_flow, run_flow, run_item
from routines.worker.job import running
from routines.worker.system import run_system_job


def is_async_job(attempt: Attempt) -> bool:
    registry, kind, routine = attempt.catalog.registry, attempt.record["kind"], attempt.job.routine
    if kind == Kind.FLOW:
        return is_async_flow(attempt)
    if kind == Kind.ITEM:
        step = registry.steps.get(attempt.record["step"])
        return bool(step and step.is_async)
    if kind == Kind.PASS:
        backlog = registry.backlog_of(routine)
        return bool(backlog and backlog.is_async)
    system = registry.system_of(routine)
    return bool(system and system.is_async and not (kind == Kind.SYSTEM and system.per_agent))


async def run_attempt(attempt: Attempt, sender: Sender) -> None:
    """An error is recorded, and then raised for Celery as a failure or as a retry."""
    job, wrappers = attempt.job, attempt.catalog.job_wrappers
    token = running.set(job)
    try:
        if wrappers := [wrapper for wrapper in wrappers if wrapper.applies]:
            with around_job(wrappers, job.routine, job_tags(attempt.record)) as on_error:
                await _run_body(attempt, sender, on_error)
        else:
            await _run_body(attempt, sender, _ignore)
    finally:
        running.reset(token)


async def _run_body(attempt: Attempt, sender: Sender, on_error: OnError) -> None:
    try:
        try:
            attempt.begin()
            match attempt.record["kind"]:
                case Kind.FLOW:
                    await run_flow(attempt)
                case Kind.ITEM:
                    await run_item(attempt)
                case Kind.PASS:
                    await drain_backlog(attempt, on_error)
                case _:
                    await run_system_job(attempt, sender)
        except asyncio.CancelledError as cancel:  # Its traceback shows where the job was.
            raise attempt.interruption or RuntimeError("it was cancelled from within") from cancel
    except Superseded:
        logger.info("Job %s was cancelled or superseded, so this attempt stops", attempt.id)
        attempt.give_back()
    except Skip as skip:
        reason = mask_text(str(skip), secrets_in(attempt.parameters))  # Whole, as a cut could halve a secret.
        attempt.finish(State.SKIPPED, reason=as_label(reason))
    except Snooze as snooze:
        attempt.finish(State.WAITING, reason=SNOOZED, delay=snooze.delay, is_uncharged=True)
    except BaseException as error:  # gevent's time limit is no Exception.
        if attempt.is_bystander(error):
            attempt.give_back(pack_limit=attempt.company // 2)
            if attempt.is_async:
                return
            raise
        delay = attempt.fail(error)
        on_error(error, is_final=delay is None)
        if delay is None or not isinstance(error, Exception):
            raise
        logger.warning("Job %s of %s will be tried again", attempt.id, attempt.job.routine, exc_info=True)
        raise Retry(exc=error, when=delay / 1000) from error  # It sends nothing: a beat will.


def _ignore(error: BaseException, *, is_final: bool) -> None:
    pass
