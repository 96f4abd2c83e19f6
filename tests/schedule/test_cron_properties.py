"""Random expressions against two oracles: cronsim, and a daemon that reads the clock every minute."""

import random
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim

from routines.schedule import zones
from routines.schedule.cron import Cron, normalise

MINUTE = timedelta(minutes=1)

CLOCK_CHANGES = [
    ("America/New_York", "2026-03-08"),
    ("America/New_York", "2026-11-01"),
    ("Europe/Dublin", "2026-03-29"),
    ("Europe/Dublin", "2026-10-25"),
    ("Australia/Lord_Howe", "2026-04-04"),  # By half an hour.
    ("Australia/Lord_Howe", "2026-10-03"),
    ("Pacific/Chatham", "2026-04-04"),  # At 03:45.
    ("Pacific/Chatham", "2026-09-26"),
    ("Antarctica/Troll", "2026-03-29"),  # By two hours.
    ("Antarctica/Troll", "2026-10-25"),
    ("America/Havana", "2024-03-10"),  # Midnight does not exist,
    ("America/Havana", "2024-11-03"),  # or comes twice.
    ("America/Sao_Paulo", "2018-02-18"),  # Back from midnight into the day before.
    ("America/St_Johns", "2006-10-29"),  # Back from 00:01.
    ("America/Nuuk", "2025-03-30"),  # From 23:00 into the next day.
    ("Asia/Kathmandu", "1985-12-31"),  # By 15 minutes, as the year turns.
    ("Pacific/Apia", "2011-12-30"),  # A day is skipped.
    ("Pacific/Kwajalein", "1969-09-30"),  # 23 hours repeat.
]


def ms(moment):
    return int(moment.timestamp()) * 1000


def random_field(rng, low, high, near):
    def term():
        a, b = sorted(rng.randint(low, high) for _ in range(2))
        step = rng.randint(1, high // 2)
        return rng.choice([f"{rng.choice(near)}", f"{rng.choice(near)}", f"{a}-{b}", f"{a}-{b}/{step}"])

    step = rng.randint(2, high // 2)
    return rng.choice(["*", f"*/{step}", term(), term(), f"{term()},{term()}", f"*/{step},{term()}"])


def random_expression(rng, near):
    """An expression that favours the wall times in `near`."""
    day = rng.choice(["*", "*", "L", random_field(rng, 1, 31, [wall.day for wall in near])])
    weekday = rng.randint(0, 7)
    weekdays = ["*", "*", "*", random_field(rng, 0, 6, [weekday])]
    if not day.startswith("*/"):  # Both fields would have to match, which they might never do.
        weekdays += [f"{weekday}L", f"{weekday}#{rng.randint(1, 4)}", f"1,{weekday}#5"]
    return " ".join(
        [
            random_field(rng, 0, 59, [0, 15, 30, 45, 59]),
            random_field(rng, 0, 23, [wall.hour for wall in near]),
            day if day == "*" else f"{day},1",  # Some date always matches.
            rng.choice(["*", "*", str(near[0].month), random_field(rng, 1, 12, [near[0].month])]),
            rng.choice(weekdays),
        ]
    )


def daemon(expression, clock):
    """The moments at which a job starts, given what the wall clock shows at each real minute."""
    fields = CronSim(expression, clock[0][1])

    def due(wall):
        at_time = wall.minute in fields.minutes and wall.hour in fields.hours
        return at_time and wall.month in fields.months and fields.match_day(wall.date())

    if any(field.startswith("*") for field in expression.split()[:2]):
        return [moment for moment, wall in clock if due(wall)]
    started, handled = [], clock[0][1] - MINUTE
    for moment, wall in clock:
        owed = False
        while handled < wall:
            handled += MINUTE
            owed = owed or due(handled)
        if owed:
            started.append(moment)
    return started


def check_around(zone, day, expressions):
    rng = random.Random(f"{zone} {day}")
    midnight = datetime.fromisoformat(day).replace(tzinfo=UTC)
    moments = [midnight + n * MINUTE for n in range(-1440, 2 * 1440)]
    clock = [(ms(moment), moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)) for moment in moments]
    ((change, before, since),) = [(b[0], a[1], b[1]) for a, b in pairwise(clock) if b[1] - a[1] != MINUTE]
    first, last = clock[0][0], clock[-1][0]
    for _ in range(expressions):
        expression = random_expression(rng, [before, before + MINUTE, since])
        cron = Cron(normalise(expression, "id"), zone)
        slots = daemon(expression, clock)
        assert cron.count(first, last) == len(slots), expression
        edges = [change, change + 3_600_000, *rng.sample(slots, min(3, len(slots)))]
        probes = [edge + nudge for edge in edges for nudge in (-1, 0, 1)]
        probes += [change + rng.randint(-7_200_000, 7_200_000) for _ in range(6)] + [first, last]
        for moment in (probe for probe in probes if first <= probe <= last):
            passed = bisect_right(slots, moment)
            following, latest = cron.after(moment), cron.latest(moment)
            if passed < len(slots):
                assert following == slots[passed], expression
            else:
                assert following is None or following > last, expression
            assert latest == slots[passed - 1] if passed else latest < first, expression
            assert cron.count(first, moment) == passed, expression
            assert cron.count(moment, last) == len(slots) - bisect_left(slots, moment), expression


@pytest.mark.parametrize(("zone", "day"), CLOCK_CHANGES)
def test_slots_around_a_clock_change_are_those_of_a_cron_daemon(zone, day):
    check_around(zone, day, expressions=80)


@pytest.mark.parametrize("minutes_late", [-30, 0, 10, 60])
@pytest.mark.parametrize("change", ["2026-03-08T07:00Z", "2026-11-01T06:00Z"])
def test_the_edge_of_a_cached_period_may_fall_on_a_clock_change(change, minutes_late, monkeypatch):
    """Zones are looked up a period at a time. This puts a period's start at each awkward place."""
    edge = ms(datetime.fromisoformat(change) + minutes_late * MINUTE)
    monkeypatch.setattr(
        "routines.schedule.wall_clock.span_at",
        lambda zone, moment: next(
            span
            for span in zones._spans(zone, edge + (moment - edge) // zones._PERIOD * zones._PERIOD)
            if moment < span.end
        ),
    )
    check_around("America/New_York", change[:10], expressions=60)


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata", "Europe/Paris", "America/Los_Angeles"])
def test_slots_over_the_years_are_those_of_cronsim(zone):
    rng = random.Random(zone)
    for _ in range(150):
        # Noon, because cronsim is wrong when it starts inside a repeated hour.
        start = datetime(rng.randint(1990, 2110), rng.randint(1, 12), rng.randint(1, 28), 12, tzinfo=UTC)
        expression = random_expression(rng, [start + timedelta(hours=rng.randint(0, 9000))])
        cron = Cron(normalise(expression, "id"), zone)
        moment = ms(start)
        expected = sorted(
            {ms(slot) for slot in islice(CronSim(expression, start.astimezone(ZoneInfo(zone))), 6)}
        )
        for slot in expected:
            assert cron.after(moment) == slot, expression
            moment = slot


def test_after_latest_and_count_agree_in_every_zone():
    rng = random.Random(3)
    for zone in zones._names().values():
        start = datetime(rng.randint(1901, 2100), rng.randint(1, 12), 1, tzinfo=UTC)
        cron = Cron(normalise(random_expression(rng, [start]), "id"), zone)
        slots = [cron.after(ms(start))]
        for _ in range(4):
            slots.append(cron.after(slots[-1]))
        assert slots[0] > ms(start)
        for earlier, later in pairwise(slots):
            assert earlier < later, cron
            assert (cron.latest(later - 1), cron.latest(later)) == (earlier, later), cron
        assert cron.count(ms(start) + 1, slots[-1]) == len(slots), cron
