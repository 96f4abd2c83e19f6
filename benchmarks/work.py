"""Measurements with workers."""

import time
from concurrent.futures import ThreadPoolExecutor

from tests.harness import wait_until

from .beats import percentile, receive
from .stage import OURS, Stage

_TICK = 0.05


def fan_out(contender, agents):
    with Stage(contender) as stage, ThreadPoolExecutor() as pool:
        if contender != OURS:
            return {"jobs/s": agents / stage.call("send_in_a_loop", agents)}
        stage.call("add_agents", agents)
        stage.ticking_beat()
        stage.worker(concurrency=1)
        first = round(time.time()) + 2
        stage.call("add_ticker", first, _TICK)
        ticks = pool.submit(receive, stage, "ticks", 40 + agents // 1000)
        time.sleep(max(first - time.time(), 0))
        seconds = stage.call("fan_out")
        late = [at - first - number * _TICK for number, (at, _) in enumerate(ticks.result())]
        return {
            "jobs/s": agents / seconds,
            "ms, p99 lateness of another routine": percentile(late, 99) * 1000,
        }


def slot_to_finished(contender, count, agents=0, **env):
    with Stage(contender, BENCHMARK_RESULTS="" if contender == OURS else "1", **env) as stage:
        if agents and contender == OURS:
            stage.call("add_due_for_agents", count, agents)
        else:
            stage.call("add_due", count)
        stage.worker()
        stage.beat()
        began, before = stage.moment("beat_init"), stage.cpu()

        def finished():
            if contender != OURS:
                return stage.results.dbsize()
            return stage.redis.zcard("routines:{celery}:jobs:succeeded")

        wait_until(lambda: finished() >= count, 600, interval=0.02)
        return {"jobs/s": count / (time.time() - began), **stage.cpu_per_job(before, count)}


def backlog(contender, items):
    with Stage(contender) as stage:
        if contender == OURS:
            stage.ticking_beat()
            stage.worker()
            return {"items/s": items / stage.call("drain", items)}
        items = min(items, 10_000)
        stage.call("send_in_a_loop", items)
        stage.worker()
        wait_until(lambda: not stage.redis.llen("celery"), 600, interval=0.02)
        return {"items/s": items / (time.time() - stage.moment("worker_ready"))}
