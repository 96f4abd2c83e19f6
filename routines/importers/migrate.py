"""A whole migration, as an operator runs it, and the part of it that a first boot does."""

from collections.abc import Sequence
from os import PathLike

from routines.definitions.catalog import Catalog
from routines.definitions.planner import Planner
from routines.errors import Conflict, InvalidInput, RoutinesError
from routines.importers import data_machine
from routines.importers.found import Migration, Move, Source
from routines.importers.legacy import cancel_chains
from routines.importers.plan import Plan, carry_out, plan_entries
from routines.importers.sources import find_sources
from routines.model.names import DJANGO_SOURCE
from routines.signals import logger
from routines.store import Store
from routines.store.agents import AgentRow


def migrate(
    store: Store,
    catalog: Catalog,
    planner: Planner,
    sources: Sequence[Source],
    unreadable: Sequence[Move],
    flows_file: str | PathLike[str] | None,
    steps: Sequence[str],
    *,
    apply: bool,
    force: bool,
) -> Migration:
    if steps and not flows_file:
        raise InvalidInput("steps: they are for Data Machine's flows, so name its file too")
    plan = plan_entries(store, catalog, (found for source in sources for found in source.entries))
    names = [source.name for source in sources]
    if flows_file:
        data_machine.plan_flows(store, catalog, plan, flows_file, steps)
        names.append(f"{data_machine.NAME} (file {flows_file})")
    running = [source.name for source in sources if source.is_running]
    if apply and running and not force:
        raise Conflict(
            f"{running[0]} still holds its lock, so its entries would run twice; stop it first, "
            "or force the migration if it was killed"
        )
    if apply:
        agents = {wanted.declaration.definition.agent for wanted in plan.wanted.values()} - {""}
        store.agents.save([AgentRow(agent) for agent in sorted(agents)], dry_run=False)
    moves = carry_out(store, planner, plan, dry_run=not apply)
    if apply and any(source.name == DJANGO_SOURCE and not source.is_followed for source in sources):
        store.following.note_migration(store.link.now())
    moves += cancel_chains(store, catalog, catalog.registry.legacy, dry_run=not apply)
    return Migration(apply, names, running, [*unreadable, *moves])


def adopt_timers(store: Store, catalog: Catalog, planner: Planner, schedule_file: str | None) -> None:
    """Hand the timers of same-named entries to `beat_schedule`. Raise if a source could not be read."""
    sources, unreadable = find_sources(store, catalog, file=schedule_file, is_boot=True)
    plan = plan_entries(store, catalog, (found for source in sources for found in source.entries))
    handovers = Plan({id: plan.wanted.pop(id) for id in catalog.beat_schedule[0] if id in plan.wanted})
    if adopted := sum(
        move.outcome == "adopted" for move in carry_out(store, planner, handovers, dry_run=False)
    ):
        logger.info("Adopted %d timers from %s", adopted, ", ".join(source.name for source in sources))
    if others := sum(
        move.outcome in ("created", "left") for move in carry_out(store, planner, plan, dry_run=True)
    ):
        logger.warning(
            "%d entries of the previous scheduler have not been carried over, and do not run; "
            "`routines flows migrate-routines` lists them",
            others,
        )
    for source in sources:
        if source.is_running:
            logger.warning("%s still holds its lock. While it runs, its entries run twice.", source.name)
    if unreadable:
        raise RoutinesError("; ".join(f"{move.source}: {move.reason}" for move in unreadable))
