"""Short, masked forms of values and tracebacks, for a job's record."""

import json
import traceback
from collections.abc import Callable, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

from routines.model.masking import mask_text

LONGEST_VALUE = 2000  # Bytes.
_LONGEST_TRACEBACK = 6000
_MOST_FRAMES = 25  # The innermost, of each exception in a chain.
_MOST_ITEMS, _DEEPEST = 20, 5
_SLACK = 4  # Text is masked before its last cut, which could otherwise leave half of a secret.
_RUNNERS = ("routines.", "celery.")
_GAP = " … "


def excerpt(text: str, most: int, secrets: Sequence[str] = ()) -> str:
    """Return at most this many bytes of masked text: its start and its end."""
    if len(text) > 2 * _SLACK * most:
        text = text[: _SLACK * most] + _GAP + text[-_SLACK * most :]
    data = mask_text(text, secrets).encode(errors="replace")
    if len(data) <= most:
        return data.decode()
    room = most - len(_GAP.encode())
    return data[: room // 2].decode(errors="ignore") + _GAP + data[-(room // 2) :].decode(errors="ignore")


def value_text(value: object, hide: Callable[[Any], Any], secrets: Sequence[str] = ()) -> str:
    """Return a value as short JSON. Objects that JSON lacks give only their class, so no user's code runs."""
    room = _SLACK * LONGEST_VALUE

    def shorten(item: Any, depth: int) -> Any:
        nonlocal room
        room -= 10
        if isinstance(item, dict | list | tuple | set | frozenset):
            most = _MOST_ITEMS if depth < _DEEPEST and room > 0 else 0
            rest = [f"… {len(item) - most:,} more"] if len(item) > most else []
            if not isinstance(item, dict):
                return [shorten(inner, depth + 1) for inner in islice(item, most)] + rest
            pairs = islice(item.items(), most)
            kept = {str(shorten(key, _DEEPEST)): shorten(inner, depth + 1) for key, inner in pairs}
            return kept | dict.fromkeys(rest)
        if item is None or isinstance(item, float) or (isinstance(item, int) and item.bit_length() < 200):
            return item
        if isinstance(item, str):
            room -= len(item)
            if room > 0:
                return item
            return item[: _SLACK * LONGEST_VALUE] if room + len(item) > LONGEST_VALUE else "…"
        if isinstance(item, date | time | timedelta | Decimal | UUID):
            return str(item)
        return f"<{type(item).__name__}>"

    text = mask_text(json.dumps(hide(shorten(value, 0)), ensure_ascii=False), secrets)
    data = text.encode(errors="replace")
    return (
        data.decode()
        if len(data) <= LONGEST_VALUE
        else data[: LONGEST_VALUE - 3].decode(errors="ignore") + "…"
    )


def format_error(error: BaseException) -> str:
    """Return the traceback with its causes, from the first frame that is the application's."""
    frames = error.__traceback__
    while frames and frames.tb_next and frames.tb_frame.f_globals.get("__name__", "").startswith(_RUNNERS):
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames, limit=-_MOST_FRAMES)).rstrip()


def traceback_text(error: BaseException | str, secrets: Sequence[str]) -> str:
    """Return what is recorded of an error's traceback, or of one that is already formatted."""
    return excerpt(
        error.rstrip() if isinstance(error, str) else format_error(error), _LONGEST_TRACEBACK, secrets
    )
