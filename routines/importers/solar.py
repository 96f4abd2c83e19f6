"""When the sun next does something, by the observer that Celery's `solar` sets up."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from celery import schedules

from routines.errors import InvalidInput
from routines.schedule.values import moment, to_datetime

_DAY = 86_400_000


def solar_event(event: str, latitude: float, longitude: float, after: int) -> int:
    """Return the first such event later than the moment, to the second. Polar days are passed over."""
    for day in range(after // _DAY, after // _DAY + 370):
        for found in _events_of_day(event, latitude, longitude, day):
            if found > after:
                return found
    raise InvalidInput(f"schedule: there is no {event} at this place within a year")


@lru_cache(maxsize=8192)
def _events_of_day(event: str, latitude: float, longitude: float, day: int) -> list[int]:
    """The answer varies a little with where the search starts, so that is always a midnight."""
    solar = schedules.solar(event, latitude, longitude)
    search = getattr(solar.cal, solar.method)
    options = {"use_center": True} if solar.use_center else {}
    start, events = to_datetime(day * _DAY).replace(tzinfo=None), []
    end = start + timedelta(days=1)
    with suppress(solar.ephem.CircumpolarError):
        while (found := search(solar.ephem.Sun(), start=start, **options).datetime()) < end:
            events.append(_whole_second(found))
            start = found + timedelta(hours=1)
    return events


def _whole_second(time: datetime) -> int:
    return moment("time", time.replace(microsecond=0, tzinfo=UTC))
