"""Backlogs' items: waiting, leased to a pass, or dead."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from routines.model.names import BACKLOG
from routines.store.link import pairs, read_object
from routines.store.scripts import StorePart, script

_PARTS = ("items", "ready", "leased", "dead", "tries", "keys", "state")


class Sizes(NamedTuple):
    waiting: int
    leased: int
    dead: int
    first_ready: int | None
    moved: int | None
    pass_id: str | None
    last_death: int | None


class BacklogStore(StorePart):
    def names(self) -> list[str]:
        return sorted(self._link.call("HKEYS", "backlogs"))

    @script("push")
    def push(self, name: str, items: Sequence[tuple[str, str]], attempts: int) -> int:
        """Add (de-duplication key or "", JSON) pairs, and return how many were new."""

    @script("exchange_items")
    def exchange(
        self,
        name: str,
        id: str,
        token: str,
        *,
        done: Sequence[str],
        failed: Sequence[tuple[str, str, int | bool]],
        snoozed: Sequence[tuple[str, int]],
        attempts: int,
        want: int,
    ) -> list[tuple[str, str, int]] | None:
        """Settle leased items and lease more. Return None to a superseded pass."""

    def sizes(self, name: str) -> Sizes:
        command = self._link.command
        waiting, leased, dead, first, moved, pass_id, last = self._link.together(
            command("ZCARD", _key(name, "ready")),
            command("SCARD", _key(name, "leased")),
            command("ZCARD", _key(name, "dead")),
            command("ZRANGE", _key(name, "ready"), 0, 0, "WITHSCORES"),
            command("HGET", _key(name, "state"), "moved"),
            command("HGET", "locks", BACKLOG + name),
            command("ZRANGE", _key(name, "dead"), -1, -1, "WITHSCORES"),
        )
        return Sizes(waiting, leased, dead, _score(first), moved and int(moved), pass_id, _score(last))

    def dead(self, name: str, offset: int, limit: int) -> list[tuple[str, int, str, dict[str, Any]]]:
        """Return (id, time of death, JSON, tries) for a page of the dead, oldest first."""
        link = self._link
        deaths = pairs(link.call("ZRANGE", _key(name, "dead"), offset, offset + limit - 1, "WITHSCORES"))
        items, tries = (link.many("HMGET", _key(name, part), list(deaths)) for part in ("items", "tries"))
        return [
            (id, int(float(died)), (item or "\tnull").partition("\t")[2], read_object(tried) or {})
            for (id, died), item, tried in zip(deaths.items(), items, tries, strict=True)
        ]

    def alive(self, name: str, offset: int, limit: int, *, leased: bool) -> list[str]:
        """Return the JSON of a page of the items that wait, soonest first, or of a pass's batch."""
        if leased:
            ids = sorted(self._link.call("SMEMBERS", _key(name, "leased")))[offset : offset + limit]
        else:
            ids = self._link.call("ZRANGE", _key(name, "ready"), offset, offset + limit - 1)
        return [
            item.partition("\t")[2] for item in self._link.many("HMGET", _key(name, "items"), ids) if item
        ]

    def dead_ids(self, name: str, until: int, limit: int | None) -> list[str]:
        """Return the items that had died by a moment, oldest first."""
        bounds = ("-inf", until, "LIMIT", 0, -1 if limit is None else limit)
        return list(self._link.call("ZRANGEBYSCORE", _key(name, "dead"), *bounds))

    @script("revive_items")
    def revive(self, name: str, ids: Sequence[str], *, discard: bool = False, strays: bool = False) -> int:
        """Take items off the dead list, to wait again or to be deleted."""

    def recover_strays(self, name: str) -> Iterator[None]:
        for page in self._link.scan("HSCAN", _key(name, "items")):
            self.revive(name, list(page), strays=True)
            yield

    def delete(self, name: str) -> bool:
        keys = [self._link.prefix + _key(name, part) for part in _PARTS]
        return any(self._link.together(("UNLINK", *keys), self._link.command("HDEL", "backlogs", name)))


def _score(member: Sequence[str]) -> int | None:
    return int(float(member[1])) if member else None


def _key(name: str, part: str) -> str:
    return f"backlog:{part}:{name}"
