"""From what users write to the canonical five-field expression that is stored and compared."""

from hashlib import blake2b
from struct import unpack
from typing import Any

from routines.errors import InvalidInput, suggestion
from routines.schedule.cron_fields import DAY, FIELDS, HOUR, MINUTE, MONTH, WEEKDAY, has_a_date

LONGEST_EXPRESSION = 600

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def normalise(expression: str, seed: str) -> str:
    """Validate an expression and return its canonical form, with `H` resolved by a hash of `seed`."""
    if not isinstance(expression, str):
        raise InvalidInput("cron: must be a string, such as '0 9 * * MON'")
    if len(expression) > LONGEST_EXPRESSION:
        raise InvalidInput(f"cron: longer than {LONGEST_EXPRESSION} characters")
    text = expression.lower()
    fields = text.split()
    if len(fields) == 1 and fields[0] in _SHORTHANDS:
        return _SHORTHANDS[fields[0]]
    if len(fields) != 5:
        raise _wrong_shape(fields)
    if "h" in text:
        _resolve_hashes(fields, seed)
    minute, hour = MINUTE.canonical(fields[0]), HOUR.canonical(fields[1])
    day, month, weekday = DAY.canonical(fields[2]), MONTH.canonical(fields[3]), WEEKDAY.canonical(fields[4])
    if day != "*" and not has_a_date(day, month, weekday):
        raise InvalidInput(f"cron: never runs, as no date has day {day}, month {month} and weekday {weekday}")
    return f"{minute} {hour} {day} {month} {weekday}"


def from_crontab(crontab: Any) -> str:
    """Return the canonical expression for a `celery.schedules.crontab`, to be read with `both_days`."""
    parts = []
    names = ("minute", "hour", "day_of_month", "month_of_year", "day_of_week")
    for field, name in zip(FIELDS, names, strict=True):
        values = sum(1 << value for value in getattr(crontab, name))
        if not values:
            raise InvalidInput(f"cron: never runs, as the crontab's {name} is empty")
        if field in (MINUTE, HOUR):
            # Only the text that Celery was given, and pickles, tells "*/12" from "0,12".
            wildcard = str(crontab.__reduce__()[1][field.index]).startswith("*")
        else:
            wildcard = values == field.every
        parts.append(field.write(values, wildcard))
    return " ".join(parts)


def _wrong_shape(fields: list[str]) -> InvalidInput:
    """Explain why these are not the five fields of an expression."""
    first = fields[0] if fields else ""
    if first == "@reboot":
        problem = "@reboot is not a time; for a single run use `at`"
    elif first == "@every":
        problem = "@every is not cron; for a fixed interval use `every`"
    elif first in _SHORTHANDS:
        problem = f"nothing may follow {first}"
    elif first.startswith("@"):
        problem = f"{first!r} is not a known shorthand{suggestion(first, _SHORTHANDS)}"
    elif first.startswith(("tz=", "cron_tz=")):
        problem = "give the time zone as `tz`, not in the expression"
    elif any("freq=" in field for field in fields):
        problem = "this is a calendar rule; give it as `rrule`"
    elif len(fields) in (6, 7):
        problem = (
            f"has {len(fields)} fields, and dialects disagree on whether a sixth means seconds or years; "
            "give five (minute hour day month weekday), or use `every` for seconds"
        )
    else:
        hint = suggestion(f"@{first}", _SHORTHANDS) if len(fields) == 1 else ""
        problem = f"needs five fields (minute hour day month weekday), not {len(fields)}{hint}"
    return InvalidInput(f"cron: {problem}")


def _resolve_hashes(fields: list[str], seed: str) -> None:
    # Stored schedules depend on this hash: changing it would move every routine that uses H.
    draws = unpack(">5I", blake2b(seed.encode(errors="surrogatepass"), digest_size=20).digest())
    for index, text in enumerate(fields):
        if "h" in text:
            fields[index] = FIELDS[index].resolve(text, draws[index])
