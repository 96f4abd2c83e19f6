"""What a large fan-out costs everybody else."""

import time

from tests.harness import wait_until

from .stage import OURS, Stage

_SMALL_TENANTS = 10  # Each has one flow, and they come due a second apart.


def small_tenants_wait(contender, jobs, behind, at_once=1):
    """`behind` is a schedule's name. Each of its jobs takes 100 ms."""
    with Stage(contender, BENCHMARK_SECONDS=0.1, BENCHMARK_PREFETCH=4) as stage:
        stage.worker()
        stage.ticking_beat()
        stage.call("add_agents", jobs)
        stage.call("start", behind)
        wait_until(stage.jobs_done, 60)
        waits = stage.call("time_small_tenants", _SMALL_TENANTS)
        # The second half, by when no process is busy with the fan-out itself.
        last = time.time() - 1
        first = last - _SMALL_TENANTS / 2
        busy = sum(max(min(end, last) - max(start, first), 0) for start, end in stage.spans())
        return {
            "s, longest wait": max(waits),
            "% of the workers' places in use": 100 * busy / (last - first) / (2 * at_once),
        }


def waiting_child_memory(contender, agents):
    with Stage(contender, BENCHMARK_SECONDS=600) as stage:
        if contender == OURS:
            stage.call("add_agents", agents)
            stage.worker()
            stage.ticking_beat()
        before = stage.memory()
        stage.call("fan_out") if contender == OURS else stage.call("send_in_a_loop", agents)
        return {"bytes a child": (stage.memory() - before) / agents}
