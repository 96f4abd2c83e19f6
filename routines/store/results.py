"""The items and results of parallel steps, which `lua/shared/results.lua` describes."""

from collections.abc import Sequence

from routines.store.scripts import StorePart, script


class Results(StorePart):
    @script("save_items")
    def save_items(
        self, id: str, token: str, *, name: str, step: str, items: Sequence[int | str]
    ) -> bool: ...

    def read(self, name: str, count: int) -> list[str | None]:
        """Return what each item gave, as JSON, or None for one that is still to do."""
        return self._link.many("HMGET", f"results:{name}", [f"r{number}" for number in range(count)])
