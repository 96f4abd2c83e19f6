"""Splitting long work into batches."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Yield lists of at most `size` items. `itertools` has this only from Python 3.12."""
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
