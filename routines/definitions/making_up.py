"""Jobs for the agents that a past slot has missed."""

from collections import Counter
from collections.abc import Iterator
from typing import cast

from routines.definitions.accounts import Account, has_listed
from routines.definitions.catalog import Catalog
from routines.definitions.ledger import Ledger
from routines.model import names
from routines.model.batches import batched
from routines.model.states import Kind, Trigger
from routines.model.stored_job import StoredJob
from routines.publish.routing import Routes
from routines.schedule.slots import ON_TIME
from routines.store import Store
from routines.store.jobs import Ready
from routines.store.listing import pause_scope

_MOST_SLOTS = 5000


def make_up(
    store: Store,
    catalog: Catalog,
    ledger: Ledger,
    account: Account,
    *,
    agent: str | None = None,
    makes_up: str | None = None,
    zones: list[str] | None = None,
) -> tuple[str, list[Ready]] | None:
    """Record a job for one agent, for those that it `makes_up`, or else for the whole slot.

    Return its id and what to send, or None if the slot has had another job since the account was read.
    """
    id, entry, slot = ledger.id, ledger.entry, account.slot
    follows = None
    if agent and (debt := account.debts.get(agent)) and debt.job not in _fan_outs(account):
        follows = debt.job
    elif makes_up:
        follows = next(reversed(_fan_outs(account)), None)
        zones = sorted({*(zones or ()), *(zone for job in account.jobs for zone in job.get("zones", ()))})
    # The id that a beat would give, so that a slot runs once whoever gets to it first.
    job_id = names.slot_job_id(store.namespace, id, entry.generation, slot)
    if agent or makes_up or any(job["id"] == job_id for job in account.jobs):
        job_id = names.derived_id("\t".join([job_id, agent or "", *(job["id"] for job in account.jobs)]))
    kind, agent = Kind.AGENT if agent else names.kind_of(id), agent or entry.definition.agent
    job = {"id": job_id, "routine": id, "gen": entry.generation, "trigger": Trigger.BACKFILL, "kind": kind}
    job |= {
        name: value for name, value in (("agent", agent), ("zones", zones), ("makes_up", makes_up)) if value
    }
    made = store.launches.make_up(
        cast(StoredJob, {**job, "slot": slot, **Routes(catalog).of(kind, id, entry.definition, agent)}),
        overlap="allow" if kind == Kind.AGENT else entry.definition.policy.overlap,
        seen=account.last_made,
        follows=follows,
    )
    return None if made is None else (made["id"], [made["ready"]] if "ready" in made else [])


def serve_returned(store: Store, catalog: Catalog) -> None:
    """Give the agents that are back in their source the slots that `missed` allows. Beats send the jobs."""
    if not (agents := store.agents.returned()):
        return
    ids = [names.SYSTEM + name for name, each in catalog.registry.systems.items() if each.per_agent]
    is_done = _serve(store, catalog, ids, agents)
    for page in batched(agents, 200):
        owned = [id for agent in page for id in store.listing.owned_by(agent)]
        if _serve(store, catalog, owned, agents) and is_done:
            store.agents.forget_returned(page)


def _serve(store: Store, catalog: Catalog, ids: list[str], agents: set[str]) -> bool:
    """Return False if the next sync must look again."""
    is_done, now = True, store.link.now()
    for id, entry in store.timers.entries(ids).items():
        definition = entry.definition
        scopes = [pause_scope(), pause_scope(id), pause_scope(agent=definition.agent)]
        if not definition.policy.enabled or store.listing.pauses(scopes):
            continue
        ledger = Ledger(store, catalog, store.history, id, entry)
        for account in reversed(list(_latest(ledger, now))):
            debts = [account.debts[agent] for agent in agents.intersection(account.debts)]
            # A fan-out that is listing its agents may have seen them retired.
            is_done &= not any(debt.is_under_way and debt.job in _unlisted(account) for debt in debts)
            if not account.waiver and any(debt.reason == "retired" for debt in debts):
                made = make_up(
                    store, catalog, ledger, account, makes_up="retired" if definition.fans_out else None
                )
                is_done &= made is not None
                if made and made[1]:
                    store.jobs.put_back([job["id"] for job in made[1]])
    return is_done


def _latest(ledger: Ledger, now: int) -> Iterator[Account]:
    """Yield the slots that a beat would run if it had been away for all of them. Each zone has its own."""
    recurrence, policy = ledger.entry.definition[:2]
    window = policy.missed_window or (ON_TIME if policy.missed == "skip" else now)
    most, had = policy.missed_limit if policy.missed == "all" else 1, Counter[str]()
    every_zone = list(getattr(recurrence, "parts", [""]))
    for account in ledger.accounts(now - window, now, most=_MOST_SLOTS):
        zones = {zone for job in account.jobs for zone in job.get("zones", ())} or every_zone
        if any(had[zone] < most for zone in zones):
            yield account
        had.update(zones)
        if all(had[zone] >= most for zone in every_zone):
            return


def _fan_outs(account: Account) -> list[str]:
    return [job["id"] for job in account.jobs if job["kind"] == Kind.SYSTEM]


def _unlisted(account: Account) -> list[str]:
    return [job["id"] for job in account.jobs if job["kind"] == Kind.SYSTEM and not has_listed(job)]
