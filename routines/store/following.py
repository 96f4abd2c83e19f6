"""What following django-celery-beat's tables needs of the store."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from routines.model.names import DJANGO_SOURCE
from routines.store.scripts import StorePart, script

_MIGRATED = f"done:{DJANGO_SOURCE}"


class Tally(NamedTuple):
    """A routine's runs that its row has yet to be told of."""

    runs: int
    last: int
    generation: int


class Following(StorePart):
    def tallies(self) -> Iterator[dict[str, Tally]]:
        for page in self._link.scan("HSCAN", "tallies", count=2000):
            if page:
                yield {id: Tally(*map(int, text.split())) for id, text in page.items()}

    @script("settle_tallies")
    def settle(self, rows: Sequence[tuple[str, int]]) -> None:
        """Take each number of runs off its routine's tally."""

    def migrated_at(self) -> int | None:
        """Return when the rows were copied into routines that nobody owns, if they were."""
        moment = self._link.call("HGET", "meta", _MIGRATED)
        return None if moment is None else int(moment)

    def note_migration(self, moment: int | None) -> None:
        self._link.call(*(("HSET", "meta", _MIGRATED, moment) if moment else ("HDEL", "meta", _MIGRATED)))
