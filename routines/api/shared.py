"""Declarations that belong to no one app, as Celery's `shared_task` makes for tasks."""

from collections.abc import Callable
from weakref import WeakSet

from routines.api.decorators import Decorators
from routines.definitions.catalog import Catalog


class Shared(Decorators):
    """The decorators of `Routines`, for a package that cannot import the project's `rt`.

    What they declare goes to every `Routines` of the process, whether it is made before or after.
    """

    def __init__(self) -> None:
        self._declarations: list[Callable[[Catalog], object]] = []
        self._catalogs: WeakSet[Catalog] = WeakSet()

    def _attach(self, catalog: Catalog) -> None:
        self._catalogs.add(catalog)
        for add in self._declarations:
            add(catalog)

    def _declare(self, add: Callable[[Catalog], object]) -> None:
        for catalog in list(self._catalogs):
            add(catalog)
        self._declarations.append(add)


shared = Shared()
"""`step`, `system`, `backlog` and the other declarations of `rt`, for a package that cannot import it."""
