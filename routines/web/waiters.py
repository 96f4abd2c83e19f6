"""Whose jobs are held in the store under each limit."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from routines import Routines
from routines.diagnostics.demand import LimitUse
from routines.model.names import AGENT_LIMIT
from routines.model.states import Kind, State

_MOST_READ = 1000  # Of each state.


class Waiters(NamedTuple):
    by_limit: dict[str, Counter[tuple[str, str]]]  # Jobs by agent, which may be empty, and state.
    is_partial: bool


def waiters_of(rt: Routines, limits: Sequence[LimitUse]) -> Waiters:
    by_limit = {use.name: Counter[tuple[str, str]]() for use in limits if use.waiting}
    states = (State.BLOCKED, State.DEFERRED) if by_limit else ()
    pages = [rt.jobs.list(state=state, limit=_MOST_READ) for state in states]
    jobs = [job for page in pages for job in page]
    own = {
        job["id"]: job.get("limits")
        for job in rt.store.history.read([job.id for job in jobs if job.kind == Kind.CALL])
    }
    entries = rt.store.timers.entries(list({job.routine for job in jobs}))
    for job in jobs:
        named = entries[job.routine].definition.policy.limits if job.routine in entries else own.get(job.id)
        for name in by_limit.keys() & {*(named or ()), job.agent and AGENT_LIMIT}:
            by_limit[name][job.agent or "", job.state] += 1
    return Waiters(by_limit, any(page.total > len(page) for page in pages))
