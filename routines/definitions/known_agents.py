"""Tells an agent with nothing to report from an id that is misspelt."""

from routines.definitions.catalog import Catalog
from routines.definitions.describe import no_such_agent
from routines.definitions.owed_agents import supplied_agents
from routines.errors import Conflict, NotFound
from routines.model.checks import error_text
from routines.store import Store


def check_heard_of(store: Store, catalog: Catalog, agent: str) -> None:
    """Raise `NotFound` unless it is stored, has a job on record, or is given by a schedule's `agents=`."""
    if store.agents.read([agent])[0] or store.records.ids_of("agent", agent, 0, 1)[1]:
        return
    try:
        is_given = any(agent in (supplied_agents(each) or ()) for each in catalog.registry.systems.values())
    except Exception as error:
        raise Conflict(f"agent: the agent source failed: {error_text(error)}") from error
    if not is_given:
        raise NotFound(f"agent: {no_such_agent(store, agent)}")
