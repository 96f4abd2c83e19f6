"""Measurements of a beat alone. Each returns {name of the figure: value} for one contender."""

import base64
import json
import time

import psutil

from tests.harness import wait_until

from .stage import OURS, Stage

PATIENCE = 10  # Seconds of sending after which a slow peer's rate is taken as it stands.


def dispatch(contender, due, kind="interval", stored=0, sentry="", beats=1):
    with Stage(contender, BENCHMARK_SENTRY=sentry) as stage:
        if stored:
            stage.call("add_idle", stored - due)
        stage.call("add_due", due, kind)
        for _ in range(beats if contender == OURS else 1):  # A peer's second beat only stands by.
            stage.beat()
        began, before = stage.moment("beat_init"), stage.cpu()
        wait_until(lambda: stage.redis.llen("celery"), 600, interval=0.005)
        first = time.time()
        while (sent := stage.redis.llen("celery")) < due:
            if contender != OURS and time.time() - first > PATIENCE:
                due, began = sent, first  # Its time to load is forgiven.
                break
            time.sleep(0.005)
        rate = due / (time.time() - began)
        cpu = stage.cpu_per_job(before, due) if contender == OURS and beats == 1 else {}
        if sentry:
            headers = [json.loads(text)["headers"] for text in stage.redis.lrange("celery", 0, due - 1)]
            assert len({each["sentry-trace"][:32] for each in headers}) == due, "messages share a trace"
            check_ins = {each.get("sentry-monitor-check-in-id") for each in headers} - {None}
            assert len(check_ins) == (due if sentry == "check-ins" else 0), "check-ins are missing"
        return {"jobs/s": rate, **cpu}


def lateness(contender, routines, rate=500, edits=100, seconds=15):
    count = rate * seconds
    with Stage(contender) as stage:
        stage.call("add_idle", routines - count)
        first = round(time.time()) + 8
        stage.call("add_steady", count, first, 1 / rate)
        stage.beat()
        stage.start_call("edit", edits, seconds + 8, routines - count)
        assert stage.moment("beat_init") < first, "the machine is too slow to set this up in time"
        arrivals = receive(stage, "celery", count)
    numbers = [json.loads(base64.b64decode(json.loads(message)["body"]))[0][0] for _, message in arrivals]
    late = [at - first - number / rate for (at, _), number in zip(arrivals, numbers, strict=True)]
    return {"ms, p50": percentile(late, 50) * 1000, "ms, p99": percentile(late, 99) * 1000}


def declare(contender, count):
    with Stage(contender) as stage:
        first = stage.call("declare", count)
        changes = stage.redis.info("persistence")["rdb_changes_since_last_save"]
        again = stage.call("declare", count)
        if contender == OURS:
            assert stage.redis.info("persistence")["rdb_changes_since_last_save"] == changes, "it wrote"
    return {"routines/s, new": count / first, "routines/s, unchanged": count / again}


def declare_singly(contender, count):
    with Stage(contender) as stage:
        return {"routines/s": count / stage.call("declare_singly", count)}


def restart_and_idle(contender, flows, seconds=20):
    with Stage(contender) as stage:
        stage.call("add_flows", flows)
        stage.call("add_due", 1)
        began = time.time()
        process = psutil.Process(stage.beat().pid)
        wait_until(lambda: stage.redis.llen("celery"), 600, interval=0.005)
        first_tick = time.time() - began
        while process.cpu_percent(interval=2) > 10:  # At boot it goes over the stored flows.
            pass
        busy = process.cpu_percent(interval=seconds)
        return {
            "s to first tick": first_tick,
            "% of a core, idle": busy,
            "MB, idle": process.memory_info().rss / 1e6,
        }


def memory(contender, count):
    with Stage(contender) as stage:
        sizes = [stage.memory()]
        stage.call("declare", count)
        sizes.append(stage.memory())
        figures = {"bytes a routine": (sizes[1] - sizes[0]) / count}
        if contender == OURS:
            stage.call("add_flows", count)
            sizes.append(stage.memory())
            records = stage.call("add_history", count // 10, 10)
            figures["bytes a flow"] = (sizes[2] - sizes[1]) / count
            figures["bytes a job record"] = (stage.memory() - sizes[2]) / records
        return figures


def receive(stage, queue, count):
    """Take the next `count` messages as a worker would, and return each with its time of arrival."""
    arrivals = []
    while len(arrivals) < count:
        _, messages = stage.redis.blmpop(25, 1, queue, direction="RIGHT", count=1000)
        now = time.time()
        arrivals += [(now, message) for message in messages]
    return arrivals


def percentile(values, rank):
    return sorted(values)[min(len(values) * rank // 100, len(values) - 1)]
