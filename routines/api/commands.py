"""Changing routines: registering, pausing, running and repairing them."""

import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from hashlib import blake2b
from typing import Any, Unpack

from routines.api.backfilling import Backfiller
from routines.api.launching import NO_ROOM, new_job, overlap_of, routed, runnable_entry, send
from routines.api.waiving import plan_waiver, waive
from routines.definitions.catalog import Catalog
from routines.definitions.declarations import declare_each, routine_declaration
from routines.definitions.describe import no_such_agent, no_such_routine
from routines.definitions.ledger import check_agent_of
from routines.definitions.limits import declared_limit, set_numbers
from routines.definitions.owed_agents import is_gone, supplied_agents
from routines.definitions.owners import delete_routine
from routines.definitions.pausing import set_pause
from routines.definitions.planner import Outcome, Planner
from routines.definitions.reconcile import Coverage, Reconciler
from routines.definitions.requests import first_checkpoint, is_task_group, keyed_id
from routines.definitions.saving import save_all
from routines.definitions.source_findings import source_findings
from routines.errors import Conflict, InvalidInput, NotFound
from routines.model import names
from routines.model.checks import check_id, check_text, error_text
from routines.model.plans import read_numbers
from routines.model.records import Backfill
from routines.model.specs import Id, RoutineSpec
from routines.model.states import Trigger
from routines.publish.sender import Sender
from routines.schedule.timing import Timing
from routines.schedule.values import Duration, Moment, duration
from routines.store import Store
from routines.store.history import change_record


class Commands:
    store: Store
    catalog: Catalog
    planner: Planner
    sender: Sender

    def register(
        self,
        id: Id,
        task: Any,
        *,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: Mapping[str, Any] | None = None,
        queue: str | None = None,
        priority: int | None = None,
        agent: Id | None = None,
        label: str | None = None,
        enabled: bool = True,
        **timing: Unpack[Timing],
    ) -> Outcome:
        """Schedule an allowed Celery task. Its timer moves only if the recurrence has changed.

        `task` is a task or its name, called with `args`, `kwargs` and the `apply_async` `options`. `agent`
        owns it, and `timing` is as in `Timing`. Raises `NotAllowed` unless the task was given to `allow`,
        and `Conflict` if a source owns the routine and gives it otherwise.
        """
        spec = {"id": id, "task": task, "args": args, "kwargs": kwargs, "options": options, "queue": queue}
        spec.update(priority=priority, agent=agent, label=label, enabled=enabled, **timing)
        declarations = [routine_declaration(self.catalog, spec)]
        return save_all(self.store, self.planner, declarations)[0]

    def register_many(self, routines: Iterable[RoutineSpec]) -> list[Outcome]:
        """Register dicts of `register`'s arguments. If one is bad, none is stored.

        Returns an outcome for each, and raises as `register` does.
        """
        declarations = declare_each("routine", routines, partial(routine_declaration, self.catalog))
        return save_all(self.store, self.planner, declarations)

    def unregister(self, id: str) -> bool:
        """Remove a registered routine, and return whether it existed. Its queued jobs are refused.

        Raises `InvalidInput` for the id of a flow, or of a routine that code declares, and `Conflict` for
        one that a source owns.
        """
        id = check_id("id", id)
        if id.startswith(names.RESERVED_PREFIXES):
            raise InvalidInput(f"id: {id!r} belongs to a flow or to code; delete it there, or pause it")
        return delete_routine(self.store, id)

    def pause(self, id: str, note: str | None = None) -> bool:
        """Skip the routine's slots until it is resumed. Return whether anything changed.

        `note` is shown with the pause. Raises `NotFound` if there is no such routine.
        """
        return set_pause(self.store, routine=self._existing(id), paused=True, note=note)

    def resume(self, id: str) -> bool:
        """Lift the routine's own pause, and return whether it had one. Raises `NotFound` if there is no such
        routine.
        """
        return set_pause(self.store, routine=self._existing(id), paused=False)

    def pause_all(self, note: str | None = None) -> bool:
        """Skip every routine's slots, and hold backlogs, until `resume_all`.

        `note` is shown with the pause. Returns whether anything changed.
        """
        return set_pause(self.store, paused=True, note=note)

    def resume_all(self) -> bool:
        """Lift `pause_all`. Routines and agents that were paused by name stay so."""
        return set_pause(self.store, paused=False)

    def set_limit(self, name: str, *, running: int | None = None, rate: str | None = None) -> bool:
        """Give a limit numbers that outrank the code's, and return whether anything changed.

        `running` and `rate` replace what was set before, and one that is left out is the code's. With
        neither, the limit is as its code has it, and any hold by `RetryAfter` is lifted. Raises
        `InvalidInput` for an unknown limit or a bad number.
        """
        is_reset = running is None and rate is None
        if not (
            is_reset and check_text("name", name) in self.store.limits.numbers()
        ):  # Its code may be gone.
            declared_limit(self.catalog, "name", name)
        numbers = None if is_reset else read_numbers({"running": running, "rate": rate})
        return set_numbers(self.store, name, numbers)

    def run(
        self,
        id: str,
        *,
        agent: Id | None = None,
        items: Sequence[Any] | None = None,
        key: str | None = None,
        debounce: Duration = 0,
    ) -> str:
        """Start a job now, paused or not, and return its id. The timer is left alone.

        With `agent`, a per-agent schedule runs for that agent alone. `items` go to a flow's first step. A
        request with the `key` of an earlier one returns that one's job, and so does one within `debounce` of
        the same request. Raises `NotFound` for an unknown routine or agent, `NotAllowed` if its task is no
        longer allowed, and `Conflict` if it is damaged.
        """
        window = duration("debounce", debounce)
        if (id := check_id("id", id)) == names.RETENTION:
            list(self.store.retention.trim())
            return str(uuid.uuid4())  # It is done, and has no record.
        entry = runnable_entry(self.store, self.catalog, self.planner, id)
        if agent is not None and not entry.definition.fans_out:
            raise InvalidInput(f"agent: {id!r} is not a per-agent system schedule")
        job = new_job(id, entry, Trigger.MANUAL, agent=None if agent is None else self._agent_of(id, agent))
        if key == "":
            raise InvalidInput("key: must not be empty")
        if key is not None:
            job["id"] = keyed_id(self.store.namespace, id, job.get("agent"), check_text("key", key, 200))
        progress = None if items is None else first_checkpoint(id, items)
        if progress:
            job["items"] = blake2b(progress.encode(), digest_size=8).hexdigest()
        answer = self.store.launches.run(
            routed(self.catalog, entry, job),
            overlap=overlap_of(entry, job),
            debounce=window if key is None else 0,
            progress=progress,
            change=change_record("run", id, job["id"]),
        )
        if "refusal" in answer:
            raise Conflict(f"items: {NO_ROOM}")
        if "ready" in answer:
            send(self.store, self.catalog, self.sender, entry, [answer["ready"]])
        return answer["id"]

    def backfill(
        self,
        id: str,
        start: Moment,
        end: Moment | None = None,
        *,
        agent: Id | None = None,
        dry_run: bool = False,
        force: bool = False,
    ) -> Backfill:
        """Run the past slots from `start` to `end` that have not run, oldest first.

        A per-agent schedule runs for just the agents that `missing` lists, or for `agent` alone. Slots that
        are waived, or too old for the records to tell, are left out unless `force`. So are such a schedule's
        slots that no agent is owed, as from before it existed: `force` runs those for every agent.
        `end` is now unless given, and `dry_run` starts nothing. Raises as `run` does, and `InvalidInput` if
        the range holds too many slots.
        """
        id = check_id("id", id)
        entry = runnable_entry(self.store, self.catalog, self.planner, id)
        agent = None if agent is None else self._agent_of(id, agent)
        check_agent_of(id, entry, agent)
        backfiller = Backfiller(self.store, self.catalog, self.sender, id, entry, agent, force=force)
        return backfiller.run(start, end, dry_run=dry_run)

    def waive(self, id: str, slot: Moment | None = None, *, note: str, through: Moment | None = None) -> int:
        """Accept that a slot stays unserved, or with no `slot` all past their deadline and not under way.

        They no longer fail health, and `missing` leaves them out. `note` says why. `through` is the last slot
        to waive, which a routine with no deadline needs. Returns how many there were. Raises `NotFound` for
        an unknown routine, and `Conflict` if it owes nothing there.
        """
        plan = plan_waiver(self.store, self.catalog, check_id("id", id), slot, through)
        waive(self.store, self.catalog, plan, note)
        return len(plan.slots)

    def reconcile(self, *, apply: bool = False, progress: Callable[[int], object] | None = None) -> Coverage:
        """Audit every routine's timer against its declaration, and the store against each source.

        With `apply`, repair what is found.

        `progress` is called with the number of routines in each page that has been checked.
        """
        # First, as a source can restore a routine that is damaged beyond any other repair.
        total = Coverage(findings=list(source_findings(self.store, self.catalog, apply=apply)))
        reported = {finding.routine for finding in total.findings}
        code = self.catalog.code_declarations()
        reconciler = Reconciler(self.store, self.catalog, self.planner, code, apply=apply, unattended=False)
        for page in reconciler.pages(but=reported):
            total.covered += page.covered
            total.findings += page.findings
            if progress:
                progress(page.covered + len(page.findings))
        if apply:
            self.store.upkeep.forget_damage()
            if repaired := sum(finding.repaired for finding in total.findings):
                self.store.history.note_change("reconcile", f"{repaired} routines")
        return total

    def _agent_of(self, id: str, agent: Id) -> str:
        agent = check_id("agent", agent)
        system = self.catalog.registry.system_of(id)
        if system and not system.agents and not self.store.agents.read([agent])[0]:
            raise NotFound(f"agent: {no_such_agent(self.store, agent)}")
        try:
            supplied = supplied_agents(system)
        except Exception as error:
            raise Conflict(f"id: the agent source failed: {error_text(error)}") from error
        if is_gone(agent, supplied):
            raise NotFound(f"agent: the `agents=` function of {id!r} does not give {agent!r}")
        return agent

    def _existing(self, id: str) -> str:
        id = check_id("id", id)
        if is_task_group(self.store, self.catalog, id):
            return id
        if self.store.timers.read([id])[0].entry is None and id not in self.catalog.code_declarations():
            raise no_such_routine(self.store, id)
        return id
