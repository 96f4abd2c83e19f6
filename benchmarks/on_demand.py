"""Jobs on demand, beside `delay()` and the peers that keep a record of each job."""

import os
import time
from contextlib import contextmanager

from tests.harness import wait_until
from tests.harness.packages import python_path
from tests.harness.postgres_server import PostgresServer

from .beats import percentile
from .stage import DBOS, DOCKET, OURS, PROCRASTINATE, STOCK, Stage

# They are installed apart, on first use.
_PEERS = {
    DOCKET: ["pydocket==0.36.4", "hiredis"],
    PROCRASTINATE: ["psycopg[binary]", "procrastinate==3.10.0"],
    DBOS: ["dbos==3.9.0"],
}
_SLOW = (PROCRASTINATE, DBOS)  # On PostgreSQL. They get a tenth of the jobs, where a rate is measured.


@contextmanager
def _stage(contender):
    with Stage(contender, BENCHMARK_PREFETCH=4) as stage:
        if contender in (OURS, STOCK):
            stage.module = "benchmarks.apps.enqueued"
            stage.env["BENCHMARK_DELAY"] = "1" if contender == STOCK else ""
        else:
            stage.env["PYTHONPATH"] = os.pathsep.join(
                (str(stage.env["PYTHONPATH"]), python_path(*_PEERS[contender]))
            )
        if contender in _SLOW:
            stage.env["BENCHMARK_POSTGRES"] = stage.enter_context(PostgresServer(stage.folder)).url
            stage.call("prepare")
        yield stage


def singly(contender, count):
    count //= 10 if contender in _SLOW else 1
    with _stage(contender) as stage:
        return {"calls/s": count / stage.call("send_singly", count)}


def in_bulk(contender, count):
    with _stage(contender) as stage:
        return {"jobs/s": count / stage.call("send", count)}


def call_to_start(contender, count):
    with _stage(contender) as stage:
        stage.worker()
        if contender == OURS:
            stage.ticking_beat()
        waits = stage.call("time_starts", count)
    return {f"ms, p{rank}": percentile(waits, rank) * 1000 for rank in (50, 99)}


def drain(contender, count):
    """Two worker processes, from the first job's start to the last one's end. The jobs are there already."""
    count //= 10 if contender in _SLOW else 1
    with _stage(contender) as stage:
        if contender == OURS:
            stage.worker()
            stage.ticking_beat()
            stage.call("send_flows", count)
        else:
            stage.call("send", count)
            for _ in range(2):
                stage.start_call("serve")
        wait_until(lambda: stage.jobs_done() >= count, 600, interval=0.05)
        starts, ends = zip(*stage.spans(), strict=True)
    assert len(starts) == count, "some jobs ran twice"
    return {"jobs/s": count / (max(ends) - min(starts))}


def waiting(contender, count):
    """A Celery message with an `eta` is measured in Redis, before a worker has taken it into its memory."""
    count = count if contender == OURS else min(count, 10_000)
    with _stage(contender) as stage:
        idle = stage.call("time_ticks") if contender == OURS else None
        before = stage.memory()
        stage.call("send_for_next_week", count)
        time.sleep(1)  # Redis finishes growing its tables.
        figures = {"bytes each": (stage.memory() - before) / count}
        if contender == OURS:
            figures |= {"µs a tick, before": idle * 1e6, "µs a tick, after": stage.call("time_ticks") * 1e6}
        return figures
