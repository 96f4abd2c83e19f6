"""What `why` says of one agent, and of the runs that a routine still owes."""

from itertools import islice
from shlex import quote

from routines.definitions.accounts import Account, Debt
from routines.definitions.ledger import Ledger
from routines.definitions.overdue import in_words
from routines.diagnostics.job_stories import NOTHING, Story, story_of_job
from routines.diagnostics.slot_stories import activation, backfill_command
from routines.diagnostics.survey import Survey
from routines.model.missing import is_served
from routines.model.names import RETIRED
from routines.model.states import Kind, State
from routines.model.words import clock

_SLOTS_SEARCHED = 2000
_MOST_LOOKED_UP = 1000  # Agents, to see whether any is paused or retired.
_RETRIABLE = ("failed", "lost", "cancelled")
_SERVED = "It has run for every agent that is owed it."
_BEFORE_SERVING = {
    "paused": "resume those that are paused",
    RETIRED: "have their source yield those that it has retired",
}
_CHILDLESS = {
    "overlapped": ("overlap", "It was skipped for {agent!r}, whose job of an earlier slot had not ended."),
    "retired": ("inactive", "It was skipped for {agent!r}, whom a source had retired."),
    "paused": ("paused", "It is skipped for {agent!r}, who was paused."),
    "waiting": ("blocked", "{agent!r} waits for its turn among the agents."),
}


def story_of_agent(survey: Survey, ledger: Ledger, agent: str, slot: int, whole: Story) -> tuple[int, Story]:
    """Tell of an agent's last slot up to this one. `whole` is the story of that for all agents."""
    is_local = ledger.entry.definition.recurrence.is_local
    for account in ledger.accounts(0 if is_local else slot, slot, most=_SLOTS_SEARCHED):
        debt, jobs = account.debts.get(agent), survey.records.jobs_at(ledger.id, agent, [account.slot])
        own = next((job for job in jobs if debt is None or job["id"] == debt.job), None)
        if own and own["kind"] == Kind.AGENT:
            story = story_of_job(survey, own, alone=True)
            if debt and _needs_backfill(ledger, account):
                story = story._replace(advice=_advice(ledger, account, agent))
            return account.slot, story if debt or story.verdict == "ran" else story._replace(advice=NOTHING)
        if debt:
            return account.slot, _story_of_debt(
                ledger, account, agent, debt, whole if account.slot == slot else None
            )
        if not account.is_whole or not is_local:
            break
    else:
        return slot, whole
    fan_outs = [job for job in account.jobs if "children" in job]
    if not account.is_whole or any(not survey.records.ids_of("parent", j["id"], 0, 1)[1] for j in fan_outs):
        return account.slot, Story("unknown", f"The records no longer tell whether it ran for {agent!r}.")
    return account.slot, Story("inactive", f"{agent!r} was not among its active agents, or is no longer.")


def standing_of_agent(survey: Survey, ledger: Ledger, agent: str) -> Story | None:
    """Say what keeps a per-agent schedule's next slot from an agent, if anything."""
    if reason := ledger.audience.barred([agent]).get(agent):
        resume = f"When it should run again: `routines resume --agent {quote(agent)}`."
        advice = resume if reason == "paused" else activation(survey, agent)
        return Story("inactive", f"{agent!r} is {reason}, so its next slot will be skipped.", advice)
    if ledger.audience.former([agent]):
        is_off = not ledger.audience.is_supplied and survey.store.agents.read([agent])[0]
        summary = (
            f"{agent!r} is {'not active' if is_off else 'not among its agents'}, so it gets no more runs."
        )
        return Story("inactive", summary, activation(survey, agent) if is_off else NOTHING)
    return None


def with_debts(survey: Survey, ledger: Ledger, agent: str | None, slot: int | None, story: Story) -> Story:
    """Add who the slot still owes a run, and the latest other slot that owes any."""
    account = ledger.account(slot) if slot is not None and slot <= survey.now else None
    is_for_all = ledger.entry.definition.fans_out and not agent
    if account and is_for_all:
        story = _of_whole_slot(ledger.id, account, story)
    if account and account.is_undone and (waiver := account.waiver):
        waived = f"{waiver.by} waived that slot at {clock(waiver.at)}: “{waiver.note}”."
        story = story._replace(details=(*story.details, waived), advice=NOTHING)
        if is_for_all and account.debts:
            command = f"{backfill_command(ledger.id, account.slot)} --force"
            story = story._replace(advice=f"It is waived. To run it for them all the same: `{command}`.")
    elif account and account.debts and is_for_all:
        has_ended = story.verdict in ("partial", "skipped", "failed")
        if story.advice == NOTHING or (has_ended and _needs_backfill(ledger, account)):
            story = story._replace(advice=_advice(ledger, account, None))
    elif account and account.is_whole and not account.is_undone and not agent:
        story = _unless_served(account, story)
    has_advice = story.advice != NOTHING
    for each, settle in ledger.slots(0, survey.now, most=_SLOTS_SEARCHED):
        if has_advice and each == slot:
            continue
        other = account if account and each == slot else settle()
        is_new = survey.now - other.slot < survey.grace
        owed = other.debts.values() or ([other.then] if other.then and not agent else [])
        if not other.waiver and any(not is_new or debt.reason != "waiting" for debt in owed):
            only = f" --agent {quote(agent)}" if agent else ""
            advice = f"See what is still owed: `routines missing {quote(ledger.id)}{only}`."
            if other.then and not other.debts:
                advice = f"{advice_for_then(ledger.id, other.slot, other.then)}."
            if has_advice:
                return story._replace(details=(*story.details, f"Also, {in_words(other)}. {advice}"))
            return story._replace(details=(*story.details, f"But {in_words(other)}."), advice=advice)
    return story


def advice_for_then(routine: str, slot: int, then: Debt) -> str:
    """Return a sentence that has no full stop."""
    if then.is_under_way:
        return f"See `routines why {then.job}`"
    return f"Run `routines jobs retry {then.job}`" if then.job else f"Run `{backfill_command(routine, slot)}`"


def _of_whole_slot(routine: str, account: Account, story: Story) -> Story:
    """Neither one agent's job nor a success for some speaks for the slot."""
    job = story.job
    agent = job.get("agent") if job and job["kind"] == Kind.AGENT and job["slot"] == account.slot else None
    latest = f"Its latest job was for {agent!r} alone. {story.summary}"
    if account.debts:
        standing = f"{'It is waived, and' if account.waiver else 'So far,'} {in_words(account)}."
        if story.verdict != "ran" and (not agent or story.verdict == "partial"):
            return story._replace(details=(*story.details, standing))
        verdict = "partial" if story.verdict == "ran" else story.verdict
        details = (latest if agent else story.summary, *story.details)
        return story._replace(verdict=verdict, summary=standing, details=details)
    if account.then and story.verdict == "ran":
        details = (latest if agent else story.summary, *story.details)
        advice = f"{advice_for_then(routine, account.slot, account.then)}."
        return Story("partial", f"So far, {in_words(account)}.", advice, details, job)
    if agent and story.verdict == "ran" and account.is_whole:
        return story._replace(summary=_SERVED, details=(latest, *story.details))
    return story


def _unless_served(account: Account, story: Story) -> Story:
    """A fan-out that left agents out does not speak for a slot that owes them nothing any more."""
    job = story.job
    if job and story.verdict == "partial" and "children" in job:
        return Story("ran", _SERVED, details=(story.summary, *story.details), job=job)
    if not (job and job["kind"] == Kind.SYSTEM and job["state"] == State.SKIPPED):
        return story
    for other in reversed(account.jobs):
        if is_served(other) or other.get("children", {}).get(State.SUCCEEDED):
            detail = f"Job {job['id']} served nobody, but the slot has had others."
            return Story("ran", _SERVED, details=(detail,), job=other)
    return story


def _story_of_debt(ledger: Ledger, account: Account, agent: str, debt: Debt, whole: Story | None) -> Story:
    advice = _advice(ledger, account, agent)
    if debt.reason in _CHILDLESS and any("children" in job for job in account.jobs):
        verdict, summary = _CHILDLESS[debt.reason]
        advice = whole.advice if whole and debt.is_under_way else advice
        return Story(verdict, summary.format(agent=agent), advice)
    if whole:
        return whole if debt.job or debt.reason == "waiting" else whole._replace(advice=advice)
    return Story(debt.reason, f"It has not run for {agent!r}: {debt.reason}.", advice)


def _needs_backfill(ledger: Ledger, account: Account) -> bool:
    """Whether a retry would leave out some of those that are owed."""
    ended = {agent: debt for agent, debt in account.debts.items() if not debt.is_under_way}
    is_skipped = any(debt.reason not in _RETRIABLE for debt in ended.values())
    return is_skipped or bool(ledger.audience.barred(list(islice(ended, _MOST_LOOKED_UP))))


def _advice(ledger: Ledger, account: Account, agent: str | None) -> str:
    if all(debt.is_under_way for debt in account.debts.values()):
        return f"Wait, or see who waits: `routines missing {quote(ledger.id)}`."
    command = backfill_command(ledger.id, account.slot) + (f" --agent {quote(agent)}" if agent else "")
    if not account.is_whole:
        whom = (
            "this agent"
            if agent
            else "every present agent with no success on record, even one that joined later"
        )
        return f"The records cannot tell who was owed it. `{command} --force` runs it for {whom}."
    barred = ledger.audience.barred(list(islice(account.debts, _MOST_LOOKED_UP))).values()
    if first := [step for reason, step in _BEFORE_SERVING.items() if reason in barred]:
        return f"{' and '.join(first).capitalize()}, and then run it for them: `{command}`."
    return f"To run it for those that it missed: `{command}`."
