"""What a step or handler raises to end an attempt without failing it."""

from routines.model.checks import as_label
from routines.schedule.values import Duration, duration

# Why a job waits for its next attempt, as its record says.
SNOOZED = "snoozed"
RETRYING = "it will be tried again"


class Skip(Exception):
    """Raised by a step or system function to end its job as `skipped`, with this reason.

    A backlog's handler drops its item so.
    """

    def __init__(self, reason: str = "skipped by its own code") -> None:
        super().__init__(reason)
        self.reason = as_label(reason)


class Snooze(Exception):
    """Raised by a step or handler to run again after `delay`. It frees the worker, and costs no attempt.

    Raises `InvalidInput` if `delay` is no duration.
    """

    def __init__(self, delay: Duration) -> None:
        super().__init__(delay)
        self.delay = duration("delay", delay)
