"""Flows and agents as a TOML or JSON file."""

import json
import tomllib
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from kombu.utils.json import JSONEncoder, object_hook

from routines.errors import InvalidInput
from routines.model.checks import check_fields

LARGEST_FILE = 256 * 1024 * 1024


def read_document(path: str | PathLike[str], largest: int = LARGEST_FILE) -> Any:
    """Parse a file as TOML or JSON, as its name says."""
    file = Path(path)
    suffix = file.suffix.lower()
    if suffix not in (".toml", ".json"):
        raise InvalidInput(f"file: the name of {file} must end in .toml or .json")
    try:
        if file.stat().st_size > largest:
            raise InvalidInput(f"larger than {largest >> 20} MB")
        text = file.read_text(encoding="utf-8-sig")
        return (
            tomllib.loads(text) if suffix == ".toml" else json.loads(text, object_pairs_hook=_without_repeats)
        )
    except UnicodeDecodeError:
        raise InvalidInput(f"file: {file} is not UTF-8; save it with that encoding") from None
    except RecursionError:
        raise InvalidInput(f"file: {file} is nested too deeply") from None
    except OSError as error:
        raise InvalidInput(f"file: cannot read {file}: {error.strerror}") from None
    except ValueError as error:
        raise InvalidInput(f"file: {file}: {error}") from None


def sections(document: object) -> tuple[list[Any], list[Any]]:
    """Return a document's agents and flows."""
    tables = check_fields(document, ("agents", "flows"), "file")
    for name, items in tables.items():
        if not isinstance(items, list):
            raise InvalidInput(f"{name}: must be a list; in TOML, start each with [[{name}]]")
    return tables.get("agents", []), tables.get("flows", [])


def write_document(document: Mapping[str, Any], format: str) -> str:
    if format == "json":
        return json.dumps(document, cls=JSONEncoder, indent=2, ensure_ascii=False) + "\n"
    import tomli_w

    try:
        return tomli_w.dumps(document)
    except TypeError:
        raise InvalidInput("format: TOML cannot hold the null that a flow or agent has; use JSON") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> Any:
    table = dict(pairs)
    if len(table) < len(pairs):
        names = [name for name, _ in pairs]
        raise ValueError(f"{next(name for name in table if names.count(name) > 1)!r} is given twice")
    try:
        return object_hook(table)  # An export writes dates as Celery's JSON does.
    except Exception:
        raise ValueError(f"Celery's JSON cannot decode a '__type__' of {table['__type__']!r:.50}") from None
