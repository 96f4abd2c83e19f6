"""Finds and removes what names agents or their routines, beside their own records and their jobs'."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import orjson

from routines.model.batches import batched
from routines.store.link import read_object
from routines.store.scripts import StorePart, script

Record = dict[str, Any]

# How the keys start that have agents as fields or members, by the command that removes one.
_BY_AGENT = {
    "HDEL": ("memory:", "agent_streaks:", "owned:agents:"),
    "ZREM": ("failing_agents:", "retired:agents"),
    "SREM": ("retired:active",),
}
_BY_ROUTINE = {"HDEL": ("removed", "tallies"), "ZREM": ("retired:routines",)}
_WITH_WAIT_LISTS = ("rota:", "charges:", "headway", "resources")
_SEMAPHORE_KEYS = ("limit:permits:", "limit:left:")


class Traces(StorePart):
    def of_agents(self, agents: Collection[str]) -> None:
        """Call it once they have no unfinished job. It goes through the names of all keys, in pages."""
        link = self._link
        for key in self._keys():
            for command, families in _BY_AGENT.items():
                if key.startswith(families):
                    link.call(command, key, *agents)
            if _whose(key.removeprefix("rota:")) in agents:
                link.call("UNLINK", key)
            elif key.startswith(_WITH_WAIT_LISTS):
                self._remove("Z", key, lambda member: _whose(member) in agents)
        self._remove("Z", "limit:holds", lambda semaphore: semaphore.partition("\t")[2] in agents)
        for key in ("lengths", "locks"):
            self._remove("H", key, lambda field: "\t" in field and field.rpartition("\t")[2] in agents)

    def of_routines(self, ids: Collection[str]) -> None:
        """Remove what outlasts a routine's deletion."""
        link, waits = self._link, [f"{gate}{id}" for id in ids for gate in ("overlap\t", "pause\tr:")]
        for command, keys in _BY_ROUTINE.items():
            link.each(command, keys, *ids)
        link.each("UNLINK", (f"rota:{resource}" for resource in waits))
        link.call("ZREM", "resources", *waits)
        self._remove("H", "retired", lambda field: field.partition("\t")[0] in ids)
        self.revise_list("pings", lambda ping: None if ping.get("routine") in ids else ping)

    def removed_routines(self, agent: str) -> list[str]:
        """Return the agent's routines that were deleted or retired lately."""
        return [
            id
            for page in self._link.scan("HSCAN", "removed")
            for id, text in page.items()
            if (read_object(text) or {}).get("agent") == agent
        ]

    def last_owners(self, ids: Sequence[str]) -> list[str | None]:
        """Return the agent of each routine that was deleted or retired lately."""
        return [(read_object(text) or {}).get("agent") for text in self._link.many("HMGET", "removed", ids)]

    def blank_in_fan_outs(self, agent: str) -> None:
        for page in self._link.scan("HSCAN", "agent_pages", count=20):
            if digests := [digest for digest, text in page.items() if agent in text]:
                self._blank(agent, digests)

    def remove_from_rolls(self, agent: str) -> None:
        for page in self._link.scan("HSCAN", "rolls", count=20):
            for name in (name for name, text in page.items() if agent in text):
                while agent in (ids := (text := self._link.call("HGET", "rolls", name) or "").split("\n")):
                    # A page keeps its name, and so its place in each roll.
                    self._revise_field("rolls", name, text, "\n".join(id for id in ids if id != agent))

    def revise_list(self, key: str, revise: Callable[[Record], Record | None]) -> None:
        """Put what `revise` returns in place of each record. With None, the record goes."""
        revised = {}
        for text in self._link.call("LRANGE", key, 0, -1):
            if (old := read_object(text)) and (new := revise(old)) != old:
                revised[text] = orjson.dumps(new).decode() if new else ""
        if revised:
            self._revise_list(key, revised)

    def revise_hash(self, key: str, revise: Callable[[Any], Any]) -> None:
        """Put what `revise` returns in place of each field's JSON."""
        for page in self._link.scan("HSCAN", key):
            for field in page:
                self._revise(key, field, revise)

    def drop_error(self, routine: str, error: str) -> None:
        """A routine that runs for many agents may give one's error as the reason for its streak."""
        for kind in ("failed", "enqueued"):
            self._revise(
                "streaks",
                f"{kind}\t{routine}",
                lambda streak: streak | {"reason": "failed"} if streak.get("reason") == error else streak,
            )

    def _revise(self, key: str, field: str, revise: Callable[[Any], Any]) -> None:
        while text := self._link.call("HGET", key, field):
            new = revise(old := orjson.loads(text))
            if new == old or self._revise_field(key, field, text, orjson.dumps(new).decode()):
                return

    def _keys(self) -> Iterator[str]:
        prefix, cursor = self._link.prefix, None
        pattern = re.sub(r"[\\*?\[\]]", r"\\\g<0>", prefix) + "*"
        while cursor != "0":
            ((cursor, keys),) = self._link.send(("SCAN", cursor or 0, "MATCH", pattern, "COUNT", 2000))
            yield from (key.removeprefix(prefix) for key in keys)

    def _remove(self, type: str, key: str, is_doomed: Callable[[str], bool]) -> None:
        found = (member for page in self._link.scan(f"{type}SCAN", key) for member in page)
        for members in batched(filter(is_doomed, found), 500):
            self._link.call("HDEL" if type == "H" else "ZREM", key, *members)

    @script("blank_agent")
    def _blank(self, agent: str, digests: Sequence[str]) -> None: ...

    @script("revise_list")
    def _revise_list(self, key: str, revised: Mapping[str, str]) -> None: ...

    @script("revise_field")
    def _revise_field(self, key: str, field: str, old: str, new: str) -> bool: ...


def _whose(name: str) -> str | None:
    """Return the agent that a resource, a wait list or a semaphore's key is for."""
    match name.split("\t"):
        case [key, agent, *_] if key.startswith(_SEMAPHORE_KEYS):
            return agent
        case ["limit" | "overlap", _, agent]:
            return agent
        case ["turn" | "limits", _, _, tenant] | ["pause", tenant] if tenant.startswith("a:"):
            return tenant[2:]
    return None
