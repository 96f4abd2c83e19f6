"""Signals, and the log records that go with them. The sender is the Celery app."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from celery import Celery
from celery.utils.dispatch import Signal

from routines.callbacks import Callbacks, name_of
from routines.celery_internals.receivers import receivers_of
from routines.model.records import JobRecord

logger = logging.getLogger("routines")

repaired = Signal(name="repaired", providing_args={"routine", "detail", "job"})
"""The watchdog has repaired something. Receivers get `routine`, `detail` and `job`."""
escalated = Signal(name="escalated", providing_args={"routine", "detail", "job"})
"""Three of a routine's slots in a row made no job. Receivers get `routine`, `detail` and `job`."""
failing = Signal(name="failing", providing_args={"routine", "detail", "job"})
"""Three of a routine's runs in a row failed. Receivers get `routine`, `detail` and `job`."""
auto_paused = Signal(name="auto_paused", providing_args={"routine", "detail", "job"})
"""`pause_after` has paused a routine. Receivers get `routine`, `detail` and `job`."""
data_lost = Signal(name="data_lost", providing_args={"routine", "detail", "job"})
"""The store was found emptied, or a part of it gone. Receivers get `routine`, `detail` and `job`."""
deadline_missed = Signal(name="deadline_missed", providing_args={"routine", "detail", "job"})
"""A slot has not succeeded for all by its `deadline`. Receivers get `routine`, `detail` and `job`."""
health_changed = Signal(name="health_changed", providing_args={"health", "failing", "recovered"})
"""A health check began or ceased to fail. Receivers get `health`, `failing` and `recovered`."""
job_ended = Signal(name="job_ended", providing_args={"job"})
"""A job has ended, in whatever way. Receivers get `job`, its final `JobRecord`."""

_EVENTS: dict[str, tuple[Signal | None, int, str]] = {
    "repair": (repaired, logging.WARNING, "Repaired: {detail}"),
    "rejected_streak": (escalated, logging.ERROR, "Escalation: three ticks in a row made no job: {detail}"),
    "failed_streak": (failing, logging.ERROR, "Three runs in a row failed: {detail}"),
    "auto_pause": (auto_paused, logging.ERROR, "Automatic pause: {detail}"),
    "damage": (data_lost, logging.ERROR, "Data loss: {detail}"),
    "deadline": (deadline_missed, logging.ERROR, "Deadline missed: {detail}"),
    "invalid": (None, logging.ERROR, "Invalid routine: {detail}"),
    "clock_back": (None, logging.WARNING, "Redis's clock went back by {detail}; timers will be checked"),
    "unsaved": (None, logging.WARNING, "A checkpoint was not saved: {detail}"),
}


def announce_all(app: Celery, events: Sequence[Mapping[str, Any]], callbacks: Callbacks) -> None:
    """Announce a script's events. Its endings, which may be thousands, take one place in a queue."""
    jobs = []
    for event in events:
        if event["kind"] != "ended":
            announce(app, event, callbacks)
            continue
        with suppress(KeyError, TypeError, ValueError):  # A record that was damaged by hand.
            jobs.append(JobRecord.read(orjson.loads(event["detail"]) | {"id": event["job"]}))
    for name, call in _calls(job_ended, app) if jobs else ():
        callbacks.submit(name, partial(_call_for_each, call, jobs))


def announce(app: Celery, event: Mapping[str, str | None], callbacks: Callbacks | None = None) -> None:
    """Log an event, and send its signal. The log record's `routines_event` is the event's kind."""
    signal, level, template = _EVENTS[event["kind"] or ""]
    facts = {name: event.get(name) for name in ("routine", "detail", "job")}
    message = template.format(detail=" ".join(str(facts["detail"]).split()))
    about = ", ".join(f"{name} {facts[name]}" for name in ("routine", "job") if facts[name])
    logger.log(
        level, "%s", f"{message} ({about})" if about else message, extra={"routines_event": event["kind"]}
    )
    if signal:
        send(signal, app, callbacks or Callbacks(app), **facts)


def send(signal: Signal, app: Celery, callbacks: Callbacks, **facts: object) -> None:
    """Send a signal to each receiver apart, so that one that hangs keeps it from no other."""
    for name, call in _calls(signal, app):
        callbacks.submit(name, partial(call, **facts))


def _calls(signal: Signal, app: Celery) -> list[tuple[str, Callable[..., object]]]:
    return [
        (
            f"Receiver {n} of `{signal.name}` ({name_of(receiver)})",
            partial(receiver, signal=signal, sender=app),
        )
        for n, receiver in enumerate(receivers_of(signal, app), 1)
    ]


def _call_for_each(call: Callable[..., object], jobs: Sequence[JobRecord]) -> None:
    """An error over one job keeps no other from the receiver."""
    failure = None
    for job in jobs:
        try:
            call(job=job)
        except Exception as error:
            failure = error
    if failure:
        raise failure
