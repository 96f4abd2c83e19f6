"""Storing declarations that came through the API."""

from collections import Counter
from collections.abc import Collection, Sequence

from routines.api.describe import no_such_agent
from routines.core import Core
from routines.errors import InvalidInput
from routines.planning import Declaration, Outcome


def check_agents(core: Core, declarations: Sequence[Declaration], coming: Collection[str] = ()) -> None:
    """Refuse a declaration whose agent is neither stored nor about to be."""
    owners = {d.definition.agent: d.id for d in declarations if d.definition.agent}
    wanted = [agent for agent in owners if agent not in coming]
    for agent, stored in zip(wanted, core.store.agents.read(wanted), strict=True):
        if stored is None:
            raise InvalidInput(f"agent: {no_such_agent(core, agent, coming)} (in {owners[agent]!r})")


def save_all(core: Core, declarations: Sequence[Declaration]) -> list[Outcome]:
    """Store the declarations, or none if one names an unknown agent."""
    check_agents(core, declarations)
    return store_all(core, declarations)


def store_all(core: Core, declarations: Sequence[Declaration], *, dry_run: bool = False) -> list[Outcome]:
    if len(declarations) == 1 and not dry_run:
        return [core.planner.declare_one(declarations[0], core.actor)]
    outcomes = core.planner.declare(declarations, dry_run=dry_run)
    if not dry_run:
        note_outcomes(core, "routine", [declaration.id for declaration in declarations], outcomes)
    return outcomes


def note_outcomes(core: Core, what: str, ids: Sequence[str], outcomes: Sequence[str]) -> None:
    changed = [(id, outcome) for id, outcome in zip(ids, outcomes, strict=True) if outcome != "unchanged"]
    if len(changed) == 1:
        core.note_change(f"{what} {changed[0][1]}", changed[0][0])
    elif changed:
        counts = ", ".join(f"{count} {outcome}" for outcome, count in Counter(o for _, o in changed).items())
        core.note_change(f"{what}s changed", f"{changed[0][0]} and {len(changed) - 1} more", counts)
