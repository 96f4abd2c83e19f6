"""The entries of Celery's `beat_schedule`, as routines. Their arguments and schedule objects stay in code."""

import re
from collections.abc import Mapping
from datetime import timedelta
from numbers import Real
from typing import Any, NamedTuple
from zoneinfo import ZoneInfoNotFoundError

from celery import Celery, schedules

from routines.celery_internals.periodic_tasks import replaced_entries
from routines.definitions.planner import Timer
from routines.errors import InvalidInput
from routines.model.checks import LONGEST_ID, as_label, check_fields, check_id, error_text
from routines.model.entry import Definition
from routines.model.names import BEAT, derived_id
from routines.schedule.cron import from_crontab
from routines.schedule.policy import SlotPolicy
from routines.schedule.recurrence import Recurrence
from routines.schedule.timing import TimingReader
from routines.schedule.values import moment, to_datetime

CELERY_FIELDS = ("task", "schedule", "args", "kwargs", "options", "relative", "name", "last_run_at", "app")
_POLICY_FIELDS = ("enabled", *SlotPolicy.__annotations__)
_FIELDS = frozenset({*CELERY_FIELDS, "total_run_count", "description", *_POLICY_FIELDS})
_SHORTEST_POLL = 10
_DEFAULT_POLL = 300_000
# Schedules say "never" with huge numbers, and a timer must stay a date.
_LONGEST_WAIT = 36_500 * 86_400_000


class BeatEntry(NamedTuple):
    """An entry under its name in `beat_schedule`, with its Celery schedule and the fields it was given."""

    name: str
    definition: Definition
    schedule: Any
    given: Mapping[str, Any]
    timer: Timer | None = None

    @property
    def is_lazy(self) -> bool:
        """Whether `arguments` calls functions of the application's."""
        from celery.beat import BeatLazyFunc

        values = *(self.given.get("args") or ()), *(self.given.get("kwargs") or {}).values()
        return any(isinstance(value, BeatLazyFunc) for value in values)

    def arguments(self) -> tuple[list[Any], dict[str, Any]]:
        from celery.beat import BeatLazyFunc

        def evaluate(value: Any) -> Any:
            return value() if isinstance(value, BeatLazyFunc) else value

        args = [evaluate(value) for value in self.given.get("args") or ()]
        return args, {name: evaluate(value) for name, value in (self.given.get("kwargs") or {}).items()}

    def poll(self, last_run: int, now: int) -> tuple[bool, int]:
        """Ask a custom schedule whether it is due, and return that with when to ask again."""
        # Stock beat notes a run by the schedule's own clock, and `relative` rounds in that zone.
        noted = to_datetime(last_run).astimezone(zone := self.schedule.now().tzinfo)
        is_due, wait = self.schedule.is_due(noted if zone else noted.replace(tzinfo=None))
        wait = wait * 1000 if isinstance(wait, int | float) else _DEFAULT_POLL
        return bool(is_due), now + round(min(max(wait, _SHORTEST_POLL), _LONGEST_WAIT))


def as_beat_sends(options: Mapping[str, Any]) -> dict[str, Any]:
    """Add the header that Celery's schedulers put on every message."""
    return {**options, "headers": {**(options.get("headers") or {}), "celery_beat_task": True}}


def beat_routine_id(name: object) -> str:
    """Return an entry's routine id. `add_periodic_task` makes names of any length from the arguments."""
    text = BEAT + str(name)
    if len(text) <= LONGEST_ID and text.isprintable() and text == text.strip():
        return text
    readable = "".join(character if character.isprintable() else " " for character in text[:150])
    return f"{readable}#{derived_id(ascii(text))[:13]}"


def read_beat_schedule(app: Celery, timing: TimingReader) -> tuple[dict[str, BeatEntry], dict[str, str]]:
    """Return the entries by routine id, and the problem with each that cannot be used."""
    app.finalize(auto=True)  # Handlers of on_after_finalize add entries.
    schedule = dict(app.conf.beat_schedule or {})
    if app.conf.result_expires and not app.backend.supports_autoexpire:
        cleanup = {"task": "celery.backend_cleanup", "schedule": schedules.crontab("0", "4", "*")}
        schedule.setdefault("celery.backend_cleanup", cleanup | {"options": {"expires": 12 * 3600}})
    entries, problems = {}, {}
    for name, given in schedule.items():
        id = beat_routine_id(name)
        try:
            fields = dict(given) if hasattr(given, "is_due") else given  # A ScheduleEntry.
            entries[id] = _read_entry(app, timing, str(name), check_fields(fields, _FIELDS, "entry"))
        except Exception as error:  # A schedule object is the application's code, and can raise anything.
            cause = error if isinstance(error, InvalidInput) else f"schedule: {error_text(error)}"
            problems[id] = f"{cause} (in beat_schedule[{name!r:.60}])"
    for name in replaced_entries(app):
        problems[beat_routine_id(f"{name} (replaced)")] = (
            f"name: add_periodic_task was given {name:.60} twice, and kept only the last; give each a name"
        )
    return entries, problems


def starting_deadline(app: Celery) -> dict[str, Any]:
    """Return the policy fields that `beat_cron_starting_deadline` gives to a crontab."""
    deadline = app.conf.beat_cron_starting_deadline
    return {} if deadline is None else {"missed_window": max(deadline, 1)}


def zone_of(app: Celery) -> str | None:
    """Return the IANA name of the app's time zone, or None if it goes by the host's."""
    try:
        zone = app.timezone
    except ZoneInfoNotFoundError:
        raise InvalidInput(f"timezone: no time zone is named {app.conf.timezone!r}") from None
    return getattr(zone, "key", None) or ("UTC" if str(zone) == "UTC" else None)


def _read_entry(app: Celery, timing: TimingReader, name: str, given: Mapping[str, Any]) -> BeatEntry:
    if (task := given.get("task")) in ("celery.group", "celery.chain"):
        raise InvalidInput(f"task: no beat can send a {task[7:]}; schedule a task that starts it")
    schedule = given.get("schedule")
    if not (isinstance(schedule, Real | timedelta) or hasattr(schedule, "is_due")):
        raise InvalidInput("schedule: must be seconds, a timedelta or a Celery schedule")
    schedule = schedules.maybe_schedule(schedule, given.get("relative", False), app=app)
    recurrence = _recurrence(schedule, zone_of(app))
    fields = {"overlap": "allow"} | {field: given[field] for field in _POLICY_FIELDS if field in given}
    if recurrence.cron:
        fields = starting_deadline(app) | fields
    _, policy = timing.read("", fields)
    label = as_label(given.get("description"))
    definition = Definition(recurrence, policy, check_id("task", task), label=label)
    if last_run := given.get("last_run_at"):
        timer = Timer.after_run(recurrence, moment("last_run_at", last_run, "UTC"))
        return BeatEntry(name, definition, schedule, given, timer)
    return BeatEntry(name, definition, schedule, given)


def _recurrence(schedule: Any, zone: str | None) -> Recurrence:
    if type(schedule) is schedules.schedule and not schedule.relative and not schedule.nowfun:
        every = round(schedule.run_every / timedelta(milliseconds=1))
        return Recurrence(every=min(max(every, 1), _LONGEST_WAIT))
    if type(schedule) is schedules.crontab and str(schedule.tz) == zone and not schedule.nowfun:
        return Recurrence(cron=from_crontab(schedule), tz=zone, both_days=True)
    # An address in a default repr would make every boot look like a change.
    description = re.sub(r" at 0x[0-9a-f]+", "", repr(schedule))[:300]
    return Recurrence(custom=f"{type(schedule).__name__} {description}")
