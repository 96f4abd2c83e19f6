"""What became of one job, in plain words."""

from collections.abc import Callable
from itertools import chain, islice
from shlex import quote
from typing import NamedTuple

from routines.definitions.owed_agents import OWED, supplied_agents, weigh
from routines.diagnostics.survey import START_BEAT, Survey, start_worker_for
from routines.model.checks import error_text
from routines.model.outcomes import RETRYING, SNOOZED
from routines.model.records import JobRecord
from routines.model.routes import Wait
from routines.model.states import Kind, State, Trigger
from routines.model.stored_job import StoredJob
from routines.model.words import clock, counted, span, tally
from routines.store.listing import pause_scope

NOTHING = "Nothing needs doing."
_PAGES_SEARCHED = 10


class Story(NamedTuple):
    verdict: str
    summary: str
    advice: str = NOTHING
    details: tuple[str, ...] = ()
    job: StoredJob | None = None


def story_of_job(survey: Survey, job: StoredJob, *, alone: bool = False) -> Story:
    """Unless `alone`, a retry's story says how the slot's other agents stand."""
    is_stopping = "stopping" in job or survey.store.history.has_stopping_child(job)
    story = (_stopping if is_stopping else _TELLERS.get(job["state"], _ended_early))(survey, job)
    is_partial_retry = "part_of" in job or (
        "retry_of" in job and "children" in job and job["kind"] == Kind.SYSTEM
    )
    if (
        job["state"] == State.SUCCEEDED
        and is_partial_retry
        and job.get("trigger") != Trigger.BACKFILL
        and not alone
    ):
        story = _with_other_agents(survey, job, story)
    elif "retried_as" in job:
        story = story._replace(advice=f"It has been run again: `routines jobs show {job['retried_as']}`.")
    return story._replace(details=(*story.details, *_facts(job)), job=job)


def _with_other_agents(survey: Survey, job: StoredJob, story: Story) -> Story:
    """A retry that succeeded may have been for only some of the agents that failed."""
    latest = fan_out = job.get("part_of", job["id"])
    while (found := survey.store.history.read([latest])) and "retried_as" in found[0]:
        latest = found[0]["retried_as"]
    try:
        system = survey.catalog.registry.system_of(job["routine"])
        standing = weigh(survey.store, latest, supplied_agents(system), stored_agents=False)
    except Exception as error:  # The application's `agents=` function may raise anything.
        return story._replace(advice=f"How the other agents stand is not known: {error_text(error)}")
    if not (rest := standing.total() - standing["succeeded"] - standing["forgotten"]):
        return story
    summary = f"{story.summary} The slot has still not succeeded for {counted(rest, 'agent')}."
    retry = f"`routines jobs retry {fan_out}`"
    if standing[OWED]:
        return Story("partial", summary, f"Retry them: {retry}.")
    if standing["paused"]:
        return Story("partial", summary, f"Resume those that are paused, and then retry them: {retry}.")
    return Story(
        "partial", summary, "Wait." if standing["under way"] else "Nothing: they are agents no longer."
    )


def _stopping(survey: Survey, job: StoredJob) -> Story:
    summary = f"It was cancelled at {clock(job['since'])}, and is still stopping."
    return Story("running", summary, f"Wait, or kill it: `routines jobs cancel {job['id']} --terminate`.")


def _ran(survey: Survey, job: StoredJob) -> Story:
    took = span(job["since"] - job.get("started", job["since"]))
    if job["state"] == State.SUCCEEDED:
        return Story("ran", f"It ran {_start(job)}, and succeeded after {took}.")
    cause = job.get("error") or job.get("reason")
    retry = f"Fix the cause, then run the slot again: `routines jobs retry {job['id']}`."
    if "started" not in job:
        return Story("failed", f"It failed before it could start: {cause}", retry)
    if (
        job["state"] == State.PARTIAL
        and "children" in job
        and job["children"].keys() <= {"succeeded", "skipped"}
    ):
        advice = f"`routines missing {quote(job['routine'])}` names the agents, and says how to serve them."
        return Story("partial", f"It ran {_start(job)}, but {cause}.", advice)
    if "owes_then" in job:
        summary = f"It ran {_start(job)}, and its `then` function failed: {cause}"
        return Story(job["state"], summary, f"Fix the cause, and retry: `routines jobs retry {job['id']}`.")
    if job.get("children"):
        retry = f"`routines jobs show {job['id']}` names the {_child_word(job)}s. {retry}"
    outcome = "failed" if job["state"] == State.FAILED else "partly failed"
    return Story(job["state"], f"It ran {_start(job)}, and {outcome} after {took}: {cause}", retry)


def _running(survey: Survey, job: StoredJob) -> Story:
    if job["state"] == State.FANNED:
        summary = f"It started {_start(job)}, and waits for {counted(job.get('open', 0), _child_word(job))}."
        if "owes_then" in job:
            summary += " Then its last function runs."
        holdup = survey.holdup(job.get("queue", ""), least_wait=survey.grace)
        if holdup and holdup.level == "failure":
            return Story("stalled", summary, holdup.advice or NOTHING, (holdup.message,))
        advice = f"Wait, or see which: `routines jobs show {job['id']}`."
        for whose, story in _waiting_children(survey, job):
            verdict = "stalled" if story.verdict == "stalled" or not survey.beats else "running"
            return Story(verdict, summary, story.advice, (f"{whose}: {story.summary}",))
        return Story("running", summary, advice)
    summary = f"It started {_start(job)}, and has been running for {span(survey.now - job['since'])}."
    worker = job.get("worker", "")
    if worker.startswith("beat@") or any(report["name"] == worker for report in survey.workers.values()):
        return Story("running", summary, f"Wait, or stop it: `routines jobs cancel {job['id']}`.")
    advice = "A beat takes the job back when its lease runs out." if survey.beats else START_BEAT
    return Story("running", summary, advice, (f"Its worker, {worker}, has gone silent.",))


def _waiting_children(survey: Survey, parent: StoredJob) -> list[tuple[str, Story]]:
    """Tell what a fan-out's children wait for in the store, with what has stalled first."""
    store = survey.store
    heads = [each.head for each in store.fan_outs.lists(parent["id"]) if each.head]
    children = chain.from_iterable(islice(store.history.children(parent["id"]), _PAGES_SEARCHED))
    blocked = (
        child for child in chain(store.history.read(heads), children) if child["state"] == State.BLOCKED
    )
    found = [
        (
            f"The job of item {child['item']}" if "item" in child else f"The job of {child['agent']!r}",
            _blocked(survey, child),
        )
        for child in islice(blocked, len(heads) or 1)
    ]
    return sorted(found, key=lambda pair: pair[1].verdict != "stalled")


def _queued(survey: Survey, job: StoredJob) -> Story:
    queue = job["queue"]
    summary = f"It has been waiting in the queue {queue!r} for {span(survey.now - job['since'])}"
    holdup = survey.holdup(queue, least_wait=0)
    if holdup is None:
        advice = "Wait. If this is usual and too slow, add workers."
        return Story("queued", f"{summary}, behind other work.", advice)
    ending = "." if survey.readers(queue) else ", which no worker reads."
    verdict = "stalled" if holdup.level == "failure" else "queued"
    return Story(verdict, summary + ending, holdup.advice or NOTHING, (holdup.message,))


def _unsent(survey: Survey, job: StoredJob) -> Story:
    summary = "Its job is recorded but has not been sent"
    if survey.broker_error:
        return Story(
            "unsent", f"{summary}: {survey.broker_error}", "Bring the broker back; it is then sent once."
        )
    if survey.beats:
        return Story("unsent", f"{summary} yet.", "Wait a moment; a beat will send it.")
    return Story("unsent", f"{summary}, and no beat is ticking.", START_BEAT)


def _waiting(survey: Survey, job: StoredJob) -> Story:
    until, advice = clock(job.get("due", survey.now)), "Wait." if survey.beats else START_BEAT
    if job["state"] == State.DEFERRED:
        limit = survey.store.settings.flow_limit
        whose = f"of the agent {job['agent']!r}" if "agent" in job else "with no agent"
        summary = f"It is deferred, as {counted(limit, 'job')} or more {whose} wait for its queue."
        return Story(
            "deferred", summary, "Add workers, or raise `routines_flow_limit`." if survey.beats else advice
        )
    if job.get("reason") == SNOOZED:
        return Story("waiting", f"It has snoozed until {until}, which costs no attempt.", advice)
    if (reason := job.get("reason")) and reason != RETRYING:
        fix = _advice_for(reason)
        return Story("waiting", f"It will be tried again at {until}: {reason}", fix or advice)
    if job.get("error"):
        return Story(
            "waiting", f"It will be tried again at {until}, after this error: {job['error']}", advice
        )
    if job.get("due", 0) <= job["since"]:
        return Story("waiting", "It is due, and waits for a beat to send it.", advice)
    if job.get("trigger") and job.get("due") == job["slot"]:
        cancel = f"Wait, or call it off: `routines jobs cancel {job['id']}`."
        return Story("waiting", f"It is enqueued for {until}.", cancel if survey.beats else START_BEAT)
    return Story("waiting", f"It is held until {until} by its jitter or spread.", advice)


def _blocked(survey: Survey, job: StoredJob) -> Story:
    wait = Wait.read(job.get("waits_for", ""))
    if wait.gate == "pause":
        return _held(survey, job)
    if wait.gate in ("limits", "turn"):
        return _waiting_its_turn(survey, job, wait)
    advice = f"Wait, or see what is ahead of it: `routines jobs list --routine {quote(job['routine'])}`."
    return Story("blocked", "It waits for an earlier run of the same routine to end.", advice)


def _held(survey: Survey, job: StoredJob) -> Story:
    targets = {pause_scope(): "--all", pause_scope(job["routine"]): quote(job["routine"])}
    if agent := job.get("agent"):
        targets[pause_scope(agent=agent)] = f"--agent {quote(agent)}"
    commands = [f"`routines resume {targets[scope]}`" for scope in survey.store.listing.pauses(list(targets))]
    if not commands:
        return Story("blocked", "Its pause has been lifted.", "Wait." if survey.beats else START_BEAT)
    summary = "It is held by a pause, and runs once that is lifted."
    return Story("paused", summary, f"When it should run: {' and '.join(commands)}.")


def _waiting_its_turn(survey: Survey, job: StoredJob, wait: Wait) -> Story:
    whose = f"the agent {wait.agent!r}" if wait.agent else job["routine"]
    summary = f"It waits its turn among the jobs of {whose}, for the queue {wait.queue!r}"
    if not survey.beats:
        return Story("blocked", f"{summary}, and no beat is ticking.", START_BEAT)
    if wait.queue and not survey.readers(wait.queue):
        return Story("stalled", f"{summary}, which no worker reads.", start_worker_for(wait.queue))
    wait_list = job["waits_for"].partition("\n")[0]
    limit = survey.store.wait_lists.limits_awaited([wait_list]).get(wait_list)
    if limit is not None:
        named = f"the limit {limit!r}" if limit else "`routines_agent_limit`"
        if until := survey.store.limits.held_until(limit) or survey.store.limits.held_until(
            limit, wait.agent
        ):
            summary = f"It waits for {named}, which a job's RetryAfter holds until {clock(until)}."
            return Story("blocked", summary, f"Wait, or lift that: `routines set-limit {limit} --reset`.")
        return Story("blocked", f"It waits for {named}.", "Wait, or raise that limit.")
    return Story("blocked", f"{summary}.", "Wait. If this is usual and too slow, add workers.")


def _ended_early(survey: Survey, job: StoredJob) -> Story:
    if "completed" in job:
        return Story("ran", f"It ran {_start(job)}. A cancel came too late, and the work was done.")
    state, reason = job["state"], job.get("reason") or "no reason was recorded"
    cause = reason.partition(":")[0]
    verdict = cause if cause in ("paused", "disabled", "denied") else state
    again = f"If the slot should still run: `routines jobs retry {job['id']}`."
    verb = "expired" if state == State.EXPIRED else f"was {state}"
    return Story(verdict, f"Its job {verb} at {clock(job['since'])}: {reason}.", _advice_for(reason) or again)


def allow_advice(task: str) -> str:
    return f"If it may run, add `rt.allow({task!r})` to the app and restart beats and workers."


def _advice_for(reason: str) -> str | None:
    kind, _, subject = reason.partition(": ")
    return {
        "denied": allow_advice(subject),
        "unknown task": "Deploy that code to the workers, and restart them.",
        "no active agent": "Add or activate an agent: `routines agents save ID --active`.",
        "the agent source failed": "Fix the `agents=` function; the worker's log has its traceback.",
    }.get(kind)


def _child_word(parent: StoredJob) -> str:
    return "item" if parent["kind"] == Kind.FLOW else "agent"


def _start(job: StoredJob) -> str:
    started = job.get("started", job["since"])
    if job.get("trigger") == Trigger.ENQUEUE:
        return f"at {clock(started)}, {span(started - max(job['slot'], job['created']))} after it was due"
    if trigger := job.get("trigger"):
        return f"at {clock(started)}, as a {'manual run' if trigger == 'manual' else trigger}"
    due = max(job["slot"], min(job.get("gen", 0), job["created"]))  # As `starting.lua` counts lateness.
    return f"at {clock(started)}, {span(started - due - job.get('delay', 0))} late"


def _facts(job: StoredJob) -> list[str]:
    record = JobRecord.read(job)
    steps = (
        f"{step.name} {step.state}" + ("" if step.items is None else f" ({counted(step.items, 'item')})")
        for step in record.steps
    )
    children = tally(record.children)
    attempt = (
        f", attempt {record.attempts + (record.reason == SNOOZED)} on {record.worker}"
        if record.worker
        else ""
    )
    facts = [
        f"Job {record.id}{attempt}.",
        record.steps and f"Steps: {', '.join(steps)}.",
        children and f"{_child_word(job).title()}s: {children}.",
        "owes_then" in job and job["state"] != State.FANNED and "Its `then` function has yet to succeed.",
        record.was_deferred
        and record.state != State.DEFERRED
        and "It was deferred first, as workers were behind.",
    ]
    return [fact for fact in facts if fact and isinstance(fact, str)]


_TELLERS: dict[str, Callable[[Survey, StoredJob], Story]] = {
    State.SUCCEEDED: _ran,
    State.PARTIAL: _ran,
    State.FAILED: _ran,
    State.RUNNING: _running,
    State.FANNED: _running,
    State.QUEUED: _queued,
    State.UNSENT: _unsent,
    State.WAITING: _waiting,
    State.DEFERRED: _waiting,
    State.BLOCKED: _blocked,
}
