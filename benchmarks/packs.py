"""One job for each agent, on two worker processes, from the first job's start to the last one's end."""

import os
import signal

from tests.harness import wait_until

from .stage import OURS, Stage


def first_to_last(contender, jobs, schedule, pack=None, seconds=0, round_trip=0):
    env = {"BENCHMARK_PACK": pack or "", "BENCHMARK_SECONDS": seconds, "BENCHMARK_PREFETCH": 4}
    with Stage(contender, round_trip=round_trip, dramatiq_queue_prefetch=1000, **env) as stage:
        if contender == OURS:
            stage.worker()
            stage.call("add_agents", jobs)
            stage.ticking_beat()
            before = stage.cpu()
            recorded = stage.call("run_for_each_agent", schedule)
        else:
            before, recorded = _run_peer(stage, jobs, pack or 100), 0
        wait_until(lambda: stage.jobs_done() >= jobs, 600, interval=0.05)
        cpu = stage.cpu_per_job(before, jobs)
        starts, ends = zip(*stage.spans(), strict=True)
    assert len(starts) == jobs, "some jobs ran twice"
    took = max(*ends, recorded) - min(starts)
    if round_trip:
        return {"ms a job": took / jobs * 1000}
    return {"jobs/s": jobs / took, **cpu}


def _run_peer(stage, jobs, at_once):
    """A peer is forgiven its sending: its workers are held still until every message is in Redis."""
    worker = stage.start_module(*stage.call("worker_arguments", at_once), role="worker")
    wait_until(lambda: stage.notes.get("ready processes") == b"2", 60)
    os.killpg(worker.pid, signal.SIGSTOP)
    stage.call("send", jobs)
    before = stage.cpu()
    os.killpg(worker.pid, signal.SIGCONT)
    return before
