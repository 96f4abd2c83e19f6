"""Makes the store agree with a source, a page at a time."""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import closing, suppress
from typing import Any, cast

from routines.definitions.agents import given_fields
from routines.definitions.catalog import Catalog
from routines.definitions.planner import Declaration, Planner
from routines.definitions.registry import Source
from routines.definitions.seen_ids import SeenIds
from routines.definitions.source_rows import BadRow, Row, Unread, agent_of, reading_rules
from routines.errors import RoutinesError
from routines.model.actor import acting_as
from routines.model.batches import batched
from routines.model.checks import error_text
from routines.model.limits import KEEP_RETIRED, RESTORING_FOR
from routines.model.masking import mask
from routines.model.names import SOURCE
from routines.model.words import tally
from routines.signals import logger
from routines.store import Store
from routines.store.agents import AgentRow
from routines.store.listing import pause_scope
from routines.store.sources import EDIT, Fence, Owned, Report

MOST_PROBLEMS = 100
_PAGE = 1000
_LEAST_PURGE = 5  # Rows.


class Sync:
    """One pass over a source. With `dry_run` it writes nothing, and `thorough` checks unchanged rows too.

    `on_finding(id, outcome, problem)` hears of each row that is bad, or differs from the store.
    `coming_agents` count as stored, for a dry run that follows one of their source.
    """

    def __init__(
        self,
        store: Store,
        catalog: Catalog,
        source: Source,
        *,
        dry_run: bool = False,
        thorough: bool = False,
        on_finding: Callable[[str, str, str], object] | None = None,
        coming_agents: Collection[str] = (),
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._source = source
        self._dry_run = dry_run
        self._on_finding = on_finding
        self._coming_agents = coming_agents
        self._of: Owned = "agents" if source.of == "agents" else "routines"
        self._fence: Fence = (source.name, EDIT)
        self._planner = Planner(store)
        self._report: Report = {}
        self._rules = reading_rules(catalog)
        self._is_thorough = thorough
        self._has_added_agents = False
        self._first_change = ""
        self._problems: dict[str, str] = {}
        self._agents: dict[str, str] = {}
        self._denied: set[str] = set()
        self._good = self._bad = 0
        self.changes: Counter[str] = Counter()

    def run(self, rows: Callable[[], Iterable[Row]] | None = None) -> None:
        """Store every row, and then retire what was not among them.

        Raises what the source raises, having retired nothing, or `SyncSuperseded`.
        """
        began = time.monotonic()
        self.begin()
        try:
            with closing(SeenIds()) as seen:
                for page in batched(rows() if rows else self._source.rows(self._catalog), _PAGE):
                    self._store_page(self._without_repeats(page, seen))
                self._retire_unseen(seen)
        except Exception as error:
            if not self._dry_run:
                self.fail(error)
            raise
        if not self._dry_run:
            took = round((time.monotonic() - began) * 1000)
            now = self._store.link.now()
            times: Report = {
                "synced": now,
                "first_synced": self._report.get("first_synced", now),
                "took": took,
            }
            self.end({**times, "rules": self._rules, **self._findings(), **self._purge(now)})

    def amend(self, rows: Sequence[Row], gone: Sequence[str]) -> None:
        """After `run`, store some rows that have changed since, and retire some ids."""
        self.changes.clear()
        for id in (*gone, *(row[0] for row in rows)):
            self._bad -= self._problems.pop(id or "", None) is not None
        for page in batched(rows, _PAGE):
            self._store_page(page)
        self._retire(gone)
        self.end(self._report | self._findings())

    def edit(self, rows: Sequence[Row], gone: Sequence[str]) -> None:
        """In place of `run`, store some rows and retire some ids. No sync that has begun will undo that."""
        sources, source = self._store.sources, self._source
        for ids in batched([*(row[0] or "" for row in rows), *gone], _PAGE):
            sources.note_edits(source.name, source.of, source.edit_at, ids)
        self._report, self._is_thorough = sources.report(source.name), True
        self._prepare_to_write()
        for page in batched(rows, _PAGE):
            self._store_page(page)
        self._retire(gone)
        self._note_in_audit()

    def begin(self) -> None:
        """Supersede earlier syncs. It comes before the query, so that the latest sync has the latest rows."""
        store, source = self._store, self._source
        self._report = store.sources.report(source.name)
        self._is_thorough |= self._report.get("rules") != self._rules
        if self._dry_run:
            return
        self._fence = source.name, store.sources.begin(source.name, source.of, source.edit_at)
        self._prepare_to_write()

    def end(self, report: Report) -> None:
        name = self._source.name
        self._note_in_audit()
        self._store.sources.end(self._fence, report)
        if (problems := report.get("problems")) and problems != self._report.get("problems"):
            # The report has the row. In the sync's own record, an erasure would not find it.
            example, extra = next(iter(problems.items())), {"routines_unrecorded": True}
            logger.error("The source %r has bad rows, such as %s: %s", name, *example, extra=extra)
        self._report = report
        self._planner.lost_until = None

    def fail(self, error: Exception) -> None:
        with suppress(RoutinesError):
            self.end(self._report | {"error": error_text(error)})

    @property
    def summary(self) -> str:
        return tally(self.changes + Counter(bad=self._bad)) or "nothing changed"

    def _prepare_to_write(self) -> None:
        store = self._store
        self._planner = Planner(store, self._fence)
        loss = None if "synced" in self._report else store.outages.loss()
        if loss and store.link.now() - loss.found_at < RESTORING_FOR:
            self._planner.lost_until = loss.used_until

    def _note_in_audit(self) -> None:
        if self.changes:
            others = self.changes.total() - 1
            target = f"{self._first_change} and {others} more" if others else self._first_change
            with acting_as(f"source {self._source.name}"):
                self._store.history.note_change("sync", target, self.summary)

    def _findings(self) -> Report:
        return {
            "changes": dict(self.changes),
            "bad": self._bad,
            "problems": dict(self._problems),
            "agents": {id: agent for id, agent in self._agents.items() if id in self._problems},
            "denied": sorted(self._denied) if self._bad else [],
        }

    def _purge(self, now: int) -> Report:
        """Note a sync that has retired half of its rows or more, until most of those are back."""
        retired = self.changes["retired"]
        if retired >= max(self._good, _LEAST_PURGE):
            return {"purge": (now, retired, retired + self._good)}
        purge = self._report.get("purge")
        is_news = purge and now - purge[0] < KEEP_RETIRED and self._good < purge[2] - purge[1] / 2
        return {"purge": purge} if purge and is_news else {}

    def _without_repeats(self, page: list[Row], seen: SeenIds) -> list[Row]:
        for position in seen.add([row[0] or "" for row in page]):
            if id := page[position][0]:
                page[position] = BadRow(
                    id, "id: given twice, and the first is used", agent=agent_of(page[position])
                )
        return page

    def _store_page(self, page: Sequence[Row]) -> None:
        page, digests = self._read_changed(page)
        if self._of == "routines":
            page = self._with_agents(page)
        rows: list[Any] = []
        for row in self._without_erased(page):
            self._note_bad(row) if isinstance(row, BadRow) else rows.append(row)
        if not (rows := self._owned(rows, digests)):
            return
        outcomes: Sequence[str]
        if self._of == "agents":
            fence = None if self._dry_run else self._fence
            outcomes = self._store.agents.save(rows, dry_run=self._dry_run, sync=fence)
        else:
            outcomes = self._planner.declare(rows, dry_run=self._dry_run)
        self._good += len(rows)
        for row, outcome in zip(rows, outcomes, strict=True):
            if outcome != "unchanged":
                self._note_change(row[0], outcome)

    def _read_changed(self, page: Sequence[Row]) -> tuple[list[Row], dict[str, str]]:
        """Leave out the rows that are as an earlier sync stored them. Return the rest, and their digests."""
        store, unread = self._store, [row for row in page if isinstance(row, Unread)]
        ids = [row.id for row in unread]
        kept = store.sources.digests(self._source.name, ids)
        rows: list[Row] = [row for row in page if not isinstance(row, Unread)]
        digests, spoilt = {}, []
        for row, stored, digest in zip(unread, store.timers.read(ids), kept, strict=True):
            is_same = stored.entry and digest == row.digest(stored.entry.split("\t", 2)[-1], stored.flow)
            if is_same and not self._is_thorough:
                self._good += 1
                continue
            rows.append(read := row.read())
            if isinstance(read, Declaration):
                digests[row.id] = row.digest(read.definition.text, read.flow)
            elif is_same:  # The code has changed, and the next sync must not pass over it.
                spoilt.append(row.id)
        if spoilt and not self._dry_run:
            store.sources.own(self._fence, self._of, spoilt)
        return rows, digests

    def _owned(self, rows: list[Any], digests: dict[str, str]) -> list[Any]:
        """Become the owner of the rows' ids, and leave out those of another source."""
        sources, ids = self._store.sources, [row[0] for row in rows]
        if self._dry_run or not rows:
            owners = sources.owners(self._of, ids).items()
            taken = {id: owner.source for id, owner in owners if owner.source != self._source.name}
        else:
            given = [given_fields(row) if self._of == "agents" else digests.get(row[0], "") for row in rows]
            taken = sources.own(self._fence, self._of, ids, given)
        for id, other in taken.items():
            if other != self._source.name:
                self._note_bad(yielded_by(other, id))
        return [row for row in rows if row[0] not in taken] if taken else rows

    def _with_agents(self, rows: list[Row]) -> list[Row]:
        """A row whose agent is unknown becomes a bad one."""
        unknown = self._unknown({row.definition.agent for row in rows if isinstance(row, Declaration)} - {""})
        if unknown and not self._has_added_agents and not self._dry_run:
            self._has_added_agents = True
            add_missing_agents(self._store, self._catalog)
            unknown = self._unknown(unknown)
        return [
            BadRow(row.id, f"agent: no agent is named {agent!r}", agent=agent)
            if isinstance(row, Declaration) and (agent := row.definition.agent) in unknown
            else row
            for row in rows
        ]

    def _without_erased(self, rows: list[Row]) -> list[Row]:
        """Reporting an erased agent's rows would store its id again."""
        if not (named := {row.agent for row in rows if isinstance(row, BadRow) and row.agent}):
            return rows
        erased = set(self._store.agent_jobs.erased(list(named), renews=not self._dry_run))
        return [row for row in rows if not (isinstance(row, BadRow) and row.agent in erased)]

    def _unknown(self, agents: set[str]) -> set[str]:
        ids = [id for id in agents if id not in self._coming_agents]
        return {id for id, stored in zip(ids, self._store.agents.read(ids), strict=True) if stored is None}

    def _retire_unseen(self, seen: SeenIds) -> None:
        sources, name = self._store.sources, self._source.name
        if self._bad and not self._good:
            return  # The fault is the source's rather than its rows', so the answer says nothing.
        is_in_doubt = self._dry_run or self._bad or sources.has_edits(name)
        if is_in_doubt or sources.owned_count(name, self._of) != self._good:
            for page in sources.owned_pages(name, self._of):
                self._retire([id for id in page if id not in seen])

    def _retire(self, ids: Sequence[str]) -> None:
        if not ids or self._dry_run:
            retired = ids
        elif self._of == "agents":
            retired = self._store.sources.retire_agents(self._fence, ids)
        else:
            if self._source.owes_due_slots:
                self._planner.claim_one_time_slots(ids)
            retired = self._store.timers.remove(ids, sync=self._fence)
        for id in retired:
            self._note_change(id, "retired")

    def _note_change(self, id: str, outcome: str) -> None:
        if not self.changes:
            self._first_change = id
        self.changes[outcome] += 1
        if self._on_finding:
            self._on_finding(id, outcome, "")

    def _note_bad(self, row: BadRow) -> None:
        self._bad += 1
        id, problem = row.id or f"(no id, {self._bad})", row.problem[:300]
        if len(self._problems) < MOST_PROBLEMS:
            self._problems[id] = str(mask(problem)).encode(errors="replace").decode()
            if row.agent:
                self._agents[id] = row.agent
        if row.denied and len(self._denied) < MOST_PROBLEMS:
            self._denied.add(row.denied)
        if self._on_finding:
            self._on_finding(id, "bad", problem)


def yielded_by(source: str, id: str) -> BadRow:
    return BadRow(id, f"id: the source {source!r} yields it too, and keeps it")


def add_missing_agents(store: Store, catalog: Catalog) -> None:
    """Create the agents that sources yield and the store lacks, ahead of those sources' own syncs.

    It changes no agent that exists, so it need not supersede a sync that is under way.
    """
    for name, source in catalog.registry.sources.items():
        if source.of != "agents" or is_frozen(store, name):
            continue
        has_added = False
        try:
            for page in batched(source.rows(catalog), _PAGE):
                rows = cast(list[AgentRow], [row for row in page if not isinstance(row, BadRow)])
                stored = zip(rows, store.agents.read([row[0] for row in rows]), strict=True)
                missing = [row for row, agent in stored if agent is None]
                has_added |= bool(store.agents.save(missing, dry_run=False))
        except Exception as error:  # Its own sync reports that, and rows with known agents need not wait.
            logger.warning("The source %r failed: %s", name, error_text(error))
        if has_added:
            store.sources.request([name])


def is_frozen(store: Store, source: str) -> bool:
    """Pausing a source's own routine holds back the syncs that are asked for too."""
    return bool(store.listing.pauses([pause_scope(SOURCE + source)]))
