"""The agents that a routine is for."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from routines.definitions.catalog import Catalog
from routines.definitions.local_slots import due_agents
from routines.definitions.owed_agents import supplied_agents
from routines.definitions.sync import is_frozen
from routines.model.checks import error_text
from routines.model.entry import Entry
from routines.model.names import RETIRED
from routines.model.states import Kind, Trigger
from routines.model.stored_job import StoredJob
from routines.schedule.values import LAST_MOMENT
from routines.signals import logger
from routines.store import Store
from routines.store.agents import Tenure
from routines.store.listing import pause_scope
from routines.store.outages import Loss

_PAGE = 5000
_HOOKS_HAVE = 6  # Leases in which to bring agents back, since a hook may hang.


def awaited_agents(store: Store, catalog: Catalog) -> str | None:
    """Say what has yet to give the store its agents, if anything."""
    for name, source in catalog.registry.sources.items():
        if (
            source.of == "agents"
            and "synced" not in store.sources.report(name)
            and not is_frozen(store, name)
        ):
            return f"the first sync of the source {name!r}"
    loss = store.outages.loss() if catalog.registry.boot_hooks else None
    if (
        loss
        and not loss.have_hooks_run
        and store.link.now() < loss.found_at + _HOOKS_HAVE * store.settings.lease
    ):
        return "the boot hooks, as Redis has lost its data"
    return None


class Audience:
    """Serves one question, about one agent or all. What it reads, it reads once."""

    def __init__(self, store: Store, catalog: Catalog, routine: str, entry: Entry, agent: str | None) -> None:
        self._store = store
        self._catalog = catalog
        self._routine = routine
        self._entry = entry
        self._agent = agent
        self._system = catalog.registry.system_of(routine) if entry.definition.fans_out else None
        self.is_supplied = bool(self._system and self._system.agents)
        self.has_then = bool(self._system and self._system.then)
        self._is_member: dict[str, bool] = {}
        self._joined: dict[str, Tenure] = {}
        self._joined_after = LAST_MOMENT

    def first(self, count: int) -> list[str]:
        """Return the first agents by id, of whom some may not be present."""
        if self._supplied is not None:
            return sorted(self._supplied)[:count]
        return self._store.agents.ids(limit=count)

    def at(
        self, slot: int, zones: Sequence[str] | None, *, has_joined: bool = True, through: str | None = None
    ) -> list[str] | None:
        """Return the present agents that a slot would have been for, or None if they cannot be had.

        With `has_joined`, only those that were there by then. It goes `through` the agents up to that one.
        """
        if self.is_unknown:
            return None
        agents = self._everyone if through is None else self._present_through(through)
        agents = self.there_at(slot, agents) if has_joined else agents
        if not zones:
            return agents
        fan_out: StoredJob = {"id": "", "kind": Kind.SYSTEM, "routine": self._routine, "slot": slot}
        fan_out.update({"zones": list(zones), "gen": self._entry.generation})
        if not has_joined:
            fan_out["trigger"] = Trigger.BACKFILL
        due = due_agents(self._store, fan_out, self._entry.definition.recurrence, agents)
        return [agent for agent, reason in due.items() if not reason]

    def is_known_at(self, slot: int) -> bool:
        """When each agent joined is lost with Redis's data, so `at` may then give some that came later."""
        return slot > self.lost_until

    def there_at(self, slot: int, agents: Iterable[str]) -> list[str]:
        """Leave out those that were off at a slot, or came after it, perhaps under a deleted one's id."""
        if slot < self._joined_after and not self.is_supplied:
            self._joined |= self._store.agents.joined_between(slot, self._joined_after)
            self._joined_after = slot
        return [agent for agent in agents if agent not in self._joined or self._joined[agent].covers(slot)]

    def former(self, agents: Iterable[str]) -> list[str]:
        """Return those that the application has since deleted or switched off."""
        if not (named := [agent for agent in agents if agent]) or self.is_unknown:
            return []
        if self._supplied is not None:
            return [agent for agent in named if agent not in self._supplied]
        unread = [agent for agent in named if agent not in self._is_member]
        present = self._store.agents.presence(unread)
        self._is_member.update((agent, agent in present) for agent in unread)
        return [agent for agent in named if not self._is_member[agent]]

    def barred(self, agents: Sequence[str]) -> dict[str, str]:
        """Return those that a fan-out would skip now, each as "paused" or "retired"."""
        present = {} if self.is_supplied else self._store.agents.presence(agents)
        pauses = self._store.listing.pauses([pause_scope(agent=agent) for agent in agents if agent])
        paused = {agent: "paused" for agent in agents if agent and pause_scope(agent=agent) in pauses}
        return paused | {agent: RETIRED for agent, is_there in present.items() if not is_there}

    def _present_through(self, last: str) -> list[str]:
        if self._supplied is not None:
            return [agent for agent in self._supplied if agent <= last]
        agents = self._store.agents
        return list(agents.presence(agents.ids(limit=agents.count_through(last))))

    @cached_property
    def loss(self) -> Loss | None:
        return self._store.outages.loss()

    @property
    def lost_until(self) -> int:
        return self.loss.used_until if self.loss else 0

    @cached_property
    def is_unknown(self) -> bool:
        if self.is_supplied:
            return self._supplied is None
        return awaited_agents(self._store, self._catalog) is not None

    @cached_property
    def _supplied(self) -> set[str] | None:
        try:
            return supplied_agents(self._system)
        except Exception as error:  # It is the application's function.
            logger.warning("The agent source of %s failed: %s", self._routine, error_text(error))
            return None

    @cached_property
    def _everyone(self) -> list[str]:
        if self._supplied is not None:
            return [agent for agent in self._supplied if self._agent in (None, agent)]
        agents = self._store.agents
        pages = [[self._agent]] if self._agent else agents.pages(None, _PAGE)
        found = [agent for page in pages for agent in agents.presence(page)]
        self._is_member.update(dict.fromkeys(found, True))
        return found
