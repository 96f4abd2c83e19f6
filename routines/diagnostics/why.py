"""Finds the slot that a question is about, and the record that accounts for it."""

from routines.definitions.catalog import Catalog
from routines.definitions.describe import describe, no_such_routine
from routines.definitions.known_agents import check_heard_of
from routines.definitions.ledger import Ledger, check_agent_of
from routines.definitions.skips import read_skips
from routines.diagnostics.enqueued_stories import story_without_routine
from routines.diagnostics.job_stories import NOTHING, Story, story_of_job
from routines.diagnostics.owed_stories import standing_of_agent, story_of_agent, with_debts
from routines.diagnostics.slot_stories import (
    Subject,
    backfill_command,
    earlier_skip,
    pause_sentence,
    standing_story,
    story_after_end,
    story_after_last_run,
    story_of_due_slot,
    story_of_run,
    story_of_skip,
)
from routines.diagnostics.store_checks import RECONCILE
from routines.diagnostics.survey import START_BEAT, START_WORKER, Survey
from routines.errors import ArchiveUnavailable
from routines.model.entry import entry_or_none
from routines.model.limits import DEGRADED_AT
from routines.model.records import Explanation, JobRecord, when
from routines.model.states import UNFINISHED, State, Trigger
from routines.model.words import clock, some
from routines.schedule.local import LocalRecurrence, next_slot
from routines.schedule.values import Moment, moment
from routines.store import Store
from routines.store.link import StoreFull
from routines.store.timers import Stored

_Found = tuple[int | None, Story]
_CLAIM_TIME = 2000  # A timer that is due for less than this is about to be claimed.
_JOBS_SEARCHED = 50
_UNSCHEDULED = (Trigger.MANUAL, Trigger.ENQUEUE, Trigger.UNKNOWN)
_FORGOTTEN = Story(
    "unknown",
    "Retention has deleted the records of that time.",
    "To keep records for longer, raise `routines_keep_jobs` and `routines_keep_jobs_for`.",
)


def explain(
    store: Store, catalog: Catalog, id: str, at: Moment | None, agent: str | None, *, is_brief: bool = False
) -> Explanation:
    """If it `is_brief`, it does not count the agents of a slot that owes many."""
    try:
        slot, story = _find_in_any(Survey(store, catalog), id, at, agent, is_brief)
    except StoreFull as error:
        advice = "Raise its `maxmemory`, then ask again. Beats and workers resume by themselves."
        slot, story = None, Story("full", "No routine runs while Redis is full.", advice, (str(error),))
    job = JobRecord.read(story.job) if story.job else None
    return Explanation(id, when(slot), story.verdict, story.summary, list(story.details), story.advice, job)


def _find_in_any(survey: Survey, id: str, at: Moment | None, agent: str | None, is_brief: bool) -> _Found:
    try:
        survey.records = survey.store.records
        return _find(survey, id, at, agent, is_brief)
    except ArchiveUnavailable as error:
        survey.records = survey.store.history
        slot, story = _find(survey, id, at, agent, is_brief)
        return slot, story._replace(details=(*story.details, f"Only Redis was read, as {error}."))


def _find(survey: Survey, id: str, at: Moment | None, agent: str | None, is_brief: bool) -> _Found:
    store, catalog = survey.store, survey.catalog
    (stored,) = store.timers.read([id])
    routine = next(iter(describe(store, [id], recent=1)), None)
    if routine is None:
        return story_without_routine(survey, id, at) or (
            None,
            _story_without_entry(store, catalog, id, stored),
        )
    entry = entry_or_none(stored.entry)
    (standing,) = store.listing.standings([(id, routine.agent or "")])
    subject = Subject(routine, entry, standing)
    if entry is None:
        return None, standing_story(survey, subject)
    asked = None if at is None else moment("at", at, entry.definition.recurrence.zone)
    recurrence, policy = entry.definition[:2]
    timer = next_slot(recurrence, stored.slot, policy.max_runs)
    check_agent_of(id, entry, agent)
    if agent:
        check_heard_of(store, catalog, agent)
    ledger = Ledger(store, catalog, survey.records, id, entry, agent, enough=int(is_brief))
    slot, story = _Search(survey, subject, ledger, timer).find(asked)
    if agent and entry.definition.fans_out and slot is not None and slot <= survey.now:
        slot, story = story_of_agent(survey, ledger, agent, slot, story)
    elif isinstance(recurrence, LocalRecurrence) and slot is not None:
        zones = (
            story.job.get("zones") if story.job and story.job["slot"] == slot else recurrence.zones_at(slot)
        )
        if zones:
            story = story._replace(details=(f"That slot is for the agents in {some(zones)}.", *story.details))
    if asked is None:
        story = _with_manual_run(survey, id, story)
    present = standing_story(survey, subject)
    if agent and entry.definition.fans_out and present.verdict == "upcoming":
        present = standing_of_agent(survey, ledger, agent) or present
    return slot, _with_present(survey, subject, present, with_debts(survey, ledger, agent, slot, story))


class _Search:
    def __init__(self, survey: Survey, subject: Subject, ledger: Ledger, timer: int | None) -> None:
        self._survey = survey
        self._subject = subject
        self._routine = subject.routine
        self._ledger = ledger
        self._entry = entry = ledger.entry
        self._policy = entry.definition.policy
        self._timer = timer
        self._history = survey.records

    def find(self, asked: int | None) -> _Found:
        now, end = self._survey.now, self._policy.end
        if asked is None and self._routine.status in ("invalid", "disabled"):
            return None, standing_story(self._survey, self._subject)
        # Times are shown to the second, so one that is typed back means any slot within that second.
        at = now if asked is None else asked + (0 if asked % 1000 else 999)
        slot, story = self._recorded(at)
        if asked is not None and (lost := self._lost(at, slot)):
            return lost
        grid = self._grid_slot(at)
        if end is not None and grid is not None and grid > end:
            if asked is not None and grid > (slot or 0):
                return None, story_after_end(end, self._grid_slot(end), now)
            grid = self._grid_slot(end)
        if grid is not None and grid > now:
            return self._future(grid)
        if self._timer is not None and self._timer <= min(at, now):
            due = max(grid or 0, self._timer)
            is_imminent = now - self._timer < _CLAIM_TIME and self._survey.beats
            is_backfilled = slot == due
            if not is_backfilled and (asked is not None or slot is None or not is_imminent):
                return due, story_of_due_slot(self._survey, self._subject, self._timer, due)
        elif asked is not None and grid is not None and grid > (slot or 0):
            return self._unrecorded(grid)
        return slot, story

    def _lost(self, at: int, recorded: int | None) -> _Found | None:
        """Account for a slot whose record went with Redis's data."""
        loss = self._survey.store.outages.loss()
        slot = self._entry.definition.recurrence.latest(at, self._entry.anchor)
        if not (loss and slot and (recorded or 0) < slot <= loss.used_until):
            return None
        summary = f"Redis lost its data, as was found at {clock(loss.found_at)}, and any record of that slot."
        command = backfill_command(self._routine.id, slot)
        return slot, Story("unknown", summary, f"If you know that it did not run: `{command} --force`.")

    def _grid_slot(self, at: int) -> int | None:
        """Return the present schedule's last slot up to `at`. It had none before its timer was made."""
        generation, anchor, definition = self._entry
        slot = definition.recurrence.latest(at, anchor)
        first = max(generation, anchor if definition.recurrence.every else 0)
        return slot if slot is not None and slot >= min(first, self._timer or first) else None

    def _recorded(self, at: int) -> _Found:
        """Return the latest slot up to `at` of which anything was recorded."""
        survey, subject, id = self._survey, self._subject, self._routine.id
        jobs = self._history.between(id, 0, at, limit=_JOBS_SEARCHED)
        grid = self._grid_slot(at)
        jobs += self._history.between(id, grid, grid, limit=1) if grid else []
        job = next((job for job in jobs if job.get("trigger") not in _UNSCHEDULED), None)
        skips = [skip for skip in read_skips(survey.store, id) if skip.first <= at]
        skip = max(skips, key=lambda skip: skip.last, default=None)
        (gist,) = self._history.forgotten([id])

        found: list[tuple[int, _Found]] = []
        if job:
            story = story_of_run(survey, subject, job)
            if skip and skip.last == self._grid_slot(job["slot"] - 1):
                story = story._replace(details=(*story.details, earlier_skip(skip)))
            found.append((job["slot"], (job["slot"], story)))
        if skip:
            slot = skip.slot_at(at) or (grid if skip.first >= self._entry.generation else None)
            found.append((slot or skip.first, (slot, story_of_skip(survey, subject, skip, slot))))
        if gist and gist[0] <= at:
            summary = f"Its job ended as {gist[1]}; retention has deleted the rest of its record."
            found.append((gist[0], (gist[0], Story("ran" if gist[1] == "succeeded" else gist[1], summary))))
        if found:
            return max(found, key=lambda pair: pair[0])[1]
        if gist:
            return grid, _FORGOTTEN
        if jobs:
            return jobs[0]["slot"], story_of_run(survey, subject, jobs[0])
        declared = f"Its present schedule dates from {clock(self._entry.generation)}."
        if at < survey.now and (
            at < self._entry.generation or self._routine.last_run or self._routine.paused
        ):
            return None, Story("unknown", "It had no slot by then.", details=(declared,))
        return None, standing_story(survey, subject, prefix="It has not run yet. ")._replace(
            details=(declared,)
        )

    def _future(self, slot: int) -> _Found:
        story = standing_story(self._survey, self._subject)
        if story.verdict == "finished":
            return None, story
        recurrence, most = self._entry.definition.recurrence, self._policy.max_runs
        if most and self._timer and isinstance(recurrence, LocalRecurrence):
            if not recurrence.remaining(self._timer, most).zones_at(slot):
                return None, story_after_last_run(most)
        elif most and story.verdict == "upcoming" and self._timer:
            first = self._grid_slot(self._survey.now) if self._timer <= self._survey.now else self._timer
            slots = recurrence.count(first or self._timer, slot)
            if self._subject.standing.runs + slots > most:
                return None, story_after_last_run(most)
        obstacle = "" if story.verdict == "upcoming" else f" {story.summary}"
        return slot, story._replace(summary=f"That slot is still to come.{obstacle}")

    def _unrecorded(self, slot: int) -> _Found:
        (gist,) = self._history.forgotten([self._routine.id])
        if gist and slot <= gist[0]:
            return slot, _FORGOTTEN
        if self._timer is None:
            story = standing_story(self._survey, self._subject)
            return None if story.verdict == "finished" else slot, story
        summary = "Nothing is recorded of that slot: the routine was disabled then, or the record is gone."
        advice = "`routines audit` lists changes, and `routines health` any loss of data."
        return slot, Story("unknown", summary, advice)


def _story_without_entry(store: Store, catalog: Catalog, id: str, stored: Stored) -> Story:
    if stored.flow or stored.score:
        return Story("invalid", "Its entry is gone from the store.", f"Check all timers: {RECONCILE}")
    if problem := catalog.beat_schedule[1].get(id):
        return Story("invalid", f"Beat leaves this entry out: {problem}", "Correct it in `beat_schedule`.")
    if id in catalog.code_declarations():
        return Story("undeclared", "It is in the code, but no beat has started with this code.", START_BEAT)
    raise no_such_routine(store, id)


def _with_manual_run(survey: Survey, id: str, story: Story) -> Story:
    """A manual run is no slot, but one that has not started is likely what the question is about."""
    for job in survey.store.history.between(id, 0, survey.now, limit=_JOBS_SEARCHED):
        is_waiting = job["state"] in UNFINISHED and job["state"] != State.RUNNING
        if (
            is_waiting
            and job.get("trigger") == Trigger.MANUAL
            and job["id"] != (story.job and story.job["id"])
        ):
            run = story_of_job(survey, job)
            details = (*story.details, f"A manual run has not ended. {run.summary}", *run.details)
            return story._replace(
                details=details, advice=run.advice if story.advice == NOTHING else story.advice
            )
    return story


def _with_present(survey: Survey, subject: Subject, present: Story, story: Story) -> Story:
    """Add what stands between the routine and its next run, which matters more than a slot that went well."""
    routine, details = subject.routine, [*story.details]
    for kind, streak in routine.streaks.items():
        if streak.count >= DEGRADED_AT:
            outcome = {"failed": "failed", "rejected": "were rejected", "empty": "had no items"}[kind]
            details.append(
                f"The last {streak.count:,} runs {outcome}, since {clock(moment('first', streak.first))}."
            )
    is_overdue = routine.next_run and moment("next", routine.next_run) <= survey.now
    if present.verdict == "paused":
        sentences = (pause_sentence(subject, pause, routine.agent) for pause in subject.in_force)
        details += [sentence for sentence in sentences if sentence not in story.summary]
    elif present.summary not in story.summary and not is_overdue:
        details.append(present.summary)
    advice = present.advice if present.verdict in ("paused", "inactive", "invalid", "disabled") else NOTHING
    if routine.next_run and not survey.beats and story.advice != START_BEAT:
        details.append("No beat is ticking.")
        advice = START_BEAT
    elif routine.next_run and not survey.workers and story.advice == NOTHING:
        details.append("No worker is running.")
        advice = START_WORKER
    both = [text for text in dict.fromkeys((story.advice, advice)) if text != NOTHING]
    return story._replace(details=tuple(details), advice=" ".join(both) or NOTHING)
