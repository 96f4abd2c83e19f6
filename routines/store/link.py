"""The connection to the store: raw commands, scripts, and the errors that users see."""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import orjson
import redis
from celery import Celery
from redis.exceptions import NoScriptError, OutOfMemoryError, RedisError

from routines.callbacks import Callbacks
from routines.errors import RoutinesError, StoreUnavailable
from routines.model.batches import batched
from routines.model.limits import STORE_FORMAT
from routines.model.settings import Settings
from routines.signals import announce_all, job_ended, logger
from routines.store.address import Address, address_of
from routines.store.cluster import explain_redirect, is_moved
from routines.store.connections import Connections
from routines.store.lua_source import lua_source

# What Redis may answer a sound script with, for the time being.
_REFUSAL = re.compile("OOM command|READONLY|MISCONF|NOREPLICAS|NOPERM|CLUSTERDOWN|executing the script can't")
_MOST_FIELDS = 5000  # In one command.

Command = Sequence[Any]
Meanwhile = Callable[[], object] | None  # Work to do while Redis runs a script.


class StoreFull(StoreUnavailable):
    """Redis has reached `maxmemory`. It still reads and deletes."""


class StoreNotUpgraded(StoreUnavailable):
    """The store still has an earlier release's format."""


class Link:
    """Safe to share between threads and across a fork. Commands skip redis-py's client, for speed."""

    def __init__(self, app: Celery, settings: Settings) -> None:
        self.app = app
        self.callbacks = Callbacks(app)  # A beat puts its own here, so that receivers run beside its tick.
        self.import_receivers: Callable[[], object] = lambda: None
        self.settings = settings
        self.clock: Callable[[], int] | None = None  # Stands in for Redis's clock in users' tests.
        self.turn_clock: Callable[[int], None] | None = None  # Moves that clock on to a moment.
        # A parent's pool is never dropped: closing it would close descriptors that the child has reused.
        self._pools: dict[int, Connections] = {}
        self.may_upgrade = True  # A pool's process has the application's own tasks to run instead.
        self._is_format_checked = False
        self._settings_texts: dict[str, bytes] = {}  # By script.
        self._epoch = ""
        self._clock_read = (0, float("-inf"))

    @cached_property
    def address(self) -> Address:
        return address_of(self.app, self.settings)

    @cached_property
    def prefix(self) -> str:
        return self.address.key_prefix

    @property
    def pool(self) -> redis.ConnectionPool:
        return self._connections.pool

    @property
    def _connections(self) -> Connections:
        pid = os.getpid()
        return self._pools.get(pid) or self._pools.setdefault(pid, Connections(self.address.make_pool()))

    def remember_epoch(self, epoch: str | None) -> None:
        """From now on, scripts report a loss of data if they find a store of another birth."""
        self._epoch = epoch or ""

    def command(self, name: str, key: str, *arguments: Any) -> Command:
        return (name, self.prefix + key, *arguments)

    def call(self, name: str, key: str, *arguments: Any) -> Any:
        return self.send((name, self.prefix + key, *arguments))[0]

    def many(self, name: str, key: str, fields: Sequence[str]) -> list[Any]:
        """Run HMGET or ZMSCORE for any number of fields."""
        return [reply for page in batched(fields, _MOST_FIELDS) for reply in self.call(name, key, *page)]

    def each(self, name: str, keys: Iterable[str], *arguments: Any) -> list[Any]:
        """Run one command on each key, in one round trip."""
        return self.send(*(self.command(name, key, *arguments) for key in keys))

    def fields(self, key: str) -> dict[str, str]:
        """Return a hash that is known to be small."""
        return pairs(self.call("HGETALL", key))

    def numbers(self, key: str) -> dict[str, int]:
        return {field: int(text) for field, text in self.fields(key).items()}

    def together(self, *commands: Command) -> list[Any]:
        """Run the commands with nothing in between."""
        try:
            replies: list[Any] = self.send(("MULTI",), *commands, ("EXEC",))[-1]
        except StoreFull:
            # A full Redis refuses every transaction, just when operators must look and delete.
            return self.send(*commands)
        for reply in replies:
            if isinstance(reply, RedisError):
                raise self._explain(reply)
        return replies

    def scan(self, name: str, key: str, *options: Any, count: int = 500) -> Iterator[dict[str, str]]:
        """Yield the pages of HSCAN or ZSCAN."""
        cursor = None
        while cursor != "0":
            cursor, flat = self.call(name, key, cursor or 0, *options, "COUNT", count)
            yield pairs(flat)

    def scan_members(self, key: str) -> Iterator[list[str]]:
        cursor = None
        while cursor != "0":
            cursor, members = self.call("SSCAN", key, cursor or 0, "COUNT", 1000)
            yield members

    def scan_fields(self, key: str) -> dict[str, str]:
        """Return a hash of any size."""
        return {field: text for page in self.scan("HSCAN", key) for field, text in page.items()}

    def walk(self, key: str, low: str, high: str, count: int = 500) -> Iterator[list[str]]:
        """Yield the pages of ZRANGEBYLEX."""
        while members := self.call("ZRANGEBYLEX", key, low, high, "LIMIT", 0, count):
            yield members
            low = f"({members[-1]}"

    def now(self) -> int:
        if self.clock:
            return self.clock()
        seconds, microseconds = self.send(("TIME",))[0]
        return int(seconds) * 1000 + int(microseconds) // 1000

    def recent_now(self) -> int:
        """Return Redis's time, asking at most once a second."""
        if self.clock:
            return self.clock()
        if time.monotonic() - self._clock_read[1] > 1:
            self._clock_read = self.now(), time.monotonic()
        moment, read_at = self._clock_read
        return moment + int((time.monotonic() - read_at) * 1000)

    def run(self, name: str, inputs: Mapping[str, Any], meanwhile: Meanwhile = None) -> Any:
        """Run a script. A row that makes it fail is flagged, and the script is run again without it."""
        if not self._is_format_checked:
            self._check_format()
        return self._run(name, inputs, meanwhile)

    def _run(self, name: str, inputs: Mapping[str, Any], meanwhile: Meanwhile = None) -> Any:
        source, flagged = lua_source(name), set()
        given = orjson.dumps({field: value for field, value in inputs.items() if value is not None})
        settings = self._settings_texts.get(name) or self._settings_text(name)
        if source.may_end_jobs:
            self.import_receivers()
        is_heard = (
            1 if source.may_end_jobs and job_ended.receivers and job_ended.has_listeners(self.app) else 0
        )
        while True:
            now = self.clock() if self.clock else ""
            arguments = (1, self.prefix, now, given, settings, self._epoch, is_heard)
            try:
                (reply,) = self._exchange([("EVALSHA", source.sha, *arguments)], meanwhile)
            except NoScriptError:
                (reply,) = self._exchange([("EVAL", source.text, *arguments)])
            result, events, *failed = orjson.loads(reply)
            if events:
                announce_all(self.app, events, self.callbacks)
            if not failed:
                return result
            problem, row = source.locate(failed[0].pop("message")), failed[0]
            if not row or str(row) in flagged or _REFUSAL.search(problem):
                raise self._explain(problem, is_lasting=not _REFUSAL.search(problem))
            flagged.add(str(row))
            self._run("flag", row | {"problem": f"it made a script fail: {problem}"})
            meanwhile = None

    def send(self, *commands: Command, meanwhile: Meanwhile = None) -> list[Any]:
        """Pipeline whole commands and return their raw replies."""
        if not self._is_format_checked:
            self._check_format()
        return self._exchange(commands, meanwhile) if commands else []

    def _exchange(
        self, commands: Sequence[Command], meanwhile: Meanwhile = None, *, may_follow: bool = True
    ) -> list[Any]:
        connections, replies = self._connections, []
        try:
            loan = connections.borrow()
            connection = loan.connection
            try:
                connection.send_packed_command(connection.pack_commands(commands))
                if meanwhile:
                    meanwhile()
                for _ in commands:
                    replies.append(connection.read_response())
            except BaseException:
                # Replies may be left unread, or this server may have become a replica.
                connections.discard(loan)
                raise
            connections.give_back(loan)
            return replies
        except (NoScriptError, RoutinesError):
            raise
        except (RedisError, OSError) as error:
            if not (may_follow and is_moved(error)):
                raise self._explain(explain_redirect(error) or error) from None
        # In a cluster, new connections go to the slot's new owner. What was turned away has not run.
        connections.disconnect_idle()
        done = [] if commands[0] == ("MULTI",) else replies
        return done + self._exchange(commands[len(done) :], may_follow=False)

    def _settings_text(self, script: str) -> bytes:
        values = {name: getattr(self.settings, name) for name in lua_source(script).settings}
        text = orjson.dumps({name: value for name, value in values.items() if value is not None})
        return self._settings_texts.setdefault(script, text)

    def _check_format(self) -> None:
        # The second is the newest command that the store uses, so an old server is refused at once.
        (found, step), _ = self._exchange(
            [self.command("HMGET", "meta", "format", "upgrade"), self.command("ZMSCORE", "none", "")]
        )
        if found == "1" or step:
            self._upgrade()
        elif found not in (None, str(STORE_FORMAT)):
            raise RoutinesError(
                f"the store has format {found!r}, but this release reads {STORE_FORMAT}: upgrade it"
            )
        self._check_clock()
        self._is_format_checked = True

    def _upgrade(self) -> None:
        if not self.may_upgrade:
            raise StoreNotUpgraded("the store has yet to be upgraded")
        while (outcome := self._run("upgrade", {})) == "more":
            pass
        if outcome != "done":
            raise StoreNotUpgraded(
                "the store will be upgraded once the earlier release's beats and workers have stopped, "
                f"and a {outcome} has not"
            )
        logger.info("The store has been upgraded to format %d", STORE_FORMAT)

    def _explain(self, error: Exception | str, *, is_lasting: bool = False) -> RoutinesError:
        text = " ".join(str(error).split())[:300]
        if is_lasting or "WRONGTYPE" in text or "Error compiling script" in text:
            return RoutinesError(f"Redis at {self.address.name} refused a command: {text}")
        if text.startswith("unknown command") and "ZMSCORE" in text:
            return RoutinesError(f"Redis at {self.address.name} is too old: version 6.2 or later is needed")
        if isinstance(error, OutOfMemoryError) or "OOM command" in text:
            return StoreFull(f"Redis at {self.address.name} is full: {text}")
        return StoreUnavailable(f"Redis at {self.address.name} is unavailable: {text}")

    def _check_clock(self) -> None:
        """Without this, a service that can never be the store would seem to be down."""
        (refusal,) = self._exchange([("EVAL", "return redis.pcall('TIME').err", 1, self.prefix)])
        if refusal:
            raise RoutinesError(
                f"Redis at {self.address.name} cannot be the store, as it refuses TIME in scripts: "
                "allow that command, or set routines_url to a Redis that does"
            )


def pairs(flat: Sequence[str]) -> dict[str, str]:
    return dict(zip(flat[::2], flat[1::2], strict=True))


def read_object(text: str | None) -> dict[str, Any] | None:
    """Decode a stored record. One that was damaged by hand reads as absent, so that it harms no other."""
    try:
        value = orjson.loads(text or "null")
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def under(prefix: str) -> tuple[str, str]:
    """Return the bounds of the members of a sorted index that start with the prefix."""
    return f"[{prefix}", f"({prefix[:-1]}{chr(ord(prefix[-1]) + 1)}"
