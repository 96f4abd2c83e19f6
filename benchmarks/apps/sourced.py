"""A source whose rows differ only in their arguments, or each in its cron or its rule too."""

import resource
from collections import deque
from datetime import UTC, datetime, timedelta

from routines import Routines
from routines.definitions.sync import Sync

from .common import DAY, ZONES, crons, make_app, timed

_START = datetime(2027, 1, 4, tzinfo=UTC)
_AGENTS = 2000


def _rows(count, kind):
    for number, (minute, hour, day, weekday, zone) in enumerate(crons(count)):
        row = {"id": f"report-{number}", "task": "bench.noop", "args": [number], "agent": number % _AGENTS}
        if kind == "interval":
            yield row | {"every": DAY}
        elif kind == "cron":
            yield row | {"cron": f"{minute} {hour} {day} * {weekday}", "tz": zone}
        else:
            start = _START + timedelta(minutes=number)
            yield row | {"rrule": "FREQ=WEEKLY;INTERVAL=2", "start": start, "tz": ZONES[number % len(ZONES)]}


def sync(count, kind):
    rt = Routines(make_app())
    rt.allow("bench.*")
    rt.source("reports")(lambda: _rows(count, kind))
    rt.agents.save_many(range(_AGENTS))
    query = timed(lambda: deque(_rows(count, kind), 0))
    run = Sync(rt.store, rt.catalog, rt.catalog.registry.sources["reports"])
    seconds = timed(run.run) - query
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    return {"seconds": seconds, "summary": run.summary, "megabytes": peak}
