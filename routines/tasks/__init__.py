"""The library's Celery tasks. All four claim a job, run its body, and record how it ended."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Timer
from typing import TYPE_CHECKING, Any

from celery import Task
from celery.exceptions import Ignore

from routines import names
from routines.errors import PermanentError, RetryAfter
from routines.jobs.attempt import Attempt, Superseded
from routines.jobs.guard import claim_for, job_header, job_id_of
from routines.jobs.job import running
from routines.signals import logger
from routines.tasks.backlog import drain_backlog
from routines.tasks.flow import run_flow
from routines.tasks.system import run_system_job

if TYPE_CHECKING:
    from routines.core import Core

_BODIES: dict[str, Callable[[Attempt], None]] = {
    "flow": run_flow,
    "system": run_system_job,
    "agent": run_system_job,
    "pass": drain_backlog,
}
_PACK_PATIENCE = 1.0  # Seconds after which the rest of a pack goes back to the beats.


def add_tasks(core: "Core", run_now: Callable[[str], object]) -> None:
    def add(task_name: str, prefix: str | None) -> None:
        def task(self: Task, name: str = "", /, **described: Any) -> None:
            header = job_header(core, self.request.headers)
            if header and header[0] in _BODIES:
                _run_message(core, self, *header, described.get("jobs"))
            elif prefix and name:
                run_now(prefix + name)  # Called as a plain task, with a flow's or a schedule's name.
            else:
                raise PermanentError(f"{task_name} was sent by another namespace, or with no name to run")

        task.__name__ = task_name.rpartition(".")[2]
        options = {"ignore_result": True, "acks_late": False, "throws": (PermanentError, RetryAfter)}
        # Retries belong to the job's record, whatever the app's base class asks for.
        core.app.task(
            task, name=task_name, bind=True, shared=False, typing=False, autoretry_for=(), **options
        )

    add(names.RUN_FLOW, names.FLOW)
    add(names.DISPATCH_SYSTEM_TASK, names.SYSTEM)
    add(names.RUN_SYSTEM_TASK, None)
    add(names.DRAIN_BACKLOG, None)


def run_attempt(attempt: Attempt) -> None:
    """Run the job's body. An error is recorded, and raised again for Celery's log and Flower."""
    token = running.set(attempt.job)
    try:
        _BODIES[attempt.record["kind"]](attempt)
    except Superseded:
        logger.info("Job %s was cancelled or superseded, so this attempt stops", attempt.id)
    except BaseException as error:  # gevent's time limit is no Exception.
        attempt.fail(error)
        raise
    finally:
        running.reset(token)


def _run_message(core: "Core", task: Task, kind: str, routine: str, pack: list[str] | None) -> None:
    if pack is None:
        attempt = claim_for(core, task, job_id_of(task.request, task.request.headers), kind, routine)
        if attempt is None:
            raise Ignore
        run_attempt(attempt)
        return
    remaining = deque(pack)

    def hand_back() -> None:
        Attempt.patiently(core.store.jobs.put_back, list(_drain(remaining)))

    # A timer, so that a slow agent delays the rest of its pack by a second rather than by its whole run.
    timer = Timer(_PACK_PATIENCE, hand_back)
    timer.daemon = True
    timer.start()
    for id in _drain(remaining):
        try:
            if attempt := claim_for(core, task, id, kind, routine):
                run_attempt(attempt)
        except Exception:
            logger.exception("Job %s of %s failed", id, routine)
    timer.cancel()


def _drain(ids: deque[str]) -> Iterator[str]:
    """Two threads may drain at once, and each id goes to one of them."""
    with suppress(IndexError):
        while True:
            yield ids.popleft()
