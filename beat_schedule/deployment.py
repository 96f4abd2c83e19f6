"""What this beat's code declares, kept in the store while replicas with other code come and go."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from routines import InvalidInput, StoreUnavailable
from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.model.actor import acting_as
from routines.model.checks import error_text
from routines.model.entry import Definition, entry_or_none
from routines.model.names import SYSTEM, derived_id
from routines.signals import logger
from routines.store import Store

_HOOK_RETRY = 30
_HALF = 10


class Deployment:
    def __init__(self, store: Store, catalog: Catalog, planner: Planner, beat_id: str) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._beat_id = beat_id
        self._roster: str | None = None
        self._hooks_wanted = 0
        self.foreign: list[str] = []
        planner.phases = {}
        self.reload()

    def reload(self) -> None:
        self.code = self._catalog.code_declarations()
        self._fresh = set(self.code)
        self._is_announced = False
        for problem in self._catalog.beat_schedule[1].values():
            logger.error("An entry is left out: %s", problem)

    def news(self) -> dict[str, str] | None:
        """Return a digest of each routine that this beat declares, if the store does not have them."""
        return None if self._is_announced else {id: _digest(d.definition) for id, d in self.code.items()}

    def keep_declared(self, heartbeat: Mapping[str, Any], *, afresh: bool) -> None:
        """Declare again whenever a beat has come or gone, and retire what no live beat declares."""
        self._is_announced = heartbeat["has_code"]
        self._follow_switches()
        if afresh or self._fresh or heartbeat["roster"] != self._roster:
            self._declare()
            self._roster = heartbeat["roster"] if self._retire() else None

    def start_boot_hooks(self) -> None:
        """Run the hooks beside the ticks, since one that saves a million flows must not hold up a slot."""
        self._hooks_wanted += 1
        if self._catalog.registry.boot_hooks:
            threading.Thread(
                target=self._run_hooks, args=[self._hooks_wanted], name="boot-hooks", daemon=True
            ).start()

    def _run_hooks(self, round: int) -> None:
        pending = list(self._catalog.registry.boot_hooks)
        while pending and round == self._hooks_wanted:
            delay = _HOOK_RETRY
            for hook in list(pending):
                try:
                    with acting_as("boot hook"):
                        hook()
                    pending.remove(hook)
                except StoreUnavailable:
                    delay = 1
                except Exception as error:
                    logger.error(
                        "The boot hook %s failed, and will run again in %d s: %s",
                        getattr(hook, "__name__", hook),
                        _HOOK_RETRY,
                        error_text(error),
                        exc_info=not isinstance(error, InvalidInput),
                    )
            time.sleep(delay if pending else 0)

    def _follow_switches(self) -> None:
        for system in self._catalog.registry.systems.values():
            id = SYSTEM + system.name
            if (
                callable(system.enabled)
                and (enabled := self._catalog.is_enabled(system)) != self.code[id].definition.policy.enabled
            ):
                self.code[id] = self._catalog.system_declaration(system, enabled=enabled)
                self._fresh.add(id)
                self._is_announced = False

    def _declare(self) -> None:
        held_back = self._held_back()
        wanted = (declaration for id, declaration in self.code.items() if id not in held_back)
        outcomes = Counter(self._planner.declare(wanted))
        self._fresh.clear()
        outcomes.pop("unchanged", None)
        if outcomes:
            logger.info(
                "Declared in code: %s", ", ".join(f"{count} {name}" for name, count in outcomes.items())
            )

    def _held_back(self) -> set[str]:
        """Return the routines whose stored form is another live beat's, and is to stay so for now.

        A beat takes a routine over only as it boots or its switch turns. Not even then if its recurrence was
        replaced within a day: that is older code, which waits until the newer has left.
        """
        store = self._store
        _, by_beat = store.roster.code_of_beats()
        by_beat.pop(self._beat_id, None)
        shared = [id for id in self.code if any(id in code for code in by_beat.values())]
        replaced = store.timers.retired([(id, self.code[id].definition.recurrence.text) for id in shared])
        held_back = set()
        for id, stored, is_older in zip(shared, store.timers.read(shared), replaced, strict=True):
            entry = entry_or_none(stored.entry)
            is_different = entry and entry.definition.text != self.code[id].definition.text
            if entry and is_different and (is_older or id not in self._fresh):
                digest = _digest(entry.definition)[: _HALF if is_older else None]
                if any(code.get(id, "").startswith(digest) for code in by_beat.values()):
                    held_back.add(id)
        return held_back

    def _retire(self) -> bool:
        """Return whether it is done."""
        store = self._store
        roster, by_beat = store.roster.code_of_beats()
        foreign = store.timers.code_ids() - self.code.keys()
        unclaimed = sorted(foreign.difference(*by_beat.values()))
        retired = store.timers.remove(unclaimed, roster=roster)
        for id in retired:
            logger.info("Retired %s, which no live beat declares", id)
        self.foreign = sorted(foreign.difference(retired))
        return len(retired) == len(unclaimed)


def _digest(definition: Definition) -> str:
    """The first half stands for the recurrence alone."""
    return derived_id(definition.recurrence.text)[-_HALF:] + derived_id(definition.text)[-_HALF:]
