"""Hides secrets in what is shown to people. Definitions and exports stay whole in the store.

In data, a secret is known by the name of its field. In parameters, it may also be part of a URL or a command
line. In text, such as an error or a note, only credentials and a job's own secrets are hidden.
"""

import dataclasses
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, time
from functools import lru_cache
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
_CONTAINERS = (list, tuple, dict, Mapping)  # The abstract one is slow to check, so it comes last.
_SHORTEST_SECRET = 4  # A shorter one would be found in every other word.

_SECRET_WORDS = (
    r"passw(?:or)?d|passphrase|secret|token(?!s|i[sz])|credential|authori[sz]ation|cookie|signature|bearer"
    r"|(?:api|access|account|app|client|encryption|license|master|private|signing|ssh|subscription)[-_ ]?key"
    r"|(?<![a-z])(?:auth|pass|pwd|pw|pin|sig|jwt|dsn|session|x-(?:[a-z]{1,20}-)?key)(?![a-z])"
)
_SECRET_NAME = re.compile(_SECRET_WORDS, re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_FLAG_OR_HEADER = re.compile(r"--?[\w-]{1,40}|authorization|cookie|x-[\w-]{1,40}", re.IGNORECASE)


def _patterns(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern, re.IGNORECASE) for pattern in patterns]


# Each pattern's group is the secret.
_CREDENTIALS = _patterns(
    r":(?:\\*/){2}([^/\s?#\"]*)@",  # JSON may write a slash as \/.
    r":(?:\\*/){2}([^/\s:\[\"]*:(?!\d*(?:\\*/|[?#]))[^\s@\"]{1,200})@",  # The password has a bare / or #.
    r"(?::|%(?:25)?3a)(?:%2f%2f)((?:(?!%2f)[^\s/&'\"]){1,500})(?:%40|@)",
    r"%253a%252f%252f((?:(?!%252f)[^\s/&'\"]){1,500})%2540",
    rf"(?:[?&]|%3f|%26)(?:key|[\w-]{{0,20}}(?:{_SECRET_WORDS}))(?:=|%3d)([^\s&#'\"]+)",
    r"\bpassword=('[^']*'|\"[^\"]*\"|[^\s&;,'\"]+)",  # A database's connection string.
)
_IN_PARAMETERS = _patterns(
    r"://[^\s?'\"]{0,2000}\?([^\s'\"]+)",
    rf"""(?:{_SECRET_WORDS})[\w-]{{0,20}}(?:=|["']:\s?)("[^"]*"|'[^']*'|(?!\*\*\*)[^\s&;,]+)""",
    r"\b(?:authorization|cookie|x-[\w-]{0,20}(?:key|token)):\s?([^'\"\n]+)",
    r"\bbearer\s([\w.~+/=-]{6,})",
    rf"(?<!\S)--[\w-]{{0,20}}(?:{_SECRET_WORDS}) ([^\s-]\S*)",
)
_SEPARATOR = re.compile(r"[:=%\s]")  # No pattern here matches text without one.
_URL_PATH = re.compile(r"://[^/\s?'\"]{0,300}([^\s?'\"]*)")
# Chat services and monitors put the secret in a webhook's path, as a long run of letters and digits.
_TOKEN = re.compile(r"[A-Za-z0-9]{20}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-|^(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{20}")

# Fields of the API's records that hold what users and their tasks wrote. Ids stay usable.
_PARAMETER_FIELDS = {"args", "kwargs", "options", "steps", "metadata"}
_TEXT_FIELDS = {
    "item",
    "key",
    "label",
    "note",
    "error",
    "reason",
    "problem",
    "message",
    "summary",
    "details",
    "detail",
    "arguments",
    "result",
    "traceback",
}


def mask(value: Any) -> Any:
    """Return a copy of parameters, or of the API's records, with "***" in place of secrets.

    Values that JSON lacks, such as bytes, become text.
    """
    return _masked(value, _mask_parameter)


def mask_data(value: Any) -> Any:
    """Like `mask`, for an item or a result, whose links and words stay whole but for credentials."""
    return _masked(value, mask_text)


def mask_text(text: str, secrets: Iterable[str] = ()) -> str:
    """Hide the credentials in URLs, and the given secrets, as `secrets_in` returns them."""
    for secret in secrets:
        text = text.replace(secret, MASK)
    # A search masks every label that matches, and few could hold a credential.
    return _hide(text, _CREDENTIALS) if "@" in text or "=" in text or "%" in text else text


def secrets_in(parameters: Any) -> list[str]:
    """Return what `mask` would hide, in each spelling that an error may quote it in, longest first."""
    if not (found := set(_secrets(parameters))):
        return []
    found |= {spelling for text in found for spelling in _spellings(text)}
    return sorted((text for text in found if len(text) >= _SHORTEST_SECRET), key=len, reverse=True)


def secret_fields(data: Any) -> list[dict[Any, Any]]:
    """Return the fields of JSON data that are named like secrets. Its links and words are not among them."""
    found, level = [], [data]
    while level:
        tables = [value for value in level if type(value) is dict]
        found += [{n: v} for table in tables for n, v in table.items() if _is_secret_name(n)]
        nests = (value.values() if type(value) is dict else value for value in level)
        level = [inner for nest in nests for inner in nest if type(inner) in (dict, list)]
    return found


def mask_records(values: Mapping[str, Any]) -> dict[str, Any]:
    """Mask the records among named values, and leave the rest."""
    return {name: mask(value) if _holds_records(value) else value for name, value in values.items()}


def _masked(value: Any, hide: Callable[[str], str]) -> Any:
    if value is None or type(value) is int:
        return value
    if _is_record(value):
        masked = _masked_fields(vars(value))
        return dataclasses.replace(value, **masked) if masked else value
    if isinstance(value, _CONTAINERS):
        shown = [MASK if _is_secret(name, v) else _masked(v, hide) for name, v in _named(value)]
        return dict(zip(value, shown, strict=True)) if isinstance(value, Mapping) else shown
    if isinstance(value, int | float | date | time):
        return value
    return hide(_as_text(value))


def _masked_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    masked = {
        name: mask_data(value) if name in _TEXT_FIELDS else mask(value)
        for name, value in fields.items()
        if value and (name in _TEXT_FIELDS or name in _PARAMETER_FIELDS or _holds_records(value))
    }
    if fields.get("ping_url"):
        masked["ping_url"] = MASK
    # A flow's spec is edited and sent back, so its id and agent must stay as they are.
    tables = {name: table for name in ("spec", "timing") if (table := fields.get(name))}
    return masked | {name: table | _masked_fields(table) for name, table in tables.items()}


def _secrets(value: Any, *, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, _CONTAINERS):
        for name, item in _named(value):
            yield from _secrets(item, is_secret=is_secret or _is_secret(name, item))
    elif value is not None and not isinstance(value, bool):
        text = _as_text(value)
        if is_secret:
            yield from (text, text.removeprefix("Bearer ").removeprefix("Basic "))
        if not _SEPARATOR.search(text):
            return
        for pattern in (*_CREDENTIALS, *_IN_PARAMETERS):
            for found in pattern.findall(text):
                yield from (found.strip("'\""), found.partition(":")[2])  # After a user comes the password.
        yield from (part for path in _URL_PATH.findall(text) for part in _tokens_in(path))


def _named(values: Mapping[Any, Any] | list[Any] | tuple[Any, ...]) -> Iterable[tuple[Any, Any]]:
    """Pair each value with its name. In a list, that is the flag or header before it."""
    if isinstance(values, Mapping):
        return values.items()
    flags = (v if isinstance(v, str) and _FLAG_OR_HEADER.fullmatch(v) else "" for v in ("", *values))
    return zip(flags, values, strict=False)


def _is_record(value: object) -> bool:
    return type(value).__module__.startswith("routines.") and dataclasses.is_dataclass(value)


def _holds_records(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return _is_record(value[0] if isinstance(value, list) and value else value)


def _is_secret(name: object, value: object) -> bool:
    is_blank = value is None or isinstance(value, bool) or value == ""
    return not is_blank and _is_secret_name(str(name))


@lru_cache(maxsize=256)
def _is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(_CAMEL_HUMP.sub("_", name)))


def _mask_parameter(text: str) -> str:
    if not _SEPARATOR.search(text):
        return text
    text = _hide(mask_text(text), _IN_PARAMETERS)
    for path in _URL_PATH.findall(text):
        for token in _tokens_in(path):
            text = text.replace(f"/{token}", f"/{MASK}")
    return text


def _tokens_in(path: str) -> Iterator[str]:
    return filter(_TOKEN.search, path.split("/"))


def _hide(text: str, patterns: Iterable[re.Pattern[str]]) -> str:
    for pattern in patterns:
        text = pattern.sub(
            lambda m: m.string[m.start() : m.start(1)] + MASK + m.string[m.end(1) : m.end()], text
        )
    return text


def _as_text(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _spellings(text: str) -> Iterator[str]:
    data = text.encode(errors="replace")
    yield from (unquote(text), quote(data), quote(data, safe=""), quote_plus(data))
    literals = repr(text), repr(data)[1:], json.dumps(text), json.dumps(text, ensure_ascii=False)
    yield from (literal[1:-1] for literal in literals)
