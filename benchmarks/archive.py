"""The archive on PostgreSQL: how fast it is written, what that costs workers, and how fast it answers."""

import tempfile
import time
from contextlib import contextmanager

from tests.harness import PostgresServer, wait_until
from tests.harness.archives import sql, with_driver

from .stage import Stage
from .work import slot_to_finished

_UNARCHIVED = "routines:{celery}:unarchived"


@contextmanager
def _database():
    with tempfile.TemporaryDirectory() as folder, PostgresServer(folder) as server:
        yield with_driver(server.url)


@contextmanager
def _stage(contender):
    with _database() as url, Stage(contender, ROUTINES_ARCHIVE_URL=url) as stage:
        stage.module = "benchmarks.apps.archived"
        yield stage, url


def copy(contender, count):
    with _stage(contender) as (stage, url):
        stage.call("add_ended", count)
        stage.beat()
        left = wait_until(
            lambda: (size := stage.redis.zcard(_UNARCHIVED)) < count and size, 120, interval=0.01
        )
        began, before = time.time(), stage.cpu()
        wait_until(lambda: not stage.redis.exists(_UNARCHIVED), 600, interval=0.02)
        figures = {"jobs/s": left / (time.time() - began), **stage.cpu_per_job(before, left)}
        assert sql(url, "SELECT count(*) FROM routines_jobs") == [(count,)]
        return figures


def cost(contender, count):
    """The rate also falls by what the beat and the database take of the workers' machine."""
    without = slot_to_finished(contender, count)
    with _database() as url:
        archived = slot_to_finished(contender, count, ROUTINES_ARCHIVE_URL=url)
    return {f"{unit}, % of that without": 100 * archived[unit] / without[unit] for unit in without}


def reads(contender, count):
    with _stage(contender) as (stage, _):
        stage.call("add_rows", count)
        return stage.call("time_reads")
