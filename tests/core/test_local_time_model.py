"""Local schedules against an oracle that reads each agent's own clock, a quarter of an hour at a time."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.core.shop import Shop

STEP = timedelta(minutes=15)
OWN = "Europe/London"
ZONES = [
    *("", "Europe/Berlin", "Europe/Paris", "America/New_York", "America/Los_Angeles", "Asia/Kathmandu"),
    *("Australia/Lord_Howe", "Pacific/Kiritimati", "Pacific/Pago_Pago"),
]
# A day or two before clocks change in America, in Europe and on Lord Howe Island.
STARTS = [(3, 9), (3, 30), (4, 5), (10, 4), (10, 26), (11, 2)]
TIMINGS = [
    ({"cron": "30 2 * * *"}, {(2, 30)}),
    ({"cron": "30 1,23 * * *"}, {(1, 30), (23, 30)}),
    ({"rrule": "FREQ=DAILY;BYHOUR=2,9;BYMINUTE=15", "start": "2030-01-01T00:00"}, {(2, 15), (9, 15)}),
]


def walls_reached(zone, moment):
    """Return the wall times that a zone's clock first reaches or jumps over at this step."""

    def wall(moment):
        return moment.astimezone(ZoneInfo(zone or OWN)).replace(tzinfo=None)

    highest = max(wall(moment - n * STEP) for n in range(1, 6))
    return [highest + n * STEP for n in range(1, (wall(moment) - highest) // STEP + 1)]


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(n, marks=pytest.mark.slow) for n in range(6, 54))]
)
def test_each_agent_gets_the_slots_of_its_own_clock_once(routines_clock, seed):
    chance = random.Random(seed)
    now = datetime(2030, *STARTS[seed % 6], tzinfo=UTC)
    timing, times = TIMINGS[(seed + seed // 6) % 3]
    shop = Shop(routines_clock, start=now)
    rt, clock, ran = shop.rt, shop.clock, []
    zones = {f"agent-{n}": chance.choice(ZONES) for n in range(6)}
    rt.agents.save_many({"id": id, "tz": zone} for id, zone in zones.items())

    @rt.system("digest", per_agent=True, local=True, tz=OWN, overlap="allow", **timing)
    def digest(job):
        ran.append((job.agent, job.slot, job.tz.key))

    clock.advance()
    expected, had = [], set()
    for _ in range(3 * 96):
        now += STEP
        for id, zone in zones.items():
            walls = {(id, wall) for wall in walls_reached(zone, now) if (wall.hour, wall.minute) in times}
            if walls - had:
                expected.append((id, now, zone or OWN))
            had |= walls
        if chance.random() < 0.08:
            clock.advance_to(now, workers=chance.random() < 0.5)
            id = chance.choice([*zones, f"agent-{len(zones)}"])
            zones[id] = chance.choice(ZONES)
            rt.agents.save(id, tz=zones[id])
    clock.advance_to(now)

    assert len(expected) > 10
    assert sorted(ran) == sorted(expected)
    assert rt.reconcile().findings == []
