"""The items in a JSON document."""

import codecs
import json
from typing import Any, NoReturn

from routines import PermanentError

from ..http_client import Document


def is_json(document: Document) -> bool:
    return document.body.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"["))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def json_items(document: Document, items_at: str | None) -> list[Any]:
    try:
        value = json.loads(document.body, parse_constant=_refuse_constant)
    except (ValueError, RecursionError) as error:
        raise PermanentError(f"{document.url.host} sent invalid JSON: {error}") from None
    if items_at is None:
        items_at = "." if isinstance(value, list) else "items"
    for field in filter(None, items_at.split(".")):
        if not isinstance(value, dict) or field not in value:
            present = list(value)[:10] if isinstance(value, dict) else []
            raise PermanentError(
                f"items_at: the JSON has no field {field!r}; use one of {present!r:.200}, or '.' for all"
            )
        value = value[field]
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
