"""Why a slot has no job, in plain words."""

from collections.abc import Mapping
from shlex import quote
from typing import Any

from routines.diagnostics.job_stories import NOTHING, Story, allow_advice, story_of_job
from routines.diagnostics.store_checks import RECONCILE
from routines.diagnostics.survey import START_BEAT, Survey
from routines.model import names
from routines.model.records import Routine
from routines.model.states import ENDED
from routines.model.words import clock, counted, span
from routines.schedule.values import moment, to_datetime


def story_of_skip(survey: Survey, routine: Routine, skip: Mapping[str, Any], slot: int) -> Story:
    reason, detail = skip["reason"], skip.get("detail")
    stretch = (f"The same holds for {_stretch(skip)}.",) if skip["slots"] > 1 else ()
    time = f"{to_datetime(slot).isoformat(timespec='milliseconds').removesuffix('+00:00')}Z"
    backfill = f"To run it now: `routines backfill {quote(routine.id)} --from {time} --to {time}`."
    if reason in ("overlap", "deferred"):
        return _in_the_way(survey, reason, str(detail), stretch)
    if reason == "paused":
        if routine.pause and routine.pause.since <= to_datetime(slot + survey.grace):
            return standing_story(routine, prefix="It was skipped. ")._replace(details=stretch)
        note = f" (note: {detail})" if detail else ""
        return Story("paused", f"It was skipped during a pause{note}, since lifted.", backfill, stretch)
    if reason == "inactive":
        advice = standing_story(routine).advice if routine.status == "inactive" else backfill
        return Story("inactive", f"It was skipped, as its agent {detail!r} was not active.", advice, stretch)
    if reason == "denied":
        return Story(
            "denied", f"It was denied: routines may not run {detail!r}.", allow_advice(str(detail)), stretch
        )
    advice = f'{backfill} With missed="all", a beat that returns catches up by itself.'
    return Story("missed", "It was missed while no beat ran.", advice, stretch)


def story_of_due_slot(survey: Survey, routine: Routine, timer: int) -> Story:
    """The timer is due, and no beat has claimed it."""
    if routine.status in ("paused", "inactive"):
        return standing_story(routine, prefix="It will be skipped. ")
    since = f"Its timer has been due for {span(survey.now - timer)}"
    if not survey.beats:
        policy = routine.timing.get("missed", "latest")
        outlook = {"latest": "runs the latest slot", "all": "catches up", "skip": "waits for the next slot"}
        detail = f"A beat that returns {outlook[policy]} (missed={policy!r})."
        return Story("overdue", f"{since}, and no beat is ticking.", START_BEAT, (detail,))
    if routine.kind == "task" and not survey.catalog.is_allowed(routine.task):
        return Story(
            "denied", f"{since}, but routines may not run {routine.task!r}.", allow_advice(routine.task)
        )
    if routine.id.startswith((names.SYSTEM, names.BEAT)) and survey.now - timer > survey.grace:
        advice = "Start a beat with the code that declares it, and read the beats' logs."
        return Story("overdue", f"{since}, and no beat has claimed it.", advice)
    return Story(
        "overdue", f"{since}; the beats have not reached it yet.", "Wait. If it lasts, read the beats' logs."
    )


def standing_story(routine: Routine, prefix: str = "") -> Story:
    """Describe the routine as it is now."""
    status: str
    status, pause, advice = routine.status, routine.pause, NOTHING
    if status == "paused" and pause:
        subject, target = {
            "all": ("Everything", "--all"),
            "agent": (f"Its agent {routine.agent!r}", f"--agent {quote(str(routine.agent))}"),
            "routine": ("The routine", quote(routine.id)),
        }[pause.scope]
        by, note = f" by {pause.by}" if pause.by else "", f": {pause.note}" if pause.note else "."
        summary = f"{subject} has been paused since {clock(moment('since', pause.since))}{by}{note}"
        advice = f"When it should run again: `routines resume {target}`."
    elif status == "inactive":
        summary = f"Its agent {routine.agent!r} is not active."
        advice = f"To activate it: `routines agents save {quote(str(routine.agent))} --active`."
    elif status == "invalid":
        summary, advice = f"The routine is invalid: {routine.problem}.", f"Check all timers: {RECONCILE}"
    elif status == "disabled":
        summary, advice = "The routine is disabled.", "Set `enabled` to true where it is declared."
    elif status in ("manual", "finished"):
        summary = "It has no schedule." if status == "manual" else "Its schedule has no more slots."
        advice = f"To run it now: `routines run {quote(routine.id)}`."
    else:
        status = "upcoming"
        summary = f"Its next run is at {clock(moment('next', routine.next_run))}." if routine.next_run else ""
    return Story(status, (prefix + summary).strip(), advice)


def earlier_skip(skip: Mapping[str, Any]) -> str:
    return f"Before it, {_stretch(skip)} made no job ({skip['reason']})."


def _stretch(skip: Mapping[str, Any]) -> str:
    last = f" to {clock(skip['last'])}" if skip["slots"] > 1 else ""
    return f"{counted(skip['slots'], 'slot')} from {clock(skip['first'])}{last}"


def _in_the_way(survey: Survey, reason: str, job_id: str, stretch: tuple[str, ...]) -> Story:
    summary = (
        f"It was skipped, as the job {job_id} {'had not ended' if reason == 'overlap' else 'was deferred'}."
    )
    advice = 'If runs often outlast the interval, lengthen it, or set overlap="buffer" or "allow".'
    for job in survey.store.history.read([job_id]):
        other = story_of_job(survey, job)
        details = (*stretch, f"That job, for the slot {clock(job['slot'])}: {other.summary}")
        return Story(reason, summary, advice if job["state"] in ENDED else other.advice, details, job)
    return Story(reason, summary, advice, stretch)
