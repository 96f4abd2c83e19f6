"""The entries of an RSS or Atom feed."""

import io
import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

import feedparser

from routines import PermanentError

from ..http_client import Document

_ISO = "%Y-%m-%dT%H:%M:%SZ"
_YEAR_FIRST = re.compile(r"(\d{4})(?:\D{1,2}(\d\d?)\D{1,2}(\d\d?)|(\d\d)(\d\d))(?!\d)(.*)", re.DOTALL)
_SHORT_HOUR = re.compile(r"(?<=^[ T])(?=\d:)")


class FeedEntry(NamedTuple):
    item: dict[str, Any]
    written_link: str | None  # Not joined to the feed's URL, so a redirect does not change it.
    former_item: dict[str, Any]  # As 0.1.0 read it, and so marked it as seen.


def feed_entries(document: Document) -> list[FeedEntry]:
    base = document.url.copy_with(userinfo=b"", query=None)  # or relative links would inherit secrets
    headers = {"content-type": document.content_type}
    # Given bare bytes, feedparser would try them as a file name.
    feed = feedparser.parse(
        io.BytesIO(document.body), response_headers=headers | {"content-location": str(base)}
    )
    if not feed.get("version"):
        raise PermanentError(f"{document.url.host} sent something that is not RSS, Atom or JSON")
    # feedparser joins ids to the base as if they were links. With no base, it leaves both as written.
    written = feedparser.parse(
        io.BytesIO(document.body.replace(b"xml:base=", b"xml:none=")),
        response_headers=headers,
        sanitize_html=False,
        resolve_relative_uris=False,
    )
    return [_entry(*pair) for pair in zip(feed.entries, written.entries, strict=True)]


def _entry(entry: Any, written: Any) -> FeedEntry:
    field = "published" if entry.get("published") else "updated"
    guess = entry.get("published_parsed") or dict(entry).get("updated_parsed")
    guessed = time.strftime(_ISO, guess) if guess else None
    former_item = {
        "id": entry.get("id") or None,
        "title": entry.get("title"),
        "link": entry.get("link"),
        "author": entry.get("author"),
        "published": guessed,
        "summary": entry.get("summary"),
        "content": next((part.get("value") for part in entry.get("content", [])), None),
        "enclosures": [link["href"] for link in entry.get("enclosures", []) if "href" in link],
    }
    id, link = written.get("id") or None, written.get("link")
    item = former_item | {"id": id, "published": _moment(dict(entry).get(field, ""), guessed)}
    # A guid stands in for a missing link, but one such as 1001 leads nowhere.
    if id and link == id and not entry.get("links") and not id.startswith("/") and "://" not in id:
        item["link"] = None
    return FeedEntry(item, link, former_item)


def _moment(text: str, guessed: str | None) -> str | None:
    """Of a date that starts with its year, feedparser may read the year alone and add 1 January."""
    if not re.match(r"\d{4}", text):
        return guessed
    if found := _YEAR_FIRST.fullmatch(text):
        *numbers, clock = found.groups()
        clock = _SHORT_HOUR.sub("0", clock).removesuffix(" UTC").removesuffix(" GMT")
        with suppress(ValueError, OverflowError):
            moment = datetime.fromisoformat(f"{date(*map(int, filter(None, numbers)))}{clock}")
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).strftime(_ISO)
    return None
