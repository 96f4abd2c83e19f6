"""A flow's parallel step: it stores the items, waits for a child of each, and gathers what they gave."""

from collections.abc import Awaitable, Callable, Mapping
from hashlib import blake2b
from itertools import chain
from typing import Any

from routines.errors import PermanentError, RetryAfter
from routines.model.batches import batched
from routines.model.checks import from_json, to_json
from routines.model.limits import LARGEST_ITEMS, MOST_ITEMS
from routines.model.states import State
from routines.worker.attempt import Attempt, Superseded

_PAGE = 1000
_ROOM_WITHIN = 30  # Seconds.


async def gather(
    attempt: Attempt, given: Mapping[str, Any], items: list[Any], save: Callable[[], Awaitable[bool]]
) -> list[Any] | None:
    """Return the results in order. If any is missing, end the attempt to wait for it, and return None.

    `save` stores the checkpoint from which the flow comes back here.
    """
    if len(items) > MOST_ITEMS:
        raise PermanentError(
            f"the step {given['use']!r} takes at most {MOST_ITEMS:,} items, not {len(items):,}; use chunks"
        )
    position, store = len(attempt.steps) - 1, attempt.store
    # A retry keeps what was done for the same items, also if it has taken up a fix to the parameters.
    work = to_json("items", [position, given["use"], items], 2 * LARGEST_ITEMS)
    digest, name = blake2b(work.encode(), digest_size=8).hexdigest(), attempt.record.get("results", "")
    results: list[str | None] = [None] * len(items)
    if name.endswith(digest):
        results = await attempt.ask(store.results.read, name, len(items))
    else:
        name = f"{attempt.id}:{digest}"
    if not (undone := [number for number, result in enumerate(results) if result is None]):
        return list(chain.from_iterable(from_json(f"[{','.join(filter(None, results))}]")))

    attempt.steps[-1].update(state=State.FANNED, ms=0)
    if not await save():
        raise RetryAfter(_ROOM_WITHIN, "large checkpoints are at their limit, and a parallel step needs one")
    step = to_json("steps", {"position": position, "given": given}, LARGEST_ITEMS)
    for page in batched(undone, _PAGE):
        pairs: list[Any] = [
            each for number in page for each in (number, to_json("items", items[number], LARGEST_ITEMS))
        ]
        save_items = store.results.save_items
        if not await attempt.ask(save_items, attempt.id, attempt.token, name=name, step=step, items=pairs):
            raise Superseded
    attempt.finish(
        State.FANNED,
        each={"step": given["use"], "position": position, "has_results": len(undone) < len(items)},
        listed=len(undone),
        overlapped=0,
        is_uncharged=True,
    )
    return None
