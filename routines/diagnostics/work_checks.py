"""Checks on work that should be moving: timers, queues, backlogs, and routines that keep going wrong."""

from shlex import quote

from routines.definitions.describe import describe
from routines.diagnostics.survey import START_BEAT, Finding, Survey, start_worker_for, worst
from routines.model.limits import DEGRADED_AT
from routines.model.states import State
from routines.model.words import clock, counted, some, span
from routines.store.listing import pause_scope
from routines.store.vitals import SAMPLE

_ENQUEUED_STREAK_LASTS = 86_400_000  # No later job may ever come to end it.
_MOST_ENQUEUED_STREAKS = 1000


def timers(survey: Survey) -> Finding:
    count, oldest = survey.store.vitals.overdue(survey.now - survey.grace)
    for id, slot in oldest.items():
        message = f"{counted(count, 'timer')} overdue; the oldest is {id}, by {span(survey.now - slot)}."
        return Finding("failure", message, f"See `routines why {quote(id)}`." if survey.beats else START_BEAT)
    return Finding("ok", "No timer is overdue.")


def queues(survey: Survey) -> Finding:
    found = [survey.holdup(queue, least_wait=survey.grace) for queue in sorted(survey.queues)]
    found += _unread_in_store(survey)
    waiting = counted(sum(load.size for load in survey.queues.values()), "job")
    return worst(found) or Finding("ok", f"No queue is stalled ({waiting} queued).")


def _unread_in_store(survey: Survey) -> list[Finding]:
    """A limited job is not published to a queue that no worker reads, so the queue shows nothing of it."""
    found = []
    for job in survey.store.wait_lists.first_for_readers():
        queue, wait = job.get("queue", ""), survey.now - job["created"]
        if wait >= survey.grace and queue not in survey.queues and not survey.readers(queue):
            message = f"No worker reads the queue {queue!r} (jobs in the store, for {span(wait)})."
            found.append(Finding("failure", message, start_worker_for(queue)))
    return found


def backlogs(survey: Survey) -> Finding:
    found = [_backlog(survey, name) for name in survey.store.backlogs.names()]
    return worst(found) or Finding("ok", "No backlog is stalled.")


def rejections(survey: Survey) -> Finding:
    return _streaks(survey, "rejected") or Finding("ok", "No routine keeps being rejected.")


def failures(survey: Survey) -> Finding:
    found = [_streaks(survey, "failed"), *_enqueued_streaks(survey)]
    return worst(found) or Finding("ok", "No routine keeps failing.")


def pauses(survey: Survey) -> Finding:
    for pause in survey.store.listing.pauses([pause_scope()]).values():
        notes = "; ".join(each["note"] for each in (pause, *pause.get("also", ())) if each.get("note"))
        note = f": {notes}" if notes else "."
        message = f"Everything has been paused since {clock(pause['since'])}{note}"
        return Finding("advice", message, "`routines resume --all` lifts it.")
    return Finding("ok", "There is no pause of everything.")


def _backlog(survey: Survey, name: str) -> Finding | None:
    store, stall_after = survey.store, survey.store.settings.stall_after
    sizes = store.backlogs.sizes(name)
    still = survey.now - max(sizes.first_ready or 0, sizes.moved or 0)
    if sizes.waiting and still > survey.grace and not store.listing.pauses([pause_scope()]):
        message = (
            f"The backlog {name!r} has not moved for {span(still)} ({counted(sizes.waiting, 'item')} waiting)"
        )
        job = next(iter(store.history.read([sizes.pass_id] if sizes.pass_id else [])), None)
        if job is None:
            return Finding("failure", f"{message}, and has no next pass.", START_BEAT)
        is_late = job["state"] != State.RUNNING and survey.now - job["slot"] > survey.grace
        queue = job.get("queue", "")
        is_stuck = is_late and (job["state"] != State.QUEUED or survey.holdup(queue, least_wait=survey.grace))
        if is_stuck or still > stall_after:
            message = f"{message}; its pass is {job['state']}."
            return Finding(
                "failure" if is_stuck else "advice", message, f"See `routines jobs show {job['id']}`."
            )
    if sizes.dead:
        advice = f"`routines backlogs dead {quote(name)}` lists them; then `retry` or `discard` them."
        return Finding("advice", f"The backlog {name!r} has {counted(sizes.dead, 'dead item')}.", advice)
    return None


def _streaks(survey: Survey, kind: str) -> Finding | None:
    ids, total = survey.store.listing.in_streak(kind, at_least=DEGRADED_AT, limit=SAMPLE)
    routines = [routine for routine in describe(survey.store, ids, recent=1) if kind in routine.streaks]
    if not routines:
        return None
    # Pausing or disabling a routine is how an operator says that they know.
    routines.sort(key=lambda routine: routine.status != "degraded")
    is_live = routines[0].status == "degraded" or total > len(ids)
    lines = (
        f"{routine.id}{'' if routine.status == 'degraded' else f' ({routine.status})'} "
        f"{kind} {routine.streaks[kind].count:,} times in a row: {routine.streaks[kind].reason[:200]}"
        for routine in routines
    )
    return Finding(
        "failure" if is_live else "advice",
        some(lines, total, "; "),
        f"See `routines why {quote(routines[0].id)}`.",
    )


def _enqueued_streaks(survey: Survey) -> list[Finding]:
    listing = survey.store.listing
    streaks = listing.enqueued_streaks(at_least=DEGRADED_AT, limit=_MOST_ENQUEUED_STREAKS)
    ids = [id for id, streak in streaks.items() if survey.now - streak["last"] < _ENQUEUED_STREAK_LASTS]
    pauses = listing.pauses([pause_scope(), *(pause_scope(routine=id) for id in ids)])
    found = []
    for id in ids:
        is_paused = pause_scope() in pauses or pause_scope(routine=id) in pauses
        message = (
            f"{streaks[id]['count']:,} enqueued jobs of {id}{' (paused)' if is_paused else ''} "
            f"failed in a row: {streaks[id]['reason'][:200]}"
        )
        advice = f"See `routines jobs list --routine {quote(id)} --state failed`."
        found.append(Finding("advice" if is_paused else "failure", message, advice))
    return found
