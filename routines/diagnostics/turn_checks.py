"""Checks on jobs that wait in the store: agents that get no turn, and fan-outs that cannot keep up."""

from collections import Counter
from shlex import quote

from routines.definitions.describe import statuses
from routines.diagnostics.survey import Finding, Survey
from routines.model.stored_job import StoredJob
from routines.model.words import counted, some, span
from routines.schedule.recurrence import read_recurrence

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
    """One cannot keep up if it has agents that have had no turn by the time of its next slot."""
    store, left, oldest = survey.store, Counter[str](), dict[str, StoredJob]()
    parents = [job for job in store.fan_outs.unfinished() if "unmade" in job and "trigger" not in job]
    entries = store.timers.entries(list({job["routine"] for job in parents}))
    for job in sorted(parents, key=lambda job: job["slot"]):
        if not (entry := entries.get(routine := job["routine"])):
            continue
        recurrence, system = entry.definition.recurrence, survey.catalog.registry.system_of(routine)
        grid = read_recurrence(recurrence.text).in_zone(job["zones"][0]) if "zones" in job else recurrence
        following = grid.after(job["slot"], entry.anchor)
        if routine in oldest or (
            following and following + (system.spread if system else 0) + survey.grace < survey.now
        ):
            left[routine] += job["unmade"]
            oldest.setdefault(routine, job)
    late = [routine for routine, status in statuses(store, list(oldest)).items() if status != "paused"]
    if not late:
        return Finding("ok", "Every fan-out keeps up with its slots.")
    lines = (
        f"{routine} cannot keep up: {counted(left[routine], 'agent')} waiting, "
        f"the first for {span(survey.now - oldest[routine]['slot'])}"
        for routine in late
    )
    advice = f"Add workers, raise its limits or run it less often. See `routines why {quote(late[0])}`."
    return Finding("failure", f"{some(lines, len(late), '; ')}.", advice)
