"""The step that brings a feed's new items into a flow."""

import hashlib
import json
import logging
from collections import deque
from dataclasses import dataclass
from typing import Any

from routines import Job, PermanentError

from ..http_client import HttpClient
from .documents import read_items
from .parameters import Headers, Timeout, Url

logger = logging.getLogger(__name__)

# Within what one run may show to `unseen` and pass between steps.
MAX_ITEMS = 10_000
MAX_TOTAL_BYTES = 3_000_000
MAX_ITEM_BYTES = 1_000_000


@dataclass(frozen=True)
class Fetch:
    http: HttpClient

    def run(
        self,
        job: Job,
        items: list[Any],
        *,
        url: Url,
        headers: Headers | None = None,
        items_at: str | None = None,
        key: str | None = None,
        timeout: Timeout = 30,
    ) -> list[Any]:
        """Add the items of an RSS, Atom or JSON document that no earlier run has passed on."""
        document = self.http.get(url, headers or {}, timeout)
        found = read_items(document, items_at)
        if len(found) > MAX_ITEMS:
            raise PermanentError(f"{document.url.host} sent {len(found):,} items; the limit is {MAX_ITEMS:,}")
        by_identity: dict[str, Any] = {}
        for item in found:
            by_identity.setdefault(_identity(url, item, key), item)
        return _add_unseen(job, items, by_identity)


def _identity(url: str, item: Any, key: str | None) -> str:
    value = item.get(key or "id") if isinstance(item, dict) else None
    if value in (None, ""):
        if key:
            raise PermanentError(f"key: an item has no {key!r}")
        value = item
    # With the URL, since two sources may both count their items from 1.
    return hashlib.sha256(json.dumps([url, value], sort_keys=True).encode()).hexdigest()


def _size(value: Any) -> int:
    return len(json.dumps(value, default=str)) + 1


def _add_unseen(job: Job, items: list[Any], by_identity: dict[str, Any]) -> list[Any]:
    """Add as many unseen items as fit. The rest stay unmarked, for the next run."""
    sizes = {identity: _size(item) for identity, item in by_identity.items()}
    waiting = deque(identity for identity, size in sizes.items() if size <= MAX_ITEM_BYTES)
    if oversized := len(sizes) - len(waiting):
        logger.warning("%s: fetch left out %d items of over %d bytes", job.routine, oversized, MAX_ITEM_BYTES)

    result, room = list(items), MAX_TOTAL_BYTES - _size(items)
    # `unseen` marks what it returns, so it is only ever offered a batch that would fit whole.
    while waiting and sizes[waiting[0]] <= room:
        batch: list[str] = []
        unclaimed = room
        while waiting and sizes[waiting[0]] <= unclaimed:
            batch.append(waiting.popleft())
            unclaimed -= sizes[batch[-1]]
        for identity in job.unseen(batch, key=str):
            result.append(by_identity[identity])
            room -= sizes[identity]
    return result
