"""Lists the agents that a per-agent schedule's job is for. The store gives each a child as its turn comes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from routines.definitions.audience import awaited_agents
from routines.definitions.owed_agents import PAGE, is_gone, supplied_agents
from routines.definitions.registry import System
from routines.errors import ArchiveUnavailable, PermanentError
from routines.model.checks import error_text
from routines.model.entry import Definition
from routines.model.routes import Route
from routines.model.states import Kind, State, Trigger
from routines.model.stored_job import StoredJob
from routines.publish.routing import Routes
from routines.publish.sender import BrokerUnavailable, Outgoing, Sender
from routines.schedule.offset import stable_offset
from routines.signals import logger
from routines.store.fan_outs import Listed
from routines.worker.attempt import Attempt, Superseded
from routines.worker.fan_out_agents import FanOutAgents

_LONGEST_WAIT = 60_000

_TOO_MANY_AHEAD = {"skip": 1, "buffer": 2}  # By overlap policy.


def fan_out(attempt: Attempt, sender: Sender, system: System) -> None:
    if (definition := attempt.definition) is None:
        raise PermanentError(f"the stored entry of {attempt.job.routine} cannot be read")
    is_stored = not system.agents and attempt.record.get("trigger") != Trigger.MANUAL
    if is_stored and (awaited := attempt.with_retries(awaited_agents, attempt.store, attempt.catalog)):
        _wait(attempt, f"it waits for {awaited}")
        return
    try:
        agents = FanOutAgents(attempt, definition, supplied_agents(system))
    except ArchiveUnavailable as error:
        _wait(attempt, str(error))
        return
    except Exception as error:
        logger.exception("The agent source of %s failed", attempt.job.routine)
        attempt.note().keep_traceback(error)
        attempt.finish(State.REJECTED, reason=f"the agent source failed: {error_text(error)}")
        return
    listing = _Listing(attempt, definition, system, agents)
    retries_then = system.then and "retry_of" in attempt.record and "makes_up" not in attempt.record
    if listing.write() or agents.retired or "cursor" in attempt.record or retries_then or agents.owe_then():
        listing.finish(sender)
    elif "retry_of" in attempt.record and "makes_up" not in attempt.record:
        attempt.finish(State.SKIPPED, reason="no agent was left to retry")
    elif "makes_up" in attempt.record or agents.has_excluded:
        attempt.finish(State.SKIPPED, reason="no agent was left to serve")
    elif "zones" in attempt.record:
        attempt.finish(State.SKIPPED, reason="no active agent is in its zones")
    else:
        attempt.finish(State.REJECTED, reason="no active agent")


def _wait(attempt: Attempt, reason: str) -> None:
    waited = attempt.started - attempt.record["created"]
    delay = min(attempt.store.settings.lease // 10 + waited // 10, _LONGEST_WAIT)
    attempt.finish(State.WAITING, reason=reason, delay=delay, is_uncharged=True)


@dataclass
class _List:
    """The agents whose jobs go to one queue."""

    name: str
    route: Route
    rows: list[Listed] = field(default_factory=list)  # Those that are not in the store yet.
    pages: int = 0
    listed: int = 0
    overlapped: int = 0


class _Listing:
    """Its lists count only once all are whole, so an attempt that breaks off leaves nothing half done."""

    def __init__(
        self, attempt: Attempt, definition: Definition, system: System, agents: FanOutAgents
    ) -> None:
        self._attempt = attempt
        self._definition = definition
        self._agents = agents
        self._supplied = agents.supplied
        self._has_then = system.then is not None
        self._lists: dict[tuple[object, ...], _List] = {}
        self._still_waiting = 0  # Agents that overlap for certain, and so need not go to the store.
        record, overlap = attempt.record, definition.policy.overlap
        self._spread = 0 if "trigger" in record else system.spread
        # Otherwise each child waits for its agent's earlier one, or runs beside it.
        may_skip = overlap != "allow" and "trigger" not in record and "is_catching_up" not in record
        self._overlap = overlap if may_skip else None
        self._earlier = sorted(
            filter(self._is_in_the_way, attempt.store.fan_outs.unfinished()), key=lambda job: job["slot"]
        )

    def write(self) -> bool:
        """Return whether there was any agent."""
        routes, routine = Routes(self._attempt.catalog), self._attempt.job.routine
        for row in self._rows():
            route = routes.of(Kind.AGENT, routine, self._definition, row.agent)
            if not (each := self._lists.get(key := tuple(route.values()))):
                each = self._lists[key] = _List(f"{self._attempt.token}:{len(self._lists)}", route)
            each.rows.append(row)
            if len(each.rows) == PAGE:
                self._write_page(each)
        for each in self._lists.values():
            if each.rows:
                self._write_page(each)
        return bool(self._lists or self._still_waiting)

    def finish(self, sender: Sender) -> None:
        attempt, fan_outs = self._attempt, self._attempt.store.fan_outs
        rolls = self._save_rolls()
        for earlier in self._earlier if self._overlap == "replace" else ():
            list(fan_outs.make_children(earlier["id"], is_replaced=True))
        attempt.finish(
            State.FANNED,
            listed=sum(each.listed for each in self._lists.values()),
            overlapped=self._overlapped(),
            retired=len(self._agents.retired) or None,
            rolls=rolls or None,
            stored_agents=self._supplied is None or None,
            has_then=self._has_then or None,
        )
        with suppress(BrokerUnavailable):  # A beat does what is left undone.
            for made in fan_outs.make_children(attempt.id, sends=True):
                sender.send([Outgoing.of(job, self._definition) for job in made["ready"]])

    def _overlapped(self) -> int:
        return self._still_waiting + sum(each.overlapped for each in self._lists.values())

    def _save_rolls(self) -> dict[str, str]:
        """All that were listed are noted, and not just those that overlap, as that differs less by slot."""
        rolls = {"retired": self._agents.retired}
        # The next fan-out may replace what is left of this one.
        if self._definition.policy.overlap == "replace" or self._overlapped():
            rolls["listed"] = self._agents.listed
        save = self._attempt.store.rolls.save
        return {kind: self._attempt.with_retries(save, agents) for kind, agents in rolls.items() if agents}

    def _is_in_the_way(self, other: StoredJob) -> bool:
        record = self._attempt.record
        is_alike = other["routine"] == record["routine"] and other.get("zones") == record.get("zones")
        mends_the_past = other.get("trigger") in (Trigger.BACKFILL, Trigger.RETRY)
        return bool(self._overlap and is_alike) and (self._overlap == "replace" or not mends_the_past)

    def _rows(self) -> Iterable[Listed]:
        ahead = self._overdue_agents()
        rows = self._unless_still_waiting(ahead)
        if self._spread and self._overlap == "replace":  # Or each slot would drop the same last agents.
            places = {agent: place for place, agent in enumerate(ahead)}
            rows = (row._replace(delay=0) if row.ahead else row for row in rows)
            return sorted(rows, key=lambda row: (places.get(row.agent, len(places)), row.delay))
        if self._spread:
            return sorted(rows, key=lambda row: row.delay)
        # Going round from where the earlier ones have got to, all agents are served equally often.
        if last := next((job["last_served"] for job in self._earlier if "last_served" in job), None):
            return sorted(rows, key=lambda row: row.agent <= last)
        return rows

    def _unless_still_waiting(self, ahead: dict[str, int]) -> Iterator[Listed]:
        too_many = _TOO_MANY_AHEAD.get(self._overlap or "")
        for agent, reason in self._agents.due():
            if too_many and not reason and ahead.get(agent, 0) >= too_many:
                self._still_waiting += 1
            else:
                gone = is_gone(agent, self._supplied)
                yield Listed(agent, self._delay_of(agent), reason or False, ahead.get(agent, 0), gone)

    def _overdue_agents(self) -> dict[str, int]:
        """Count for each agent the earlier fan-outs that are late in making its child."""
        counts: dict[str, int] = defaultdict(int)
        for earlier in self._earlier:
            for agent in self._overdue_in(earlier):
                counts[agent] += 1
        return counts

    def _overdue_in(self, earlier: StoredJob) -> Iterator[str]:
        # One that has waited for less than its delay may well have run by the time of this slot's child.
        age = self._attempt.now() - earlier["started"]
        return (
            agent
            for agent, delay in self._attempt.store.fan_outs.agents_left(earlier["id"])
            if age >= 2 * delay or self._overlap == "replace"
        )

    def _delay_of(self, agent: str) -> int:
        return self._spread and stable_offset(f"{self._attempt.job.routine}\t{agent}", self._spread)

    def _write_page(self, each: _List) -> None:
        attempt, each.pages = self._attempt, each.pages + 1
        totals = attempt.with_retries(
            attempt.store.fan_outs.list_agents,
            attempt.id,
            attempt.token,
            list(map(tuple, each.rows)),
            name=each.name,
            number=each.pages,
            queue=each.route["queue"],
            rank=each.route.get("rank"),
            overlap=self._overlap,
            is_once=self._definition.recurrence.at is not None and "trigger" not in attempt.record,
            stored_agents=self._supplied is None,
        )
        if totals is None:
            raise Superseded
        (each.listed, each.overlapped), each.rows = totals, []
