"""Settings: `routines_*` in Celery's configuration, overridden by `ROUTINES_*` in the environment."""

import os
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from typing import Any, Generic, TypeVar

import orjson
from celery import Celery

from routines.errors import InvalidInput
from routines.model.archive_url import archive_url
from routines.model.checks import check_id
from routines.schedule.monitors import ping_hosts
from routines.schedule.values import Duration, duration, flag, whole_number

Value = TypeVar("Value")


class Setting(Generic[Value]):
    """A setting's default and its reader. Using any one loads them all, into plain attributes."""

    def __init__(self, default: Value, read: Callable[[str, Any], Value]) -> None:
        self.default = default
        self.read = read

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, settings: "Settings", owner: type) -> Value:
        settings.load()
        value: Value = vars(settings)[self._name]
        return value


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


def _switch(name: str, value: object) -> bool:
    words = {"true": True, "1": True, "false": False, "0": False}
    return flag(name, words.get(value.strip().lower()) if isinstance(value, str) else value)


def _mapping(name: str, value: object) -> Mapping[str, Any]:
    try:
        value = orjson.loads(value) if isinstance(value, str) else value
    except orjson.JSONDecodeError:
        value = None
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{name}: must be a dict, or a JSON object in the environment")
    return value


_period = partial(duration, least=1000)


class Settings:
    """Durations are milliseconds here, and seconds or text such as "10s" where users write them.

    They are read on first use, as an application may configure Celery after it has made its `Routines`.
    """

    url = Setting[str | None](None, _text)
    transport_options = Setting[Mapping[str, Any]]({}, _mapping)
    namespace = Setting[str | None](None, check_id)
    socket_timeout = Setting[int](5_000, _period)
    aliases = Setting[Mapping[str, Duration]]({}, _mapping)
    lease = Setting[int](10_000, _period)
    target_wait = Setting[int](300_000, duration)
    flow_limit = Setting[int](500, _count)
    agent_limit = Setting[int | None](None, _count)
    enqueue_limit = Setting[int](2_000_000, _count)
    agent_enqueue_limit = Setting[int](100_000, _count)
    backlog_limit = Setting[int](5_000_000, _count)
    keep_jobs = Setting[int](100_000, _count)
    keep_jobs_for = Setting[int](35 * 86_400_000, _period)
    archive_url = Setting[str | None](None, archive_url)
    archive_keep_for = Setting[int | None](None, _period)
    keep_seen = Setting[int](50_000, _count)
    keep_seen_for = Setting[int](90 * 86_400_000, _period)
    retention_every = Setting[int](60_000, _period)
    stall_after = Setting[int](300_000, _period)
    liveness_file = Setting[str | None](None, _text)
    django_celery_beat = Setting[bool | None](None, _switch)
    health_webhook = Setting[str | None](None, _http_url)
    ping_hosts = Setting[tuple[str, ...]]((), ping_hosts)
    web_token = Setting[str | None](None, _text)
    web_read_token = Setting[str | None](None, _text)

    def __init__(self, app: Celery) -> None:
        self._app = app

    @property
    def heartbeat(self) -> float:
        """Seconds between a process's signs of life."""
        return min(self.lease / 10_000, 1.0)

    def load(self) -> None:
        """Read and check every setting."""
        _refuse_misspellings(self._app, [f"routines_{name}" for name in SETTINGS])
        vars(self).update({name: self._read(f"routines_{name}", how) for name, how in SETTINGS.items()})

    def _read(self, name: str, setting: Setting[Any]) -> Any:
        if text := os.environ.get(name.upper(), "").strip():
            return setting.read(name.upper(), text)
        value = self._app.conf.get(name)
        return setting.default if value is None else setting.read(name, value)


SETTINGS = {name: setting for name, setting in vars(Settings).items() if isinstance(setting, Setting)}


def _refuse_misspellings(app: Celery, known: list[str]) -> None:
    """A misspelt namespace or URL would quietly put the routines in another store."""
    for given in [*map(str, app.conf), *os.environ]:
        name = given.lower().removeprefix(f"{app.namespace or 'celery'}_".lower())
        if name.startswith("routines_") and name not in known:
            # Only a near miss counts, as the app and its platform have names with this prefix too.
            for near in get_close_matches(name, known, n=1, cutoff=0.9):
                raise InvalidInput(f"{given}: not a setting; did you mean {near!r}?")
