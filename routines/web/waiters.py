"""Whose jobs are held in the store under each limit."""

from collections import Counter, defaultdict

from routines import Routines
from routines.model.names import AGENT_LIMIT


def waiters_of(rt: Routines) -> dict[str, Counter[tuple[str, str]]]:
    """Count each limit's jobs by their agent and their fan-out's routine. One of those is empty, or both."""
    by_limit: dict[str, Counter[tuple[str, str]]] = defaultdict(Counter)
    for wait, limit, jobs in rt.store.waiting.for_workers_and_limits():
        if limit is not None:
            by_limit[limit or AGENT_LIMIT][wait.agent, wait.routine] += jobs
    return by_limit
