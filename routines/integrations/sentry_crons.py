"""Check-ins with Sentry Crons. For Sentry 1.45 to 3."""

import math
import re
import sys
from typing import Any

from routines.errors import InvalidInput
from routines.model.entry import Definition
from routines.store.pings import Ping

_STATUSES = {"start": "in_progress", "success": "ok", "fail": "error"}
_PLAIN_CRON = re.compile(r"[\d*,/ -]+")
_MINUTE = 60_000


def check_in(definition: Definition, ping: Ping) -> None:
    """Hand a check-in to the SDK's transport. Raises `InvalidInput` if this process has none."""
    if not _is_set_up():
        raise InvalidInput(f"{ping['routine']} has a sentry_monitor, but the beat has not set Sentry up")
    sys.modules["sentry_sdk.crons"].capture_checkin(
        monitor_slug=definition.policy.sentry_monitor,
        check_in_id=ping["job"].replace("-", ""),
        status=_STATUSES[ping["status"]],
        duration=ping["took"] / 1000 if "took" in ping else None,
        monitor_config=_monitor_config(definition),
    )


def _is_set_up() -> bool:
    if not (sdk := sys.modules.get("sentry_sdk")):
        return False
    client = sdk.Hub.current.client if sdk.VERSION.startswith("1.") else sdk.get_client()
    return client is not None and (sdk.VERSION.startswith("1.") or client.is_active())


def _monitor_config(definition: Definition) -> dict[str, Any] | None:
    """Sentry makes the monitor from this. Return None for a schedule that it cannot express."""
    every, cron = definition.recurrence.every, definition.recurrence.cron
    config: dict[str, Any] = {}
    if jitter := definition.policy.jitter:
        config["checkin_margin"] = 1 + math.ceil(jitter / _MINUTE)
    if every and not every % _MINUTE:
        return config | {"schedule": {"type": "interval", "value": every // _MINUTE, "unit": "minute"}}
    if cron and not definition.recurrence.is_local and _PLAIN_CRON.fullmatch(cron.expression):
        _, _, day, _, weekday = cron.expression.split()
        if not cron.both_days or "*" in (day, weekday):
            return config | {"schedule": {"type": "crontab", "value": cron.expression}, "timezone": cron.zone}
    return None
