"""Checks on what a routine's streak does not show: an agent that keeps failing, and a job that hangs."""

from collections.abc import Iterator
from shlex import quote

from routines.definitions.describe import statuses
from routines.diagnostics.survey import Finding, Survey
from routines.model import names
from routines.model.entry import Entry
from routines.model.limits import DEGRADED_AT
from routines.model.states import PLAIN_KINDS, Kind, State
from routines.model.stored_job import StoredJob
from routines.model.words import some, span
from routines.schedule.policy import Policy
from routines.schedule.recurrence import read_recurrence
from routines.store.listing import pause_scope
from routines.store.vitals import SAMPLE

_RAN = (State.SUCCEEDED, State.PARTIAL, State.FAILED)
_ZONES_SPAN = 26 * 3_600_000


def agents(survey: Survey) -> Finding:
    store = survey.store
    systems = store.timers.code_ids(names.SYSTEM)
    found: list[tuple[bool, str, str, str]] = []
    total = 0
    for routine, status in statuses(store, store.listing.with_failing_agents(systems)).items():
        ids, count = store.listing.failing_agents(routine, since=_lately(survey, routine), limit=SAMPLE)
        total += count
        streaks = store.listing.agent_streaks([(routine, id) for id in ids])
        pauses = store.listing.pauses([pause_scope(agent=id) for id in ids])
        for id, streak, stored in zip(ids, streaks, store.agents.read(ids), strict=True):
            # Pausing an agent or its routine, or switching it off, is how an operator says that they know.
            if pause_scope(agent=id) in pauses:
                excuse = "paused"
            elif stored and not stored[0]:
                excuse = "inactive"
            else:
                excuse = "" if status in ("active", "degraded") else status
            if streak:
                who = f"{id} ({excuse})" if excuse else id
                line = f"{who} failed {routine} {streak['count']:,} times in a row: {streak['reason']}"
                found.append((bool(excuse) and count <= len(ids), line, routine, id))
    if not found:
        return Finding("ok", "No agent keeps failing.")
    found.sort()
    is_known, _, routine, id = found[0]
    advice = f"See `routines jobs list --agent {quote(id)} --state failed`."
    return Finding("advice" if is_known else "failure", some((row[1] for row in found), total, "; "), advice)


def jobs(survey: Survey) -> Finding:
    found = sorted(_hung(survey))
    if not found:
        return Finding("ok", "No job has hung.")
    is_mild, _, id, _ = found[0]
    advice = (
        f"See `routines jobs show {id}`. Kill it with `routines jobs cancel {id} --terminate`, "
        "or outside the prefork pool restart its worker."
    )
    return Finding(
        "advice" if is_mild else "failure", some((row[3] for row in found), len(found), "; "), advice
    )


def _lately(survey: Survey, routine: str) -> int:
    """Return the moment since which an agent must have failed. Any other has left, or is being skipped."""
    (recent,) = survey.store.history.recent([routine], SAMPLE)
    runs = (job for job in recent if job["state"] in _RAN and "trigger" not in job and "children" in job)
    run, entry = next(runs, None), survey.store.timers.entry(routine)
    if not (run and entry):
        return 0
    # A local schedule runs once for each zone, so its slots are counted in one of them.
    grid = read_recurrence(entry.definition.recurrence.text)
    moment = run["slot"] - (_ZONES_SPAN if grid.is_local else 0)
    for _ in range(DEGRADED_AT - 1):
        moment = grid.latest(moment - 1, entry.anchor) or 0
    return moment


def _hung(survey: Survey) -> Iterator[tuple[bool, int, str, str]]:
    """Yield whether it is only advice, when its attempt began, its id and what to say."""
    store = survey.store
    running = [
        job
        for job in store.history.read(store.vitals.running(survey.now))
        if (job["state"] == State.RUNNING or "stopping" in job)
        and job["kind"] != Kind.PASS
        and survey.now - _began(job) > survey.grace
    ]
    entries = store.timers.entries(list({job["routine"] for job in running}))
    for job in running:
        entry, age = entries.get(job["routine"]), survey.now - _began(job)
        whose = f"{job['routine']} for {job['agent']}" if job["kind"] == Kind.AGENT else job["routine"]
        text = f"Job {job['id']} of {whose} has run for {span(age)} on {job.get('worker')}"
        if "stopping" in job:
            text += ", though it is cancelled"
        if job["kind"] not in PLAIN_KINDS:
            fans_out = job["kind"] == Kind.SYSTEM and entry and entry.definition.fans_out
            timeout = (entry.definition.policy if entry and not fans_out else Policy()).timeout
            if age > timeout + survey.grace:
                yield False, _began(job), job["id"], f"{text}, past its timeout of {span(timeout)}"
        elif age > store.settings.stall_after and _holds_up_slots(job, entry, survey.now - survey.grace):
            yield False, _began(job), job["id"], f"{text}, and keeps later slots from running"
        elif age > max(Policy.timeout, store.settings.stall_after):
            yield True, _began(job), job["id"], text


def _began(job: StoredJob) -> int:
    """A cancelled job's `since` is the moment of the cancel."""
    return job.get("last_started", job["started"]) if "stopping" in job else job["since"]


def _holds_up_slots(job: StoredJob, entry: Entry | None, until: int) -> bool:
    beside = ("allow", "replace") if "stopping" in job else ("allow",)
    if not (entry and "overlap" in job.get("holds", ())) or entry.definition.policy.overlap in beside:
        return False
    slot = entry.definition.policy.bound(entry.definition.recurrence.after(_began(job), entry.anchor))
    return slot is not None and slot < until
