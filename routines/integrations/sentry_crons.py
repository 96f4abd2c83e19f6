"""Check-ins with Sentry Crons. For Sentry 1.45 to 3."""

import math
import re
import sys
import time
from collections import defaultdict, deque
from typing import Any

from routines.errors import InvalidInput
from routines.model.entry import Definition
from routines.model.limits import KEEP_PINGS
from routines.model.names import kind_of
from routines.model.states import Kind
from routines.schedule.offset import back_off
from routines.store.pings import Ping

_STATUSES = {"start": "in_progress", "success": "ok", "fail": "error"}
_PLAIN_CRON = re.compile(r"[\d*,/ -]+")
_MINUTE = 60_000
_RUNS_A_MINUTE = 3  # Sentry takes six check-ins a minute for a monitor.
_UNTIMED_RUN = 24 * 60 * _MINUTE  # For a plain task or a fan-out, which no `timeout` bounds.
_LONGEST_SETTING = 7 * 24 * 60 * _MINUTE


class CheckIns:
    """One beat's. `longest_wait` is how long a job may wait in its queue before that is a fault."""

    def __init__(self, longest_wait: int) -> None:
        self._longest_wait = longest_wait
        self._starts: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=_RUNS_A_MINUTE))
        self._passed_over: deque[str] = deque(maxlen=KEEP_PINGS)

    def send(self, definition: Definition, ping: Ping) -> None:
        """Hand a check-in to the SDK's transport. Raises `InvalidInput` if this process has none."""
        if not _is_set_up():
            raise InvalidInput(f"{ping['routine']} has a sentry_monitor, but the beat has not set Sentry up")
        if self._is_passed_over(definition.policy.sentry_monitor, ping):
            return
        schedule = _schedule(definition)
        sys.modules["sentry_sdk.crons"].capture_checkin(
            monitor_slug=definition.policy.sentry_monitor,
            check_in_id=ping["job"].replace("-", ""),
            status=_STATUSES[ping["status"]],
            duration=ping["took"] / 1000 if "took" in ping else None,
            monitor_config=schedule and schedule | self._patience(ping["routine"], definition),
        )

    def _is_passed_over(self, slug: str, ping: Ping) -> bool:
        """Past its rate, Sentry might take a run's start and drop its end, and so report a timeout."""
        if ping["status"] != "start":
            return ping["status"] == "success" and ping["job"] in self._passed_over
        starts, now = self._starts[slug], time.monotonic()
        if is_over := len(starts) == _RUNS_A_MINUTE and now - starts[0] < 60:
            self._passed_over.append(ping["job"])
        else:
            starts.append(now)
        return is_over

    def _patience(self, routine: str, definition: Definition) -> dict[str, int]:
        """Left to itself, Sentry waits one minute for a start, and thirty for an end."""
        policy = definition.policy
        longest_run = policy.attempts * (policy.timeout + self._longest_wait)
        longest_run += sum(back_off(routine, n, policy.retry_delay) for n in range(1, policy.attempts))
        is_timed = kind_of(routine) in (Kind.FLOW, Kind.SYSTEM) and "per_agent" not in definition.kwargs
        if not is_timed:
            longest_run = max(longest_run, _UNTIMED_RUN) + policy.jitter
        return {
            "checkin_margin": _minutes(policy.jitter + self._longest_wait + _MINUTE),
            "max_runtime": _minutes(longest_run + _MINUTE),
        }


def _minutes(length: int) -> int:
    return math.ceil(min(length, _LONGEST_SETTING) / _MINUTE)


def _is_set_up() -> bool:
    if not (sdk := sys.modules.get("sentry_sdk")):
        return False
    client = sdk.Hub.current.client if sdk.VERSION.startswith("1.") else sdk.get_client()
    return client is not None and (sdk.VERSION.startswith("1.") or client.is_active())


def _schedule(definition: Definition) -> dict[str, Any] | None:
    """Sentry makes the monitor from this. Return None for a schedule that it cannot express."""
    every, cron = definition.recurrence.every, definition.recurrence.cron
    if every and not every % _MINUTE:
        return {"schedule": {"type": "interval", "value": every // _MINUTE, "unit": "minute"}}
    if cron and not definition.recurrence.is_local and _PLAIN_CRON.fullmatch(cron.expression):
        _, _, day, _, weekday = cron.expression.split()
        if not cron.both_days or "*" in (day, weekday):
            return {"schedule": {"type": "crontab", "value": cron.expression}, "timezone": cron.zone}
    return None
