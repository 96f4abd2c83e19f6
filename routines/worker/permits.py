"""What a running job does to a limit: it takes further permits of a rate, or holds the limit for all."""

import asyncio
import os
import time
from collections.abc import Awaitable, Generator
from functools import partial
from typing import TYPE_CHECKING

from routines.definitions.limits import declared_limit
from routines.errors import InvalidInput, RetryAfter
from routines.model.names import AGENT_LIMIT
from routines.model.routes import Limit
from routines.model.states import TRAITS
from routines.worker.loop import is_on_loop

if TYPE_CHECKING:
    from routines.worker.attempt import Attempt

_LONGEST_SLEEP = 1000  # Milliseconds. Then it sees a cancel, or a limit that has been raised.


class _Granted:
    """A plain function's permit. It may be awaited, so that one helper serves both kinds of job."""

    def __await__(self) -> Generator[None, None, None]:
        yield from ()


def acquire(attempt: "Attempt", name: str) -> Awaitable[None]:
    limit = _limit(attempt, name)
    if "starts" not in limit:
        raise InvalidInput(f"limit: {name!r} has no rate, so there are no permits to wait for")
    ask = partial(_ask, attempt, name, limit, f"{attempt.id} {os.urandom(6).hex()}")

    async def wait() -> None:
        while (seconds := await asyncio.to_thread(ask)) is not None:
            await asyncio.sleep(seconds)

    if is_on_loop():
        return wait()
    while (seconds := ask()) is not None:
        time.sleep(seconds)
    return _Granted()


def hold(attempt: "Attempt", name: str, length: int) -> None:
    agent = _whose(attempt, _limit(attempt, name))
    attempt.with_retries(attempt.store.limits.hold, name, agent, length)


def _limit(attempt: "Attempt", name: str) -> Limit:
    if name == AGENT_LIMIT:
        raise InvalidInput("limit: must be one that rt.limit declares")
    return declared_limit(attempt.catalog, "limit", name)


def _whose(attempt: "Attempt", limit: Limit) -> str:
    return attempt.record.get("agent", "") if limit["per_agent"] else ""


def _ask(attempt: "Attempt", name: str, limit: Limit, member: str) -> float | None:
    """Return the seconds to sleep before asking again, or None once the job has its permit."""
    store = attempt.store
    answer = attempt.with_retries(
        store.limits.acquire, name, _whose(attempt, limit), member=member, limit=limit
    )
    if "again" not in answer:
        return None
    wait = answer["again"] - answer["now"]
    if not TRAITS[attempt.record["kind"]].is_plain:  # Only Celery times and stops a plain task.
        attempt.stop_if_unwanted()
        if wait >= attempt.time_left:
            raise RetryAfter(wait / 1000, f"the limit {name!r} has no permit within the job's timeout")
    if store.link.turn_clock:
        store.link.turn_clock(answer["again"])
        return 0
    return min(wait, _LONGEST_SLEEP) / 1000
