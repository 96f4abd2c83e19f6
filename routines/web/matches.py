"""Shows why an agent matched a search."""

from collections.abc import Mapping
from typing import Any

from routines.api.searching import fold, values_in, words_of

_BEFORE, _LENGTH = 30, 100


def matching_values(metadata: Mapping[str, Any], search: str) -> list[tuple[str, str]]:
    """Return, for each word, a field that holds it, with the part of its value around the word."""
    values = list(values_in(metadata))
    found: list[tuple[str, str]] = []
    for word in words_of(search):
        holding = next(((name, value) for name, value in values if word in fold(value)), None)
        if holding and not any(word in fold(shown) for _, shown in found):
            name, value = holding
            start = max(fold(value).index(word) - _BEFORE, 0)
            found.append(
                (
                    name,
                    "…" * bool(start) + value[start : start + _LENGTH] + "…" * (start + _LENGTH < len(value)),
                )
            )
    return found
