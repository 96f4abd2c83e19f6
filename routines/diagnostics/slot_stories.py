"""Why a slot has no job, in plain words."""

from collections.abc import Sequence
from shlex import quote
from typing import NamedTuple

from routines.definitions.skips import Stretch
from routines.diagnostics.job_stories import NOTHING, Story, allow_advice, story_of_job
from routines.diagnostics.store_checks import RECONCILE
from routines.diagnostics.survey import START_BEAT, Survey
from routines.model import names
from routines.model.entry import Entry
from routines.model.limits import RESTORING_FOR
from routines.model.pauses import PauseSpan, pause_spans, read_spans
from routines.model.records import Routine
from routines.model.states import ENDED, Kind
from routines.model.stored_job import StoredJob
from routines.model.words import clock, counted, span
from routines.schedule.values import moment, to_datetime
from routines.store.listing import Standing


class Subject(NamedTuple):
    """The routine in question, as it is now."""

    routine: Routine
    entry: Entry | None
    standing: Standing

    @property
    def pauses(self) -> list[PauseSpan]:
        """Those in force, and the lifted ones that the store still has."""
        return pause_spans(self.standing.pauses)

    @property
    def in_force(self) -> list[PauseSpan]:
        return [pause for pause in self.pauses if pause.until is None]


def story_of_skip(survey: Survey, subject: Subject, skip: Stretch, slot: int | None) -> Story:
    reason, detail = skip.reason, skip.detail
    stretch = (f"The same holds for {_stretch(skip)}.",) if skip.slots > 1 else ()
    if reason in ("overlap", "deferred"):
        return _in_the_way(survey, reason, str(detail), stretch)
    if reason == "denied":
        return Story(
            "denied", f"It was denied: routines may not run {detail!r}.", allow_advice(str(detail)), stretch
        )
    make_up = _make_up(survey, subject, slot, is_owed=reason != "disabled")
    if reason == "inactive":
        return Story("inactive", f"It was skipped, as its agent {detail!r} was not active.", make_up, stretch)
    if reason == names.RETIRED:
        return Story(
            "inactive", f"It was skipped, as a source had retired its agent {detail!r}.", make_up, stretch
        )
    if reason == "disabled":
        return Story("disabled", "The routine was disabled then.", make_up, stretch)
    if reason == "paused":
        opening = "It was skipped."
        if not skip.pauses:  # A beat of 0.1.0 kept only the note.
            opening = "It was skipped during a pause" + (f" (note: {detail})." if detail else ".")
        elif skip.pauses[0].since > (slot or skip.first):
            opening = "It was skipped, as no beat had claimed it when a pause began."
        return Story("paused", _with_pauses(opening, subject, skip.pauses, skip.agent), make_up, stretch)
    timing = subject.routine.timing
    if timing.get("missed") != "all":
        make_up += ' With missed="all", a beat that returns catches up by itself.'
    else:
        make_up += " A beat that returns catches up only within `missed_limit` and `missed_window`."
    return Story(
        "missed", f"It was missed while {_outage_at(survey, subject, slot or skip.first)}.", make_up, stretch
    )


def _outage_at(survey: Survey, subject: Subject, slot: int) -> str:
    for first, last in survey.store.outages.all():
        if first <= slot <= last:
            return f"Redis could not be used, from {clock(first)} to {clock(last)}"
    loss = survey.store.outages.loss()
    if loss and loss.used_until < slot <= subject.routine.generation <= loss.found_at + RESTORING_FOR:
        return f"Redis had lost its data, which was found at {clock(loss.found_at)}"
    return "no beat ran"


def story_of_run(survey: Survey, subject: Subject, job: StoredJob) -> Story:
    """Tell of a slot's job, and of any pauses that hold it or ended it."""
    story = story_of_job(survey, job)
    is_held = story.verdict == "paused" and job["state"] not in ENDED
    pauses = subject.in_force if is_held else read_spans(job.get("pauses", ()))
    return story._replace(summary=_with_pauses(story.summary, subject, pauses, job.get("agent")))


def story_of_due_slot(survey: Survey, subject: Subject, timer: int, slot: int) -> Story:
    """The timer is due, and no beat has claimed it. `slot` is the one in question, which may be later."""
    routine = subject.routine
    is_once = subject.entry and subject.entry.definition.recurrence.at is not None
    if not is_once and (pauses := [pause for pause in subject.pauses if pause.covers(slot)]):
        summary = _with_pauses("It will be skipped.", subject, pauses, routine.agent)
        return Story("paused", summary, _make_up(survey, subject, slot))
    if routine.status == "inactive":
        return standing_story(survey, subject, prefix="It will be skipped. ")
    since = f"Its timer has been due for {span(survey.now - timer)}"
    if not survey.beats:
        policy = routine.timing.get("missed", "latest")
        outlook = {"latest": "runs the latest slot", "all": "catches up", "skip": "waits for the next slot"}
        detail = f"A beat that returns {outlook[policy]} (missed={policy!r})"
        detail += ", and its job waits until the pause is lifted." if routine.paused else "."
        return Story("overdue", f"{since}, and no beat is ticking.", START_BEAT, (detail,))
    if routine.kind == Kind.TASK and not survey.catalog.is_allowed(routine.task):
        return Story(
            "denied", f"{since}, but routines may not run {routine.task!r}.", allow_advice(routine.task)
        )
    if names.is_code(routine.id) and survey.now - timer > survey.grace:
        advice = "Start a beat with the code that declares it, and read the beats' logs."
        return Story("overdue", f"{since}, and no beat has claimed it.", advice)
    return Story(
        "overdue", f"{since}; the beats have not reached it yet.", "Wait. If it lasts, read the beats' logs."
    )


def story_after_end(end: int, last: int | None, now: int) -> Story:
    summary = f"It has no slot then, as its schedule {'ends' if now < end else 'ended'} at {clock(end)}."
    advice = "To run it for longer, move or remove `end` where it is declared."
    return Story("finished", summary, advice, (f"Its last slot is that of {clock(last)}.",) if last else ())


def story_after_last_run(max_runs: int) -> Story:
    summary = f"It will have made its {counted(max_runs, 'run')} before then, unless slots are skipped."
    return Story(
        "finished", summary, "To run it for longer, raise or remove `max_runs` where it is declared."
    )


def standing_story(survey: Survey, subject: Subject, prefix: str = "") -> Story:
    """Describe the routine as it is now."""
    routine = subject.routine
    status: str = routine.status
    advice = NOTHING
    if status == "paused" and routine.timer is None:  # To resume it would start nothing.
        status = "manual" if routine.schedule == "manual" else "finished"
    if status == "paused":
        targets = {"all": "--all", "agent": f"--agent {quote(str(routine.agent))}"}
        scopes = dict.fromkeys(pause.scope for pause in subject.in_force)
        commands = (f"`routines resume {targets.get(scope, quote(routine.id))}`" for scope in scopes)
        summary = _with_pauses("", subject, subject.in_force, routine.agent)
        advice = f"When it should run again: {' and '.join(commands)}."
        if not subject.standing.is_agent_active:
            advice += f" {activation(survey, str(routine.agent))}"
    elif status == "inactive":
        summary = f"Its agent {routine.agent!r} is not active."
        advice = activation(survey, str(routine.agent))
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


def pause_sentence(subject: Subject, pause: PauseSpan, agent: str | None) -> str:
    """Say who paused what, and when. A skip's copy of a pause may be older than its lifting."""
    owner = "Its agent" if agent == subject.routine.agent else "Its former agent"
    what = {"all": "Everything", "agent": f"{owner} {agent!r}"}.get(pause.scope, "The routine")
    by, note = f" by {pause.by}" if pause.by else "", f": “{pause.note}”" if pause.note else ""
    latest = next(filter(pause.is_same, subject.pauses), None)
    if latest and latest.until is None:
        return f"{what} has been paused since {clock(pause.since)}{by}{note}."
    if until := (latest or pause).until:
        return f"{what} was paused from {clock(pause.since)} to {clock(until)}{by}{note}."
    return f"{what} was paused at {clock(pause.since)}{by}{note}, and that pause no longer applies."


def earlier_skip(skip: Stretch) -> str:
    return f"Before it, {_stretch(skip)} made no job ({skip.reason})."


def backfill_command(id: str, slot: int) -> str:
    time = f"{to_datetime(slot).isoformat(timespec='milliseconds').removesuffix('+00:00')}Z"
    return f"routines backfill {quote(id)} --from {time} --to {time}"


def activation(survey: Survey, agent: str) -> str:
    sources = survey.store.sources
    if retired_at := sources.retired_at(agent, "agents"):
        return f"Its agent was retired at {clock(retired_at)}, and is back once its source yields it again."
    owner = sources.owners("agents", [agent]).get(agent)
    if owner and owner.given.startswith("1"):  # The source gives `active`.
        return f"Activate its agent in {owner.edit_at}."
    return f"To activate its agent: `routines agents save {quote(agent)} --active`."


def _with_pauses(opening: str, subject: Subject, pauses: Sequence[PauseSpan], agent: str | None) -> str:
    return " ".join([opening, *(pause_sentence(subject, pause, agent) for pause in pauses)])


def _make_up(survey: Survey, subject: Subject, slot: int | None, *, is_owed: bool = True) -> str:
    """Advise on running a past slot. A backfill knows only the slots of the present schedule."""
    id, entry = subject.routine.id, subject.entry
    if slot is not None and entry:
        recurrence, policy = entry.definition[:2]
        if recurrence.latest(slot, entry.anchor) == slot and slot <= (policy.end or slot):
            (gist,) = survey.records.forgotten([id])
            is_left_out = (gist and slot <= gist[0]) or (entry.definition.fans_out and not is_owed)
            force = " --force" if is_left_out else ""
            return f"To run it now: `{backfill_command(id, slot)}{force}`."
    return f"The present schedule has no such slot to backfill. To run it now: `routines run {quote(id)}`."


def _stretch(skip: Stretch) -> str:
    last = f" to {clock(skip.last)}" if skip.slots > 1 else ""
    return f"{counted(skip.slots, 'slot')} from {clock(skip.first)}{last}"


def _in_the_way(survey: Survey, reason: str, job_id: str, stretch: tuple[str, ...]) -> Story:
    summary = (
        f"It was skipped, as the job {job_id} {'had not ended' if reason == 'overlap' else 'was deferred'}."
    )
    advice = 'If runs often outlast the interval, lengthen it, or set overlap="buffer" or "allow".'
    for job in survey.records.read([job_id]):
        other = story_of_job(survey, job)
        details = (*stretch, f"That job, for the slot {clock(job['slot'])}: {other.summary}")
        return Story(reason, summary, advice if job["state"] in ENDED else other.advice, details, job)
    return Story(reason, summary, advice, stretch)
