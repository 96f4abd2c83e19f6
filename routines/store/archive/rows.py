"""One namespace's rows in the archive."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Executable, and_, delete, func, insert, or_, select

from routines.model.batches import batched
from routines.model.masking import mask_text
from routines.model.match import Match, Order
from routines.model.stored_job import StoredJob
from routines.schedule.values import LAST_MOMENT, to_datetime
from routines.signals import logger
from routines.store.archive.database import Database
from routines.store.archive.tables import job_of, jobs, row_of, upsert, waivers
from routines.store.deadlines import Waiver
from routines.store.link import read_object

Copy = tuple[StoredJob, dict[str, Any]]  # A job with its details.
_MOST_IDS = 900  # In one statement, which old builds of SQLite limit.
_ORDERS: dict[Order, tuple[ColumnElement[Any], ...]] = {
    "slot": (jobs.c.slot.desc(), jobs.c.created_at.desc(), jobs.c.id.desc()),
    "end": (jobs.c.ended_at.desc(), jobs.c.id.desc()),
    "agent": (jobs.c.agent, jobs.c.id),
}


class Archive:
    """Every method raises `ArchiveUnavailable` if the database does not answer."""

    def __init__(self, url: str, namespace: str) -> None:
        self.database = Database(url)
        self._namespace = namespace
        self._own = jobs.c.namespace == namespace
        # No index serves this form. A planner with no statistics yet would prefer one to the primary key.
        self._own_by_id = jobs.c.namespace + "" == namespace

    def read(self, ids: Sequence[str]) -> dict[str, StoredJob]:
        return {id: job_of(record) for id, record in self._by_id(ids, jobs.c.record)}

    def details(self, ids: Sequence[str]) -> dict[str, dict[str, Any]]:
        return {id: read_object(text) or {} for id, text in self._by_id(ids, jobs.c.details)}

    def ids_starting(self, prefix: str, limit: int) -> list[str]:
        starts = and_(jobs.c.id >= prefix, jobs.c.id < f"{prefix}~")
        return [id for (id,) in self._rows(select(jobs.c.id).where(self._own_by_id, starts).limit(limit))]

    def find(self, match: Match, order: Order, limit: int | None) -> list[StoredJob]:
        """Return the first matches: the latest by slot or end, or in order of agent."""
        query = select(jobs.c.record).where(*self._where(match)).order_by(*_ORDERS[order]).limit(limit)
        return [job_of(record) for (record,) in self._rows(query)]

    def count(self, match: Match, most: int) -> int:
        """Count the matches, and stop at `most`."""
        some = select(jobs.c.namespace).where(*self._where(match)).limit(most).subquery()
        return int(self._rows(select(func.count()).select_from(some))[0][0])

    def pages(self, match: Match, size: int = 2000) -> Iterator[list[StoredJob]]:
        """Yield all matches, oldest slot first, or a parent's by agent. No query stays open in between."""
        key = jobs.c.agent if match.parent else jobs.c.slot
        query = select(key, jobs.c.id, jobs.c.record).where(*self._where(match)).order_by(key, jobs.c.id)
        rows = self._rows(query.limit(size))
        while rows:
            yield [job_of(row.record) for row in rows]
            last, id, _ = rows[-1]
            # One parent's children all have an agent, or none has.
            after = jobs.c.id > id if last is None else and_(key >= last, or_(key > last, jobs.c.id > id))
            later = query.where(after).limit(size)
            rows = self._rows(later) if len(rows) == size else []

    def put(self, connection: Connection, ended: Sequence[Copy]) -> None:
        """Store jobs with their details, in place of any earlier copies."""
        rows = []
        for job, details in ended:
            try:
                rows.append(row_of(self._namespace, job, details))
            except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
                logger.error("The record of the job %s is damaged, and is not archived", job["id"])
        if rows:
            connection.execute(upsert(connection.dialect.name), rows)

    def remove(self, connection: Connection, match: Match, limit: int) -> list[Copy]:
        """Delete some of the matches, and return them. An agent's go in the order that `find` has by slot."""
        query = select(jobs.c.id, jobs.c.record, jobs.c.details).where(*self._where(match)).limit(limit)
        rows = connection.execute(query.order_by(*_ORDERS["slot"]) if match.agent else query).all()
        for page in batched((row.id for row in rows), _MOST_IDS):
            connection.execute(delete(jobs).where(self._own_by_id, jobs.c.id.in_(page)))
        return [(job_of(row.record), read_object(row.details) or {}) for row in rows]

    def waivers(self, routine: str) -> list[Waiver]:
        query = select(waivers.c.record).where(*self._waivers_of([routine]))
        return [Waiver(**orjson.loads(record)) for (record,) in self._rows(query)]

    def put_waiver(self, routine: str, waiver: Waiver) -> None:
        record = orjson.dumps(waiver._replace(note=mask_text(waiver.note))._asdict()).decode()
        with self.database.writing() as (connection, _):
            connection.execute(
                insert(waivers).values(namespace=self._namespace, routine=routine, record=record)
            )

    def remove_waivers(self, routines: Collection[str]) -> None:
        with self.database.writing() as (connection, _):
            connection.execute(delete(waivers).where(*self._waivers_of(routines)))

    def _waivers_of(self, routines: Collection[str]) -> tuple[ColumnElement[bool], ...]:
        return waivers.c.namespace == self._namespace, waivers.c.routine.in_(routines)

    def _by_id(self, ids: Sequence[str], column: ColumnElement[Any]) -> Iterator[Any]:
        for page in batched([id for id in ids if id.isprintable()], _MOST_IDS):
            yield from self._rows(select(jobs.c.id, column).where(self._own_by_id, jobs.c.id.in_(page)))

    def _rows(self, query: Executable) -> Sequence[Any]:
        with self.database.reading() as connection:
            return connection.execute(query).all()

    def _where(self, match: Match) -> Iterator[ColumnElement[bool]]:
        yield self._own if match.ids is None else and_(self._own_by_id, jobs.c.id.in_(match.ids))
        for name in ("routine", "agent", "parent", "is_child"):
            if (value := getattr(match, name)) is not None:
                yield jobs.c[name] == value
        if match.routine and match.is_child is None:  # Or the routine's index could not narrow the slots.
            yield jobs.c.is_child.in_((False, True))
        if match.states is not None:
            yield jobs.c.state.in_(sorted(map(str, match.states)))
        if match.after_agent is not None:
            yield jobs.c.agent > match.after_agent
        if match.has_agent is not None:
            yield jobs.c.agent.is_not(None) if match.has_agent else jobs.c.agent.is_(None)
        if match.created_by is not None:
            yield jobs.c.created_at <= to_datetime(match.created_by)
        for column, span in ((jobs.c.slot, match.slots), (jobs.c.ended_at, match.ends)):
            if span and span[0] > 0:
                yield column >= to_datetime(span[0])
            if span and span[1] < LAST_MOMENT:
                yield column < to_datetime(span[1])
