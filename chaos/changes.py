"""Pauses and renames, which must cost no job that is owed. Each is tried until Redis takes it."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from routines import Routines, StoreUnavailable

from .faults import Fault
from .scenario import FAN_OUTS, LARGE_TENANT, Scenario
from .workload import declare


class Changes:
    """`note` writes to the driver's diary."""

    def __init__(self, rt: Routines, scenario: Scenario, note: Callable[..., None]) -> None:
        self._rt = rt
        self._scenario = scenario
        self._note = note
        self._waiting: list[Callable[[], object]] = []

    def begin(self, fault: Fault) -> None:
        self._waiting.append(lambda: self._apply(fault, is_on=True))

    def end(self, fault: Fault) -> None:
        self._waiting.append(lambda: self._apply(fault, is_on=False))

    def catch_up(self) -> bool:
        """Return whether all have been made."""
        with suppress(StoreUnavailable):
            while self._waiting:
                self._waiting[0]()
                del self._waiting[0]
        return not self._waiting

    def _apply(self, fault: Fault, *, is_on: bool) -> None:
        rt = self._rt
        if fault.action == "rename":
            # No worker reads the other queue, so its jobs run only if they follow their routines back.
            renamed: dict[str, Any] = {fault.target: f"{fault.target}-renamed"} if is_on else {}
            declare(rt, self._scenario, **renamed)
            return
        pause, resume, *subject = {
            "all": (rt.pause_all, rt.resume_all),
            "routine": (rt.pause, rt.resume, FAN_OUTS[0]),
            "agent": (rt.agents.pause, rt.agents.resume, LARGE_TENANT),
        }[fault.target]
        # The slots between these two notes may rightly be skipped.
        if is_on:
            self._note(paused="".join(subject), at=time.time())
        (pause if is_on else resume)(*subject)
        if not is_on:
            self._note(resumed="".join(subject), at=time.time())
