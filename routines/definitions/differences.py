"""What an edit changed, field by field and masked, for the log of changes."""

import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from routines.model.checks import from_json
from routines.model.entry import Definition
from routines.model.excerpts import excerpt
from routines.model.masking import MASK, mask, mask_text
from routines.schedule.timing import DURATIONS, written_timing
from routines.schedule.values import in_words
from routines.store.link import read_object

_MOST_LINES, _LONGEST_VALUE = 12, 160
_ABSENT = "(none)"


def routine_fields(definition: Definition, flow: str | None) -> dict[str, Any]:
    """Return the fields as a user writes them."""
    fields = written_timing(definition.recurrence, definition.policy)
    fields |= {name: in_words(round(fields[name] * 1000)) for name in DURATIONS & fields.keys()}
    fields |= {name: text for name in ("task", "agent", "label") if (text := getattr(definition, name))}
    options = read_object(definition.options) or {}
    fields |= {name: options.pop(name) for name in ("queue", "priority") if name in options}
    try:
        args, kwargs = from_json(definition.args or "[]"), from_json(definition.kwargs or "{}")
    except ValueError:  # Damaged by hand, and this edit may be the repair.
        args, kwargs = [], {}
    steps = (read_object(flow) or {}).get("steps", [])
    return fields | {"args": args, "kwargs": kwargs, "options": options, "steps": steps}


def differences(before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    """Return a line for each value that differs, such as `kwargs.page: 1 → 2`."""
    lines = (
        line
        for name in {**before, **after}
        if (old := before.get(name)) != (new := after.get(name))
        for line in _lines(name, (old, _shown(name, old)), (new, _shown(name, new)))
    )
    kept = list(islice(lines, _MOST_LINES))
    return "\n".join([*kept, "and more"] if next(lines, None) else kept)


def _shown(name: str, value: Any) -> Any:
    if name == "ping_url":
        return value and MASK
    return mask_text(value) if isinstance(value, str) else mask(value)


def _lines(path: str, before: tuple[Any, Any], after: tuple[Any, Any]) -> Iterator[str]:
    """Each side is a value with its masked form. Only the value tells that a secret was replaced."""
    old, new = _parts(*before), _parts(*after)
    if old is None or new is None:
        if (was := _text(before[1])) == (now := _text(after[1])):
            yield f"{path}: changed, in a part that is not shown"
        else:
            yield f"{path}: {was} → {now}"
        return
    for name in {**old, **new}:
        pair = old.get(name, (None, None)), new.get(name, (None, None))
        if pair[0][0] != pair[1][0]:
            yield from _lines(excerpt(path + name, _LONGEST_VALUE), *pair)


def _parts(value: Any, shown: Any) -> dict[str, tuple[Any, Any]] | None:
    if isinstance(shown, dict):
        return {f".{name}": (value[name], shown[name]) for name in shown}
    if isinstance(shown, list):
        return {f"[{place}]": pair for place, pair in enumerate(zip(value, shown, strict=True))}
    return None


def _text(shown: Any) -> str:
    if shown is None:
        return _ABSENT
    return excerpt(json.dumps(shown, ensure_ascii=False, default=str), _LONGEST_VALUE)
