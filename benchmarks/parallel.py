"""A parallel step's async children, beside the peers' jobs."""

from tests.harness import wait_until

from . import on_demand
from .stage import OURS, Stage


def drain(contender, count):
    """Two worker processes, from the first child's start to the last one's end."""
    if contender != OURS:
        return on_demand.drain(contender, count)
    with Stage(OURS, BENCHMARK_PREFETCH=4) as stage:
        stage.module = "benchmarks.apps.parallel"
        stage.worker()
        stage.ticking_beat()
        flows = stage.call("send", count)
        wait_until(lambda: stage.jobs_done() >= count, 600, interval=0.05)
        assert set(stage.call("outcomes", *flows)) == {"succeeded"}
        starts, ends = zip(*stage.spans(), strict=True)
    assert len(starts) == count, "some jobs ran twice"
    return {"jobs/s": count / (max(ends) - min(starts))}
