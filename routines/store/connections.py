"""One process's connections to the store."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

import redis
from redis.sentinel import SentinelConnectionPool

# redis-py 5.2 needs this argument to hand out a connection, and later releases warn of it.
_COMMAND_NAME = ("PING",) if redis.VERSION < (5, 3) else ()
_LONGEST_LOAN = 0.1  # Seconds. The pool renews credentials as connections come back.
_ASK_SENTINEL_EVERY = 0.2  # Seconds.


class Loan(NamedTuple):
    connection: Any
    until: float


class Connections:
    """Keeps one connection at hand between calls, as redis-py's pool costs a job more than its round trip."""

    def __init__(self, pool: redis.ConnectionPool) -> None:
        self.pool = pool
        self._at_hand: dict[None, Loan] = {}  # As a dict, so that threads can take and leave it in one step.
        self._primary: tuple[str, int] | None = None
        self._ask_sentinel_at = 0.0

    def borrow(self) -> Loan:
        """Return a live connection. Raises redis-py's errors."""
        if loan := self._at_hand.pop(None, None):
            with suppress(redis.RedisError, OSError):  # The server has closed it.
                if time.monotonic() < loan.until and not loan.connection.can_read():
                    return loan
            self.pool.release(loan.connection)
        connection = self.pool.get_connection(*_COMMAND_NAME)
        if isinstance(self.pool, SentinelConnectionPool):
            self._ask_sentinel(self.pool)
            if self._primary not in (None, (connection.host, connection.port)):
                connection.disconnect()  # Its next command connects it to the primary.
        return Loan(connection, time.monotonic() + _LONGEST_LOAN)

    def give_back(self, loan: Loan) -> None:
        if self._at_hand.setdefault(None, loan) is not loan:
            self.pool.release(loan.connection)

    def discard(self, loan: Loan) -> None:
        loan.connection.disconnect()
        self.pool.release(loan.connection)

    def disconnect_idle(self) -> None:
        if loan := self._at_hand.pop(None, None):
            self.pool.release(loan.connection)
        self.pool.disconnect(inuse_connections=False)

    def _ask_sentinel(self, pool: SentinelConnectionPool) -> None:
        """After a planned failover the old primary takes writes for ten seconds more, and then drops them."""
        if (began := time.monotonic()) < self._ask_sentinel_at:
            return
        self._ask_sentinel_at = float("inf")  # Other threads go on meanwhile.
        try:
            self._primary = pool.get_master_address()
        except (redis.RedisError, OSError):
            self._primary = None  # The primary may well outlive its sentinels.
        finally:
            # Sentinels that are slow to answer must not take much of this process's time.
            self._ask_sentinel_at = began + max(_ASK_SENTINEL_EVERY, 20 * (time.monotonic() - began))
