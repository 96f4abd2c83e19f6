"""Finds the slot that a question is about, and the record that accounts for it."""

from routines.definitions.catalog import Catalog
from routines.definitions.describe import describe, no_such_routine
from routines.diagnostics.job_stories import NOTHING, Story, story_of_job
from routines.diagnostics.slot_stories import earlier_skip, standing_story, story_of_due_slot, story_of_skip
from routines.diagnostics.store_checks import RECONCILE
from routines.diagnostics.survey import START_BEAT, START_WORKER, Survey
from routines.model.entry import Entry, entry_or_none
from routines.model.limits import DEGRADED_AT
from routines.model.records import Explanation, JobRecord, Routine, when
from routines.model.words import clock
from routines.schedule.values import Moment, moment
from routines.store import Store
from routines.store.link import StoreFull
from routines.store.timers import Stored

_Found = tuple[int | None, Story]
_CLAIM_TIME = 2000  # A timer that is due for less than this is about to be claimed.
_JOBS_SEARCHED = 50
_UNSCHEDULED = ("manual", "unknown")


def explain(store: Store, catalog: Catalog, id: str, at: Moment | None) -> Explanation:
    try:
        slot, story = _find(store, catalog, id, at)
    except StoreFull as error:
        advice = "Raise its `maxmemory`, then ask again. Beats and workers resume by themselves."
        slot, story = None, Story("full", "No routine runs while Redis is full.", advice, (str(error),))
    job = JobRecord.read(story.job) if story.job else None
    return Explanation(id, when(slot), story.verdict, story.summary, list(story.details), story.advice, job)


def _find(store: Store, catalog: Catalog, id: str, at: Moment | None) -> _Found:
    survey = Survey(store, catalog)
    (stored,) = store.timers.read([id])
    routine = next(iter(describe(store, [id], recent=1)), None)
    entry = entry_or_none(stored.entry)
    slot: int | None = None
    if routine is None:
        story = _story_without_entry(store, catalog, id, stored)
    elif entry is None:
        story = standing_story(routine)
    else:
        asked = None if at is None else moment("at", at, entry.definition.recurrence.zone)
        slot, story = _Search(survey, routine, entry, stored.slot).find(asked)
        story = _with_present(survey, routine, story)
    return slot, story


class _Search:
    def __init__(self, survey: Survey, routine: Routine, entry: Entry, timer: int | None) -> None:
        self._survey = survey
        self._routine = routine
        self._entry = entry
        self._timer = timer
        self._history = survey.store.history

    def find(self, asked: int | None) -> _Found:
        now, status = self._survey.now, self._routine.status
        if asked is None and status in ("invalid", "disabled"):
            return None, standing_story(self._routine)
        # Times are shown to the second, so one that is typed back means any slot within that second.
        at = now if asked is None else asked + (0 if asked % 1000 else 999)
        grid = self._grid_slot(at)
        if grid is not None and grid > now:
            return grid, self._future()
        slot, story = self._recorded(at, grid)
        if self._timer is not None and self._timer <= min(at, now):
            is_imminent = now - self._timer < _CLAIM_TIME and self._survey.beats
            if asked is not None or slot is None or not is_imminent:
                return max(grid or 0, self._timer), story_of_due_slot(
                    self._survey, self._routine, self._timer
                )
        elif asked is not None and grid is not None and grid >= self._entry.generation and grid > (slot or 0):
            return grid, self._unrecorded(grid)
        return slot, story

    def _grid_slot(self, at: int) -> int | None:
        return self._entry.definition.recurrence.latest(at, self._entry.anchor)

    def _recorded(self, at: int, grid: int | None) -> _Found:
        """Return the latest slot up to `at` of which anything was recorded."""
        survey, id = self._survey, self._routine.id
        jobs = self._history.between(id, 0, at, limit=_JOBS_SEARCHED)
        jobs += self._history.between(id, grid, grid, limit=1) if grid else []
        job = next((job for job in jobs if job.get("trigger") not in _UNSCHEDULED), None)
        skips = [skip for skip in survey.store.listing.skips(id) if skip["first"] <= at]
        skip = max(skips, key=lambda skip: skip["last"], default=None)
        (gist,) = self._history.forgotten([id])

        found: list[tuple[int, Story]] = []
        if job:
            story = story_of_job(survey, job)
            if skip and skip["last"] == self._grid_slot(job["slot"] - 1):
                story = story._replace(details=(*story.details, earlier_skip(skip)))
            found.append((job["slot"], story))
        if skip:
            slot = skip["last"] if skip["last"] <= at else max(grid or at, skip["first"])
            found.append((slot, story_of_skip(survey, self._routine, skip, slot)))
        if gist and gist[0] <= at:
            summary = f"Its job ended as {gist[1]}; retention has deleted the rest of its record."
            found.append((gist[0], Story("ran" if gist[1] == "succeeded" else gist[1], summary)))
        if found:
            return max(found, key=lambda pair: pair[0])
        if jobs:
            return jobs[0]["slot"], story_of_job(survey, jobs[0])
        if gist:
            return grid, self._unrecorded(at)
        declared = f"Its present schedule dates from {clock(self._entry.generation)}."
        if at < min(survey.now, self._entry.generation):
            return None, Story("unknown", "It had no slot by then.", details=(declared,))
        return None, standing_story(self._routine, prefix="It has not run yet. ")._replace(
            details=(declared,)
        )

    def _future(self) -> Story:
        story = standing_story(self._routine)
        if story.verdict == "upcoming":
            return story._replace(summary="That slot is still to come.")
        return story._replace(summary=f"That slot is still to come. {story.summary}")

    def _unrecorded(self, slot: int) -> Story:
        (gist,) = self._history.forgotten([self._routine.id])
        if gist and slot <= gist[0]:
            advice = "To keep records for longer, raise `routines_keep_jobs` and `routines_keep_jobs_for`."
            return Story("unknown", "Retention has deleted the records of that time.", advice)
        if self._timer is None:
            return standing_story(self._routine)
        summary = "Nothing is recorded of that slot: the routine was disabled then, or the record is gone."
        return Story(
            "unknown", summary, "`routines audit` lists changes, and `routines health` any loss of data."
        )


def _story_without_entry(store: Store, catalog: Catalog, id: str, stored: Stored) -> Story:
    if stored.flow or stored.score:
        return Story("invalid", "Its entry is gone from the store.", f"Check all timers: {RECONCILE}")
    if problem := catalog.beat_schedule[1].get(id):
        return Story("invalid", f"Beat leaves this entry out: {problem}", "Correct it in `beat_schedule`.")
    if id in catalog.code_declarations():
        return Story("undeclared", "It is in the code, but no beat has started with this code.", START_BEAT)
    raise no_such_routine(store, id)


def _with_present(survey: Survey, routine: Routine, story: Story) -> Story:
    """Add what stands between the routine and its next run, which matters more than a slot that went well."""
    present = standing_story(routine)
    details = [*story.details]
    for kind, streak in routine.streaks.items():
        if streak.count >= DEGRADED_AT:
            outcome = {"failed": "failed", "rejected": "were rejected", "empty": "had no items"}[kind]
            details.append(
                f"The last {streak.count:,} runs {outcome}, since {clock(moment('first', streak.first))}."
            )
    is_overdue = routine.next_run and moment("next", routine.next_run) <= survey.now
    if present.summary not in story.summary and not is_overdue:
        details.append(present.summary)
    advice = present.advice if routine.status in ("paused", "inactive", "invalid", "disabled") else NOTHING
    if routine.next_run and not survey.beats and story.advice != START_BEAT:
        details.append("No beat is ticking.")
        advice = START_BEAT
    elif routine.next_run and not survey.workers and story.advice == NOTHING:
        details.append("No worker is running.")
        advice = START_WORKER
    both = [text for text in dict.fromkeys((story.advice, advice)) if text != NOTHING]
    return story._replace(details=tuple(details), advice=" ".join(both) or NOTHING)
