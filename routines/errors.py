"""What the library raises, and what a step raises to steer its retry."""

from collections.abc import Iterable
from difflib import get_close_matches


class RoutinesError(Exception):
    """The base of every error whose message is one line meant for the user."""


class InvalidInput(RoutinesError, ValueError):
    """The input was refused and nothing was stored. The message starts with the field's name."""


class NotAllowed(InvalidInput):
    """The task is not one that routines may target."""


class NotFound(RoutinesError, LookupError):
    """No routine, flow, agent, job or backlog has this id."""


class Conflict(RoutinesError):
    """The request is well formed, but the present state rules it out."""


class NoRoom(Conflict):
    """Too many enqueued jobs wait, or Redis is nearly full. Nothing was stored."""


class StoreUnavailable(RoutinesError, ConnectionError):
    """Redis cannot be reached, or refuses the command."""


class ArchiveUnavailable(StoreUnavailable):
    """The archive's database cannot be reached, or refuses the statement."""


class WaitTimeout(RoutinesError, TimeoutError):
    """`rt.jobs.wait` ran out of time. The job goes on."""


class PermanentError(Exception):
    """Raised by a step or handler to fail without further attempts."""


class RetryAfter(Exception):
    """Raised by a step or handler to fail this attempt and name the delay before the next.

    With `limit`, no job starts under that limit for those `seconds` either.
    """

    def __init__(
        self, seconds: float, reason: str = "asked to be tried again later", *, limit: str | None = None
    ) -> None:
        super().__init__(seconds, reason)
        self.seconds = seconds
        self.reason = reason
        self.limit = limit

    def __str__(self) -> str:
        return self.reason


def suggestion(value: str, choices: Iterable[str]) -> str:
    """Return "; did you mean 'x'?" for the nearest choice, or nothing when none is near."""
    by_folded = {choice.casefold(): str(choice) for choice in choices}
    nearest = get_close_matches(value.casefold()[:200], by_folded, n=1)
    return f"; did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
