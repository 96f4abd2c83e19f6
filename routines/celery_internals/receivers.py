"""A signal's receivers, which Celery offers only to call: always, and one after another."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from celery import Celery
from celery.utils.dispatch import Signal

from routines.celery_internals.checks import require

_is_muted = ContextVar("routines_muted", default=False)


def check(app: Celery) -> None:
    """Raise `MissingInternal` if Celery lacks what this module uses."""
    require(Signal, "_live_receivers")


def receivers_of(signal: Signal, sender: object) -> list[Callable[..., object]]:
    """Return the functions that `signal.send(sender)` would call."""
    return list(signal._live_receivers(sender))


@contextmanager
def muted(*signals: Signal) -> Iterator[None]:
    """Keep the signals from their receivers, in this thread or task alone."""
    for signal in signals:
        vars(signal).setdefault("_live_receivers", partial(_unless_muted, signal))
    token = _is_muted.set(True)
    try:
        yield
    finally:
        _is_muted.reset(token)


def _unless_muted(signal: Signal, sender: object) -> object:
    return [] if _is_muted.get() else type(signal)._live_receivers(signal, sender)
