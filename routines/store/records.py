"""Job records, read on into the archive. Nothing on a job's path may use this, as it waits for SQL."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from itertools import chain, groupby
from typing import TYPE_CHECKING, Any

from routines.model.batches import batched
from routines.model.match import Match
from routines.model.stored_job import StoredJob
from routines.store.history import History
from routines.store.link import Link

if TYPE_CHECKING:
    from routines.store.archive.rows import Archive

_PAGE = 500
MOST_COUNTED = 100_000
NEWEST = 200  # The jobs that the archive has yet to get are looked for among these.


class Records(History):
    """Where both have a job, Redis's record counts, as it may be newer.

    Redis is always read first, so a job that moves to the archive meanwhile is not missed. A method that
    needs the archive raises `ArchiveUnavailable` while that is away. Those not named here read only Redis.
    """

    def __init__(self, link: Link, archive: "Archive") -> None:
        super().__init__(link)
        self._live = History(link)
        self._archive = archive
        self._listed: dict[str, StoredJob] = {}  # The rows of the latest `ids_of`, which are read next.

    def read(self, ids: Sequence[str]) -> list[StoredJob]:
        found = {job["id"]: job for job in self._live.read(ids)}
        found = {id: self._listed[id] for id in ids if id in self._listed} | found
        found |= self._archive.read([id for id in ids if id not in found])
        return [found[id] for id in ids if id in found]

    def details(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        found = dict(zip(ids, self._live.details(ids), strict=True))
        lacking = [id for id in ids if not found[id]]
        is_live = {job["id"] for job in self._live.read(lacking)}
        found |= self._archive.details([id for id in lacking if id not in is_live])
        return [found[id] for id in ids]

    def ids_of(
        self, owner: str, id: str, offset: int, limit: int, slots: tuple[int, int] | None = None
    ) -> tuple[list[str], int]:
        depth, match = max(offset + limit, NEWEST), _match(owner, id, slots)
        ids, live_total = self._live.ids_of(owner, id, 0, depth, slots)
        live = self._live.read(ids)
        old = self._archive.find(match, "agent" if owner == "parent" else "slot", depth)
        both, self._listed = _joined(live, old), {job["id"]: job for job in old}
        jobs = (sorted(both, key=_by_agent) if owner == "parent" else _newest_first(both))[:depth]
        total = len(old) if len(old) < depth else self._archive.count(match, max(depth, MOST_COUNTED))
        total += len({job["id"] for job in jobs} - {job["id"] for job in old})
        return [job["id"] for job in jobs[offset : offset + limit]], max(total, live_total)

    def slots_of(self, routine: str, last: int, limit: int) -> list[int]:
        return list(dict.fromkeys(job["slot"] for job in self.between(routine, 0, last, limit)))

    def jobs_at(self, routine: str, agent: str, slots: Sequence[int]) -> list[StoredJob]:
        if not slots:
            return []
        live = self._live.jobs_at(routine, agent, slots)
        old = self._archive.find(Match(routine, agent, slots=(min(slots), max(slots) + 1)), "slot", None)
        jobs = _newest_first(_joined(live, old))
        return [job for slot in slots for job in jobs if job["slot"] == slot]

    def walk(self, owner: str, id: str | None, slots: tuple[int, int] | None = None) -> Iterator[str]:
        """Yield the archive's jobs, and then those that it lacked. It holds the ids of those in Redis."""
        live = dict.fromkeys(self._live.walk(owner, id, slots))
        for job in chain.from_iterable(self._archive.pages(_match(owner, id, slots), NEWEST)):
            live.pop(job["id"], None)
            yield job["id"]
        yield from live

    def ids_starting(self, prefix: str) -> list[str]:
        return self._live.ids_starting(prefix) or sorted(self._archive.ids_starting(prefix, 10))

    def children(self, parent: str, *, after: str | None = None) -> Iterator[list[StoredJob]]:
        live = list(chain.from_iterable(self._live.children(parent, after=after)))
        old = chain.from_iterable(self._archive.pages(Match(parent=parent, after_agent=after)))
        copies = groupby(merge(live, old, key=_by_agent), key=_by_agent)
        return map(list, batched((next(same) for _, same in copies), _PAGE))

    def ended_children(self, parent: StoredJob, states: Sequence[str]) -> Iterator[list[StoredJob]]:
        seen: set[str] = set()
        for page in self._live.ended_children(parent, states):
            seen.update(child["id"] for child in page)
            yield page
        for page in self._archive.pages(Match(parent=parent["id"], states=states), _PAGE):
            yield [child for child in page if child["id"] not in seen]

    def between(self, routine: str, first: int, last: int, limit: int = -1) -> list[StoredJob]:
        most = None if limit < 0 else limit
        live = self._live.between(routine, first, last, limit)
        old = self._archive.find(_match("routine", routine, (first, last + 1)), "slot", most)
        return _newest_first(_joined(live, old))[:most]

    def forgotten(self, routines: Sequence[str]) -> list[tuple[int, str] | None]:
        """Return the slot and outcome of each routine's latest job that the archive lacks too."""
        gists = (gist if len(gist) < 3 else gist[2] for gist in self._gists(routines))
        return [(gist[0], gist[1]) if gist else None for gist in gists]


def _match(owner: str, id: str | None, slots: tuple[int, int] | None) -> Match:
    if owner == "parent":
        return Match(parent=id, is_child=None if id else True)
    return Match(agent=id, slots=slots) if owner == "agent" else Match(id, is_child=False, slots=slots)


def _joined(live: Iterable[StoredJob], old: Iterable[StoredJob]) -> Iterable[StoredJob]:
    return {job["id"]: job for job in chain(old, live)}.values()


def _by_agent(job: StoredJob) -> tuple[str, str]:
    return job.get("agent", ""), job["id"]


def _newest_first(jobs: Iterable[StoredJob]) -> list[StoredJob]:
    return sorted(jobs, key=lambda job: (job["slot"], job["created"], job["id"]), reverse=True)
