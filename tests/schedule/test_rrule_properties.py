"""Random rules against two oracles: plain dateutil, and the cron expression that says the same."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest
from dateutil.rrule import rrulestr

from routines import InvalidInput
from routines.schedule.cron import Cron
from routines.schedule.rrule_syntax import WEEKDAYS
from routines.schedule.timing import TimingReader
from tests.schedule.test_cron_properties import CLOCK_CHANGES

DAY = 86_400_000


def ms(time):
    return int(time.timestamp()) * 1000


def read(**fields):
    return TimingReader({}, "UTC").read("id", fields)[0]


def random_rule(rng, frequency, start):
    def some(values):
        return ",".join(map(str, rng.sample(list(values), rng.randint(1, 3))))

    numbered = [f"{n}{day}" for n in (1, 2, 5, -1, -2) for day in WEEKDAYS]
    is_long = frequency in ("YEARLY", "MONTHLY")
    week_start = rng.choice(WEEKDAYS)
    optional = {
        "INTERVAL": rng.choice([2, 3, 5, 7, 13, 90]),
        "BYMONTH": some(range(1, 13)),
        "BYMONTHDAY": some([1, 2, 13, 28, 29, 30, 31, -1, -2, -31]),
        "BYDAY": some(numbered if is_long and rng.random() < 0.5 else WEEKDAYS),
        "BYHOUR": some(range(24)),
        "BYMINUTE": some(range(60)),
        "BYSECOND": some(range(60)),
        "BYSETPOS": some([1, 2, 3, -1, -2]),
        "COUNT": rng.randint(1, 20),
    }
    if frequency == "YEARLY":
        optional |= {"BYWEEKNO": some([1, 2, 20, 52, 53, -1]), "BYYEARDAY": some([1, 60, 366, -1, -306])}
    parts = {
        name: value
        for name, value in optional.items()
        if rng.random() < (0.5 if name == "INTERVAL" else 0.25)
    }
    if "COUNT" not in parts and rng.random() < 0.2:
        parts["UNTIL"] = f"{start + timedelta(seconds=10 ** rng.uniform(2, 9)):%Y%m%dT%H%M%SZ}"
    if frequency == "WEEKLY" and "BYSETPOS" in parts:
        week_start = WEEKDAYS[start.weekday()]  # dateutil counts the first week's positions from the start.
    return ";".join(
        f"{name}={value}" for name, value in {"FREQ": frequency, "WKST": week_start, **parts}.items()
    )


@pytest.mark.parametrize(
    "frequency", ["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY"]
)
def test_slots_are_those_of_dateutil(frequency, monkeypatch):
    monkeypatch.setattr("datetime.MAXYEAR", 2199)  # Or dateutil looks for an impossible date for minutes.
    rng = random.Random(frequency)
    for _ in range(20 if frequency == "SECONDLY" else 60):
        start = datetime(2170, 1, 1, tzinfo=UTC) + timedelta(seconds=rng.randrange(10 * 365 * 86_400))
        rule = random_rule(rng, frequency, start)
        if frequency in ("MINUTELY", "SECONDLY") and "BYSETPOS" in rule:
            rule = rule.replace("BYSETPOS=", "BYSETPOS=1,")  # It would try every second that is left.
        if frequency == "SECONDLY" and ("BYMONTH" in rule or "BYDAY" in rule):
            continue  # It would walk every day's seconds.
        try:
            expected = [ms(time) for time in islice(rrulestr(rule, dtstart=start), 25) if time.year < 2200]
        except ValueError:  # Its INTERVAL never lands on its times.
            expected = []
        excluded = rng.sample(expected, len(expected) // 5)
        slots = [slot for slot in expected if slot not in excluded]
        if not slots:
            with pytest.raises(InvalidInput, match="never runs"):
                read(rrule=rule, start=start)
            continue
        recurrence = read(rrule=rule, start=start, exclude=[slot / 1000 for slot in excluded])
        assert recurrence.describe().startswith("every ")
        for place, (earlier, slot) in enumerate(zip([None, *slots], slots, strict=False)):
            between = rng.randrange(earlier or 0, slot)
            assert recurrence.after(earlier or 0, 0) == recurrence.after(between, 0) == slot, (rule, start)
            assert (recurrence.latest(between, 0), recurrence.latest(slot, 0)) == (earlier, slot), (
                rule,
                start,
            )
            assert place % 8 or recurrence.count(slots[0], slot) == place + 1, (rule, start)
        if len(expected) < 25:
            assert recurrence.after(slots[-1], 0) is None, (rule, start)


@pytest.mark.parametrize("frequency", ["YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY"])
def test_an_interval_keeps_its_phase_decades_after_the_start(frequency):
    start, now = datetime(1999, 12, 30, 7, 5, tzinfo=UTC), datetime(2027, 3, 1, tzinfo=UTC)
    for rule in (f"FREQ={frequency};INTERVAL={interval}" for interval in (11, 17)):
        assert read(rrule=rule, start=start).after(ms(now), 0) == ms(rrulestr(rule, dtstart=start).after(now))


@pytest.mark.parametrize(("zone", "day"), [change for change in CLOCK_CHANGES if change[1] > "1971"])
def test_a_clock_change_is_met_as_cron_meets_it(zone, day):
    first = ms(datetime.fromisoformat(day).replace(tzinfo=UTC)) - DAY
    for rule, expression in {
        "FREQ=DAILY;BYHOUR=0,1,2,3,23;BYMINUTE=0,30": "0,30 0-3,23 * * *",
        "FREQ=HOURLY;BYHOUR=0,1,2;BYMINUTE=15": "15 0-2 * * *",
        "FREQ=HOURLY;INTERVAL=2": "0 */2 * * *",
        "FREQ=MINUTELY;INTERVAL=20;BYHOUR=0,1,2,3": "*/20 0-3 * * *",
    }.items():
        recurrence, cron = read(rrule=rule, start="1980-01-01", tz=zone), Cron(expression, zone)
        assert recurrence.count(first, first + 3 * DAY) == cron.count(first, first + 3 * DAY)
        for moment in range(first, first + 3 * DAY, DAY // 48):
            assert (recurrence.after(moment, 0), recurrence.latest(moment, 0)) == (
                cron.after(moment),
                cron.latest(moment),
            )


def test_any_text_is_refused_in_one_line_or_becomes_a_fixed_point():
    rng, accepted = random.Random(1), 0
    rule = "DTSTART;TZID=Asia/Tokyo:20270316T090000\nRRULE:FREQ=MONTHLY;BYDAY=-1FR;UNTIL=20300101"
    rule += "\nEXDATE:20270326"
    for _ in range(600):
        place = rng.randrange(len(rule))
        text = rule[:place] + rng.choice(["", *";:=,-+0 9Z\n\0é²"]) + rule[place + rng.randint(0, 3) :]
        try:
            recurrence, problem = read(rrule=text), ""
        except InvalidInput as error:
            problem = str(error)
        else:
            accepted += 1
            assert read(rrule=recurrence.calendar.rule.text, tz=recurrence.zone).text == recurrence.text
        assert "\n" not in problem
    assert 20 < accepted < 400
