"""The step that brings a feed's new items into a flow."""

import hashlib
import json
import logging
from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any, NamedTuple

from routines import Job, PermanentError

from ..http_client import HttpClient
from .documents import is_json, json_items
from .feeds import FeedEntry, feed_entries
from .parameters import Headers, Timeout, Url

logger = logging.getLogger(__name__)

# Within what one run may show to `unseen` and pass between steps.
MAX_ITEMS = 10_000
MAX_TOTAL_BYTES = 3_000_000
MAX_ITEM_BYTES = 1_000_000


class _Candidate(NamedTuple):
    item: Any
    identity: str
    former_identity: str | None = None  # If 0.1.0 marked this one, the item has been delivered.
    later_identity: str | None = None  # What it goes by once its guid starts or stops being shared.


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
        if is_json(document):
            found = [_Candidate(item, _identity(url, item, key)) for item in json_items(document, items_at)]
        else:
            found = _feed_candidates(url, feed_entries(document), key)
        if len(found) > MAX_ITEMS:
            raise PermanentError(f"{document.url.host} sent {len(found):,} items; the limit is {MAX_ITEMS:,}")
        return _add_unseen(job, items, found)


def _feed_candidates(url: str, entries: list[FeedEntry], key: str | None) -> list[_Candidate]:
    """A post keeps its guid when its link changes. Only posts that share a guid are told apart by link."""
    links: defaultdict[str | None, set[str | None]] = defaultdict(set)
    for entry in entries:
        links[entry.item["id"]].add(entry.written_link)
    candidates = []
    for item, link, former_item in entries:
        identity = _identity(url, item, key)
        with_link = _digest(url, [item["id"], link]) if item["id"] and key in (None, "id") else None
        if with_link and len(links[item["id"]]) > 1:
            candidates.append(_Candidate(item, with_link, later_identity=identity))
        else:
            former = _digest(url, former_item.get(key or "id") or former_item)
            candidates.append(_Candidate(item, identity, None if former == identity else former, with_link))
    return candidates


def _identity(url: str, item: Any, key: str | None) -> str:
    value = item.get(key or "id") if isinstance(item, dict) else None
    if value in (None, ""):
        if key:
            raise PermanentError(f"key: an item has no {key!r}")
        value = item
    return _digest(url, value)


def _digest(url: str, value: Any) -> str:
    # With the URL, since two sources may both count their items from 1.
    return hashlib.sha256(json.dumps([url, value], sort_keys=True).encode()).hexdigest()


def _size(value: Any) -> int:
    return len(json.dumps(value, default=str)) + 1


def _add_unseen(job: Job, items: list[Any], found: list[_Candidate]) -> list[Any]:
    by_identity: dict[str, _Candidate] = {}
    for candidate in found:
        by_identity.setdefault(candidate.identity, candidate)
    fresh = _take_unseen(job, by_identity, MAX_TOTAL_BYTES - _size(items))

    spare = MAX_ITEMS - len(by_identity)  # Other identities count towards the limit of `unseen` too.
    former = [candidate.former_identity for candidate in fresh if candidate.former_identity][:spare]
    later = [candidate.later_identity for candidate in fresh if candidate.later_identity]
    delivered = set(former).difference(job.unseen(former, key=str))
    job.unseen(later[: spare - len(former)], key=str)
    return items + [candidate.item for candidate in fresh if candidate.former_identity not in delivered]


def _take_unseen(job: Job, by_identity: dict[str, _Candidate], room: int) -> list[_Candidate]:
    """Take as many unseen items as fit. The rest stay unmarked, for the next run."""
    sizes = {identity: _size(candidate.item) for identity, candidate in by_identity.items()}
    waiting = deque(identity for identity, size in sizes.items() if size <= MAX_ITEM_BYTES)
    if oversized := len(sizes) - len(waiting):
        logger.warning("%s: fetch left out %d items of over %d bytes", job.routine, oversized, MAX_ITEM_BYTES)

    result = []
    # `unseen` marks what it returns, so it is only ever offered a batch that would fit whole.
    while waiting and sizes[waiting[0]] <= room:
        batch: list[str] = []
        left = room
        while waiting and sizes[waiting[0]] <= left:
            batch.append(waiting.popleft())
            left -= sizes[batch[-1]]
        for identity in job.unseen(batch, key=str):
            result.append(by_identity[identity])
            room -= sizes[identity]
    return result
