"""Settings: `routines_*` in Celery's configuration, overridden by `ROUTINES_*` in the environment."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from functools import partial
from typing import Any

import orjson
from celery import Celery

from routines.checks import check_id
from routines.errors import InvalidInput
from routines.schedule.values import Duration, duration, whole_number


def _setting(default: Any, read: Callable[[str, Any], Any], *, secret: bool = False) -> Any:
    return field(default_factory=lambda: default, metadata={"read": read}, repr=not secret)


def _text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{name}: must be text")
    return value.strip()


def _http_url(name: str, value: object) -> str:
    if not (url := _text(name, value)).lower().startswith(("http://", "https://")):
        raise InvalidInput(f"{name}: must start with http:// or https://")
    return url


def _count(name: str, value: object) -> int:
    is_digits = isinstance(value, str) and value.strip().isdecimal()
    return whole_number(name, int(str(value)) if is_digits else value, 1, 10**9)


def _mapping(name: str, value: object) -> Mapping[str, Any]:
    try:
        value = orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{name}: must be a dict, or a JSON object in the environment")
    return value


_period = partial(duration, least=1000)


@dataclass(frozen=True)
class Settings:
    """Durations are milliseconds here, and seconds or text such as "10s" where users write them."""

    url: str | None = _setting(None, _text, secret=True)
    transport_options: Mapping[str, Any] = _setting({}, _mapping, secret=True)
    namespace: str | None = _setting(None, check_id)
    socket_timeout: int = _setting(5_000, _period)
    aliases: Mapping[str, Duration] = _setting({}, _mapping)
    lease: int = _setting(10_000, _period)
    target_wait: int = _setting(300_000, duration)
    flow_limit: int = _setting(500, _count)
    agent_limit: int | None = _setting(None, _count)
    backlog_limit: int = _setting(5_000_000, _count)
    keep_jobs: int = _setting(100_000, _count)
    keep_jobs_for: int = _setting(7 * 86_400_000, _period)
    keep_seen: int = _setting(50_000, _count)
    keep_seen_for: int = _setting(90 * 86_400_000, _period)
    retention_every: int = _setting(60_000, _period)
    stall_after: int = _setting(300_000, _period)
    health_webhook: str | None = _setting(None, _http_url, secret=True)
    web_token: str | None = _setting(None, _text, secret=True)
    web_read_token: str | None = _setting(None, _text, secret=True)

    @property
    def pulse(self) -> float:
        """Seconds between a process's signs of life."""
        return min(self.lease / 10_000, 1.0)

    @classmethod
    def of(cls, app: Celery) -> "Settings":
        _refuse_misspellings(app, [f"routines_{setting.name}" for setting in fields(cls)])
        found = {}
        for setting in fields(cls):
            name = f"routines_{setting.name}"
            if value := os.environ.get(name.upper(), "").strip():
                found[setting.name] = setting.metadata["read"](name.upper(), value)
            elif (value := app.conf.get(name)) is not None:
                found[setting.name] = setting.metadata["read"](name, value)
        return cls(**found)


def _refuse_misspellings(app: Celery, known: list[str]) -> None:
    """A misspelt namespace or URL would quietly put the routines in another store."""
    for given in [*map(str, app.conf), *os.environ]:
        name = given.lower().removeprefix(f"{app.namespace or 'celery'}_".lower())
        if name.startswith("routines_") and name not in known:
            # Only a near miss counts, as the app and its platform have names with this prefix too.
            for near in get_close_matches(name, known, n=1, cutoff=0.9):
                raise InvalidInput(f"{given}: not a setting; did you mean {near!r}?")
