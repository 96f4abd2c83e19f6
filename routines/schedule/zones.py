"""Time zones: their names, and the spans of time over which a zone's clock runs evenly."""

import re
from datetime import datetime, tzinfo
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from routines.errors import InvalidInput, suggestion

DAY = 86_400_000
LONGEST_SHIFT = 2 * DAY  # No two offsets are further apart, so no clock ever jumped by more.

_LONGEST_NAME = 100
_OFFSET = re.compile(r"(gmt|utc)?[+-][0-9:]+")
_PERIOD = 96 * DAY


class Span(NamedTuple):
    """The moments from `start` up to `end`, all with one UTC offset. Everything is in milliseconds."""

    start: int
    end: int
    offset: int
    # The first wall time not reached before `start`. It lies below start + offset when the
    # clock has just jumped forward, and above it when the clock has been set back.
    unreached: int


def zone_name(zone: object) -> str:
    """Return the IANA spelling of a zone, given as a `ZoneInfo` or by its name in any case and spacing."""
    text = str(zone) if isinstance(zone, tzinfo) else zone
    if not isinstance(text, str) or len(text) > _LONGEST_NAME:
        raise InvalidInput("tz: must be the name of an IANA time zone, such as 'Europe/Paris'")
    return _spelling(text)


def span_at(zone: str, moment: int) -> Span:
    """Return the span that holds the moment. Spans end at every clock change, and at some other times."""
    for span in _spans(zone, moment - moment % _PERIOD):
        if moment < span.end:
            break
    return span


def to_wall(zone: str, moment: int) -> int:
    """Return what the zone's clock shows at the moment."""
    return moment + span_at(zone, moment).offset


def from_wall(zone: str, wall: int) -> int:
    """Return the first moment at which the zone's clock shows the time, or the end of its gap."""
    span = span_at(zone, wall - DAY)
    while wall - span.offset >= span.end:
        span = span_at(zone, span.end)
    return max(wall - span.offset, span.start)


@lru_cache(maxsize=2048)
def _spelling(text: str) -> str:
    names = _names()
    folded = _fold(text)
    if folded in names:
        return names[folded]
    if _OFFSET.fullmatch(folded):  # Etc/GMT+2 would be the nearest name, and is two hours west.
        raise InvalidInput(f"tz: {text!r} is an offset; give an IANA time zone, such as 'Europe/Paris'")
    from tzlocal.windows_tz import win_tz  # CLDR's table. Outlook writes these names.

    for windows_name, name in win_tz.items():
        if _fold(windows_name) == folded and _fold(name) in names:
            return str(name)
    same_city = [name for key, name in names.items() if key.endswith(f"/{folded.rpartition('/')[2]}")]
    hint = suggestion(same_city[0] if same_city else text, names.values())
    if "time" in folded and not same_city:  # No IANA name has the word, so the nearest would mislead.
        hint = "; give one such as 'Europe/Paris'"
    raise InvalidInput(f"tz: {text!r} is not an IANA time zone{hint}")


@cache
def _names() -> dict[str, str]:
    # "localtime" differs from host to host, and "Factory" is a placeholder.
    return {_fold(name): name for name in sorted(available_timezones() - {"localtime", "Factory"})}


def _fold(name: str) -> str:
    return "".join(name.replace("_", " ").lower().split())


@lru_cache(maxsize=16_384)
def _spans(zone: str, first: int) -> tuple[Span, ...]:
    # zoneinfo does not list its transitions. They are days apart, so a daily probe meets each one.
    info = ZoneInfo(zone)
    end = first + _PERIOD
    start = first - LONGEST_SHIFT  # The period may open in the middle of a repeated hour.
    offset = _offset(info, start)
    unreached = start + offset
    spans = []
    for probe in range(start + DAY, end + 1, DAY):
        if (new_offset := _offset(info, probe)) != offset:
            change = _change_before(info, probe, offset)
            spans.append(Span(start, change, offset, unreached))
            start, offset, unreached = change, new_offset, change + offset
    spans.append(Span(start, end, offset, unreached))
    opening, *rest = (span for span in spans if span.end > first)
    if opening.start < first:
        opening = opening._replace(start=first, unreached=max(opening.unreached, first + opening.offset))
    return (opening, *rest)


def _change_before(info: ZoneInfo, probe: int, old_offset: int) -> int:
    before, after = (probe - DAY) // 1000, probe // 1000
    while after - before > 1:
        middle = (before + after) // 2
        if _offset(info, middle * 1000) == old_offset:
            before = middle
        else:
            after = middle
    return after * 1000


def _offset(info: ZoneInfo, moment: int) -> int:
    offset = datetime.fromtimestamp(moment // 1000, info).utcoffset()
    assert offset is not None
    return int(offset.total_seconds()) * 1000
