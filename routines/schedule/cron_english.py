"""A cron expression in English."""

from routines.schedule.cron_fields import DAY, HOUR, MINUTE, MONTH, WEEKDAY, Field, either_day


def in_english(expression: str, both_days: bool) -> str:
    from cron_descriptor import Options, get_description  # Slow to import, and beat never needs it.

    minute, hour, day, month, weekday = expression.split()
    either = not both_days and either_day(day, weekday)
    fields = (
        _time(MINUTE, minute),
        _time(HOUR, hour),
        _listed(DAY, day),
        _listed(MONTH, month),
        _listed(WEEKDAY, weekday),
    )
    if either and "*" in (fields[2], fields[4]):
        fields = (*fields[:2], "*", fields[3], "*")
    text = get_description(" ".join(fields), Options(use_24hour_time_format=True, locale_code="en_US"))
    if not either:
        text = text.replace(", or on ", ", but only on ")
    return text[0].lower() + text[1:]


def _time(field: Field, text: str) -> str:
    # "Every 7 minutes" would be untrue of */7, which starts again on the hour.
    step = text.removeprefix("*/")
    even = text.startswith("*/") and step.isdigit() and (field.high + 1) % int(step) == 0
    return text if even and int(step) <= field.high else _listed(field, text)


def _listed(field: Field, text: str) -> str:
    values = field.values(text)
    return "*" if values & field.every == field.every else field.listed(values)
