"""The agents that keep failing: in a per-agent schedule, or in a routine that they own."""

from collections.abc import Sequence

from routines.model import names
from routines.model.limits import DEGRADED_AT
from routines.store import Store


def all_failing(store: Store) -> set[str]:
    listing = store.listing
    degraded = store.timers.entries(listing.in_streak("failed", at_least=DEGRADED_AT)[0])
    agents = {entry.definition.agent for entry in degraded.values()} - {""}
    return agents.union(*(listing.failing_agents(id, since=0, limit=-1)[0] for id in _schedules(store)))


def failing_routines(store: Store, agents: Sequence[str]) -> dict[str, list[str]]:
    """Return, for each of these agents, the routines in which it keeps failing."""
    found: dict[str, list[str]] = {agent: [] for agent in agents}
    listing = store.listing
    shares = [(id, agent) for id in _schedules(store) for agent in agents]
    for (id, agent), streak in zip(shares, listing.agent_streaks(shares), strict=True):
        if streak and streak["count"] >= DEGRADED_AT:
            found[agent].append(id)
    if listing.in_streak("failed", at_least=DEGRADED_AT, limit=1)[1]:
        for agent in agents:
            found[agent] += listing.among_streaks("failed", listing.owned_by(agent), at_least=DEGRADED_AT)
    return found


def _schedules(store: Store) -> list[str]:
    systems = store.timers.code_ids(names.SYSTEM)
    return store.listing.with_failing_agents(systems)
