"""Who a fan-out was for, where it gave some no child. Rolls that have a page alike store it once."""

from collections.abc import Iterable, Iterator
from hashlib import sha1
from zlib import crc32

from routines.model.batches import batched
from routines.store.scripts import StorePart, script

LARGEST_PAGE = 8192  # Characters, give or take one id.
_MEAN_AGENTS = 200
_AT_ONCE = 10


class Rolls(StorePart):
    def save(self, agents: Iterable[str]) -> str:
        """Return the roll's name, which is that of a page that lists its pages."""
        pages = {_name(text): text for text in _pages(agents)}
        name = _name(contents := "\n".join(pages))
        pages[name] = contents
        for names in batched(pages, _AT_ONCE):
            if new := self._keep([(each, False, len(pages[each].encode())) for each in names]):
                self._keep([(each, pages[each], 0) for each in new])
        return name

    def read(self, name: str | None) -> list[str] | None:
        """Return None if retention has deleted any of it."""
        if not (contents := name and self._link.call("HGET", "rolls", name)):
            return None
        batches = batched(contents.split("\n"), _AT_ONCE)
        texts = [text for names in batches for text in self._link.many("HMGET", "rolls", names)]
        return None if None in texts else [agent for text in texts for agent in text.split("\n") if agent]

    @script("keep_rolls")
    def _keep(self, pages: list[tuple[str, str | bool, int]]) -> list[str]: ...


def _name(text: str) -> str:
    return sha1(text.encode(), usedforsecurity=False).hexdigest()[:16]


def _pages(agents: Iterable[str]) -> Iterator[str]:
    """The ids themselves say where a page ends, so one agent more or less changes only its own page."""
    page: list[str] = []
    size = 0
    for agent in sorted(agents):
        page.append(agent)
        size += len(agent) + 1
        if size >= LARGEST_PAGE or not crc32(agent.encode()) % _MEAN_AGENTS:
            yield "\n".join(page)
            page, size = [], 0
    if page:
        yield "\n".join(page)
