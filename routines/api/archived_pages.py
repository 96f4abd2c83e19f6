"""A page of a listing that goes on from Redis into the archive."""

from routines.api.job_ranges import MOST_FILTERED, JobFilter, find_page
from routines.api.paging import LARGEST_PAGE, read_batches
from routines.errors import ArchiveUnavailable, InvalidInput
from routines.model.match import Match, Order
from routines.model.states import ENDED
from routines.model.stored_job import StoredJob
from routines.store import Store
from routines.store.records import MOST_COUNTED, NEWEST

_Found = tuple[list[StoredJob], int, bool]


def find_page_in_both(store: Store, wanted: JobFilter, offset: int, most: int, depth: int) -> _Found:
    """Like `find_page`. While the archive is away, it gives what Redis has as a partial page."""
    try:
        if found := _find(store, wanted, offset + most, depth):
            return found[0][offset : offset + most], *found[1:]
    except ArchiveUnavailable:
        return *find_page(store.history, wanted, offset, most, depth)[:2], True
    return find_page(store.history, wanted, offset, most, depth)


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
    if total <= reach or is_sifted:
        return jobs, max(len(jobs), 0 if is_sifted else live_total), is_partial or total > reach
    uncopied = sum(job["id"] not in copied for job in jobs[:reach])
    return jobs, max(min(total, MOST_COUNTED) + uncopied, live_total), total > MOST_COUNTED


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
        return "", job["state"] in ENDED, -job["since"]
    return "", -job["slot"], -job["created"]
