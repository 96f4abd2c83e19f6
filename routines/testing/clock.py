"""A beat whose time a test turns. It jumps from one due moment to the next, on the real scripts."""

from contextlib import ExitStack
from datetime import datetime
from typing import TYPE_CHECKING, Self

from routines.api import Routines
from routines.celery_internals.isolation import overridden
from routines.definitions.planner import Declaration
from routines.definitions.reconcile import Reconciler
from routines.definitions.requests import is_task_group
from routines.definitions.sync import Sync
from routines.errors import InvalidInput, RoutinesError
from routines.model import names
from routines.model.actor import acting_as
from routines.model.records import JobRecord
from routines.schedule.values import Duration, Moment, duration, moment, to_datetime
from routines.testing.idle_syncs import IdleSyncs
from routines.testing.patching import renewed
from routines.testing.worker import Worker
from routines_beat.deadlines import DeadlineKeeper
from routines_beat.dispatcher import Dispatcher
from routines_beat.reviewer import Reviewer
from routines_beat.syncs import Syncs

if TYPE_CHECKING:
    from time_machine import Traveller, travel

_MOST_AT_ONCE = 20_000


class Clock:
    """Within its `with` block, the app uses the Redis at `url` and reaches no broker or result backend.

    It begins at `start`. With `moves_now`, `datetime.now()` and `time.time()` follow it, which needs the
    `testing` extra. Entering raises `RoutinesError` if the app cannot be cut off from its broker and backend.
    """

    def __init__(
        self, rt: Routines, url: str, *, start: Moment = "2030-01-07T00:00Z", moves_now: bool = False
    ) -> None:
        self._rt, self._url = rt, url
        self._store, self._catalog, self._planner, self._sender = rt.store, rt.catalog, rt.planner, rt.sender
        self._now = moment("start", start, "UTC")
        self._moves_now = moves_now
        self._traveller: Traveller | None = None
        self._worker = Worker(rt.store, rt.catalog, lambda: self.now)
        self._syncs = Syncs(rt.store, rt.catalog, rt.sender)
        self._reviewer = Reviewer(rt.store, rt.catalog)
        self._deadlines = DeadlineKeeper(rt.store, rt.catalog)
        self._code: dict[str, Declaration] = {}

    def __enter__(self) -> Self:
        self._catalog.app.loader.import_default_modules()
        app, settings = self._rt.app, self._rt.settings
        with ExitStack() as stack:
            if self._moves_now:
                self._traveller = stack.enter_context(_travel(_seconds(self._now)))
                stack.callback(setattr, self, "_traveller", None)
            stack.enter_context(renewed(settings, app))
            settings.load()
            vars(settings).update(url=self._url, transport_options={}, archive_url=None)
            stack.enter_context(renewed(self._store.link, app, settings))
            stack.enter_context(renewed(self._sender, self._store, self._catalog))
            stack.enter_context(overridden(self._catalog, forget=["timing"]))
            stack.enter_context(self._worker.attached())
            self._store.link.clock = lambda: self._now
            self._store.link.turn_clock = lambda moment: self.jump(max(moment - self._now, 0) / 1000)
            stack.callback(self._store.link.pool.disconnect)
            self._declare_code()
            with acting_as("boot hook"):
                for hook in self._catalog.registry.boot_hooks:
                    hook()
            sources = self._catalog.registry.sources.values()
            for source in sorted(sources, key=lambda source: source.of != "agents"):
                if source.name != names.DJANGO_SOURCE:  # The test may have no database.
                    Sync(self._store, self._catalog, source).run()
            self._undo = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    @property
    def now(self) -> datetime:
        """The clock's time, in UTC."""
        return to_datetime(self._now)

    @property
    def messages(self) -> int:
        """The number of messages that wait for a worker."""
        return len(self._worker)

    def advance(self, by: Duration = 0, *, workers: bool = True) -> None:
        """Let time pass, running all that falls due. With `workers=False`, jobs are sent and then wait.

        Raises `RoutinesError` if jobs keep making jobs without time passing.
        """
        self._run_until(self._now + duration("by", by), workers)

    def advance_to(self, time: Moment, *, workers: bool = True) -> None:
        """Like `advance`, up to a moment. Raises `InvalidInput` if that has passed."""
        if (end := moment("time", time, "UTC")) < self._now:
            raise InvalidInput(f"time: lies before the clock's, which is {self.now.isoformat()}")
        self._run_until(end, workers)

    def jump(self, by: Duration) -> None:
        """Let time pass with nothing running, as in an outage. The next `advance` catches up."""
        self._move_to(self._now + duration("by", by))

    def jobs(
        self, routine: str | None = None, *, agent: str | None = None, state: str | None = None
    ) -> list[JobRecord]:
        """Return the matching jobs in order of slot, each fan-out followed by its children.

        Raises `NotFound` for an unknown routine.
        """
        history = self._store.history
        records = map(JobRecord.read, history.read(history.ids_in(None, 0, 10**9)[0]))
        found = [
            job
            for job in records
            if routine in (None, job.routine) and agent in (None, job.agent) and state in (None, job.state)
        ]
        if (
            routine
            and not found
            and not routine.startswith(names.BACKLOG)
            and not is_task_group(self._store, self._catalog, routine)
        ):
            self._rt.require(routine)  # A misspelt id must not pass for a routine that never ran.
        found.sort(key=lambda job: job.id if job.step else "")  # The ids of a flow's children rise.
        return sorted(found, key=lambda job: (job.slot, job.routine, job.agent or "", job.created_at))

    def _move_to(self, now: int) -> None:
        self._now = now
        if self._traveller:
            self._traveller.move_to(_seconds(now))

    def _run_until(self, end: int, workers: bool) -> None:
        self._catalog.forget_beat_schedule()
        self._declare_code()
        idle_syncs = IdleSyncs(self._store, self._catalog.registry.sources, end)
        while True:
            coming = self._settle(workers)
            if self._now >= end:  # A job may have moved the clock itself.
                if self._catalog.registry.sources:
                    list(self._syncs.tidy())
                self._deadlines.review_all()
                return
            if workers and (eta := self._worker.next_due):
                coming.append(moment("eta", eta) + bool(eta.microsecond % 1000))
            self._move_to(min([end, *idle_syncs.skip(self._now, coming)]))
            if any(callable(system.enabled) for system in self._catalog.registry.systems.values()):
                self._declare_code()

    def _settle(self, workers: bool) -> list[int]:
        """Do all that is due at this moment, and return when more will be."""
        dispatcher = Dispatcher(self._store, self._catalog, self._sender, self._mend)
        dispatcher.own_code = self._code
        if self._store.waiting.has_any():
            self._reviewer.declare_code()
            list(self._reviewer.review_waiting())
        for _ in range(_MOST_AT_ONCE):
            self._syncs.start_requested()
            is_idle = dispatcher.turn() > 0
            has_run = False
            for _ in range(len(self._worker) if workers else 0):
                has_run |= self._worker.run_one()
            if has_run:
                continue
            self._deadlines.judge_due()
            is_due, coming = self._store.upkeep.agenda(self._now)
            if not is_due:
                return coming
            if is_idle:  # A timer whose task is not allowed waits a while for newer code.
                return [*coming, self._now + self._store.settings.target_wait // 10 + 1]
        raise RoutinesError(f"the work at {self.now.isoformat()} never ends: jobs keep making jobs")

    def _declare_code(self) -> None:
        if problems := self._catalog.beat_schedule[1]:
            raise InvalidInput(next(iter(problems.values())))
        self._reviewer.declare_code()
        self._code = self._catalog.code_declarations()
        self._planner.declare(self._code.values())

    def _mend(self, ids: list[str]) -> None:
        Reconciler(self._store, self._catalog, self._planner, self._code, apply=True, unattended=True).check(
            ids
        )


def _seconds(moment: int) -> float:
    """Half a microsecond is added, as time-machine rounds a float down."""
    return moment / 1000 + 5e-7


def _travel(moment: float) -> "travel":
    try:
        import time_machine
    except ImportError:
        raise RoutinesError("moves_now needs time-machine: install celery-routines[testing]") from None
    return time_machine.travel(moment, tick=False)
