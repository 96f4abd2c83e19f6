"""`routines next`."""

import re
from itertools import islice
from zoneinfo import ZoneInfo

import click

from routines.cli.options import read_time
from routines.cli.output import examples, json_option, print_json, say
from routines.cli.views import relative
from routines.errors import InvalidInput
from routines.schedule.slots import slots_from
from routines.schedule.timing import TimingReader
from routines.schedule.values import moment, to_datetime
from routines.schedule.zones import zone_name

# One word, such as an alias, or numbers that each have a unit.
_INTERVAL = re.compile(r"[\w.]+|(?:[\d.]++\s*+[a-z]++\s*+)+", re.IGNORECASE)
_HASHED = re.compile(r"\bH\b", re.IGNORECASE)


@click.command(
    "next",
    epilog=examples(
        'next "0 9 * * MON-FRI" --tz Asia/Tokyo',
        'next "30 2 * * *" --tz America/New_York --after 2027-03-13',
        "next 90m --count 3 --json",
    ),
)
@click.argument("words", metavar="EXPRESSION", nargs=-1, required=True)
@click.option("--tz", "zone", default="UTC", show_default=True, metavar="ZONE", help="An IANA time zone.")
@click.option("--after", default="now", metavar="TIME", help="In that zone, unless it has an offset.")
@click.option("--count", type=click.IntRange(1, 10_000), default=5, show_default=True, metavar="N")
@click.option("--id", "routine", default="", metavar="ID", help="The routine's id, on which H depends.")
@json_option
def next_slots(
    words: tuple[str, ...], zone: str, after: str, count: int, routine: str, as_json: bool
) -> None:
    """Print the coming slots of a cron expression or interval.

    It needs no app and no Redis. Quote the expression.
    """
    if len(words) > 1:
        raise InvalidInput(
            'cron: put the expression in quotes, as in "0 9 * * *", or the shell takes it apart'
        )
    expression, zone = words[0], zone_name(zone)
    start = moment("after", read_time("after", after, zone))
    is_cron = not _INTERVAL.fullmatch(expression.strip())
    recurrence, policy = TimingReader({}, zone).read(
        routine.strip(), {"cron" if is_cron else "every": expression}
    )
    if is_cron and not routine and _HASHED.search(expression):
        click.echo("H depends on the routine's id. For a routine's real times, add --id.", err=True)
    slots = islice(slots_from(recurrence, policy, start, start + 1), count)
    times = [to_datetime(slot).astimezone(ZoneInfo(zone)) for slot in slots]
    if as_json:
        print_json(times)
        return
    say(recurrence.describe())
    for time in times:
        say(f"{time:%a} {time.isoformat(' ', 'seconds')}  {relative(time)}")
