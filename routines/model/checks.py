"""Limits on the ids, text and data that users hand in."""

import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any
from uuid import UUID

from kombu.utils.json import JSONEncoder, object_hook

from routines.errors import InvalidInput, suggestion
from routines.model.masking import mask_text, secrets_in

LONGEST_ID = 200
LONGEST_TEXT = 500
LARGEST_VALUE = 256 * 1024
DEEPEST_VALUE = 64

_REVERSING = re.compile("[\u202a-\u202e\u2066-\u2069]")

# Celery's own JSON, so that dates, UUIDs and decimals arrive as they would in any task.
_encoders = [JSONEncoder(separators=(",", ":"), allow_nan=False, sort_keys=sort) for sort in (False, True)]
from_json = json.JSONDecoder(object_hook=object_hook).decode


def check_id(field: str, value: object, prefix: str = "") -> str:
    """Return the id without the spaces around it. A database key, whole number or UUID, becomes text.

    It must leave room for the `prefix` that makes it a routine's id.
    """
    if type(value) is int or isinstance(value, UUID):
        return str(value)
    if value is not None and not isinstance(value, str):
        hint = "; pass the object's key, such as its `pk`" if hasattr(value, "pk") else ""
        raise InvalidInput(
            f"{field}: must be text, a whole number or a UUID, not {type(value).__name__}{hint}"
        )
    if not value or not (text := value.strip()):
        raise InvalidInput(f"{field}: must be text that is not empty")
    if not text.isprintable():  # Unlike in other text, since two ids must not look the same.
        raise InvalidInput(f"{field}: must be one line of printable characters, unlike {text[:50]!r}")
    return check_text(field, text, LONGEST_ID - len(prefix))


def check_text(field: str, value: object, longest: int = LONGEST_TEXT) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{field}: must be text")
    if len(value) > longest:
        raise InvalidInput(f"{field}: longer than {longest} characters")
    if not (text := value.strip()).isprintable() and not all(map(is_showable, text)):
        raise InvalidInput(f"{field}: must be one line of printable characters, unlike {text[:50]!r}")
    return text


def is_showable(character: str) -> bool:
    """Any space, joiner or emoji is, however new. What breaks or reorders a line is not."""
    return unicodedata.category(character) not in ("Cc", "Cs", "Zl", "Zp") and not _REVERSING.match(character)


def check_list(field: str, value: object) -> Iterable[Any]:
    if isinstance(value, str | bytes | Mapping) or not isinstance(value, Iterable):
        raise InvalidInput(f"{field}: must be a list; put a single one in a list of its own")
    return value


def as_label(value: object) -> str:
    """Make one printable line of text from elsewhere, which is no reason to refuse what it describes."""
    text = "".join(character if is_showable(character) else " " for character in str(value or ""))
    return " ".join(text.split())[:LONGEST_TEXT].rstrip()


def check_fields(given: object, known: Collection[str], what: str) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{what}: must be a table of fields, not {type(given).__name__}")
    for name in given:
        if name not in known:
            raise InvalidInput(f"{name!r:.52}: not a field of this {what}{suggestion(str(name), known)}")
    return given


def to_json(field: str, value: object, largest: int = LARGEST_VALUE, *, sort: bool = False) -> str:
    """With `sort`, equal values give equal text whatever the order of their keys."""
    try:
        text: str = _encoders[sort].encode(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidInput(f"{field}: cannot be serialised as JSON: {error}") from None
    if len(text) > largest:
        raise InvalidInput(f"{field}: {len(text):,} bytes as JSON, over the limit of {largest:,}")
    if text.count("[") + text.count("{") > DEEPEST_VALUE and _is_too_deep(value):
        raise InvalidInput(f"{field}: nested more than {DEEPEST_VALUE} levels deep")
    if '"__type__"' in text:  # Celery's tag. One that it cannot decode would break every later read.
        try:
            from_json(text)
        except Exception:
            raise InvalidInput(f"{field}: holds a '__type__' that Celery's JSON cannot decode") from None
    return text


def stored_json(field: str, value: object, largest: int = LARGEST_VALUE, *, sort: bool = False) -> str:
    """Like `to_json`, for what is later listed and exported, and so must be valid in UTF-8."""
    text = to_json(field, value, largest, sort=sort)
    if "\\ud" in text:
        try:
            json.dumps(json.loads(text), ensure_ascii=False).encode()
        except UnicodeEncodeError:
            raise InvalidInput(f"{field}: holds half of a surrogate pair, which is not text") from None
    return text


def is_reordered(first: str | None, second: str | None) -> bool:
    """Say whether two JSON texts differ at most in the order of their keys."""
    if not first or not second or len(first) != len(second):
        return False
    try:
        return bool(_encoders[True].encode(json.loads(first)) == _encoders[True].encode(json.loads(second)))
    except ValueError:
        return False


def error_text(error: BaseException, *parameters: object) -> str:
    """Return what is recorded of an error: bounded, and without credentials or these parameters' secrets."""
    text = type(error).__name__
    with suppress(Exception):  # Its own `__str__` may fail, and that error must not take its place.
        text = f"{text}: {error}".removesuffix(": ")
    return mask_text(text[:8000], secrets_in(parameters))[:2000].encode(errors="replace").decode()


@contextmanager
def located(where: str) -> Iterator[None]:
    """Add to an input error which of many items it is about."""
    try:
        yield
    except InvalidInput as error:
        raise type(error)(f"{error} (in {where})") from None


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(DEEPEST_VALUE + 1):
        nests = (item for item in level if isinstance(item, dict | list | tuple))
        level = [inner for nest in nests for inner in (nest.values() if isinstance(nest, dict) else nest)]
    return bool(level)
