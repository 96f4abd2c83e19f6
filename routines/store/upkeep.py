"""The store's side of the watchdog and of retention. Long work is a generator that yields after each page."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from routines.model.entry import entry_or_none
from routines.model.names import ENDED, UNFINISHED
from routines.schedule.policy import Policy
from routines.store.history import History
from routines.store.link import Link, pairs

_INDEXED = [state for state in (*UNFINISHED, *ENDED) if state != "queued"]
_TRIM_PAGE = 500


class Upkeep:
    def __init__(self, link: Link) -> None:
        self._link = link

    def watch(self, *, backlogs: Mapping[str, int]) -> dict[str, Any]:
        found: dict[str, Any] = self._link.run(
            "watch",
            backlogs=backlogs,
            states=_INDEXED,
            attempts=Policy.attempts,
            agent_limit=self._link.settings.agent_limit,
        )
        return found

    def reindex_jobs(self) -> Iterator[None]:
        for page in self._link.scan("HSCAN", "jobs"):
            yield self._link.run("reindex", ids=list(page)) or None
        for index in History(self._link).indexes((*UNFINISHED, *ENDED)):
            for page in self._link.scan("ZSCAN", index):
                yield self._link.run("reindex", ids=list(page), index=index) or None

    def reindex_names(self) -> Iterator[None]:
        for hash, prefix in (("flows", "f:"), ("agents", "a:")):
            for page in self._link.scan("HSCAN", hash):
                yield self._link.run("mend_index", hash=hash, prefix=prefix, ids=list(page)) or None
            for page in self._link.scan("ZSCAN", "index", "MATCH", f"{prefix}*"):
                ids = [member.removeprefix(prefix) for member in page]
                yield self._link.run("mend_index", hash=hash, prefix=prefix, ids=ids) or None

    def recount_targets(self) -> Iterator[None]:
        """A declaration that races with this leaves the total wrong, which starts another count."""
        counts: Counter[str] = Counter()
        for page in self._link.scan("HSCAN", "routines"):
            for entry in map(entry_or_none, page.values()):
                counts[entry.definition.task if entry and entry.definition.policy.enabled else ""] += 1
            yield
        writes = (self._link.command("HSET", "targets", task, count) for task, count in counts.items())
        self._link.together(self._link.command("DEL", "targets"), *writes)

    def trim(self) -> Iterator[None]:
        keep = self._link.settings.keep_jobs
        for state in ENDED:
            while self._link.run("trim", state=state, keep=keep, limit=_TRIM_PAGE) == _TRIM_PAGE:
                yield
        for hash, field in (("retired", "since"), ("pauses", "until_")):
            cursor = None
            while cursor != "0":
                cursor = self._link.run("expire_fields", hash=hash, field=field, cursor=cursor or "0")
                yield

    def agenda(self, now: int) -> tuple[bool, list[int]]:
        """Return whether a timer or a delayed job is due, and when the next of each kind will be."""
        command = self._link.command
        keys = ("timers", "jobs:unsent", "jobs:waiting", "jobs:deferred")
        replies = self._link.send(
            *(command("ZCOUNT", key, "-inf", now) for key in keys),
            *(command("ZRANGEBYSCORE", key, f"({now}", "(inf", "WITHSCORES", "LIMIT", 0, 1) for key in keys),
        )
        return any(replies[: len(keys)]), [int(float(first[1])) for first in replies[len(keys) :] if first]

    def count_repairs(self, what: str, amount: int) -> None:
        self._link.call("HINCRBY", "counters", f"repair:{what}", amount)

    def note_damage(self, what: str) -> None:
        self._link.run("note_damage", what=what)

    def damage(self) -> dict[str, int]:
        """Return each loss that could not be repaired, with when it was found."""
        return {what: int(moment) for what, moment in pairs(self._link.call("HGETALL", "damage")).items()}

    def forget_damage(self) -> None:
        self._link.call("DEL", "damage")

    def counters(self) -> dict[str, int]:
        return {name: int(count) for name, count in pairs(self._link.call("HGETALL", "counters")).items()}
