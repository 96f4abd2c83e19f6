"""Starts the syncs that were asked for, and deletes what sources retired a day ago."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait

from routines.api.launching import launch, new_job
from routines.definitions.catalog import Catalog
from routines.definitions.sync import is_frozen
from routines.model import names
from routines.model.states import UNFINISHED, Trigger
from routines.publish.sender import Sender
from routines.store import Store

_PAGE = 200
_LONGEST_FOLLOW = 120  # Seconds.


class Syncs:
    """With a `beat_id`, this process follows django-celery-beat's tables itself."""

    def __init__(self, store: Store, catalog: Catalog, sender: Sender, beat_id: str | None = None) -> None:
        self._store = store
        self._catalog = catalog
        self._sender = sender
        self._follower = None
        if beat_id and names.DJANGO_SOURCE in catalog.registry.sources:
            from .django_follower import DjangoFollower

            self._follower = DjangoFollower(store, catalog, beat_id)

    def on_new_store(self) -> None:
        if sources := list(self._catalog.registry.sources):
            self._store.sources.request(sources)
        if self._follower:
            # A row that was switched off while no beat ran should not fire once more.
            wait([self._follow(self._follower.step)], self._store.settings.lease / 4000)

    def start_requested(self) -> None:
        """A request stays until a sync begins, so calls coalesce."""
        sources = set(self._catalog.registry.sources)
        if self._follower:
            sources.remove(names.DJANGO_SOURCE)
            self._follow(self._follower.step)
        requests = self._store.sources.requests() if sources else {}
        for name in sorted(sources & requests.keys()):
            self._start(name, requests[name])

    def leave(self) -> None:
        if self._follower:
            wait([self._follow(self._follower.leave)], self._store.settings.lease / 2000)
            self._follower = None

    def tidy(self) -> Iterator[None]:
        """Delete what was retired a day ago, a page at a time."""
        store, now = self._store, self._store.link.now()
        while routines := store.sources.long_retired("routines", now, _PAGE):
            store.timers.remove(routines, orphans=True)  # One that has been registered since is no orphan.
            store.sources.forget_retired("routines", routines)
            yield
        while agents := store.sources.long_retired("agents", now, _PAGE):
            for id, agent in zip(agents, store.agents.read(agents), strict=True):
                if agent and not agent[0]:
                    store.agents.delete(id)  # It stays, inactive, if it owns routines.
            store.sources.forget_retired("agents", agents)
            yield
        store.sources.forget_undeclared(now)

    def _follow(self, action: Callable[[], None]) -> Future[None]:
        name = f"Following the tables of {names.DJANGO_SOURCE}"
        return self._catalog.callbacks.submit(name, action, key=action, timeout=_LONGEST_FOLLOW)

    def _start(self, name: str, token: str) -> None:
        store, routine = self._store, names.SOURCE + name
        entry = store.timers.entry(routine)
        id, (recent,) = names.derived_id(f"{routine}\t{token}"), store.history.recent([routine], 3)
        if not entry or any(job["state"] in UNFINISHED for job in recent) or is_frozen(store, name):
            return
        job = new_job(routine, entry, Trigger.SYNC)
        job["id"] = id
        launch(store, self._catalog, self._sender, entry, [job], serial=True)
