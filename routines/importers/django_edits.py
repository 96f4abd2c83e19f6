"""Finds the rows of django-celery-beat's tables that were edited, without fetching the rest."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce
from operator import or_
from typing import Any

from routines.importers.django_rows import PAGE, row_pages, table
from routines.importers.found import CRONTAB_FIELDS
from routines.model.batches import batched

_BLOCK = 32  # Consecutive keys that share a checksum.
_MOST_EDITS = 200  # Beyond this many blocks or schedules, reading everything is no slower.
_SCHEDULES = {
    "interval": ("IntervalSchedule", "every", "period"),
    "crontab": ("CrontabSchedule", *CRONTAB_FIELDS, "zone"),
    "solar": ("SolarSchedule", "event", "latitude", "longitude"),
    "clocked": ("ClockedSchedule", "clocked_time"),
}


class Edits:
    """The tables keep no log. They note only that something has changed, and when each row was last saved.

    So the database sums up each block of keys, which also shows deletions and the admin's actions.
    """

    def __init__(self) -> None:
        self._last_change = last_change()
        self._blocks, self._schedules = _block_sums(), _schedule_sums()
        self._names: dict[int, set[str]] = defaultdict(set)

    def every_page(self) -> Iterator[list[Any]]:
        return map(self._noted, row_pages())

    def has_any(self) -> bool:
        previous, self._last_change = self._last_change, last_change()
        return bool(previous != self._last_change)

    def read(self) -> tuple[list[Any], set[str]] | None:
        """Return rows among which are the edited ones, and names that may be gone. None means: read all."""
        from django.db.models import Q

        old_blocks, old_schedules = self._blocks, self._schedules
        self._blocks, self._schedules = _block_sums(), _schedule_sums()
        blocks = {block for block, _ in self._blocks ^ old_blocks}
        schedules = {(kind, id) for kind, id, _ in self._schedules ^ old_schedules}
        if not 0 < len(blocks) + len(schedules) <= _MOST_EDITS:
            return None
        names = set[str]().union(*(self._names.pop(block, ()) for block in blocks))
        filters = [Q(id__range=(block * _BLOCK, (block + 1) * _BLOCK - 1)) for block in blocks]
        filters += [Q(**{kind: id}) for kind, id in schedules]
        rows = [row for page in row_pages(reduce(or_, filters)) for row in self._noted(page)]
        # A name may have passed to another row.
        absent = sorted(names.difference(row.name for row in rows))
        for some in batched(absent, PAGE):
            rows += (row for page in row_pages(name__in=some) for row in page)
        return rows, names

    def _noted(self, page: list[Any]) -> list[Any]:
        for row in page:
            self._names[row.id // _BLOCK].add(row.name)
        return page


def last_change() -> Any:
    return table("PeriodicTasks").filter(ident=1).values_list("last_update", flat=True).first()


def _block_sums() -> set[tuple[int, int]]:
    from django.db.models import Count, F, Max, Q, Sum

    # A difference, as databases disagree on whether division leaves a whole number.
    blocks = table().annotate(first=F("id") - F("id") % _BLOCK).values_list("first")
    bit = (F("id") % _BLOCK + 1) ** 3  # So that switching one row on and another off shows.
    sums = blocks.annotate(
        Count("id"), Max("date_changed"), keys=Sum("id"), on=Sum(bit, filter=Q(enabled=True))
    )
    return {(int(row[0]) // _BLOCK, hash(row)) for row in sums}


def _schedule_sums() -> set[tuple[str, int, int]]:
    from django.db.models import CharField, ExpressionWrapper, F

    sums = set()
    for kind, (name, *fields) in _SCHEDULES.items():
        rows = table(name)
        if kind == "crontab":
            rows = rows.annotate(zone=ExpressionWrapper(F("timezone"), output_field=CharField()))
        elif kind == "clocked":  # These pile up, one for each task that has run.
            rows = rows.filter(periodictask__enabled=True)
        sums |= {(kind, row[0], hash(row)) for row in rows.values_list("id", *fields)}
    return sums
