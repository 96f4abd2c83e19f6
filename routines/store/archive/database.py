"""The connection to the archive: its tables' creation, its format, and the errors that users see."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex

from sqlalchemy import Connection, Engine, create_engine, insert, inspect, make_url, select, update
from sqlalchemy.exc import SQLAlchemyError

from routines.errors import ArchiveUnavailable
from routines.model.limits import ARCHIVE_FORMAT
from routines.model.masking import mask_text
from routines.store.archive.tables import about, jobs, metadata, waivers

_CONNECT_TIMEOUT, _SQLITE_WAIT = 5, 30
# A writer that freezes with the lock loses its connection, so that another can go on.
_MYSQL_LIMIT = "SET SESSION wait_timeout = 60"
_FREEZE_LIMITS = {
    "postgresql": "SET LOCAL idle_in_transaction_session_timeout = '60s'",
    "mysql": _MYSQL_LIMIT,
    "mariadb": _MYSQL_LIMIT,
}


class Database:
    """Safe to share between threads and across a fork. It connects on first use."""

    def __init__(self, url: str) -> None:
        self._url = make_url(url)
        self._backend = self._url.get_backend_name()
        self._engines: dict[int, Engine] = {}  # A parent's is never closed, as with the store's pools.
        self._is_prepared = False
        self._failure = (0.0, "")  # Until when it is not asked again, and why.

    @property
    def name(self) -> str:
        """Safe to print."""
        url = self._url
        return url.create(
            self._backend, host=url.host, port=url.port, database=url.database
        ).render_as_string()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        began, (until, why) = time.monotonic(), self._failure
        if began < until:
            raise ArchiveUnavailable(why)
        try:
            with self._engine.connect() as connection:
                if not self._is_prepared:
                    self._prepare(connection)
                yield connection
        except SQLAlchemyError as error:
            self._is_prepared = False  # It may come back as a new database.
            why, now = self._explain(error), time.monotonic()
            if now - began >= _CONNECT_TIMEOUT:  # A page must not wait that long for each of its questions.
                self._failure = now + _CONNECT_TIMEOUT, why
            raise ArchiveUnavailable(why) from None

    @contextmanager
    def writing(self) -> Iterator[tuple[Connection, str]]:
        """Give a transaction and the database's birth, to one writer at a time.

        What a writer reads from Redis in here is therefore never older than what it overwrites.
        """
        with self.reading() as connection, connection.begin():
            if limit := _FREEZE_LIMITS.get(self._backend):
                connection.exec_driver_sql(limit)
            connection.execute(update(about).values(format=about.c.format))
            found, birth = connection.execute(select(about.c.format, about.c.birth)).one()
            self._check_format(found)
            yield connection, birth

    def wipe_deleted(self) -> None:
        """SQLite's files have deleted rows until they are rewritten."""
        if self._backend == "sqlite":
            with self.reading() as connection:
                connection.exec_driver_sql("VACUUM")
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
            if is_busy:
                raise ArchiveUnavailable(
                    f"the archive at {self.name} has a long reader, so its files still hold the erased rows: "
                    "erase the agent again once that has ended"
                )

    def close(self) -> None:
        self._engine.dispose()

    @property
    def _engine(self) -> Engine:
        if (pid := os.getpid()) not in self._engines:
            option, seconds = (
                ("timeout", _SQLITE_WAIT)
                if self._backend == "sqlite"
                else ("connect_timeout", _CONNECT_TIMEOUT)
            )
            option = "timeout" if self._url.get_driver_name() == "pg8000" else option
            given = {} if option in self._url.query else {option: seconds}
            engine = create_engine(self._url, connect_args=given, pool_pre_ping=True, hide_parameters=True)
            self._engines.setdefault(pid, engine)
        return self._engines[pid]

    def _prepare(self, connection: Connection) -> None:
        try:
            self._create(connection)
        except SQLAlchemyError:  # Another process may have created it at the same moment.
            connection.rollback()
            self._create(connection)
        self._is_prepared = True

    def _create(self, connection: Connection) -> None:
        has_table = inspect(connection).has_table(about.name)
        if found := has_table and connection.scalar(select(about.c.format)):
            self._check_format(found)
        else:
            if self._backend == "sqlite":  # So that readers and the writer do not wait for each other.
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
            metadata.create_all(connection)
            for index in jobs.indexes | waivers.indexes:  # MySQL keeps what an interrupted creation did.
                index.create(connection, checkfirst=True)
            connection.execute(insert(about).values(id=1, format=ARCHIVE_FORMAT, birth=token_hex(16)))
        connection.commit()

    def _check_format(self, found: int) -> None:
        if found != ARCHIVE_FORMAT:
            raise ArchiveUnavailable(
                f"the archive at {self.name} has format {found}, but this release reads {ARCHIVE_FORMAT}: "
                "upgrade it"
            )

    def _explain(self, error: SQLAlchemyError) -> str:
        passwords = [self._url.password, *self._url.normalized_query.get("password", ())]
        text = mask_text(str(getattr(error, "orig", None) or error), filter(None, passwords))
        # Later lines may quote a row.
        cause = " ".join(text.partition("\n")[0].split())[:300]
        return f"the archive at {self.name} is unavailable: {cause}"
