"""The bounds that every listing shares."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from routines.model.batches import batched
from routines.schedule.values import whole_number

LARGEST_PAGE = 10_000
BATCH = 1000
_ALL = 10**9
Item = TypeVar("Item")


def check_page(limit: int | None, offset: int) -> int:
    """Return the most items to read, which is all of them if there is no limit."""
    whole_number("offset", offset, 0, 10**8)
    return _ALL if limit is None else whole_number("limit", limit, 1, LARGEST_PAGE)


def read_batches(read: Callable[[list[str]], Iterable[Item]], ids: Iterable[str]) -> list[Item]:
    """Read a batch at a time, so that a long listing does not hold up Redis."""
    wanted = dict.fromkeys(ids)  # A job that changes state may be seen in two indexes.
    return [item for batch in batched(wanted, BATCH) for item in read(batch)]
