"""One turn of a beat: claim the slots that are due, and send the jobs that are ready."""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from routines.definitions.catalog import Catalog
from routines.definitions.claims import plan_claim
from routines.errors import StoreUnavailable
from routines.model import names
from routines.model.checks import error_text
from routines.model.entry import DamagedEntry, Definition, Entry, entry_or_none, read_entry
from routines.model.states import Kind, State
from routines.publish.routing import Routes
from routines.publish.sender import BrokerUnavailable, Outgoing, Sender
from routines.schedule.policy import Policy
from routines.schedule.slots import Due, catch_up
from routines.signals import logger
from routines.store import Store
from routines.store.enqueued import definition_of
from routines.store.jobs import Ready, Sent
from routines.store.timers import Claim, slot_of

_TURN = 2500  # The most timers read at once.
_BATCH = 250  # The most claimed by one script.
_Claims = tuple[list[Claim], dict[str, Outgoing]]


class Dispatcher:
    """`mend` is given the ids of timers whose entry is missing or damaged."""

    def __init__(
        self, store: Store, catalog: Catalog, sender: Sender, mend: Callable[[list[str]], object]
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._sender = sender
        self._mend = mend
        self.own_code: Collection[str] = ()
        self.foreign_code: Sequence[str] = ()
        self.holds_local = False
        self.last_turns: dict[str | bool, int] = {}  # By the birth of the store that it found.
        self.broker_error: str | None = None
        self._broker_retry_at = 0.0
        # Due timers that are another beat's to claim stay at the front, and are looked at again each second.
        self._passed_over = 0
        self._rewind_at = 0.0

    def turn(self) -> float:
        """Do one batch, and return the seconds until there may be more."""
        began = time.monotonic()
        if began >= self._rewind_at:
            self._passed_over = 0
        can_send = began >= self._broker_retry_at
        due = self._store.timers.due(
            offset=self._passed_over, limit=_TURN, foreign=self.foreign_code, can_send=can_send
        )
        self.last_turns[due["epoch"]] = due["now"]
        passed_over = self._passed_over
        outgoing = self._ready_jobs(due["jobs"], due["job_entries"])
        self._dispatch(outgoing, self._batches(due["timers"], due["entries"], due["now"]))
        # Only a page full of others' timers puts the rewind off, or steady work would do so for ever.
        if not passed_over or self._passed_over - passed_over == _TURN:
            self._rewind_at = time.monotonic() + 1
        if len(due["entries"]) > self._passed_over - passed_over:
            return 0
        return max(float(due["wake"] - due["now"]) / 1000 - (time.monotonic() - began), 0)

    def _dispatch(self, outgoing: list[Outgoing], batches: Iterator[_Claims]) -> None:
        """Redis claims one batch while Python plans the next and publishes the last, on two cores."""
        batch, sent = next(batches, None), None

        def plan_and_publish() -> None:
            nonlocal batch, sent
            batch, sent = next(batches, None), self._publish(outgoing)

        while batch:
            rows, planned = batch
            claimed = self._store.timers.claim(rows, sent=sent, meanwhile=plan_and_publish)
            outgoing = [
                planned[job] if isinstance(job, str) else Outgoing.of(job, planned[job["id"]].definition)
                for job in claimed
            ]
        if sent:
            self._store.jobs.mark_sent(sent)
        if sent := self._publish(outgoing):
            self._store.jobs.mark_sent(sent)

    def _batches(self, timers: Sequence[str], texts: Sequence[str], now: int) -> Iterator[_Claims]:
        rows: list[Claim] = []
        planned: dict[str, Outgoing] = {}
        damaged = []
        routes = Routes(self._catalog)
        jobs = 0
        for position, text in enumerate(texts):
            id, score = timers[2 * position], timers[2 * position + 1]
            try:
                row = self._claim_row(id, score, read_entry(text or ""), now, planned, routes)
            except DamagedEntry:
                damaged.append(id)
                continue
            if row is None:
                self._passed_over += 1
            else:
                rows.append(row)
            if len(planned) >= _BATCH or len(rows) >= _BATCH:
                yield rows, planned
                jobs, rows, planned = jobs + len(planned), [], {}
                if jobs >= _TURN:  # One timer may bring many slots.
                    break
        if rows:
            yield rows, planned
        if damaged:
            self._mend(damaged)

    def _claim_row(
        self, id: str, score: str, entry: Entry, now: int, planned: dict[str, Outgoing], routes: Routes
    ) -> Claim | None:
        """Return None to leave the timer to another beat, or to a later turn."""
        _, anchor, definition = entry
        recurrence, policy, task, agent = definition[:4]
        is_code, slot = names.is_code(id), slot_of(score) or 0
        is_denied = not is_code and not self._catalog.is_allowed(task)
        if is_code and (id not in self.own_code or (self.holds_local and recurrence.is_local)):
            return None
        if is_denied:
            if now - slot < self._store.settings.target_wait:  # A beat with newer code may allow it.
                return None
            # The wait must not turn denied slots into missed ones.
            policy = Policy(end=policy.end, missed="all")

        due: Due
        if recurrence.custom:
            last_run = self._store.timers.last_polled_run(id, anchor)
            poll = partial(self._catalog.beat_schedule[0][id].poll, last_run, now)
            answer = self._catalog.callbacks.ask(f"The schedule of {id}", poll, key=(score, last_run))
            if not answer:
                return None
            is_due, ask_again = answer
            due = [slot] if is_due else [], None, policy.bound(ask_again)
        else:
            due = catch_up(recurrence, policy, anchor, slot, now)
        route = routes.of(names.kind_of(id), id, definition, agent)
        row = plan_claim(self._store.namespace, id, score, entry, due, route)
        if recurrence.custom and row["runs"]:
            row["polled"] = str(now)
        if is_denied:
            row["denied"] = task
        for job_id in map(str, row["runs"][1::2]):
            planned[job_id] = Outgoing(job_id, row["kind"], id, definition, agent or None)
        return row

    def _ready_jobs(self, jobs: Sequence[Ready], texts: Mapping[str, str]) -> list[Outgoing]:
        outgoing, refusals, moves, routes = [], [], [], Routes(self._catalog)
        calls = self._store.enqueued.calls(jobs)
        for job in jobs:
            id, kind, routine = job["id"], job["kind"], job["routine"]
            definition = definition_of(job, calls, entry_or_none(texts.get(routine)))
            if kind != Kind.PASS and (not definition or (kind == Kind.BEAT and routine not in self.own_code)):
                gone = (
                    "its arguments are gone" if kind == Kind.CALL else "the routine is no longer registered"
                )
                refusals.append((id, State.REFUSED, gone))
            elif (
                kind in (Kind.TASK, Kind.CALL)
                and definition
                and not self._catalog.is_allowed(definition.task)
            ):
                self._store.jobs.put_back([id], unknown=f"denied: {definition.task}")
            elif definition and (queue := _new_queue(routes, job, definition)):
                moves.append((id, job["queue"], queue))
            else:
                outgoing.append(Outgoing.of(job, definition, calls.get(id)))
        if refusals:
            self._store.jobs.mark_sent({"groups": [], "failures": refusals})
        if moves:
            self._store.waiting.reroute(moves)
        return outgoing

    def _publish(self, outgoing: list[Outgoing]) -> Sent | None:
        if time.monotonic() < self._broker_retry_at:
            return None
        outgoing = [job for job in outgoing if job.kind != Kind.BEAT or not self._send_if_lazy(job)]
        if not outgoing:
            return None
        try:
            sent = self._sender.publish(outgoing)
        except BrokerUnavailable as error:
            if self.broker_error is None:
                logger.error("Jobs will wait unsent: %s", error)
            self.broker_error = str(error)
            self._broker_retry_at = time.monotonic() + self._store.settings.heartbeat
            return None
        if self.broker_error:
            logger.warning("The broker is back")
        self.broker_error = None
        return sent

    def _send_if_lazy(self, job: Outgoing) -> bool:
        """Send an entry that has a `BeatLazyFunc` from beside the tick. Until then its job stays unsent."""
        entry = self._catalog.beat_schedule[0].get(job.routine)
        if not entry or not entry.is_lazy:
            return False

        def send() -> None:
            try:
                arguments = entry.arguments()
            except Exception as error:
                self._store.jobs.mark_sent(
                    {"groups": [], "failures": [(job.id, State.FAILED, error_text(error))]}
                )
                raise
            with suppress(BrokerUnavailable, StoreUnavailable):  # A later turn finds it unsent.
                self._sender.send([job._replace(arguments=arguments)])

        self._catalog.callbacks.submit(f"A lazy argument of {job.routine}", send, key=job.id)
        return True


def _new_queue(routes: Routes, job: Ready, definition: Definition) -> str | None:
    """Return the queue that a job's routine now has, if the job took its turn for another."""
    route = routes.of(job["kind"], job["routine"], definition, job.get("agent")) if "queue" in job else {}
    return route["queue"] if route and route["queue"] != job["queue"] else None
