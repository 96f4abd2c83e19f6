"""Makes the messages of one batch of jobs, by Celery's own calls."""

from collections.abc import Mapping
from contextlib import nullcontext
from inspect import unwrap
from typing import TYPE_CHECKING, Any, NamedTuple

from celery import Task
from celery.beat import ScheduleEntry

from routines.celery_internals.publishing import stop_subscribing_to_results
from routines.celery_internals.receivers import muted
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import read_options
from routines.model import names
from routines.model.checks import from_json
from routines.model.states import Kind
from routines.publish.bulk import NAME_HEADER, BulkWriter, Call
from routines.publish.celery_schedules import celery_schedule
from routines.publish.hooks import PUBLISH_SIGNALS, STOCK, STOCK_OR_SENTRY, runs_only
from routines.publish.outbox import SENTRY_SWITCH, Delivery, Outbox
from routines.schedule.policy import Policy

if TYPE_CHECKING:
    from routines.publish.sender import EntryScheduler, Outgoing

_HARD_LIMIT_GRACE = 10
_SHADOWS: dict[str, str] = {Kind.FLOW: "flow", Kind.ITEM: "flow-item"}


class _Target(NamedTuple):
    task: str
    options: Mapping[str, Any]
    acks_late: bool
    bulk: BulkWriter
    may_keep_settings: bool


class Batch:
    """With a `scheduler`, entries of `beat_schedule` pass through it, and so do all jobs if it is hooked."""

    def __init__(
        self, catalog: Catalog, namespace: str, outbox: Outbox, scheduler: "EntryScheduler | None"
    ) -> None:
        self._catalog = catalog
        self._app = catalog.app
        self._namespace = namespace
        self._outbox = outbox
        self._scheduler = scheduler
        self._is_hooked = bool(scheduler and not scheduler.runs_only(STOCK))
        self._targets: dict[tuple[Any, ...], _Target] = {}
        self._keeps_settings: dict[str, bool] = {}  # By task.
        self._now = self._app.now()
        if scheduler:  # Each thread has a backend of its own.
            stop_subscribing_to_results(self._app)

    def publish(self, job: "Outgoing", ids: list[str]) -> tuple[Delivery | None, bool]:
        """Publish one message for the jobs `ids`. Return how it went, and whether its task is `acks_late`.

        The first is None if the task's own `apply_async` went round the outbox. It raises what Celery does.
        """
        id, kind, routine, definition, agent, retries = job[:6]
        args: Any = ()
        is_named = False
        if kind in (Kind.TASK, Kind.CALL) and definition:
            # django-celery-beat's rows each have a header with their name, and can share all else.
            shared = definition.options.replace(f'"{NAME_HEADER}":"{routine}"', f'"{NAME_HEADER}":""')
            is_named = shared.count(NAME_HEADER) == 1 and shared != definition.options
            key: tuple[Any, ...] = (
                definition.task,
                shared if is_named else definition.options,
                retries,
                is_named,
            )
            args = from_json(definition.args) if definition.args else ()
            kwargs = from_json(definition.kwargs) if definition.kwargs else {}
        elif kind == Kind.BEAT:
            key = (kind, routine, retries)
            args, kwargs = job.arguments or self._catalog.beat_schedule[0][routine].arguments()
        else:
            timing = (definition.options, definition.policy.timeout, job.is_async) if definition else ()
            key = (kind, "" if kind == Kind.FLOW else routine, retries, *timing)
            kwargs = {"routine": routine, "agent": agent} if agent else {"routine": routine}
            if len(ids) > 1:
                id, kwargs = names.pack_id(ids[0]), kwargs | {"jobs": ids}
        target = self._targets.get(key) or self._targets.setdefault(key, self._target(job))
        # The header names the job, as a task's own `apply_async` may choose another task id.
        call = Call(id, args, kwargs, [self._namespace, kind, routine, id], routine if is_named else None)
        self._outbox.delivery = None
        self._outbox.settings.keep_at_hand(target.may_keep_settings)
        if job.headers or job.revision:
            self._send_with_headers(job, target, call)
        elif self._scheduler and (kind == Kind.BEAT or (self._is_hooked and kind != Kind.CALL)):
            self._scheduler.send_entry(self._entry(job, target, call), self._outbox)
        elif not target.bulk.write(call):
            options = _options(target, call) | {"producer": self._outbox}
            if task := self._app.tasks.get(target.task):
                task.apply_async(args, kwargs, **options)
            else:
                self._app.send_task(target.task, args, kwargs, **options)
            target.bulk.learn(call)
        return self._outbox.delivery, target.acks_late

    def _send_with_headers(self, job: "Outgoing", target: _Target, call: Call) -> None:
        """Hooks that have had their say where the job was enqueued are not asked again."""
        options, task = _options(target, call) | {"producer": self._outbox}, self._app.tasks.get(target.task)
        revision = {names.REVISION_HEADER: job.revision} if job.revision else {}
        self._outbox.last_word = from_json(job.headers or "{}") | revision
        if job.headers:
            options["headers"][SENTRY_SWITCH] = False
        try:
            with muted(*PUBLISH_SIGNALS) if job.headers else nullcontext():
                if not task:
                    self._app.send_task(target.task, call.args, call.kwargs, **options)
                else:
                    apply_async = unwrap(Task.apply_async) if job.headers else type(task).apply_async
                    apply_async(task, call.args, call.kwargs, **options)
        finally:
            self._outbox.last_word = {}

    def _entry(self, job: "Outgoing", target: _Target, call: Call) -> ScheduleEntry:
        # The library's own jobs have no schedule here: their task's success is not the job's.
        name, schedule = job.routine, None
        if job.kind == Kind.BEAT:
            entry = self._catalog.beat_schedule[0][job.routine]
            name, schedule = entry.name, entry.schedule
        elif job.kind == Kind.TASK and job.definition:
            schedule = celery_schedule(self._app, job.definition.recurrence)
        if job.definition and job.definition.policy.sentry_monitor:
            schedule = None  # It has its own check-ins, so `monitor_beat_tasks` is to make none.
        return ScheduleEntry(
            name,
            target.task,
            last_run_at=self._now,
            schedule=schedule,
            args=call.args,
            kwargs=call.kwargs,
            options=_options(target, call),
            app=self._app,
        )

    def _target(self, job: "Outgoing") -> _Target:
        if job.kind in (Kind.TASK, Kind.CALL) and job.definition:
            name, options = job.definition.task, dict(read_options(job.definition.options))
        elif job.kind == Kind.BEAT:
            entry = self._catalog.beat_schedule[0][job.routine]
            name, options = entry.definition.task, dict(entry.given.get("options") or {})
        else:
            name, options = names.LIBRARY_TASKS[job.kind], self._library_options(job)
        if job.retries:
            options["retries"] = job.retries
        if self._app.current_worker_task:  # It would keep every result, and a fan-out has many.
            options["add_to_parent"] = False
        task = self._app.tasks.get(name)
        acks_late = bool(task.acks_late if task else self._app.conf.task_acks_late)
        bulk = BulkWriter(self._app, self._outbox, name)
        return _Target(name, options, acks_late, bulk, self._may_keep_settings(name))

    def _may_keep_settings(self, name: str) -> bool:
        """The application's code may change a setting for one message: outside a beat, on any thread."""
        if name not in self._keeps_settings:  # Each entry of `beat_schedule` is a target of its own.
            self._keeps_settings[name] = bool(
                self._scheduler
                and self._scheduler.runs_only(STOCK_OR_SENTRY)
                and runs_only(STOCK_OR_SENTRY, self._app, self._app.tasks.get(name), self._outbox)
            )
        return self._keeps_settings[name]

    def _library_options(self, job: "Outgoing") -> dict[str, Any]:
        if job.definition:
            fans_out = job.kind == Kind.SYSTEM and job.definition.fans_out
            options = job.definition.options
            timeout = (Policy() if fans_out else job.definition.policy).timeout
        elif backlog := self._catalog.registry.backlog_of(job.routine):
            options, timeout = backlog.options, backlog.timeout
        else:
            options, timeout = "", Policy().timeout
        if job.is_async:
            timeout *= 2  # Its pack times each job itself, and takes on more for up to one timeout.
        limits = {"soft_time_limit": timeout / 1000, "time_limit": timeout / 1000 + _HARD_LIMIT_GRACE}
        # Flower turns the name into a Prometheus label, so it may hold only what code declares.
        return {**read_options(options), **limits, "shadow": _SHADOWS.get(job.kind, job.routine)}


def _options(target: _Target, call: Call) -> dict[str, Any]:
    """Return a copy for one message, as Celery and Sentry both write into the headers."""
    headers = {**(target.options.get("headers") or {}), names.HEADER: call.header}
    if call.name and NAME_HEADER in headers:
        headers[NAME_HEADER] = call.name
    return {**target.options, "task_id": call.id, "headers": headers}
