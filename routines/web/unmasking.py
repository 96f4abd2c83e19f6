"""Puts stored secrets back into a document that was read masked, edited and sent again."""

import re
from typing import Any

from pydantic_core import to_jsonable_python

from routines.errors import InvalidInput
from routines.model.checks import to_json
from routines.model.masking import MASK, mask

# Text that `mask` hides wherever a secret can stand: as a value, or in a URL's path or query.
_PROBE = "Aa0" * 8 + "=x"
_ORIGIN = re.compile(r"://[^/?#\s]*")


def unmask(field: str, given: Any, stored: Any) -> Any:
    """Return `given` with its masks replaced. Refuse a mask whose secret cannot be told."""
    to_json(field, given)  # Bounds the size and the depth.
    restored = _restore(given, stored, to_jsonable_python(mask(stored)))
    probed = _with_probes(restored)
    if repr(mask(probed)).count(_PROBE) < repr(probed).count(_PROBE):
        raise InvalidInput(f"{field}: holds {MASK} where no stored secret fits; send the secret itself")
    return restored


def _restore(given: Any, stored: Any, shown: Any) -> Any:
    if _is_same(given, shown):
        return stored
    if isinstance(given, dict) and isinstance(shown, dict) and isinstance(stored, dict):
        if _destination(given) != _destination(shown):
            return given
        return {
            name: _restore(value, stored[name], shown[name]) if name in stored else value
            for name, value in given.items()
        }
    if isinstance(given, list) and isinstance(shown, list) and isinstance(stored, list):
        return _restore_list(given, stored, shown)
    return given


def _restore_list(given: list[Any], stored: list[Any], shown: list[Any]) -> list[Any]:
    """Items may have moved, and one step must never be handed another's secret."""
    given_keys, shown_keys = [_key(item) for item in given], [_key(item) for item in shown]
    is_one_edit = len(given) == len(shown) and sum(map(str.__ne__, given_keys, shown_keys)) == 1
    if is_one_edit and not set(given_keys) <= set(shown_keys):
        return list(map(_restore, given, stored, shown))
    places: dict[str, list[int]] = {}
    for place, key in enumerate(shown_keys):
        places.setdefault(key, []).append(place)
    # A bare mask belongs to the flag before it, so only a whole table can be followed to its new place.
    return [
        stored[places[key][0]] if item != MASK and len(places.get(key, ())) == 1 else item
        for item, key in zip(given, given_keys, strict=True)
    ]


def _destination(table: dict[str, Any]) -> tuple[object, set[str]]:
    """A secret is not carried over to another kind of step, or to another host."""
    texts = (value for value in table.values() if isinstance(value, str))
    return table.get("use"), {origin for text in texts for origin in _ORIGIN.findall(text)}


def _key(value: Any) -> str:
    return to_json("body", value, 10**9, sort=True)


def _is_same(given: Any, shown: Any) -> bool:
    return bool(given == shown) and _key(given) == _key(shown)  # In Python, 1 equals True.


def _with_probes(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_probes(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_probes(item) for item in value]
    return value.replace(MASK, _PROBE) if isinstance(value, str) else value
