"""The scheduling fields that users write, read into a recurrence and a policy and written back."""

from collections.abc import Mapping, Sequence
from datetime import date
from functools import lru_cache
from typing import Any, TypedDict
from zoneinfo import ZoneInfo

import orjson

from routines.errors import InvalidInput
from routines.schedule import cron, values
from routines.schedule.policy import POLICY_FIELDS, LimitPolicy, Policy, RetryPolicy, SlotPolicy
from routines.schedule.recurrence import Recurrence
from routines.schedule.rrule import RRule
from routines.schedule.rrule_syntax import as_datetime, read_rule, rule_zone, wall_time
from routines.schedule.values import Duration, Moment
from routines.schedule.zones import from_wall, zone_name

SHORTEST_INTERVAL = 10
RECURRENCES = ("every", "cron", "rrule", "at")
NEEDS_RECURRENCE = "every: give a recurrence, as every, cron, rrule or at"


class _When(TypedDict, total=False):
    every: Duration | None
    cron: str | None
    rrule: str | None
    exclude: Sequence[Moment] | None  # Dates, or single slots, that a rule leaves out.
    tz: str | ZoneInfo | None
    both_days: bool | None  # Celery's meaning of a crontab: day of month and weekday must both match.
    at: Moment | None
    start: Moment | None


class Timing(_When, SlotPolicy, LimitPolicy, total=False):
    """The fields that flows, system schedules and registered routines share. None means the default."""


class RetriedTiming(Timing, RetryPolicy, total=False):
    """Flows and system schedules are also retried and timed by the library."""


FIELDS = frozenset({*_When.__annotations__, *POLICY_FIELDS})
DURATIONS = {"every", *(name for name, field in POLICY_FIELDS.items() if field.read is values.duration)}
MOMENTS = ("at", "start", *(name for name, field in POLICY_FIELDS.items() if field.read is values.moment))


class TimingReader:
    """Reads timing with one application's aliases and default zone."""

    def __init__(self, aliases: Mapping[str, Duration], default_zone: str) -> None:
        self._aliases = {**values.ALIASES, **{name.strip().lower(): n for name, n in aliases.items()}}
        self._default_zone = default_zone
        # Many routines share their timing. `typed` keeps True apart from 1.
        self._cached = lru_cache(maxsize=8192, typed=True)(self._read)

    def read(
        self, routine: str, fields: Mapping[str, Any], *, may_be_over: bool = False
    ) -> tuple[Recurrence, Policy]:
        """Read the timing among a routine's fields. Raises InvalidInput, naming the field.

        With `may_be_over`, an end or exclusions may leave it no slot. That is how a calendar ends a series.
        """
        timing = {name: value for name, value in fields.items() if value is not None and name in FIELDS}
        for name, value in timing.items():
            if name == "exclude":
                if not isinstance(value, list | tuple | set | frozenset):
                    raise InvalidInput("exclude: must be a list; put a single date in a list of its own")
                timing[name] = tuple(_exact(_single(name, item)) for item in value)
            elif name == "limits":
                timing[name] = values.limit_names(name, value)
            elif getattr(_single(name, value), "fold", 0):
                timing[name] = _exact(value)
        # A rule follows the zone of its start, which the cache would not tell apart. UTC is only a spelling.
        zone = getattr(fields.get("start"), "tzinfo", None) if "rrule" in timing else None
        if isinstance(zone, ZoneInfo) and zone.key != "UTC":
            timing.setdefault("tz", zone)
        is_hashed = "h" in str(timing.get("cron", "")).lower()
        return self._cached(routine if is_hashed else "", may_be_over, **timing)

    def _read(self, seed: str, may_be_over: bool, **fields: Any) -> tuple[Recurrence, Policy]:
        given = [name for name in RECURRENCES if name in fields]
        if len(given) > 1:
            raise InvalidInput(f"{given[1]}: give one recurrence, not both {given[0]} and {given[1]}")
        zone = zone_name(fields["tz"]) if "tz" in fields else None
        rule, excluded = None, fields.get("exclude", ())
        if "rrule" in fields:
            zone = rule_zone(fields["rrule"], zone) or self._default_zone
            rule = _rule(fields["rrule"], zone, fields.pop("start", None), excluded)
            if rule.after(0, 0) is None and not (may_be_over and _is_cut_short(rule)):
                raise InvalidInput("rrule: never runs, as no time matches it between its start and its end")
        elif excluded:
            raise InvalidInput("exclude: needs rrule")
        moments = {name: values.moment(name, fields[name], zone) for name in MOMENTS if name in fields}
        start, end = moments.get("start"), moments.get("end")
        if start is not None and given not in (["every"], ["cron"]):
            raise InvalidInput("start: needs every, cron or rrule; for a single run use at")
        if (
            end is not None
            and end < moments.get("at", (rule.start if rule else start) or 0)
            and not may_be_over
        ):
            raise InvalidInput("end: lies before the first slot")
        both_days = values.flag("both_days", fields.get("both_days", False)) or None
        if both_days and given != ["cron"]:
            raise InvalidInput("both_days: needs cron")

        if rule:
            recurrence = rule
        elif "every" in fields:
            every = values.duration("every", fields["every"], self._aliases, least=SHORTEST_INTERVAL)
            recurrence = Recurrence(every=every, start=start)
        elif "cron" in fields:
            expression = cron.normalise(fields["cron"], seed)
            recurrence = Recurrence(
                cron=expression, tz=zone or self._default_zone, start=start, both_days=both_days
            )
            if both_days and recurrence.after(0, 0) is None:
                raise InvalidInput("cron: never runs, as no date matches both its day and its weekday")
        else:
            recurrence = Recurrence(at=moments.get("at"))
        policy = {
            name: moments[name] if name in moments else field.read(name, fields[name], **field.limits)
            for name, field in POLICY_FIELDS.items()
            if name in fields
        }
        return recurrence, Policy(**policy)


def _single(name: str, value: object) -> Any:
    if isinstance(value, tuple) or value.__hash__ is None:
        raise InvalidInput(f"{name}: must be a single value, not a {type(value).__name__}")
    return value


def _exact(value: object) -> object:
    """Keep apart values that are equal as keys of the cache, such as both readings of a repeated hour."""
    return value.isoformat() if isinstance(value, date) else value


def _rule(text: str, zone: str, start: object, excluded: Sequence[object]) -> Recurrence:
    rule = read_rule(text, zone, excluded)
    first = None if rule.start is None else from_wall(zone, rule.start)
    if start is not None:
        wall, written = wall_time("start", start, zone), as_datetime("start", start)
        given = from_wall(zone, wall)
        if written.tzinfo and written.astimezone(ZoneInfo(zone)).fold:
            given = int(written.timestamp()) * 1000
        if rule.start is None:
            rule = rule._replace(start=wall)
        elif wall != rule.start and given != first:
            raise InvalidInput("start: differs from the rule's DTSTART; give one of them")
        first = given
    if rule.start is None and (need := rule.need_of_start):
        raise InvalidInput(f"start: a rule needs one, or a DTSTART, if it {need}")
    return Recurrence(rrule=rule.text, tz=zone, start=first if first and first > 0 else None)


def _is_cut_short(recurrence: Recurrence) -> bool:
    rule = recurrence.calendar.rule if isinstance(recurrence.calendar, RRule) else None
    return bool(rule and (rule.until is not None or rule.excluded_times or rule.excluded_days))


def written_timing(recurrence: Recurrence, policy: Policy) -> dict[str, Any]:
    """Return JSON fields that any application reads back into the same recurrence and policy."""
    fields = dict(_written(recurrence.text, policy.text))
    if isinstance(calendar := recurrence.calendar, RRule):
        fields |= calendar.rule.fields()
        start = values.to_datetime(recurrence.start or 0).astimezone(ZoneInfo(calendar.zone))
        if start.fold:  # Only an offset can name the second of two readings.
            fields["start"] = start.isoformat()
    return fields


@lru_cache(maxsize=8192)
def _written(recurrence: str, policy: str) -> dict[str, Any]:
    fields = {**orjson.loads(recurrence), **orjson.loads(policy)}
    for name, value in fields.items():
        if name in DURATIONS:
            fields[name] = value / 1000 if value % 1000 else value // 1000
        elif name in MOMENTS:
            fields[name] = values.to_datetime(value).isoformat()
    return fields
