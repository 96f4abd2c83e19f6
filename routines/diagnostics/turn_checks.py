"""Checks on jobs that wait in the store: agents that get no turn, and fan-outs that cannot keep up."""

from shlex import quote

from routines.definitions.describe import statuses
from routines.diagnostics.survey import Finding, Survey, worst
from routines.model.limits import DEGRADED_AT
from routines.model.names import SYSTEM
from routines.model.stored_job import StoredJob
from routines.model.words import clock, counted, some, span
from routines.schedule.recurrence import read_recurrence

_RUNNING = ("active", "degraded")
_SEE_WORKERS = (
    "See what the workers run: `routines jobs list --state running`. Add workers, or end what hangs."
)


def turns(survey: Survey) -> Finding:
    """A queue that no worker reads is left to the check on queues."""
    stall_after, stalled = survey.store.settings.stall_after, []
    lists = survey.store.waiting.without_headway(survey.now - min(survey.grace, stall_after))
    for wait, moved in lists:
        readers, still = survey.readers(wait.queue), survey.now - moved
        if readers and (still >= stall_after or not any(worker["active"] for worker in readers)):
            whose = f"the agent {wait.agent!r}" if wait.agent else wait.routine or "flows with no agent"
            stalled.append(
                f"The jobs of {whose} have had no turn in the queue {wait.queue!r} for {span(still)}"
            )
    if stalled:
        return Finding("failure", f"{some(stalled, separator='; ')}.", _SEE_WORKERS)
    return Finding("ok", "No agent or fan-out waits without headway.")


def fan_outs(survey: Survey) -> Finding:
    parents = list(survey.store.fan_outs.unfinished())
    found = worst([_too_slow(survey, parents), _held_by_pause(parents)])
    return found or Finding("ok", "Every fan-out keeps up with its slots.")


def _held_by_pause(parents: list[StoredJob]) -> Finding | None:
    """A pause may last for ever, and `then` is for the agents that are not paused too."""
    held = [job for job in parents if "owes_then" in job and job.get("paused") == job["open"]]
    if not held:
        return None
    lines = (
        f"The `then` function of {job['routine']} for {clock(job['slot'])} waits for "
        + counted(job["open"], "paused agent")
        for job in held
    )
    listing = f"routines jobs list --parent {held[0]['id']} --state unfinished"
    advice = f"Resume them, or cancel their jobs, which `{listing}` shows."
    return Finding("failure", f"{some(lines, len(held), '; ')}.", advice)


def _too_slow(survey: Survey, parents: list[StoredJob]) -> Finding | None:
    found = _overlapping(survey) | _overdue(survey, parents)
    late = [routine for routine, status in statuses(survey.store, list(found)).items() if status in _RUNNING]
    if not late:
        return None
    lines = (f"{routine} cannot keep up: {found[routine]}" for routine in late)
    advice = f"Add workers, raise its limits or run it less often. See `routines why {quote(late[0])}`."
    return Finding("failure", f"{some(lines, len(late), '; ')}.", advice)


def _overlapping(survey: Survey) -> dict[str, str]:
    """Find the schedules whose latest slots each left out agents that an earlier one had yet to serve."""
    routines, found = survey.store.timers.code_ids(SYSTEM), {}
    for routine, recent in zip(routines, survey.store.history.recent(routines, 2 * DEGRADED_AT), strict=True):
        runs = [job for job in recent if "listed_by" in job and "trigger" not in job][: DEGRADED_AT + 1]
        # A slot that replaces another counts them on that one.
        counts = [job["overlapped"] for job in runs if "overlapped" in job]
        if len(counts) >= DEGRADED_AT and "overlapped" in {*runs[0], *runs[1]}:
            found[routine] = f"its latest slots left out {counted(counts[0], 'agent')} or so each"
    return found


def _overdue(survey: Survey, parents: list[StoredJob]) -> dict[str, str]:
    """Find the schedules with agents that have had no turn by the time of the next slot."""
    store, found = survey.store, dict[str, str]()
    parents = [job for job in parents if "unmade" in job and not {"trigger", "results"} & job.keys()]
    entries = store.timers.entries(list({job["routine"] for job in parents}))
    for job in sorted(parents, key=lambda job: job["slot"]):
        if (routine := job["routine"]) in found or routine not in entries:
            continue
        grid, system = entries[routine].definition.recurrence, survey.catalog.registry.system_of(routine)
        if "zones" in job:
            grid = read_recurrence(grid.text).in_zone(job["zones"][0])
        following = grid.after(job["slot"], entries[routine].anchor)
        if following and following + (system.spread if system else 0) + survey.grace < survey.now:
            found[routine] = f"agents have waited for {span(survey.now - job['slot'])}"
    return found
