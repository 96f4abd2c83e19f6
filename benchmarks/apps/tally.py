"""The jobs that every contender runs. They note their own times, so that all are timed alike."""

import asyncio
import json
import os
import threading
import time
from collections import deque
from functools import cache

import redis

URL = os.environ["BENCHMARK_REDIS"]
SECONDS = float(os.environ.get("BENCHMARK_SECONDS", "0"))  # That each job waits.


def work(seconds=SECONDS, *notes):
    began = time.time()
    if seconds:
        time.sleep(seconds)
    _spans().append((began, time.time(), *notes))


async def async_work(due=None):
    began = time.time()
    if SECONDS:
        await asyncio.sleep(SECONDS)
    _spans().append((began, time.time(), "async", due) if due else (began, time.time()))


def say_ready():
    redis.Redis.from_url(f"{URL}/2").incr("ready processes")


@cache
def _spans():
    spans = deque()
    threading.Thread(target=_report, args=[spans], daemon=True).start()
    return spans


def _report(spans):
    notes = redis.Redis.from_url(f"{URL}/2")
    while True:
        time.sleep(0.2)
        if batch := [spans.popleft() for _ in range(len(spans))]:
            notes.pipeline().rpush("spans", json.dumps(batch)).incr("jobs", len(batch)).execute()
