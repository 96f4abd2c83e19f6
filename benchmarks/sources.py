"""Measurements of sources, and of django-celery-beat's tables as one."""

import time

from tests.harness import wait_until

from .beats import PATIENCE
from .stage import OURS, Stage


def sync(contender, rows, kind="interval"):
    """The rows come from a generator, whose own time is taken off. Each sync has a process of its own."""
    with Stage(contender) as stage:
        stage.module = "benchmarks.apps.sourced"
        first, again = (stage.call("sync", rows, kind) for _ in range(2))
        assert (first["summary"], again["summary"]) == (f"{rows:,} created", "nothing changed")
        return {"s, new": first["seconds"], "s, unchanged": again["seconds"], "MB, peak": again["megabytes"]}


def django_tables(contender, due, edits=10):
    """Both are timed from their first message, as each first loads the table."""
    with Stage(contender) as stage:
        if contender == OURS:
            stage.module = "benchmarks.apps.django_followed"
        stage.call("add_due", due)
        stage.call("add_edited")
        stage.start_call("edit", edits, 600)
        wait_until(lambda: stage.notes.get("editing"), 600)
        stage.beat()
        began = stage.moment("beat_init")
        wait_until(lambda: stage.redis.llen("celery"), 600, interval=0.005)
        first, head_start = time.time(), stage.redis.llen("celery")
        while (sent := stage.redis.llen("celery")) < due and time.time() - first < PATIENCE:
            time.sleep(0.005)
        figures = {"jobs/s": (sent - head_start) / (time.time() - first), "s to first": first - began}
        if contender == OURS:
            figures["s for an edit"] = stage.call("time_an_edit")
            wait_until(lambda: stage.call("counted_runs") == due)
        return figures
