"""What routines' monitors have yet to be told."""

from typing import Literal, NotRequired, TypedDict

from routines.store.scripts import StorePart, script


class Ping(TypedDict):
    """The start or the end of a run."""

    routine: str
    job: str
    status: Literal["start", "success", "fail"]
    took: NotRequired[int]  # Milliseconds, for the end of a run that had started.


class Pings(StorePart):
    @script("take_pings")
    def take(self, beat: str, most: int) -> list[Ping]:
        """Remove and return the oldest, unless another live beat is the one that takes them."""
