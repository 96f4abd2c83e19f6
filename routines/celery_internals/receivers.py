"""A signal's receivers, which Celery offers only to call, one after another."""

from collections.abc import Callable

from celery import Celery
from celery.utils.dispatch import Signal

from routines.celery_internals.checks import require


def check(app: Celery) -> None:
    """Raise `MissingInternal` if Celery lacks what this module uses."""
    require(Signal, "_live_receivers")


def receivers_of(signal: Signal, sender: object) -> list[Callable[..., object]]:
    """Return the functions that `signal.send(sender)` would call."""
    return list(signal._live_receivers(sender))
