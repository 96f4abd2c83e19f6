"""What the sources hold, in one form, and the plan that is made of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from celery.schedules import ParseException, crontab

from routines.errors import InvalidInput
from routines.schedule.cron import from_crontab

CRONTAB_FIELDS = ("minute", "hour", "day_of_week", "day_of_month", "month_of_year")


@dataclass
class Found:
    """One entry of another scheduler."""

    source: str
    name: str
    last_run: int | None = None  # None if it is not known, and 0 if it is due at once whatever its schedule.
    enabled: bool = True
    spec: dict[str, Any] = field(default_factory=dict)  # The arguments of `rt.register`.
    problem: str | None = None  # Why it cannot become a routine. It can still hand over its timer.
    needless: str | None = None  # Why it need not.


@dataclass
class Source:
    name: str
    entries: list[Found]
    is_running: bool = False
    is_followed: bool = False  # Its entries stay where they are, and are synced from there.


@dataclass(frozen=True)
class Move:
    """What a migration does with one entry."""

    source: str
    name: str
    # "created", "unchanged", "updated", "rescheduled", "adopted", "cancelled", "skipped" or "left".
    outcome: str
    routine: str | None = None
    next_run: datetime | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Migration:
    """The plan that `rt.migrate` made, and whether it was carried out."""

    applied: bool
    sources: Sequence[str]
    running: Sequence[str]  # The sources whose scheduler still runs.
    moves: Sequence[Move]

    @property
    def left(self) -> list[Move]:
        """What could not be carried over."""
        return [move for move in self.moves if move.outcome == "left"]


def crontab_timing(fields: Mapping[str, Any], zone: str | None) -> dict[str, Any]:
    """Read a crontab's fields as Celery does."""
    if zone is None:
        raise InvalidInput("tz: the app goes by the host's time zone; set Celery's timezone")
    try:
        expression = from_crontab(crontab(**{name: fields[name] for name in CRONTAB_FIELDS}))
    except (ParseException, ValueError, TypeError, KeyError) as error:
        raise InvalidInput(f"cron: Celery cannot read this crontab: {error}") from None
    return {"cron": expression, "tz": zone, "both_days": True}
