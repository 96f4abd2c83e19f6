"""The items in an RSS, Atom or JSON document."""

import codecs
import io
import json
import time
from typing import Any, NoReturn

import feedparser

from routines import PermanentError

from ..http_client import Document


def read_items(document: Document, items_at: str | None) -> list[Any]:
    if document.body.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return _json_items(document, items_at)
    return _feed_items(document)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _json_items(document: Document, items_at: str | None) -> list[Any]:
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


def _feed_items(document: Document) -> list[Any]:
    base = document.url.copy_with(userinfo=b"", query=None)  # or relative links would inherit secrets
    headers = {"content-location": str(base), "content-type": document.content_type}
    # Given bare bytes, feedparser would try them as a file name.
    feed = feedparser.parse(io.BytesIO(document.body), response_headers=headers)
    if not feed.get("version"):
        raise PermanentError(f"{document.url.host} sent something that is not RSS, Atom or JSON")
    return [_entry_item(entry) for entry in feed.entries]


def _entry_item(entry: Any) -> dict[str, Any]:
    published = entry.get("published_parsed") or dict(entry).get("updated_parsed")
    return {
        "id": entry.get("id") or None,
        "title": entry.get("title"),
        "link": entry.get("link"),
        "author": entry.get("author"),
        "published": time.strftime("%Y-%m-%dT%H:%M:%SZ", published) if published else None,
        "summary": entry.get("summary"),
        "content": next((part.get("value") for part in entry.get("content", [])), None),
        "enclosures": [link["href"] for link in entry.get("enclosures", []) if "href" in link],
    }
