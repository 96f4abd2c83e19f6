"""Runs `@rt.on_boot` hooks beside the ticks, since one that saves a million flows must not hold up a slot."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial

from routines import StoreUnavailable
from routines.callbacks import name_of
from routines.definitions.catalog import Catalog
from routines.model.actor import acting_as
from routines.store import Store

_LONGEST_DELAY = 30


class BootHooks:
    def __init__(self, store: Store, catalog: Catalog) -> None:
        self._store = store
        self._catalog = catalog
        self._round = 0

    def start(self) -> None:
        """Run each hook until it has succeeded once more."""
        self._round += 1
        if self._catalog.registry.boot_hooks:
            threading.Thread(target=self._run, args=[self._round], name="boot-hooks", daemon=True).start()

    def _run(self, round: int) -> None:
        settings, hooks = self._catalog.settings, self._catalog.registry.boot_hooks
        calls: dict[int, Future[bool | None]] = {}
        delay = 1
        while round == self._round:
            for number, hook in enumerate(hooks, 1):
                if number not in calls or (calls[number].done() and not calls[number].result()):
                    name, timeout = f"Boot hook {number} ({name_of(hook)})", settings.stall_after / 1000
                    calls[number] = self._catalog.callbacks.submit(
                        name, partial(_call, hook), timeout=timeout
                    )
                    # A hook may need what the one before it saves, but does not wait for one that hangs.
                    wait([calls[number]], settings.lease / 1000)
            answers = {call.done() and call.result() for call in calls.values()}
            if answers == {True}:
                with suppress(StoreUnavailable):  # Fan-outs wait for this only so long.
                    self._store.outages.note_hooks_ran()
                return
            time.sleep(delay if None in answers else 1)
            delay = min(delay * 2, _LONGEST_DELAY) if None in answers else 1


def _call(hook: Callable[[], object]) -> bool:
    try:
        with acting_as("boot hook"):
            hook()
    except StoreUnavailable:  # No fault of the hook's.
        return False
    return True
