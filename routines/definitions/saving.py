"""Storing declarations that came through the API."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from routines.definitions.describe import no_such_agent
from routines.definitions.owners import refusal
from routines.definitions.planner import Declaration, Outcome, Planner
from routines.errors import InvalidInput
from routines.model.actor import current_actor
from routines.store import Store


def check_agents(store: Store, declarations: Sequence[Declaration], coming: Collection[str] = ()) -> None:
    """Refuse a declaration whose agent is neither stored nor about to be."""
    owners = {d.definition.agent: d.id for d in declarations if d.definition.agent}
    wanted = [agent for agent in owners if agent not in coming]
    for agent, stored in zip(wanted, store.agents.read(wanted), strict=True):
        if stored is None:
            raise InvalidInput(f"agent: {no_such_agent(store, agent, coming)} (in {owners[agent]!r})")


def check_owners(store: Store, planner: Planner, declarations: Sequence[Declaration]) -> None:
    """Refuse a declaration that differs from what a source owns."""
    owners = store.sources.owners("routines", [declaration.id for declaration in declarations])
    owned = [declaration for declaration in declarations if declaration.id in owners]
    for declaration, outcome in zip(owned, planner.declare(owned, dry_run=True), strict=True):
        if outcome != "unchanged":
            raise refusal(declaration.id, owners[declaration.id])


def save_all(store: Store, planner: Planner, declarations: Sequence[Declaration]) -> list[Outcome]:
    """Store the declarations, or none if one names an unknown agent or is a source's to change."""
    check_agents(store, declarations)
    if len(declarations) > 1:  # The planner checks a single one, and only if it exists.
        check_owners(store, planner, declarations)
    return store_all(store, planner, declarations)


def revise(store: Store, planner: Planner, id: str, declare: Callable[[], Declaration]) -> Outcome:
    """Store a declaration that is made from what is stored, and undo no change that comes in between."""

    def checked() -> Declaration:
        check_agents(store, [declaration := declare()])
        return declaration

    return planner.revise(id, checked, current_actor())


def store_all(
    store: Store, planner: Planner, declarations: Sequence[Declaration], *, dry_run: bool = False
) -> list[Outcome]:
    if len(declarations) == 1 and not dry_run:
        return [planner.declare_one(declarations[0], current_actor())]
    outcomes = planner.declare(declarations, dry_run=dry_run)
    if not dry_run:
        note_outcomes(store, "routine", [declaration.id for declaration in declarations], outcomes)
    return outcomes


def note_outcomes(
    store: Store, what: str, ids: Sequence[str], outcomes: Sequence[str], detail: str | None = None
) -> None:
    changed = [(id, outcome) for id, outcome in zip(ids, outcomes, strict=True) if outcome != "unchanged"]
    if len(changed) == 1:
        store.history.note_change(f"{what} {changed[0][1]}", changed[0][0], detail)
    elif changed:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(o for _, o in changed).items())
        store.history.note_change(f"{what}s changed", f"{changed[0][0]} and {len(changed) - 1} more", counts)
