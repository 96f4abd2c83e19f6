"""Routines as operators see them: pages, pauses, streaks and skipped slots."""

from collections.abc import Sequence
from itertools import compress
from secrets import token_hex
from typing import Any, NamedTuple

from routines.store.link import read_object, under
from routines.store.scripts import StorePart, script

STREAKS = ("rejected", "failed", "empty")
_SLICE = 10_000


class Standing(NamedTuple):
    """What is stored about a routine beside its entry."""

    pauses: dict[str, dict[str, Any]]  # By "all", "routine" or "agent". Lifted ones have `until_`.
    streaks: dict[str, dict[str, Any]]
    problem: str | None
    is_agent_active: bool
    runs: int


def pause_scope(routine: str | None = None, agent: str | None = None) -> str:
    return f"r:{routine}" if routine else f"a:{agent}" if agent else "*"


class Listing(StorePart):
    def count(self) -> int:
        return int(self._link.call("HLEN", "routines"))

    def soonest(self, offset: int, limit: int) -> tuple[list[str], int]:
        """Return a page of ids in order of next slot, and the number of timers."""
        link = self._link
        return link.call("ZRANGE", "timers", offset, offset + limit - 1), link.call("ZCARD", "timers")

    def next_slot(self, now: int) -> int | None:
        first = self._link.call("ZRANGEBYSCORE", "timers", f"({now}", "(inf", "WITHSCORES", "LIMIT", 0, 1)
        return int(float(first[1])) if first else None

    def all_soonest(self) -> list[str]:
        """Return every id in that order. Matching them in a script would cost Redis three times as much."""
        ids: list[str] = []
        while page := self._link.call("ZRANGE", "timers", len(ids), len(ids) + _SLICE - 1):
            ids += page
        return ids

    def by_next_slot(self, ids: Sequence[str]) -> list[str]:
        """Return those that have a timer, in that order."""
        scores = zip(self._link.many("ZMSCORE", "timers", ids), ids, strict=True)
        return [id for _, id in sorted((float(score), id) for score, id in scores if score)]

    def owned_by(self, agent: str) -> list[str]:
        members = self._link.call("ZRANGEBYLEX", "index", *under(f"o:{agent}\t"))
        return [member.partition("\t")[2] for member in members]

    def disown(self, agent: str, ids: Sequence[str]) -> None:
        """Drop index members that a damaged entry left behind."""
        self._link.send(*(self._link.command("ZREM", "index", f"o:{agent}\t{id}") for id in ids))

    def standings(self, routines: Sequence[tuple[str, str]]) -> list[Standing]:
        """Return the standing of each (routine, agent), where the agent may be empty."""
        if not routines:
            return []
        command = self._link.command
        ids = [id for id, _ in routines]
        scopes = [scope for id, agent in routines for scope in ("*", f"r:{id}", f"a:{agent}")]
        pauses, streaks, problems, agents, runs = self._link.send(
            command("HMGET", "pauses", *scopes),
            command("HMGET", "streaks", *(f"{kind}\t{id}" for id in ids for kind in STREAKS)),
            command("HMGET", "invalid", *ids),
            command("HMGET", "agents", *(agent for _, agent in routines)),
            command("HMGET", "runs", *ids),
        )

        def records(names: Sequence[str], texts: list[str | None], row: int) -> dict[str, dict[str, Any]]:
            found = zip(names, texts[3 * row : 3 * row + 3], strict=True)
            return {name: record for name, text in found if text and (record := read_object(text))}

        return [
            Standing(
                records(("all", "routine", "agent"), pauses, row),
                records(STREAKS, streaks, row),
                problems[row],
                not agent or (agents[row] or "").startswith("1"),
                int(runs[row] or 0),
            )
            for row, (_, agent) in enumerate(routines)
        ]

    @script("pause")
    def pause(
        self,
        scope: str,
        *,
        note: str | None = None,
        by: str | None = None,
        since: int | None = None,
        lift: bool = False,
    ) -> bool:
        """Add a pause to a scope, or lift all that it has. Return whether anything changed."""

    def pauses(self, scopes: Sequence[str] | None = None) -> dict[str, dict[str, Any]]:
        """Return the pauses in force, by scope: of these scopes, or of all."""
        if scopes is None:
            texts = self._link.scan_fields("pauses")
        else:
            texts = dict(zip(scopes, self._link.many("HMGET", "pauses", scopes), strict=True))
        found = ((scope, read_object(text)) for scope, text in texts.items())
        return {scope: pause for scope, pause in found if pause and "until_" not in pause}

    def in_streak(self, kind: str, *, at_least: int, limit: int = -1) -> tuple[list[str], int]:
        """Return the routines with the longest streaks of a kind, and how many reach the length."""
        return self._highest(f"streaks:{kind}", at_least, limit)

    def enqueued_streaks(self, *, at_least: int, limit: int) -> dict[str, dict[str, Any]]:
        """Return the longest streaks of failures among enqueued jobs, by their task or flow."""
        ids, _ = self.in_streak("enqueued", at_least=at_least, limit=limit)
        texts = self._link.many("HMGET", "streaks", [f"enqueued\t{id}" for id in ids])
        return {id: read for id, text in zip(ids, texts, strict=True) if text and (read := read_object(text))}

    def among_streaks(self, kind: str, routines: Sequence[str], *, at_least: int) -> list[str]:
        lengths = self._link.many("ZMSCORE", f"streaks:{kind}", routines)
        return list(compress(routines, (float(length or 0) >= at_least for length in lengths)))

    def with_failing_agents(self, routines: Sequence[str]) -> list[str]:
        return list(
            compress(routines, self._link.each("EXISTS", (f"failing_agents:{id}" for id in routines)))
        )

    def failing_agents(
        self, routine: str, *, since: int, limit: int, offset: int = 0
    ) -> tuple[list[str], int]:
        """Return the latest to fail of the agents that keep failing, and how many have since the moment."""
        return self._highest(f"failing_agents:{routine}", since, limit, offset)

    def agent_streaks(self, owners: Sequence[tuple[str, str]]) -> list[dict[str, Any] | None]:
        """Return the streak of failures of each (routine, agent)."""
        reads = [self._link.command("HGET", f"agent_streaks:{id}", agent) for id, agent in owners]
        return list(map(read_object, self._link.send(*reads)))

    def version_key(self) -> str:
        """Return a random key that every process shares and no page shows. The first to ask makes it."""
        if not (key := self._link.call("GET", "version_key")):
            self._link.call("SET", "version_key", token_hex(16), "NX")
            key = self._link.call("GET", "version_key")
        return str(key)

    def problems(self) -> dict[str, str]:
        return self._link.scan_fields("invalid")

    def skips(self, routine: str) -> list[dict[str, Any]]:
        texts = self._link.call("LRANGE", f"skips:{routine}", 0, -1)
        return [record for text in texts if (record := read_object(text))]

    def targets(self) -> dict[str, int]:
        """Return how many routines target each task."""
        return self._link.numbers("targets")

    def _highest(self, key: str, least: int, limit: int, offset: int = 0) -> tuple[list[str], int]:
        ids, total = self._link.send(
            self._link.command("ZREVRANGEBYSCORE", key, "+inf", least, "LIMIT", offset, limit),
            self._link.command("ZCOUNT", key, least, "+inf"),
        )
        return ids, total
