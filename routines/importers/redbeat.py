"""RedBeat's keys: a sorted set of entries, each a hash with a JSON `definition` and `meta`."""

import json
from datetime import datetime, timedelta, timezone
from typing import Any
from zoneinfo import ZoneInfo

from routines.definitions.beat_entries import as_beat_sends, zone_of
from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput
from routines.importers.foreign_redis import broker_redis, has_redis_broker, redbeat_redis
from routines.importers.found import Found, Source, crontab_timing
from routines.importers.redbeat_rules import rule_timing
from routines.model.batches import batched
from routines.model.checks import error_text
from routines.schedule.slots import ON_TIME
from routines.schedule.values import moment
from routines.store import Store

NAME = "RedBeat"
_USUAL_PREFIX = "redbeat:"
_SCHEDULE = ":schedule"
# `relative` rounds each run down to the start of its minute, hour or day.
_RELATIVE = {60: "* * * * *", 3600: "0 * * * *", 86_400: "0 0 * * *"}
_PAGE = 1000


def read_redbeat(
    store: Store, catalog: Catalog, url: str | None, prefix: str | None, *, search: bool
) -> Source | None:
    """With `search`, keys under a prefix that nobody has named are looked for in the whole database."""
    url = url or _setting(catalog, "redis_url")
    if url and url != catalog.app.conf.broker_url:
        server = redbeat_redis(
            catalog, str(url), _setting(catalog, "redis_use_ssl") or catalog.app.conf.broker_use_ssl
        )
    elif has_redis_broker(catalog):
        server = broker_redis(catalog)
    else:
        return None
    named = _setting(catalog, "key_prefix") if prefix is None else prefix
    with server as client:
        prefix = _USUAL_PREFIX if named is None else named
        if not client.exists(prefix + _SCHEDULE):
            prefix = _search(client) if search and named is None else None
        if prefix is None:
            return None
        lock = _setting(catalog, "lock_key") or f"{prefix}:lock"
        is_running = bool(client.exists(lock, prefix + lock))
        return Source(f"{NAME} (keys {prefix}*)", _entries(store, catalog, client, prefix), is_running)


def _setting(catalog: Catalog, name: str) -> Any:
    return catalog.app.conf.first(f"redbeat_{name}", f"redbeat_{name}".upper())


def _search(client: Any) -> str | None:
    prefixes = {
        key.removesuffix(_SCHEDULE)
        for key in client.scan_iter(f"*{_SCHEDULE}", count=_PAGE, _type="zset")
        for member in client.zrange(key, 0, 9)
        if client.type(member) == "hash" and client.hexists(member, "definition")
    }
    if len(prefixes) > 1:
        raise InvalidInput(f"redbeat_prefix: name this app's, as RedBeat has keys under {sorted(prefixes)}")
    return next(iter(prefixes), None)


def _entries(store: Store, catalog: Catalog, client: Any, prefix: str) -> list[Found]:
    keys, statics = client.zrange(prefix + _SCHEDULE, 0, -1), client.smembers(f"{prefix}:statics")
    entries = []
    for page in batched(keys, _PAGE):
        pipe = client.pipeline(transaction=False)
        for key in page:
            pipe.hmget(key, "definition", "meta")
        for key, stored in zip(page, pipe.execute(raise_on_error=False), strict=True):
            if stored == [None, None]:
                continue  # RedBeat drops such a member too.
            found = Found(NAME, key.removeprefix(prefix))
            if found.name in statics:
                found.needless = "it is no longer in beat_schedule"
            try:
                definition, meta = stored
                _fill(found, definition, meta, zone_of(catalog.app))
            except InvalidInput as error:
                found.problem = str(error)
            except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
                found.problem = f"its keys cannot be read: {error_text(error)}"
                found.last_run = found.last_run or store.link.now()
            entries.append(found)
    return entries


def _fill(found: Found, definition: str, meta: str | None, zone: str | None) -> None:
    runs = json.loads(meta or "{}", object_hook=_revive)
    if last_run := runs.get("last_run_at"):
        # `datetime.min` is how an application asks RedBeat for a run at once.
        found.last_run = 0 if last_run.year < 1970 else moment("last_run_at", last_run)
    fields = json.loads(definition, object_hook=_revive)
    found.enabled = bool(fields.get("enabled", True))
    options = {name: value for name, value in (fields.get("options") or {}).items() if value is not None}
    found.spec = {name: fields.get(name) for name in ("task", "args", "kwargs")}
    found.spec.update(_timing(fields["schedule"], zone), options=as_beat_sends(options))
    if "rrule" in found.spec and not runs.get("total_run_count"):
        # RedBeat notes an entry's making as a run, which would cost a rule that starts then its first slot.
        start = fields["schedule"]["dtstart"] * 1000
        if found.last_run is None:
            found.last_run = 0
        elif 0 <= found.last_run - start <= ON_TIME:
            found.last_run = start - 1


def _timing(schedule: dict[str, Any], zone: str | None) -> dict[str, Any]:
    kind = schedule["__type__"]
    if kind == "crontab":
        return crontab_timing(schedule, zone)
    if kind == "rrule":
        return rule_timing(schedule, zone)
    if kind == "interval" and not schedule.get("relative"):
        return {"every": schedule["every"]}
    if kind == "interval" and schedule["every"] in _RELATIVE:
        return {"cron": _RELATIVE[schedule["every"]]}
    what = "this relative interval" if kind == "interval" else f"{kind!s:.50}"
    raise InvalidInput(f"schedule: only an entry of beat_schedule can use {what}")


def _revive(fields: dict[str, Any]) -> Any:
    if fields.get("__type__") != "datetime":
        return fields
    del fields["__type__"]
    zone = fields.pop("timezone", "UTC")
    return datetime(
        **fields, tzinfo=ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(0, zone))
    )
