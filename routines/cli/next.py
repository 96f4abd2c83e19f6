"""`routines next`."""

import re
from itertools import islice
from zoneinfo import ZoneInfo

import click

from routines.cli.options import read_time
from routines.cli.output import examples, json_option, print_json, say
from routines.cli.views import relative
from routines.errors import InvalidInput
from routines.schedule.rrule_syntax import read_rule, rule_zone
from routines.schedule.slots import first_timer, slots_from
from routines.schedule.timing import TimingReader
from routines.schedule.values import moment, to_datetime
from routines.schedule.zones import zone_name

# One word, such as an alias, or numbers that each have a unit.
_INTERVAL = re.compile(r"[\w.]+|(?:[\d.]++\s*+[a-z]++\s*+)+", re.IGNORECASE)
_RULE = re.compile(r"FREQ\s*=|RRULE:|DTSTART", re.IGNORECASE)
_HASHED = re.compile(r"\bH\b", re.IGNORECASE)


@click.command(
    "next",
    epilog=examples(
        'next "0 9 * * MON-FRI" --tz Asia/Tokyo',
        'next "30 2 * * *" --tz America/New_York --after 2027-03-13',
        'next "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU" --start "2027-03-16 09:00" --tz Europe/Berlin',
        "next 90m --count 3 --json",
    ),
)
@click.argument("words", metavar="EXPRESSION", nargs=-1, required=True)
@click.option("--tz", "zone", metavar="ZONE", help="An IANA time zone. The default is a rule's own, or UTC.")
@click.option("--start", metavar="TIME", help="The routine's start, in that zone unless it has an offset.")
@click.option("--exclude", multiple=True, metavar="DATE", help="A date or slot that a rule leaves out.")
@click.option("--after", default="now", metavar="TIME", help="In that zone, unless it has an offset.")
@click.option("--count", type=click.IntRange(1, 10_000), default=5, show_default=True, metavar="N")
@click.option("--id", "routine", default="", metavar="ID", help="The routine's id, on which H depends.")
@json_option
def next_slots(
    words: tuple[str, ...],
    zone: str | None,
    start: str | None,
    exclude: tuple[str, ...],
    after: str,
    count: int,
    routine: str,
    as_json: bool,
) -> None:
    """Print the coming slots of a cron expression, calendar rule or interval.

    It needs no app and no Redis. Quote the expression.
    """
    if len(words) > 1:
        raise InvalidInput(
            'cron: put the expression in quotes, as in "0 9 * * *", or the shell takes it apart'
        )
    expression, zone = words[0], zone and zone_name(zone)
    is_rule = _RULE.search(expression)
    kind = "rrule" if is_rule else "every" if _INTERVAL.fullmatch(expression.strip()) else "cron"
    zone = (rule_zone(expression, zone) if is_rule else zone) or "UTC"
    since = moment("after", read_time("after", after, zone))
    fields: dict[str, object] = {kind: expression, "tz": zone, "start": start, "exclude": exclude}
    if start and start.strip().lower() == "now":
        fields["start"] = read_time("start", start)
    elif is_rule and not start and (rule := read_rule(expression, zone)).start is None and rule.need_of_start:
        click.echo("This rule depends on its start. For a routine's real times, add --start.", err=True)
        fields["start"] = to_datetime(since)
    recurrence, policy = TimingReader({}, zone).read(routine.strip(), fields)
    if kind == "cron" and not routine and _HASHED.search(expression):
        click.echo("H depends on the routine's id. For a routine's real times, add --id.", err=True)
    anchor, first = since, recurrence.after(since, since)
    if recurrence.start is not None:
        anchor, first = first_timer(routine, recurrence, since, stagger=False)
    slots = [] if first is None else islice(slots_from(recurrence, policy, anchor, first), count)
    times = [to_datetime(slot).astimezone(ZoneInfo(zone)) for slot in slots]
    if as_json:
        print_json(times)
        return
    say(recurrence.describe())
    for time in times:
        say(f"{time:%a} {time.isoformat(' ', 'seconds')}  {relative(time)}")
