"""What this beat's code declares, kept in the store while replicas with other code come and go."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from routines import StoreUnavailable, acting_as
from routines.core import Core
from routines.declarations import system_declaration
from routines.names import SYSTEM
from routines.planning import Declaration
from routines.signals import logger

_HOOK_RETRY = 30


class Deployment:
    def __init__(self, core: Core, beat_id: str) -> None:
        self._core = core
        self._beat_id = beat_id
        self._roster: str | None = None
        self._hooks_wanted = 0
        self.foreign: list[str] = []
        core.planner.phases = {}
        self.reload()

    def reload(self) -> None:
        self.code = self._core.code_declarations()
        self._is_announced = False
        self._roster = None
        for problem in self._core.beat_schedule[1].values():
            logger.error("An entry is left out: %s", problem)

    def news(self) -> list[str] | None:
        """Return the ids that this beat declares, if the store does not have them."""
        return None if self._is_announced else list(self.code)

    def keep_declared(self, pulse: Mapping[str, Any], *, afresh: bool) -> None:
        """Declare again whenever a beat has come or gone, and retire what no live beat declares."""
        self._is_announced = pulse["has_code"]
        self._follow_switches()
        if afresh or pulse["roster"] != self._roster:
            self._declare()
            self._roster = pulse["roster"] if self._retire() else None

    def start_boot_hooks(self) -> None:
        """Run the hooks beside the ticks, since one that saves a million flows must not hold up a slot."""
        self._hooks_wanted += 1
        if self._core.registry.boot_hooks:
            threading.Thread(
                target=self._run_hooks, args=[self._hooks_wanted], name="boot-hooks", daemon=True
            ).start()

    def _run_hooks(self, round: int) -> None:
        pending = list(self._core.registry.boot_hooks)
        while pending and round == self._hooks_wanted:
            delay = _HOOK_RETRY
            for hook in list(pending):
                try:
                    with acting_as("boot hook"):
                        hook()
                    pending.remove(hook)
                except StoreUnavailable:
                    delay = 1
                except Exception:
                    name = getattr(hook, "__name__", hook)
                    logger.exception("The boot hook %s failed; it will run again in %d s", name, _HOOK_RETRY)
            time.sleep(delay if pending else 0)

    def _follow_switches(self) -> None:
        core = self._core
        for system in core.registry.systems.values():
            id = SYSTEM + system.name
            if (
                callable(system.enabled)
                and (enabled := core.is_enabled(system)) != self.code[id].definition.policy.enabled
            ):
                declaration = system_declaration(core, system, enabled=enabled)
                core.planner.declare([declaration])
                self.code[id] = declaration

    def _declare(self) -> None:
        store = self._core.store
        _, by_beat = store.roster.code_of_beats()
        others = set[str]().union(*(ids for beat, ids in by_beat.items() if beat != self._beat_id))
        shared = [declaration for id, declaration in self.code.items() if id in others]
        # A recurrence that was replaced within a day is older code's. It waits until the newer has left.
        replaced = store.timers.retired([(d.id, d.definition.recurrence.text) for d in shared])
        held_back = {d.id for d, timer in zip(shared, replaced, strict=True) if timer}
        stored = dict(zip(held_back, store.timers.read(list(held_back)), strict=True))
        wanted: list[Declaration] = [
            d for id, d in self.code.items() if id not in stored or not stored[id].entry
        ]
        outcomes = Counter(self._core.planner.declare(wanted))
        outcomes.pop("unchanged", None)
        if outcomes:
            logger.info(
                "Declared in code: %s", ", ".join(f"{count} {name}" for name, count in outcomes.items())
            )

    def _retire(self) -> bool:
        """Return whether it is done."""
        store = self._core.store
        roster, by_beat = store.roster.code_of_beats()
        foreign = store.timers.code_ids() - self.code.keys()
        unclaimed = sorted(foreign.difference(*by_beat.values()))
        retired = store.timers.remove(unclaimed, roster=roster)
        for id in retired:
            logger.info("Retired %s, which no live beat declares", id)
        self.foreign = sorted(foreign.difference(retired))
        return len(retired) == len(unclaimed)
