"""Finding the other schedulers' data."""

from collections.abc import Callable
from functools import partial
from os import PathLike, fspath

from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput, RoutinesError
from routines.importers import django_tables, redbeat, schedule_file
from routines.importers.found import Move, Source
from routines.store import Store


def find_sources(
    store: Store,
    catalog: Catalog,
    *,
    file: str | PathLike[str] | None = None,
    redbeat_url: str | None = None,
    redbeat_prefix: str | None = None,
    is_boot: bool = False,
) -> tuple[list[Source], list[Move]]:
    """Return the sources that exist, and a `Move` for each that cannot be read.

    One that an operator has named must be there.
    """
    path = fspath(file or catalog.app.conf.beat_schedule_filename)
    read_redbeat = partial(
        redbeat.read_redbeat, store, catalog, redbeat_url, redbeat_prefix, search=not is_boot
    )
    readers: list[tuple[str, Callable[[], Source | None], object, str]] = [
        (redbeat.NAME, read_redbeat, redbeat_url or redbeat_prefix, "redbeat: none of its keys are there"),
        (django_tables.NAME, partial(django_tables.read_django_tables, store, catalog, is_boot), None, ""),
        (
            schedule_file.NAME,
            partial(schedule_file.read_schedule_file, path),
            file and not is_boot,
            f"schedule_file: cannot find or open {path}",
        ),
    ]
    sources, unreadable = [], []
    for name, read, is_named, absence in readers:
        try:
            if source := read():
                sources.append(source)
            elif is_named:
                raise InvalidInput(absence)
        except RoutinesError as error:
            if is_named:
                raise
            unreadable.append(Move(name, "*", "left", reason=str(error)))
    return sources, unreadable
