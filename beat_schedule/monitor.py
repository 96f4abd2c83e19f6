"""Announces each change of health once, by a signal and a webhook, from a thread beside a beat's ticks."""

import logging
import threading
import uuid
from contextlib import suppress
from dataclasses import asdict

from routines import signals
from routines.definitions.catalog import Catalog
from routines.diagnostics.health import STORE, check_health
from routines.errors import RoutinesError
from routines.model.records import Health
from routines.signals import logger
from routines.store import Store

_THREAD = "routines-health"
_WEBHOOK_TIMEOUT = 5
_WEBHOOK_DELAYS = (0, 1, 5, 25)


class HealthMonitor:
    def __init__(self, store: Store, catalog: Catalog, beat_id: str) -> None:
        self._store = store
        self._catalog = catalog
        self._beat_id = beat_id
        self._stopped = threading.Event()
        self._seen: list[str] | None = None
        self._is_first_beat = False
        self._has_told_of_outage = False

    def start(self) -> None:
        threading.Thread(target=self._run, name=_THREAD, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _run(self) -> None:
        settings = self._store.settings
        self._stopped.wait(settings.lease / 1000)  # Workers that start with this beat need a moment.
        while not self._stopped.wait(settings.lease / 2000):
            try:
                # A beat with no one to tell must not use up a change that another would announce.
                if settings.health_webhook or signals.health_changed.has_listeners(self._catalog.app):
                    self._look()
            except Exception:
                logger.exception("Health could not be checked")

    def _look(self) -> None:
        announced = None
        with suppress(RoutinesError):  # Read first, so that a beat that stalls announces nothing stale.
            announced = self._store.vitals.failing()
        health = check_health(self._store, self._catalog)
        failing = sorted(check.name for check in health.checks if check.level == "failure")
        is_steady, self._seen = failing == self._seen, failing
        before = self._change_to(failing, announced) if is_steady else None
        if before is not None:
            self._announce(health, failing, [name for name in before if name not in failing])

    def _change_to(self, failing: list[str], before: list[str] | None) -> list[str] | None:
        """Return what failed before, if it falls to this beat to announce the change."""
        with suppress(RoutinesError):
            store = self._store
            if STORE not in failing and before is not None:
                if beats := self._store.roster.live(store.roster.beats()):
                    self._is_first_beat = min(beats) == self._beat_id
                if before != failing and not store.vitals.swap_failing(before, failing):
                    return None
                if self._has_told_of_outage:
                    before, self._has_told_of_outage = [*before, STORE], False
                return before if before != failing else None
        # Beats cannot agree through a Redis that is away or full, so the one whose id came first speaks.
        if STORE in failing and self._is_first_beat and not self._has_told_of_outage:
            self._has_told_of_outage = True
            return []
        return None

    def _announce(self, health: Health, failing: list[str], recovered: list[str]) -> None:
        problems = " ".join(check.message for check in health.checks if check.level == "failure")
        text = f"Routines is unhealthy: {problems}" if failing else "Routines is healthy again."
        logger.warning("%s", " ".join(text.split()), extra={"routines_event": "health"})
        app, callbacks = self._catalog.app, self._catalog.callbacks
        signals.send(
            signals.health_changed, app, callbacks, health=health, failing=failing, recovered=recovered
        )
        if url := self._store.settings.health_webhook:
            facts = {
                "text": text,
                "namespace": self._store.namespace,
                "failing": failing,
                "recovered": recovered,
            }
            self._post(url, facts | asdict(health))

    def _post(self, url: str, body: object) -> None:
        import httpx  # Most beats never need it.

        # httpx would log the URL, which for many services is the secret.
        logging.getLogger("httpx").addFilter(_is_from_another_thread)
        headers, problem = {"Idempotency-Key": str(uuid.uuid4())}, "the beat stopped"
        for delay in _WEBHOOK_DELAYS:
            if self._stopped.wait(delay):
                break
            try:
                with httpx.stream("POST", url, json=body, headers=headers, timeout=_WEBHOOK_TIMEOUT) as reply:
                    if reply.is_success:
                        return
                    problem = f"status {reply.status_code}"
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                problem = type(error).__name__
        logger.error("The health webhook was not delivered: %s", problem)


def _is_from_another_thread(record: logging.LogRecord) -> bool:
    return record.threadName != _THREAD
