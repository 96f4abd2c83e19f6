"""Items as the JSON that leaves the flow."""

import json

from pydantic_core import to_jsonable_python


def to_json(value: object) -> bytes:
    """Take all that can pass between steps: dates, numbers of any size, and half a surrogate pair."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=to_jsonable_python)
    return text.encode(errors="backslashreplace")
