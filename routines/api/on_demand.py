"""Stores jobs on demand, within the limits on waiting jobs, and sends those that need not wait."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from routines.api.launching import NO_ROOM, send_now
from routines.definitions.catalog import Catalog
from routines.definitions.requests import Request, RequestReader
from routines.errors import NoRoom, NotFound
from routines.model.batches import batched
from routines.model.limits import SMALL_CHECKPOINT
from routines.model.states import UNFINISHED
from routines.publish.results import revoke_results
from routines.publish.routing import Routes
from routines.publish.sender import Outgoing, Sender
from routines.store import Store
from routines.store.enqueued import Refusal, Row

_PAGE, _PAGE_BYTES = 250, 1024 * 1024  # For one script.
_FULL_AT = 0.85  # Of `maxmemory`. History gives way before this, and jobs need the rest as they fall due.
_RECORD_BYTES = 1000
_MEASURE_AFTER = 256 * 1024  # Bytes that one process may add, within a second, before it asks Redis again.


class OnDemand:
    def __init__(self, store: Store, catalog: Catalog, sender: Sender) -> None:
        self._store = store
        self._catalog = catalog
        self._sender = sender
        self._routes: tuple[object, Routes] | None = None
        self._free = self._unmeasured = self._measured_at = 0.0

    def reader(self) -> RequestReader:
        router = self._catalog.app.amqp.router
        if not self._routes or self._routes[0] is not router:
            self._routes = router, Routes(self._catalog)
        return RequestReader(self._store, self._catalog, self._routes[1])

    def add(self, requests: Sequence[Request], *, has_room: bool = False) -> list[str]:
        """Store the jobs, and return their ids. With `has_room`, `check_room` has passed them."""
        sends, retried = True, dict[str, str]()
        by_id: dict[str, Request] = {}
        for request in requests:
            if by_id.setdefault(request.id, request) is not request and "replace" in request.row:
                by_id[request.id] = request
        # By agent, so that each script has few wait lists to see to.
        rows = sorted(
            (request.row for request in by_id.values()), key=lambda row: row["job"].get("agent", "")
        )
        pages = list(_pages(rows))
        if len(pages) > 1 and not has_room:
            self.check_room(list(by_id.values()))
            has_room = True
        is_full = not has_room and self._is_full(sum(map(_size, rows)))
        replacing = [row["job"]["id"] for row in rows if "replace" in row]
        revoke_results(self._store, self._catalog.app, replacing, undoes=True)  # Before they can run.
        for page in pages:
            answer = self._store.enqueued.add(page, sends=sends, is_full=is_full, has_room=has_room)
            if refusal := answer.get("refusal"):
                revoke_results(self._store, self._catalog.app, replacing)  # They stay cancelled.
                self._refuse(refusal)
            retried.update(answer["retried"])
            if answer["ready"]:
                outgoing = [Outgoing.of(job, *by_id[job["id"]][1:]) for job in answer["ready"]]
                sends = send_now(self._store, self._catalog, self._sender, outgoing)
        return [retried.get(request.id, request.id) for request in requests]

    def check_room(self, requests: Sequence[Request]) -> None:
        """Raise `NoRoom` if these jobs could not all be added now."""
        rows = [request.row for request in requests]
        is_full = self._is_full(sum(map(_size, rows)))
        known = self._store.history.read([row["job"]["id"] for row in rows if "may_exist" in row])
        states = {job["id"]: job["state"] for job in known}
        new = [
            row
            for row in rows
            if (state := states.get(row["job"]["id"])) is None
            or ("replace" in row and state not in UNFINISHED)
        ]
        agents = Counter(row["job"]["agent"] for row in new if "agent" in row["job"])
        large = sum(size for row in new if (size := len(row.get("progress", ""))) > SMALL_CHECKPOINT)
        for some in list(batched(agents.items(), 2000)) or [[]]:
            self._refuse(
                self._store.enqueued.check_room(
                    {"jobs": len(new), "agents": dict(some), "large_items": large}, is_full=is_full
                )
            )

    def _is_full(self, size: int) -> bool:
        self._unmeasured += size
        is_stale = time.monotonic() - self._measured_at > 1
        if is_stale or self._unmeasured > min(_MEASURE_AFTER, self._free):
            used, most = self._store.vitals.memory()
            self._free = most * _FULL_AT - used if most else float("inf")
            self._unmeasured, self._measured_at = size, time.monotonic()
        return self._unmeasured > self._free

    def _refuse(self, refusal: Refusal | None) -> None:
        if not refusal:
            return
        settings = self._store.settings
        if refusal["limit"] == "erased":
            raise NotFound("agent: it has been erased; if its id is a new agent's, save that one first")
        waiting = f"{refusal.get('waiting', 0):,} enqueued jobs that have not ended"
        cause = {
            "agent": f"agent: {refusal.get('agent')!r} has {waiting}, "
            f"and `routines_agent_enqueue_limit` allows {settings.agent_enqueue_limit:,}",
            "all": f"jobs: there are {waiting}, "
            f"and `routines_enqueue_limit` allows {settings.enqueue_limit:,}",
            "memory": f"jobs: Redis would be over {_FULL_AT:.0%} of its `maxmemory`",
            "items": f"items: {NO_ROOM}",
        }[refusal["limit"]]
        raise NoRoom(f"{cause}; nothing was enqueued")


def _size(row: Row) -> int:
    return _RECORD_BYTES + len(row.get("call") or row.get("progress") or "")


def _pages(rows: Sequence[Row]) -> Iterator[list[Row]]:
    page: list[Row] = []
    size = 0
    for row in rows:
        if len(page) == _PAGE or size > _PAGE_BYTES:
            yield page
            page, size = [], 0
        page.append(row)
        size += _size(row)
    if page:
        yield page
