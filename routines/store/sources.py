"""Sources: what each owns, requests for a sync, and how its latest sync went."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypedDict, TypeVar, cast

import orjson

from routines.errors import Conflict
from routines.model.batches import batched
from routines.model.limits import KEEP_RETIRED
from routines.model.names import SOURCE
from routines.store.link import read_object
from routines.store.scripts import StorePart, script

Owned = Literal["routines", "agents"]  # A flow is owned as its routine.
Fence = tuple[str, int]  # A source, and the serial of one of its syncs.
EDIT = 0  # In place of a serial, for rows that are put or dropped outside any sync.
Reply = TypeVar("Reply")


class SyncSuperseded(Conflict):
    """A newer sync of the source has begun, or Redis has lost its data, so this one may write no more."""


class Owner(NamedTuple):
    source: str
    edit_at: str
    given: str  # A digest of a routine's row. For an agent, "1" for each field that the source gives.


class Report(TypedDict, total=False):
    """How a source's syncs have gone."""

    synced: int  # When it was last read to its end.
    first_synced: int
    took: int
    rules: str  # A digest of the code by which its rows were checked.
    changes: dict[str, int]
    purge: tuple[int, int, int]  # When a sync retired most of its rows, how many, and of how many.
    error: str  # Of a later sync that failed.
    bad: int
    problems: dict[str, str]  # Those of the first bad rows, by id.
    agents: dict[str, str]  # Those that these rows name, by id.
    denied: list[str]  # The tasks of bad rows that are not allowed.
    idle: str  # Why a built-in source is not followed.


class StoredSource(NamedTuple):
    of: str
    edit_at: str
    serial: int
    owned: int
    report: Report


def fenced(reply: Reply | None) -> Reply:
    """Return the reply of a script that answers a superseded sync with nothing."""
    if reply is None:
        raise SyncSuperseded("a newer sync of the source has begun")
    return reply


class SourceStore(StorePart):
    def request(self, sources: Sequence[str]) -> None:
        """Ask for syncs. Each request has a token, from which every beat derives the same job."""
        token = os.urandom(8).hex()
        self._link.call("HSET", "sync_requests", *(part for name in sources for part in (name, token)))

    def requests(self) -> dict[str, str]:
        return self._link.fields("sync_requests")

    @script("begin_sync")
    def begin(self, source: str, of: str, edit_at: str) -> int:
        """Return the serial of a new sync, which supersedes every earlier one."""

    @script("note_edits")
    def note_edits(self, source: str, of: str, edit_at: str, ids: Sequence[str]) -> None:
        """Keep the sync that is under way, if there is one, from writing these ids."""

    def has_edits(self, source: str) -> bool:
        """Say whether any row was put or dropped since the latest sync began."""
        return bool(self._link.call("EXISTS", f"edited:{source}"))

    def end(self, sync: Fence, report: Report) -> None:
        fenced(self._end(sync, orjson.dumps(report).decode()))

    def own(
        self, sync: Fence, of: Owned, ids: Sequence[str], given: Sequence[str] | None = None
    ) -> dict[str, str]:
        """Take the ids that no other source owns, and return the owner of each of the rest."""
        return fenced(self._own(sync, of, ids, given))

    def owners(self, of: Owned, ids: Sequence[str]) -> dict[str, Owner]:
        pages = (self._owners(of, page) for page in batched(ids, 1000))
        return {id: Owner(*owner) for page in pages for id, owner in page.items()}

    def digests(self, source: str, ids: Sequence[str]) -> list[str | None]:
        """Return what `own` was last given for each of the source's routines."""
        return self._link.many("HMGET", f"owned:routines:{source}", ids)

    def owned_count(self, source: str, of: Owned) -> int:
        return int(self._link.call("HLEN", f"owned:{of}:{source}"))

    def owned_pages(self, source: str, of: Owned) -> Iterator[list[str]]:
        return (list(page) for page in self._link.scan("HSCAN", f"owned:{of}:{source}"))

    def retire_agents(self, sync: Fence, ids: Sequence[str]) -> list[str]:
        return list(fenced(self._retire_agents(sync, ids)))

    def keep_timers(self, timers: Mapping[tuple[str, str], tuple[int, int | None]]) -> None:
        """Keep an anchor and a slot for a day, by id and recurrence, as retiring does."""
        now = self._link.now()
        fields: list[str] = []
        for key, (anchor, slot) in timers.items():
            fields += "\t".join(key), orjson.dumps({"anchor": anchor, "slot": slot, "since": now}).decode()
        self._link.call("HSET", "retired", *fields)

    def report(self, source: str) -> Report:
        return cast(Report, read_object(self._link.call("HGET", "sync_reports", source)) or {})

    def stored(self) -> dict[str, StoredSource]:
        """Return each source that has begun a sync."""
        found = {}
        for name, text in self._link.fields("sources").items():
            if source := read_object(text):
                owned = self.owned_count(name, "agents" if source["of"] == "agents" else "routines")
                found[name] = StoredSource(
                    source["of"], source["edit_at"], source["serial"], owned, self.report(name)
                )
        return found

    def retired_at(self, id: str, of: Owned = "routines") -> int | None:
        score = self._link.call("ZSCORE", f"retired:{of}", id)
        return None if score is None else int(float(score))

    def long_retired(self, of: Owned, now: int, limit: int) -> list[str]:
        bounds = "-inf", f"({now - KEEP_RETIRED}", "LIMIT", 0, limit
        return list(self._link.call("ZRANGEBYSCORE", f"retired:{of}", *bounds))

    def forget_retired(self, of: Owned, ids: Sequence[str]) -> None:
        self._link.call("ZREM", f"retired:{of}", *ids)
        if of == "agents":
            self._link.each("SREM", ("retired:active", "absent"), *ids)

    def forget_undeclared(self, now: int) -> None:
        """Delete what is kept of sources that code no longer declares, a day after their last sync."""
        command = self._link.command
        for name, source in self.stored().items():
            if source.serial < now - KEEP_RETIRED and not self._link.call(
                "HEXISTS", "routines", SOURCE + name
            ):
                self._link.together(
                    *(command("UNLINK", f"owned:{of}:{name}") for of in ("routines", "agents")),
                    command("UNLINK", f"edited:{name}"),
                    *(command("HDEL", key, name) for key in ("sources", "sync_reports", "sync_requests")),
                )

    @script("end_sync")
    def _end(self, sync: Fence, report: str) -> bool | None: ...

    @script("own")
    def _own(
        self, sync: Fence, of: Owned, ids: Sequence[str], given: Sequence[str] | None
    ) -> dict[str, str] | None: ...

    @script("owners")
    def _owners(self, of: Owned, ids: Sequence[str]) -> dict[str, list[Any]]: ...

    @script("retire_agents")
    def _retire_agents(self, sync: Fence, ids: Sequence[str]) -> list[str] | None: ...
