"""Stock beat's schedule file. It is a pickle, so it is read without importing or calling what it names."""

import dbm
import io
import pickle
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from routines.errors import InvalidInput
from routines.importers.found import Found, Source
from routines.model.checks import error_text
from routines.schedule.values import moment

NAME = "stock beat"
_SUFFIXES = (".db", ".dat", ".dir", ".bak")  # Some kinds of database add these to the name they are given.


def read_schedule_file(path: str) -> Source | None:
    """Return None if there is no such file. Only names and last runs are taken: the rest is in the code."""
    names = [path.removesuffix(suffix) for suffix in _SUFFIXES if path.endswith(suffix)] + [path]
    name = next((name for name in names if dbm.whichdb(name) is not None), None)
    if name is None:
        return None
    try:
        with dbm.open(name, "r") as database:
            stored = database.get(b"entries")
        entries = _Reader(io.BytesIO(stored)).load() if stored else {}
        found = [
            Found(NAME, str(key), _last_run(entry), needless="it is no longer in beat_schedule")
            for key, entry in entries.items()
        ]
    except Exception as error:  # A damaged pickle can raise almost anything.
        raise InvalidInput(f"schedule_file: cannot read {path}: {error_text(error)}") from None
    return Source(f"{NAME} (file {path})", found)


def _last_run(entry: "_Inert") -> int:
    _name, _task, last_run_at, *_ = entry.arguments
    return moment("last_run_at", last_run_at.astimezone(UTC))


class _Inert:
    """Stands in for any class or function: it keeps its arguments and does nothing."""

    def __init__(self, *arguments: Any, **_: Any) -> None:
        self.arguments = arguments

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert(*arguments)

    def _ignore(self, *_: Any) -> None:
        pass

    __setstate__ = __setitem__ = append = extend = add = _ignore


def _datetime(state: bytes, zone: object = None) -> datetime:
    """A zone of any other kind is the host's own, which is also how a naive time is read."""
    return datetime(state, zone if isinstance(zone, tzinfo) else None)  # type: ignore[call-arg, arg-type] # noqa: DTZ001


def _attribute(owner: object, name: str) -> Any:
    return (lambda key, *_: ZoneInfo(key)) if (owner, name) == (ZoneInfo, "_unpickle") else _Inert


_KNOWN: dict[tuple[str, str], Any] = {
    ("datetime", "datetime"): _datetime,
    ("datetime", "timedelta"): timedelta,
    ("datetime", "timezone"): timezone,
    ("zoneinfo", "ZoneInfo"): ZoneInfo,
    ("builtins", "getattr"): _attribute,
    # Celery before 5.3 used pytz.
    ("pytz", "_UTC"): lambda: UTC,
    ("pytz", "_p"): lambda key, offset=None, *_: (
        ZoneInfo(key) if offset is None else timezone(timedelta(seconds=offset))
    ),
}


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A class of its own each time, as a pickle may set attributes on what it is given.
        return _KNOWN.get((module, name)) or type("Inert", (_Inert,), {})
