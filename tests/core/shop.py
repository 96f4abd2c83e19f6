"""A small app whose steps and tasks note what they were given."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from celery import Celery

from routines import Routines, current_job

START = datetime(2030, 1, 7, tzinfo=UTC)  # A Monday.
PREFIX = "routines:{celery}:"


def at(clock_time="00:00", day=0):
    hours, minutes, *seconds = map(int, clock_time.split(":"))
    return START + timedelta(days=day, hours=hours, minutes=minutes, seconds=sum(seconds))


def hours(*numbers):
    return [START + timedelta(hours=number) for number in numbers]


def contents(client):
    readers = {
        "hash": client.hgetall,
        "set": client.smembers,
        "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
        "list": lambda key: client.lrange(key, 0, -1),
    }
    return {key.removeprefix(PREFIX): readers[client.type(key)](key) for key in client.keys("*")}


class Ran(NamedTuple):
    routine: str
    slot: datetime
    at: datetime
    value: object


class Shop:
    def __init__(self, attach, start=START, **conf):
        # No transport has this name, so a message that left the test's process would raise.
        self.app = app = Celery("shop", broker="nowhere://", set_as_current=False)
        app.conf.update(conf)
        self.rt = rt = Routines(app)
        self.ran = []
        self.error = None

        @rt.step("note")
        def note(job, items, *, value=None):
            self.note(job, items if value is None else value)
            return items

        @rt.step("make")
        def make(job, items, *, count: int = 2):
            return range(count)

        @app.task(name="shop.report", shared=False)
        def report(value=None):
            self.note(current_job(), value)

        rt.allow(report)
        self.clock = attach(rt, start=start)

    def note(self, job, value=None):
        self.ran.append(Ran(job.routine, job.slot, self.clock.now, value))
        if self.error:
            raise self.error

    def hourly(self, id="news", **fields):
        """Save a flow whose first slot is 01:00."""
        return self.rt.flows.save(
            id, **{"every": "hourly", "start": at("01:00"), "steps": ["note"], **fields}
        )

    def slots(self, routine=None):
        return [run.slot for run in self.ran if routine in (None, run.routine)]

    def values(self):
        return [run.value for run in self.ran]

    def states(self, routine="flow-news"):
        return [job.state for job in self.clock.jobs(routine)]

    def skips(self, routine="flow-news"):
        return [(skip.reason, skip.first, skip.last, skip.count) for skip in self.rt.skips(routine)[::-1]]
