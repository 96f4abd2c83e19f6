"""The library's Celery tasks. All four start a job, run its body, and record how it ended."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from celery import Task
from celery.exceptions import Ignore

from routines.definitions.catalog import Catalog
from routines.errors import PermanentError, RetryAfter
from routines.model import names
from routines.publish.sender import Sender
from routines.store import Store
from routines.store.jobs import Message
from routines.store.lua_source import lua_source
from routines.worker.guard import new_token, start_attempt
from routines.worker.header import Header, read_header
from routines.worker.loop import run_here
from routines.worker.other_tasks import queue_of
from routines.worker.pack import Pack
from routines.worker.running import is_async_job, run_attempt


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


def prepare_for_jobs() -> None:
    """Do before the pool forks what each of its processes would otherwise do during its first jobs."""
    import_module("routines.publish.batch")
    for script in (
        "start",
        "finish",
        "exchange_jobs",
        "list_agents",
        "save_items",
        "make_children",
        "sent",
        "checkpoint",
        "save_notes",
    ):
        lua_source(script)


def _run_message(
    store: Store,
    catalog: Catalog,
    sender: Sender,
    task: Task,
    header: Header,
    pack: list[str] | None,
) -> None:
    request = vars(task.request)
    message: Message = {
        "token": new_token(),
        "kind": header.kind,
        "routine": header.routine,
        "retries": 0,
        "worker": request.get("hostname") or "",
        "queue": queue_of(request),
        "pack": pack[0] if pack else header.job_id,
    }
    time_limit = (request.get("timelimit") or (None, None))[1]
    if pack:
        Pack(store, catalog, sender, message, time_limit).run(pack)
    elif not (attempt := start_attempt(store, catalog, task, header, request)):
        raise Ignore
    elif is_async_job(attempt):
        Pack(store, catalog, sender, message | {"token": attempt.token}, time_limit).run_single(attempt)
    else:
        run_here(run_attempt(attempt, sender))
