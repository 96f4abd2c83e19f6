"""Listings and exports that go on from Redis into the archive."""

from collections.abc import Iterator

from routines.api.job_ranges import MOST_FILTERED, JobFilter, find_page, walk
from routines.api.paging import LARGEST_PAGE, read_batches
from routines.errors import ArchiveUnavailable, InvalidInput
from routines.model.batches import batched
from routines.model.match import Match, Order
from routines.model.states import ENDED
from routines.model.stored_job import StoredJob
from routines.store import Store
from routines.store.history import A_WHILE
from routines.store.records import MOST_COUNTED, NEWEST

_WITH_DETAILS = 200  # Jobs that an export holds at once.
_Found = tuple[list[StoredJob], int, bool]


def find_page_in_both(store: Store, wanted: JobFilter, offset: int, most: int, depth: int) -> _Found:
    """Like `find_page`. While the archive is away, it gives what Redis has as a partial page."""
    try:
        if found := _find(store, wanted, offset + most, depth):
            return found[0][offset : offset + most], *found[1:]
    except ArchiveUnavailable:
        return *find_page(store.history, wanted, offset, most, depth)[:2], True
    return find_page(store.history, wanted, offset, most, depth)


def walk_both(store: Store, wanted: JobFilter, *, children: bool) -> Iterator[list[StoredJob]]:
    """Like `walk`. The archive's jobs come first, oldest first, and then those that it lacked."""
    pages = walk(store.history, wanted, children=children)
    if not (archive := store.archive):
        yield from pages
        return
    live = dict.fromkeys(job["id"] for page in pages for job in page)
    for rows in archive.pages(_match(wanted)._replace(is_child=None if children else False)):
        for page in batched(rows, _WITH_DETAILS):
            jobs = {job["id"]: job for job in page}
            jobs |= {job["id"]: job for job in store.history.read(list(jobs))}
            for id in jobs:
                live.pop(id, None)
            yield wanted.among(store.records, jobs.values())
    for ids in batched(live, _WITH_DETAILS):
        yield wanted.among(store.records, store.records.read(ids))


def _find(store: Store, wanted: JobFilter, end: int, depth: int) -> _Found | None:
    match, order = _match(wanted), _order(wanted)
    if not (archive := store.archive) or match.states == []:
        return None
    is_sifted = wanted.state == "open"  # Only other jobs can tell which failures are.
    reach = max(end, MOST_FILTERED if is_sifted else NEWEST)
    live, live_total, is_partial = find_page(store.history, wanted, 0, reach, depth)
    total = archive.count(match, MOST_COUNTED + 1)
    if total > MOST_COUNTED and reach > MOST_COUNTED + LARGEST_PAGE:
        raise InvalidInput(
            f"limit: over {MOST_COUNTED:,} archived jobs match; ask for an early page, a range of time "
            "or an export"
        )
    old = {job["id"]: job for job in archive.find(match, order, reach)}
    copied = set(old)
    old |= {job["id"]: job for job in (*read_batches(store.history.read, old), *live)}
    jobs = sorted(wanted.among(store.records, old.values()), key=lambda job: job["id"])
    if order != "agent":
        jobs.reverse()
    jobs.sort(key=lambda job: _place(job, order))
    far: list[StoredJob] = []
    if order == "end":  # Unfinished jobs keep the places that they have in Redis's order.
        soon = store.link.recent_now() + A_WHILE
        unfinished = [job for job in live if job["state"] not in ENDED]
        far = [job for job in unfinished if job.get("due", 0) > soon]
        jobs = [j for j in unfinished if j.get("due", 0) <= soon] + [j for j in jobs if j["state"] in ENDED]
    if is_sifted:
        return jobs, len(jobs), is_partial or total > reach
    uncopied = sum(job["id"] not in copied for job in (jobs if total <= reach else jobs[:reach]))
    # Those that only Redis has are the latest. If they fill all that was read, there may be more.
    is_partial = total > MOST_COUNTED or (is_partial and not total) or (total > 0 and uncopied >= reach)
    known = len(jobs) if total <= reach else min(total, MOST_COUNTED) + uncopied
    if order == "end" and wanted.by == "slot" and not wanted.state:
        known += sum(store.history.far_off().values())
    return jobs + far, max(known, live_total), is_partial


def _match(wanted: JobFilter) -> Match:
    owners, span = wanted.owners, (wanted.since, wanted.until)
    return Match(
        owners.get("routine"),
        owners.get("agent"),
        owners.get("parent"),
        is_child=False if owners.keys() == {"routine"} and not wanted.state else None,
        states=[state for state in wanted.states if state in ENDED] if wanted.state else None,
        slots=wanted.slots,
        ends=span if wanted.by == "end" else None,
    )


def _order(wanted: JobFilter) -> Order:
    if "parent" in wanted.owners:
        return "agent"
    return "end" if wanted.by == "end" or not (wanted.owners or wanted.has_range) else "slot"


def _place(job: StoredJob, order: Order) -> tuple[str, int, int]:
    """The archive's own order, so that pages neither overlap nor leave gaps."""
    if order == "agent":
        return job.get("agent", ""), 0, 0
    if order == "end":
        return "", 0, -job["since"]
    return "", -job["slot"], -job["created"]
