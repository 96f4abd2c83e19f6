"""Work as mixed as users' is, on one worker with two processes and Celery's default prefetch."""

import time
from contextlib import contextmanager
from statistics import median

from tests.harness import wait_until

from .stage import OURS, STOCK, TASKIQ, Stage

_PROCESSES = 2
_NEWCOMERS = 8


@contextmanager
def _running(contender, seconds=0):
    stock = "1" if contender == STOCK else ""
    with Stage(contender, BENCHMARK_STOCK=stock, BENCHMARK_SECONDS=seconds, BENCHMARK_PREFETCH=4) as stage:
        if contender == TASKIQ:
            stage.start_module(*stage.call("worker_arguments", 100), role="worker")
            wait_until(lambda: stage.notes.get("ready processes") == b"2", 60)
        else:
            stage.module = "benchmarks.apps.mixed"
            stage.worker(_PROCESSES)
        if contender == OURS:
            stage.ticking_beat()
        yield stage


def _spans(stage, label, at_least=0):
    """Wait for so many jobs whose labels start so, and return when each was due, began and ended."""

    def found():
        return [(due, began, ended) for began, ended, name, due in stage.spans() if name.startswith(label)]

    wait_until(lambda: len(found()) >= at_least, 600, interval=0.5)
    return found()


def _percent_in_use(spans, first, last, places=_PROCESSES):
    busy = sum(max(min(ended, last) - max(began, first), 0) for _, began, ended in spans)
    return 100 * busy / (last - first) / places


def behind_short_jobs(contender, agents):
    """The newcomers come once each of the others has had its first turn."""
    with _running(contender) as stage:
        stage.call("add_jobs", "old", agents, 4, 0.01)
        wait_until(lambda: stage.jobs_done() > 1.2 * agents, 120)
        stage.call("add_newcomers", _NEWCOMERS, 2)
        new = _spans(stage, "new", _NEWCOMERS)
        time.sleep(0.5)
        first, last = min(due for due, _, _ in new), max(ended for _, _, ended in new)
        return {
            "s, longest wait": max(began - due for due, began, _ in new),
            "% of the workers' time in use": _percent_in_use(_spans(stage, ""), first, last),
        }


def behind_long_jobs(contender, each, length=2):
    with _running(contender) as stage:
        stage.call("add_jobs", "old", 3, each, length)
        wait_until(stage.jobs_done, 60)
        stage.call("add_newcomers", 3, 1 / (1.3 * length))
        return {"lengths, longest wait": max(b - due for due, b, _ in _spans(stage, "new", 3)) / length}


def behind_own_backlog(contender, agents, length=0.1):
    """The application keeps five seconds of its own tasks in the queue."""
    with _running(contender, length) as stage:
        stage.call("add_own_backlog", 100, 0.1)
        stage.call("start_fan_out", agents)
        children = _spans(stage, "fan-out", agents)
        starts = sorted(began for _, began, _ in children)
        figures = {"s to serve all": starts[-1] - children[0][0]}
        if length:
            middle = starts[agents // 10], starts[-agents // 10]
            figures["% of the workers' time that it had"] = _percent_in_use(children, *middle)
        own = _spans(stage, "own", len(_spans(stage, "own")) + 10)
        return figures | {"s, longest wait of the app's tasks": max(began - due for due, began, _ in own)}


def one_at_a_time(contender, rate, seconds=16, length=2):
    """There is room for 100 a second."""
    with _running(contender, length) as stage:
        stage.call("send_one_at_a_time", rate, seconds)
        spans = _spans(stage, "", rate * seconds)
        first = min(due for due, _, _ in spans)
        return {
            "% of the places in use": _percent_in_use(spans, first + 3 * length, first + seconds, 200),
            "s, median wait": median(began - due for due, began, _ in spans),
        }
