"""A cron expression in English."""

from routines.schedule.cron_fields import DAY, HOUR, MINUTE, MONTH, WEEKDAY, Field, either_day


def in_english(expression: str, both_days: bool) -> str:
    """Describe a normalised expression, without its zone."""
    minute, hour, day, month, weekday = expression.split()
    either = not both_days and either_day(day, weekday)
    time = f"{_time(MINUTE, minute)} {_time(HOUR, hour)}"
    day, month, weekday = _listed(DAY, day), _listed(MONTH, month), _listed(WEEKDAY, weekday)
    if "*" in (day, weekday):
        return _describe(f"{time} * {month} *" if either else f"{time} {day} {month} {weekday}")
    # cron-descriptor has its own idea of how the two day fields combine, so it sees them one at a time.
    weekdays = _describe(f"0 0 * {month} {weekday}").removeprefix("at 00:00, ")
    weekdays = weekdays.removeprefix("only ").removeprefix("on ")
    return f"{_describe(f'{time} {day} * *')}, {'or' if either else 'but only'} on {weekdays}"


def _describe(expression: str) -> str:
    from cron_descriptor import Options, get_description  # Slow to import, and beat never needs it.

    options = Options()
    options.locale_code, options.use_24hour_time_format = "en_US", True
    text: str = get_description(expression, options)
    return text[0].lower() + text[1:]


def _time(field: Field, text: str) -> str:
    # "Every 7 minutes" would be untrue of */7, which starts again on the hour.
    step = text.removeprefix("*/")
    even = text.startswith("*/") and step.isdigit() and (field.high + 1) % int(step) == 0
    return text if even and int(step) <= field.high else _listed(field, text)


def _listed(field: Field, text: str) -> str:
    values = field.values(text)
    return "*" if values & field.every == field.every else field.listed(values)
