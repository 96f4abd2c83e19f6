"""Checks on beats, workers, the broker between them, and their clocks."""

from collections.abc import Iterable

from routines.definitions.describe import describe
from routines.definitions.planner import Planner
from routines.definitions.reconcile import OFF_SLOT, Reconciler
from routines.diagnostics.survey import START_BEAT, START_WORKER, Finding, Report, Survey
from routines.model import names
from routines.model.states import TRAITS, State
from routines.model.words import counted, some, span

_LARGEST_SKEW = 5_000
_RECENT = 3_600_000
_LONGEST_DEPLOY = 900_000


def beats(survey: Survey) -> Finding:
    if survey.beats:
        hosts = some(sorted({beat["host"] for beat in survey.beats}))
        return Finding("ok", f"{counted(len(survey.beats), 'beat')} ticking, on {hosts}.")
    return _no_beat(survey, survey.known_beats.values(), "")


def beat_on(survey: Survey, host: str) -> Finding:
    if pids := [str(beat["pid"]) for beat in survey.beats if beat["host"] == host]:
        return Finding("ok", f"A beat is ticking on {host} (process {some(pids)}).")
    return _no_beat(
        survey, (beat for beat in survey.known_beats.values() if beat["host"] == host), f" on {host}"
    )


def callbacks(survey: Survey) -> Finding:
    found = [f"{text} (on {beat['host']})" for beat in survey.beats for text in beat.get("callbacks") or ()]
    if found:
        advice = "Read that beat's log. Only a restart of the beat ends a call that hangs."
        return Finding("failure", f"{some(found, separator='; ')}.", advice)
    return Finding("ok", "No function that beats call hangs or keeps failing.")


def conflicts(survey: Survey) -> Finding:
    reports = [beat for beat in survey.beats if beat.get("conflicts")]
    if not reports:
        return Finding("ok", "No two beats declare a routine differently.")
    ids = some(sorted({id for beat in reports for id in beat["conflicts"]}))
    hosts = some(sorted({beat["host"] for beat in reports}))
    age = survey.now - min(since for beat in reports for since in beat["conflicts"].values())
    return Finding(
        "failure" if age >= _LONGEST_DEPLOY else "advice",
        f"Beats on {hosts} have declared {ids} differently for {span(age)}.",
        "Finish the deploy, or give each app that shares this Redis a `routines_namespace` of its own.",
    )


def workers(survey: Survey) -> Finding:
    if not survey.workers:
        return Finding("failure", "No worker is running.", START_WORKER)
    queues = some(sorted({queue for worker in survey.workers.values() for queue in worker["queues"]}))
    return Finding("ok", f"{counted(len(survey.workers), 'worker')} running, reading {queues or 'no queue'}.")


def broker(survey: Survey) -> Finding:
    count, ids = survey.store.vitals.unsent()
    waiting = f"{counted(count, 'job')} waiting to be sent"
    # A beat learns that the broker is back only by sending, so with nothing to send its error is stale.
    if count and survey.broker_error:
        advice = "Bring the broker back. The jobs will then be sent, once each."
        return Finding("failure", f"{waiting}: {survey.broker_error}", advice)
    unsent = (job["since"] for job in survey.store.history.read(ids) if job["state"] == State.UNSENT)
    if (wait := survey.now - min(unsent, default=survey.now)) > survey.grace:
        advice = "Read the beats' logs." if survey.beats else START_BEAT
        return Finding("failure", f"{waiting}, for {span(wait)}.", advice)
    return _unmade_messages(survey) or Finding("ok", "No job is held up on its way to the broker.")


def _unmade_messages(survey: Survey) -> Finding | None:
    """One is enough, as the next will fail alike. A later success, a pause or a deletion clears it."""
    store = survey.store
    jobs = store.history.read(store.vitals.lately_worked())
    unmade = [job for job in jobs if job.get("reason") == "its message could not be made"]
    failing = {
        routine.id
        for routine in describe(store, list({job["routine"] for job in unmade}), recent=1)
        if "failed" in routine.streaks and routine.status in ("active", "degraded")
    }
    for job in unmade:
        has_no_streak = not TRAITS[job["kind"]].is_whole_run
        if job["routine"] in failing or (has_no_streak and survey.now - job["since"] < _RECENT):
            message = f"The message of {job['routine']} could not be made: {job.get('error')}"
            return Finding("failure", message, "Correct its arguments, options or route.")
    return None


def tasks(survey: Survey) -> Finding:
    if not survey.workers:
        return Finding("advice", "With no worker running, their tasks cannot be checked.", START_WORKER)
    store = survey.store
    systems = [names.SYSTEM + name for name in survey.catalog.registry.systems]
    wanted = {
        *store.listing.targets(),
        *(id for id, entry in store.timers.entries(systems).items() if entry.definition.policy.enabled),
        *(names.BACKLOG + name for name in store.backlogs.names() if store.backlogs.sizes(name).waiting),
    }
    if unknown := sorted(wanted - survey.known_targets - {""}):
        advice = "Deploy that code to the workers, or remove the routines that name it."
        return Finding("failure", f"No worker knows {some(unknown)}.", advice)
    return Finding("ok", "The workers know every scheduled task.")


def clock(survey: Survey) -> Finding:
    store = survey.store
    reconciler = Reconciler(store, survey.catalog, Planner(store), {}, apply=False, unattended=True)
    if ahead := [
        f.routine for f in reconciler.check(store.vitals.furthest()).findings if f.detail == OFF_SLOT
    ]:
        advice = "A running beat resets them, and so does `routines flows reconcile-schedules --apply`."
        message = f"Timers are past their next slots, as after Redis's clock ran ahead: {some(ahead)}."
        return Finding("failure", message, advice)
    advice = "Keep every host's clock in step, with NTP. Slots follow Redis's clock alone."
    if (back := survey.store.vitals.clock_went_back()) and abs(survey.now - back) < _RECENT:
        return Finding("advice", f"Redis's clock went back {span(survey.now - back)} ago.", advice)
    worst = max(survey.beats, key=lambda beat: abs(beat["skew"]), default=None)
    if worst and abs(worst["skew"]) > _LARGEST_SKEW:
        way = "ahead of" if worst["skew"] > 0 else "behind"
        return Finding(
            "advice", f"The clock of {worst['host']} is {span(abs(worst['skew']))} {way} Redis's.", advice
        )
    return Finding("ok", "No beat's clock differs from Redis's.")


def _no_beat(survey: Survey, reports: Iterable[Report], where: str) -> Finding:
    last = max((beat["seen"] - beat.get("since_turn", 0) for beat in reports), default=None)
    since = "" if last is None else f"; the last tick was {span(survey.now - last)} ago"
    return Finding("failure", f"No beat is ticking{where}{since}.", START_BEAT)
