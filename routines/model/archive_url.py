"""Checks the archive's URL without connecting. No message quotes it, as it may hold a password."""

from routines.errors import InvalidInput

_BACKENDS = ("postgresql", "mysql", "mariadb", "sqlite")
_EXAMPLE = "postgresql+psycopg://user:password@host/database"


def archive_url(name: str, value: object) -> str | None:
    try:
        from sqlalchemy import URL, make_url
        from sqlalchemy.exc import ArgumentError
    except ImportError:
        raise InvalidInput(f"{name}: the archive needs SQLAlchemy: install celery-routines[sql]") from None
    if not isinstance(value, str | URL):
        raise InvalidInput(f"{name}: must be text")
    if value == "":
        return None
    try:
        url = make_url(value)
    except (ArgumentError, ValueError):
        raise InvalidInput(f"{name}: not a database URL such as {_EXAMPLE}") from None
    if url.get_backend_name() not in _BACKENDS:
        raise InvalidInput(f"{name}: must start with postgresql, mysql, mariadb or sqlite, as in {_EXAMPLE}")
    if url.get_backend_name() == "sqlite":
        if url.host or url.database in (None, "", ":memory:"):
            raise InvalidInput(f"{name}: SQLite needs a file, as in sqlite:////var/lib/app/archive.db")
    elif "@" in f"{url.host}{url.database}{url.query}" and not url.query.keys() & {"user", "password"}:
        # Part of the password would be taken for the host, and errors would quote it.
        raise InvalidInput(f"{name}: write an @ or a / in the password as %40 or %2F")
    try:
        dialect = url.get_dialect()
        dialect.import_dbapi()
    except ArgumentError:
        raise InvalidInput(f"{name}: SQLAlchemy has no such driver; an example is {_EXAMPLE}") from None
    except ImportError as error:
        raise InvalidInput(f"{name}: its driver is not installed: {str(error).splitlines()[0]}") from None
    if dialect.is_async:
        raise InvalidInput(f"{name}: the driver {dialect.driver} is for asyncio; name a synchronous one")
    return url.render_as_string(hide_password=False)
