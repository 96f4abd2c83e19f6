"""What is stored, as the arguments that would store it again."""

from collections.abc import Mapping
from typing import Any

from routines.model.masking import MASK, mask_text
from routines.model.records import Routine
from routines.web.unmasking import unmask


def routine_spec(routine: Routine) -> dict[str, Any]:
    options = dict(routine.options)
    routing = {name: options.pop(name, None) for name in ("queue", "priority")}
    fields = {name: getattr(routine, name) for name in ("id", "task", "args", "kwargs", "agent", "label")}
    return fields | routine.timing | routing | {"options": options}


def with_secrets(given: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a request, with the stored secrets in place of their masks."""
    fields = dict(given)
    for name in fields.keys() & {"args", "kwargs", "options", "steps"}:
        fields[name] = unmask(name, fields[name], stored.get(name))
    if (label := stored.get("label")) and fields.get("label") == mask_text(label):
        fields["label"] = label
    elif fields.get("label"):
        unmask("label", fields["label"], None)  # Refuses a mask that would be stored in its secret's place.
    if fields.get("ping_url") == MASK and stored.get("ping_url"):
        fields["ping_url"] = stored["ping_url"]
    return fields


def changed(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay changes over a spec. None removes a field."""
    fields = {**stored, **with_secrets(changes, stored)}
    return {name: value for name, value in fields.items() if value is not None}
