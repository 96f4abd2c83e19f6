"""Jobs on demand: tasks and flows, for now and for later, repeated, moved and cancelled.

Each is a piece of work like a backlog's item, so the checker knows it as one. What was moved or cancelled
has a name that the driver never notes, and so counts as never scheduled if it runs.
"""

import time
from collections.abc import Callable
from itertools import count
from typing import Any

from routines import Job, NoRoom, Routines, StoreUnavailable

from .scenario import Scenario


def add_code(rt: Routines, did: Callable[[str], None]) -> None:
    @rt.app.task(name="errand", acks_late=True)
    def errand(name: str) -> None:
        time.sleep(0.01)
        did(f"item {name}")

    @rt.step("errand")
    def run_errand(job: Job, items: list[str]) -> None:
        errand(*items)

    rt.allow(errand)


class Errands:
    def __init__(self, rt: Routines, scenario: Scenario, note: Callable[..., None]) -> None:
        self._rt, self._scenario, self._note = rt, scenario, note
        self._numbers = count()

    def enqueue(self) -> None:
        number = next(self._numbers)
        agent = self._scenario.agents[number % len(self._scenario.agents)]
        for way in (self._repeated, self._later, self._moved, self._flow):
            name = f"errand{way.__name__}-{number}"
            try:
                way(name, {"agent": agent, "key": name})
            except NoRoom:  # It must not run, unless an earlier call of `_repeated` stored it.
                self._note(unconfirmed=[name] if way == self._repeated else [])
            except StoreUnavailable:
                self._note(unconfirmed=[name])
            else:
                self._note(pushed=[name])

    def _repeated(self, name: str, whose: dict[str, Any]) -> None:
        self._rt.enqueue("errand", args=[name], **whose)
        self._rt.enqueue("errand", args=["a-repeat"], **whose)

    def _later(self, name: str, whose: dict[str, Any]) -> None:
        self._rt.enqueue("errand", args=[name], delay=self._scenario.lease, **whose)

    def _moved(self, name: str, whose: dict[str, Any]) -> None:
        self._rt.jobs.cancel(self._rt.enqueue("errand", args=["cancelled"], delay="1d", **whose))
        self._rt.enqueue("errand", args=["moved"], delay="1d", replace=True, **whose)
        self._rt.enqueue("errand", args=[name], delay=0.5, replace=True, **whose)

    def _flow(self, name: str, whose: dict[str, Any]) -> None:
        self._rt.flows.run("errand", items=[name], delay=1, **whose)
