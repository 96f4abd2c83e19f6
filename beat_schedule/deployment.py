"""What this beat's code declares, kept in the store while replicas with other code come and go."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.model.entry import Definition
from routines.model.names import SYSTEM, derived_id
from routines.model.words import some, tally
from routines.signals import logger
from routines.store import Store

from .boot_hooks import BootHooks

_HALF = 10


class Deployment:
    def __init__(
        self, store: Store, catalog: Catalog, planner: Planner, beat_id: str, boot_hooks: BootHooks
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._planner = planner
        self._beat_id = beat_id
        self._roster: str | None = None
        self._boot_hooks = boot_hooks
        self._others: set[str] = set()
        self._elders: set[str] | None = None  # The beats that were there when this one booted.
        self.conflicts: dict[str, int] = {}  # Since when another beat has declared a routine differently.
        self.foreign: list[str] = []
        planner.phases = {}
        self.reload()

    def reload(self) -> None:
        self.code = self._catalog.code_declarations()
        self._digests = {id: _digest(declaration.definition) for id, declaration in self.code.items()}
        self._fresh = set(self.code)
        self._is_announced = False
        for problem in self._catalog.beat_schedule[1].values():
            logger.error("An entry is left out: %s", problem)

    @property
    def has_peers(self) -> bool:
        return bool(self._others)

    def news(self) -> dict[str, str] | None:
        """Return a digest of each routine that this beat declares, if the store does not have them."""
        return None if self._is_announced else self._digests

    def keep_declared(self, heartbeat: Mapping[str, Any], *, afresh: bool) -> None:
        """Declare again whenever a beat has come or gone, and retire what no live beat declares."""
        self._is_announced = heartbeat["has_code"]
        if afresh:
            self._read_switches()
        self._follow_switches()
        if afresh or self._fresh or heartbeat["roster"] != self._roster:
            _, by_beat = self._store.roster.code_of_beats()
            by_beat.pop(self._beat_id, None)
            self._note_others(by_beat, heartbeat["now"])
            self._declare(self._held_back(by_beat))
            self._roster = heartbeat["roster"] if self._retire() else None

    def _note_others(self, by_beat: Mapping[str, Mapping[str, str]], now: int) -> None:
        """Note which routines other beats declare differently, and whether this is the newest beat again."""
        conflicts = {}
        for beat, code in by_beat.items():
            ids = sorted(id for id, digest in self._digests.items() if code.get(id, digest) != digest)
            conflicts.update({id: self.conflicts.get(id, now) for id in ids})
            if ids and beat not in self._others:
                logger.warning(
                    "The beat %s declares %s differently. Unless this is a deploy, give each app a "
                    "`routines_namespace` of its own.",
                    beat,
                    some(ids),
                )
        if self._elders is None:
            self._elders = set(by_beat)
        elif self._others - self._elders and not by_beat.keys() - self._elders:
            # The beats that booted later have left, and their hooks may have saved older flows.
            self._boot_hooks.start()
        self.conflicts, self._others = conflicts, set(by_beat)

    def _read_switches(self) -> None:
        """Until an `enabled=` function first answers, what an earlier beat stored stands."""
        ids = [SYSTEM + name for name in self._catalog.registry.systems]
        for id, entry in self._store.timers.entries(ids).items():
            self._catalog.last_enabled.setdefault(id.removeprefix(SYSTEM), entry.definition.policy.enabled)

    def _follow_switches(self) -> None:
        for system in self._catalog.registry.systems.values():
            id = SYSTEM + system.name
            if (
                callable(system.enabled)
                and (enabled := self._catalog.is_enabled(system)) != self.code[id].definition.policy.enabled
            ):
                self.code[id] = self._catalog.system_declaration(system, enabled=enabled)
                self._digests[id] = _digest(self.code[id].definition)
                self._fresh.add(id)
                self._is_announced = False

    def _declare(self, held_back: set[str]) -> None:
        wanted = (declaration for id, declaration in self.code.items() if id not in held_back)
        outcomes = Counter[str](self._planner.declare(wanted))
        self._fresh.clear()
        outcomes.pop("unchanged", None)
        if outcomes:
            logger.info("Declared in code: %s", tally(outcomes))

    def _held_back(self, by_beat: Mapping[str, Mapping[str, str]]) -> set[str]:
        """Return the routines whose stored form is another live beat's, and is to stay so for now.

        A beat takes a routine over only as it boots or its switch turns. Not even then if its recurrence was
        replaced within a day: that is older code, which waits until the newer has left.
        """
        store = self._store
        shared = [id for id in self.code if any(id in code for code in by_beat.values())]
        replaced = store.timers.retired([(id, self.code[id].definition.recurrence.text) for id in shared])
        held_back, entries = set(), store.timers.entries(shared)
        for id, is_older in zip(shared, replaced, strict=True):
            entry = entries.get(id)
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
        foreign = set(store.timers.code_ids()) - self.code.keys()
        undeclared = sorted(foreign.difference(*by_beat.values()))
        retired = store.timers.remove(undeclared, roster=roster)
        for id in retired:
            logger.info("Retired %s, which no live beat declares", id)
        self.foreign = sorted(foreign.difference(retired))
        return len(retired) == len(undeclared)


def _digest(definition: Definition) -> str:
    """The first half stands for the recurrence alone."""
    return derived_id(definition.recurrence.text)[-_HALF:] + derived_id(definition.text)[-_HALF:]
