"""The library's Celery tasks. All four start a job, run its body, and record how it ended."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from threading import Timer
from typing import Any

from celery import Task
from celery.exceptions import Ignore, Retry

from routines.definitions.catalog import Catalog
from routines.definitions.wrappers import OnError, around_job, job_tags
from routines.errors import PermanentError, RetryAfter
from routines.model import names
from routines.publish.sender import Sender
from routines.signals import logger
from routines.store import Store
from routines.worker.attempt import Attempt, Superseded
from routines.worker.backlog import drain_backlog
from routines.worker.flow import run_flow
from routines.worker.guard import start_attempt
from routines.worker.header import Header, read_header
from routines.worker.job import running
from routines.worker.system import run_system_job

_PACK_PATIENCE = 1.0  # Seconds after which the rest of a pack goes back to the beats.


def add_tasks(store: Store, catalog: Catalog, sender: Sender, run_now: Callable[[str], object]) -> None:
    def add(task_name: str, prefix: str | None) -> None:
        def task(self: Task, name: str = "", /, **described: Any) -> None:
            header = read_header(store, vars(self.request))
            if header and not header.is_plain:
                _run_message(store, catalog, sender, self, header, described.get("jobs"))
            elif prefix and name:
                run_now(prefix + name)  # Called as a plain task, with a flow's or a schedule's name.
            else:
                raise PermanentError(f"{task_name} was sent by another namespace, or with no name to run")

        task.__name__ = task_name.rpartition(".")[2]
        options = {"ignore_result": True, "acks_late": False, "throws": (PermanentError, RetryAfter)}
        # Retries belong to the job's record, whatever the app's base class asks for.
        catalog.app.task(
            task, name=task_name, bind=True, shared=False, typing=False, autoretry_for=(), **options
        )

    add(names.RUN_FLOW, names.FLOW)
    add(names.DISPATCH_SYSTEM_TASK, names.SYSTEM)
    add(names.RUN_SYSTEM_TASK, None)
    add(names.DRAIN_BACKLOG, None)


def run_attempt(attempt: Attempt, sender: Sender) -> None:
    """Run the job's body. An error is recorded, and Celery is told of it as a failure or as a retry."""
    job = attempt.job
    token = running.set(job)
    try:
        with around_job(attempt.catalog.job_wrappers, job.routine, job_tags(attempt.record)) as on_error:
            _run_body(attempt, sender, on_error)
    finally:
        running.reset(token)


def _run_body(attempt: Attempt, sender: Sender, on_error: OnError) -> None:
    try:
        match attempt.record["kind"]:
            case "flow":
                run_flow(attempt)
            case "pass":
                drain_backlog(attempt, on_error)
            case _:
                run_system_job(attempt, sender)
    except Superseded:
        logger.info("Job %s was cancelled or superseded, so this attempt stops", attempt.id)
    except BaseException as error:  # gevent's time limit is no Exception.
        delay = attempt.fail(error)
        on_error(error, is_final=delay is None)
        if delay is None or not isinstance(error, Exception):
            raise
        logger.warning("Job %s of %s will be tried again", attempt.id, attempt.job.routine, exc_info=True)
        raise Retry(exc=error, when=delay / 1000) from error  # It sends nothing: a beat will.


def _run_message(
    store: Store,
    catalog: Catalog,
    sender: Sender,
    task: Task,
    header: Header,
    pack: list[str] | None,
) -> None:
    request = vars(task.request)
    if pack is None:
        attempt = start_attempt(store, catalog, task, header, request)
        if attempt is None:
            raise Ignore
        run_attempt(attempt, sender)
        return
    remaining = deque(pack)

    def hand_back() -> None:
        Attempt.with_retries(store.jobs.put_back, list(_drain(remaining)))

    # A timer, so that a slow agent delays the rest of its pack by a second rather than by its whole run.
    timer = Timer(_PACK_PATIENCE, hand_back)
    timer.daemon = True
    timer.start()
    for id in _drain(remaining):
        try:
            if attempt := start_attempt(store, catalog, task, header._replace(job_id=id), request):
                run_attempt(attempt, sender)
        except Retry:
            continue
        except Exception:
            logger.exception("Job %s of %s failed", id, header.routine)
    timer.cancel()


def _drain(ids: deque[str]) -> Iterator[str]:
    """Two threads may drain at once, and each id goes to one of them."""
    with suppress(IndexError):
        while True:
            yield ids.popleft()
