"""Which agents a fan-out is for."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from routines.definitions.accounts import ALL
from routines.definitions.ledger import Ledger
from routines.definitions.local_slots import due_agents
from routines.definitions.owed_agents import PAGE, candidates, goes_by_its_slot, latecomers
from routines.model.batches import batched
from routines.model.entry import Definition, Entry
from routines.model.names import SWITCHED_OFF
from routines.model.states import Trigger
from routines.worker.attempt import Attempt


class FanOutAgents:
    """Making one raises if the records cannot tell. Going through `due` fills `listed` and `retired`."""

    def __init__(self, attempt: Attempt, definition: Definition, supplied: set[str] | None) -> None:
        self._attempt = attempt
        self._store = attempt.store
        self._record = record = attempt.record
        self._definition = definition
        self.supplied = supplied
        self.listed: list[str] = []
        self.retired: list[str] = []
        self._is_retry = "retry_of" in record and "makes_up" not in record
        self._pages = self._candidates()
        self._excluded = attempt.with_retries(self._already_accounted_for)

    @property
    def has_excluded(self) -> bool:
        return bool(self._excluded)

    def owe_then(self) -> bool:
        """Whether the slot's agents have been served one by one, so that only its `then` function is left."""
        if not self.has_excluded:
            return False
        account = self._attempt.with_retries(self._ledger.account, self._record["slot"], but=self._attempt.id)
        return bool(account and account.then)

    def due(self) -> Iterator[tuple[str, str | None]]:
        """Yield each agent with any reason to skip it."""
        for page in self._pages:
            agents = [agent for agent in page if agent not in self._excluded]
            for agent, reason in self._attempt.with_retries(self._sift, agents).items():
                self.listed.append(agent)
                yield agent, reason

    def _sift(self, agents: list[str]) -> dict[str, str | None]:
        if self._is_retry:  # The script says why it bars any.
            return dict.fromkeys(agents)
        stored, record = self._store.agents, self._record
        present = stored.presence(agents) if self.supplied is None else dict.fromkeys(agents, True)
        due: dict[str, str | None] = dict.fromkeys(present)
        if "makes_up" not in record:
            off = [agent for agent in agents if agent not in present] if goes_by_its_slot(record) else []
            owed = [*present, *stored.left_since(record["slot"], off)]
            due = due_agents(self._store, record, self._definition.recurrence, owed)
        retired = {agent for agent, is_there in present.items() if not is_there}
        self.retired += [agent for agent, reason in due.items() if agent in retired and not reason]
        # One that has been switched off gets a child, which tells that it is owed the slot if it comes back.
        return {
            agent: due[agent] or (None if agent in present else SWITCHED_OFF)
            for agent in agents
            if agent in due and agent not in retired
        }

    def _candidates(self) -> Iterable[list[str]]:
        record, after = self._record, self._record.get("cursor")
        if "makes_up" in record:
            agents = self._attempt.with_retries(self._left_out)
        elif self._is_retry:
            agents = candidates(self._store, record["retry_of"], self.supplied)
        elif self.supplied is None:
            stored, zones = self._store.agents, record.get("zones")
            # Agents with no zone are in no index, so a slot of the schedule's own zone looks at every agent.
            if not zones or self._definition.recurrence.zone in zones:
                return stored.pages(after, PAGE)
            return batched(stored.ever_in(zones, after), PAGE)
        else:
            agents = sorted(self.supplied)
        return batched((agent for agent in agents if after is None or agent > after), PAGE)

    def _left_out(self) -> list[str]:
        account = self._ledger.account(self._record["slot"], but=self._attempt.id)
        return sorted(
            agent
            for agent, debt in (account.debts if account else {}).items()
            if agent and not debt.is_under_way and self._record["makes_up"] in (ALL, debt.reason)
        )

    def _already_accounted_for(self) -> set[str]:
        """Return the agents that another job of the slot has, and those that came after it."""
        record, slot = self._record, self._record["slot"]
        if "makes_up" in record or record.get("trigger") == Trigger.MANUAL:
            return set()
        agents = self._ledger.taken(slot, but=self._attempt.id)
        return agents if self.supplied is not None else agents | latecomers(self._store, record)

    @cached_property
    def _ledger(self) -> Ledger:
        store, record = self._store, self._record
        entry = store.timers.entry(record["routine"]) or Entry(record["gen"], 0, self._definition)
        # Only what a person has asked for may wait for the archive.
        is_asked = record.get("trigger") == Trigger.BACKFILL and record.get("makes_up", ALL) == ALL
        records = store.records if is_asked else store.history
        return Ledger(store, self._attempt.catalog, records, record["routine"], entry)
