"""Hides secrets in what is shown to people. Stored data and exports stay whole."""

import dataclasses
import re
from collections.abc import Mapping
from datetime import date, time
from typing import Any

MASK = "***"

_SECRET_WORDS = (
    r"passw(?:or)?d|passphrase|secret|token(?!s|i[sz])|credential|authori[sz]ation|cookie|signature|bearer"
    r"|(?:api|access|private|signing|license|encryption)[-_ ]?key"
    r"|(?<![a-z])(?:auth|key|pass|pwd|pw|pin|sig|jwt|dsn|session)(?![a-z])"
)
_SECRET_NAME = re.compile(_SECRET_WORDS, re.IGNORECASE)
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")
_FLAG_OR_HEADER = re.compile(r"--?[\w-]{1,40}|authorization|cookie|x-[\w-]{1,40}", re.IGNORECASE)
_ASSIGNMENT = re.compile(
    rf"""((?:{_SECRET_WORDS})[\w-]{{0,20}}(?:=|["']:\s?))(?:"[^"]*"|'[^']*'|[^\s&;,]+)"""
    r"|(\b(?:authorization|cookie|x-[\w-]{0,20}(?:key|token)):\s?)[^'\"\n]+"
    r"|(\bbearer\s)[\w.~+/=-]{6,}"
    rf"|((?<!\S)--[\w-]{{0,20}}(?:{_SECRET_WORDS}) )[^\s-]\S*",
    re.IGNORECASE,
)
_URL_SECRETS = re.compile(
    r"(?<=://)[^/\s]*(?=@)"
    r"|(?<=://)[^/\s:\[]*:(?!\d*/)[^\s@]{1,200}(?=@)"  # A password with a slash that was not encoded.
    r"|(?<=\?)(?=[^\s'\"=?]*=)[^\s'\"]+"  # The query of a bare path, which HTTP clients' errors quote.
)
_URL = re.compile(r"(://[^/\s?'\"]{0,300})([^\s?'\"]*)(\?[^\s'\"]+)?")
# Chat services and monitors put the secret in a webhook's path, as a long run of letters and digits.
_TOKEN = re.compile(r"[A-Za-z0-9]{20}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-|^(?=.*[a-z])(?=.*[A-Z])(?=.*\d).{20}")
# Fields of the API's records that hold what users and their tasks wrote. Ids stay usable.
_FREE_FIELDS = {
    *("args", "kwargs", "options", "steps", "metadata", "item"),
    *("error", "reason", "problem", "message", "summary", "details", "detail", "note"),
}


def mask(value: Any) -> Any:
    """Return a copy of JSON-like data, or of the API's records, with "***" in place of secrets.

    They are known by the name of their field or flag, or by their place in a URL.
    Values that JSON lacks, such as bytes, become text.
    """
    if isinstance(value, str):
        return _mask_text(value)
    if _is_record(value):
        masked = _masked_fields(vars(value))
        return dataclasses.replace(value, **masked) if masked else value
    if isinstance(value, Mapping):
        return {name: MASK if _is_secret(name, v) else mask(v) for name, v in value.items()}
    if isinstance(value, list | tuple):
        flags = [v if isinstance(v, str) and _FLAG_OR_HEADER.fullmatch(v) else "" for v in ("", *value)]
        return [MASK if _is_secret(flag, v) else mask(v) for flag, v in zip(flags, value, strict=False)]
    if value is None or isinstance(value, int | float | date | time):
        return value
    return _mask_text(value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value))


def mask_records(values: Mapping[str, Any]) -> dict[str, Any]:
    """Mask the records among named values, and leave the rest."""
    return {name: mask(value) if _holds_records(value) else value for name, value in values.items()}


def _masked_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    masked = {
        name: mask(v) for name, v in fields.items() if v and (name in _FREE_FIELDS or _holds_records(v))
    }
    # A flow's spec is edited and sent back, so its id, agent and label must stay as they are.
    return masked | ({"spec": spec | _masked_fields(spec)} if (spec := fields.get("spec")) else {})


def _is_record(value: object) -> bool:
    return type(value).__module__.startswith("routines.") and dataclasses.is_dataclass(value)


def _holds_records(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return _is_record(value[0] if isinstance(value, list) and value else value)


def _is_secret(name: object, value: object) -> bool:
    is_blank = value is None or isinstance(value, bool) or value == ""
    return not is_blank and bool(_SECRET_NAME.search(_CAMEL_HUMP.sub("_", str(name))))


def _mask_text(text: str) -> str:
    text = _URL_SECRETS.sub(MASK, text)
    text = _URL.sub(lambda url: url[1] + _mask_path(url[2]) + f"?{MASK}" * bool(url[3]), text)
    return _ASSIGNMENT.sub(lambda found: "".join(found.groups("")) + MASK, text)


def _mask_path(path: str) -> str:
    return "/".join(MASK if _TOKEN.search(part) else part for part in path.split("/"))
