"""Parallel steps, last functions and plans.

An import is a piece of work like a backlog's item, and so is each of its chunks. A total that is wrong, or a
last function that comes early, does work that the driver never noted, and so counts as never scheduled.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count

from routines import Job, NoRoom, RetryAfter, Routines, StoreUnavailable

from .scenario import Scenario

_CHUNKS = 6


def add_code(rt: Routines, did: Callable[[str], None]) -> None:
    rt.limit("chunks", running=2, per_agent=True)
    rt.limit("supplier", rate="200/s")

    @rt.step("load-chunk", each=True)
    def load(job: Job, item: str) -> list[str]:
        job.acquire("supplier")
        if item.endswith("-3") and job.attempt == 1:
            raise RetryAfter(0.05, limit="supplier")
        time.sleep(0.01)
        return [item]

    @rt.step("check-chunk", each=True)
    async def check(job: Job, item: str) -> list[str]:
        await job.acquire("supplier")
        await asyncio.sleep(0.01)
        did(f"item {item}")
        return [item]

    @rt.step("total")
    def total(job: Job, items: list[str]) -> None:
        name = items[0].rpartition("-")[0]
        did(f"item {name}" if items == _chunks(name) else f"item a-wrong-total-of-{name}")


def last_function(did: Callable[[str], None]) -> Callable[[Job], None]:
    """Return a `then` for a per-agent schedule. If it is lost, that schedule's job never ends."""

    def then(job: Job) -> None:
        if "unfinished" in job.children:
            did(f"item an-early-end-of-{job.id}")

    return then


def save_import(rt: Routines) -> None:
    steps = ["load-chunk", "check-chunk", "total"]
    rt.flows.save("import", steps=steps, limits=["chunks", "supplier"], attempts=100, retry_delay=0.2)


def _chunks(name: str) -> list[str]:
    return [f"{name}-{number}" for number in range(_CHUNKS)]


class Imports:
    def __init__(self, rt: Routines, scenario: Scenario, note: Callable[..., None]) -> None:
        self._rt, self._scenario, self._note = rt, scenario, note
        self._numbers = count()

    def start(self) -> None:
        number = next(self._numbers)
        agent, name = self._scenario.agents[number % len(self._scenario.agents)], f"import{number}"
        with suppress(StoreUnavailable):
            self._rt.agents.save(agent, weight=1 + number % 3, limits={"chunks": {"running": 1 + number % 4}})
            self._rt.set_limit("supplier", rate="100/s" if number % 2 else None)
        try:
            self._rt.flows.run("import", items=_chunks(name), agent=agent, key=name)
        except NoRoom:
            return
        except StoreUnavailable:
            self._note(unconfirmed=[name, *_chunks(name)])
        else:
            self._note(pushed=[name, *_chunks(name)])
