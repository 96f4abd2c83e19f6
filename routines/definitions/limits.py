"""Numbers that outrank a limit's own: an agent's, and those that are set with no deploy."""

from collections.abc import Mapping

from routines.definitions.catalog import Catalog
from routines.errors import InvalidInput
from routines.model.checks import located, to_json
from routines.model.names import AGENT_LIMIT
from routines.model.plans import numbers_in_words, read_numbers
from routines.model.routes import Limit
from routines.store import Store
from routines.store.history import change_record


def declared_limits(catalog: Catalog) -> dict[str, Limit]:
    limits = dict(sorted(catalog.registry.limits.items()))
    if catalog.settings.agent_limit:
        limits[AGENT_LIMIT] = {"running": catalog.settings.agent_limit, "per_agent": True}
    return limits


def declared_limit(catalog: Catalog, field: str, name: object) -> Limit:
    known = declared_limits(catalog)
    if not (isinstance(name, str) and name in known):
        hint = catalog.hint(str(name), known) or "; declare it with rt.limit"
        raise InvalidInput(f"{field}: no limit is named {name!r:.70}{hint}")
    return known[name]


def own_limits_text(catalog: Catalog, given: object) -> str:
    if not isinstance(given, Mapping):
        raise InvalidInput('limits: must be a table by name, such as {"syncs": {"running": 10}}')
    limits = {}
    for name, spec in given.items():
        if not declared_limit(catalog, "limits", name)["per_agent"]:
            raise InvalidInput(f"limits: all agents share {name!r}; declare it with per_agent=True")
        with located(f"limit {name!r}"):
            limits[name] = read_numbers(spec)
    return to_json("limits", limits, sort=True) if limits else ""


def set_numbers(store: Store, name: str, numbers: Limit | None) -> bool:
    """With no numbers, the limit is as its code has it again, and no longer held."""
    before = store.limits.numbers().get(name)
    detail = " → ".join(numbers_in_words(each) if each else "as in the code" for each in (before, numbers))
    text = to_json("limit", numbers, sort=True) if numbers else None
    has_changed = store.limits.set(name, text, change_record("limit set", name, detail))
    if not numbers and store.limits.lift_holds(name):
        store.history.note_change("limit released", name)
        has_changed = True
    store.limits.serve_waiters(name)
    return has_changed
