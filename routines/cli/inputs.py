"""JSON and lists of items, as they are typed or saved."""

import json
from pathlib import PurePath
from typing import Any

import click

from routines.definitions.flow_files import LARGEST_FILE
from routines.errors import InvalidInput

FORMATS = ("text", "jsonl", "json")
_FORMAT_OF = {"": "text", ".txt": "text", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "json"}


def parse_json(field: str, text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise InvalidInput(f"{field}: nested too deeply") from None
    except ValueError as error:
        raise InvalidInput(f"{field}: not valid JSON: {error}") from None


def read_items(path: str, format: str | None) -> list[Any]:
    """Read a file, or standard input for "-". Blank lines, and spaces around a line, do not count."""
    format = format or _FORMAT_OF.get(PurePath(path).suffix.lower())
    if format is None:
        raise InvalidInput(
            f"file: the name of {path} does not say what it holds; add --format text, jsonl or json"
        )
    text = _read_text(path)
    if format == "json":
        if not isinstance(items := parse_json("file", text), list):
            raise InvalidInput("file: must hold a JSON array of items")
        return items
    lines = [(number, line) for number, raw in enumerate(text.split("\n"), 1) if (line := raw.strip())]
    if format == "text":
        return [line for _, line in lines]
    return [parse_json(f"file, line {number}", line) for number, line in lines]


def _read_text(path: str) -> str:
    try:
        with click.open_file(path, encoding="utf-8-sig") as file:
            text: str = file.read(LARGEST_FILE + 1)
    except UnicodeDecodeError:
        raise InvalidInput(f"file: {path} is not UTF-8; save it with that encoding") from None
    except OSError as error:
        raise InvalidInput(f"file: cannot read {path}: {error.strerror}") from None
    if len(text) > LARGEST_FILE or "\0" in text:
        raise InvalidInput(f"file: {path} must be UTF-8 text of at most {LARGEST_FILE >> 20} MB")
    return text
