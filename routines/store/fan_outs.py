"""The agents that fan-outs have yet to give a child, as `lua/shared/agent_lists.lua` lists them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple, TypedDict

from routines.model.batches import batched
from routines.model.states import State
from routines.model.stored_job import StoredJob
from routines.store.history import History
from routines.store.jobs import Ready
from routines.store.link import read_object
from routines.store.scripts import StorePart, script

_DIGEST_LENGTH = 16


class Listed(NamedTuple):
    """An agent that a fan-out is for."""

    agent: str
    delay: int
    reason: str | bool  # To skip it.
    ahead: int  # The earlier fan-outs that have yet to give it a child.
    is_gone: bool


class AgentList(NamedTuple):
    name: str
    left: int
    head: str | None  # The child that the rest wait behind.
    pages: list[str]
    offset: int  # The byte of the first page at which the rest begin, from 1.


class Made(TypedDict):
    ready: list[Ready]
    ended: list[str]
    is_done: bool


class FanOuts(StorePart):
    @script("list_agents")
    def list_agents(
        self,
        id: str,
        token: str,
        rows: Sequence[tuple[object, ...]],
        *,
        name: str,
        number: int,
        queue: str,
        rank: int | None,
        overlap: str | None,
        is_once: bool,
        stored_agents: bool,
    ) -> tuple[int, int] | None:
        """Add the page with this `number` to a list. Return how many it now has, and how many overlapped."""

    def make_children(self, id: str, *, sends: bool = False, is_replaced: bool = False) -> Iterator[Made]:
        """Go on with each of a fan-out's lists until it has to wait. A caller that `sends` does one round."""
        for names in batched([each.name for each in self.lists(id)], 100):
            while True:
                yield (made := self._make_children(id, names, sends, is_replaced))
                if made["is_done"] or sends:
                    break

    @script("make_children")
    def _make_children(self, id: str, names: Sequence[str], sends: bool, is_replaced: bool) -> Made: ...

    def unfinished(self) -> Iterator[StoredJob]:
        """Yield the fan-outs that wait for their children."""
        for page in self._link.scan("ZSCAN", "jobs:fanned"):
            yield from (job for job in History(self._link).read(list(page)) if job["state"] == State.FANNED)

    def lists(self, id: str) -> list[AgentList]:
        found = []
        for name, text in self._link.scan_fields(f"agent_lists:{id}").items():
            if (record := read_object(text)) and not record.get("is_replaced"):
                pages = ["".join(digest) for digest in batched(record["pages"], _DIGEST_LENGTH)]
                found.append(
                    AgentList(name, record.get("left", 0), record.get("head"), pages, record["offset"])
                )
        return found

    def agents_left(self, id: str) -> Iterator[tuple[str, int]]:
        """Yield the agents whose child a fan-out has yet to make, each with its delay."""
        return ((agent, delay) for agent, delay, reason in self.lines_left(id) if not reason)

    def lines_left(
        self, id: str, *, agent: str | None = None, most: int | None = None
    ) -> Iterator[tuple[str, int, str]]:
        """Like `agents_left`, with those that are to be skipped too, and the reason.

        It gives one `agent`'s line, or all, or the `most` that come first by agent.
        """
        texts = (text for text in self._pages_left(id) if not agent or f"\n{agent}" in f"\n{text}")
        pages = (text.split("\n")[:-1] for text in texts)
        lines: Iterable[str] = chain.from_iterable(pages)
        if most:
            lines = islice((line for line in sorted(lines) if line[0] != " "), most)
        for line in lines:
            name, _, rest = line.partition("\t")
            delay, _, reason = rest.partition("\t")
            if name.strip() and agent in (None, name):  # An erased one is blank.
                yield name, int(delay or 0), reason

    def _pages_left(self, id: str) -> Iterator[str]:
        for each in self.lists(id):
            offset = each.offset
            for digests in batched(each.pages, 50):
                for text in self._link.many("HMGET", "agent_pages", digests):
                    yield (text or "").encode()[offset - 1 :].decode()
                    offset = 1
