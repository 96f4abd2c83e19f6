"""An archive for an app on the test clock, which has none by itself, and a look into any."""

from contextlib import contextmanager

from sqlalchemy import NullPool, create_engine, text


@contextmanager
def archive_on(rt, url):
    vars(rt.settings)["archive_url"] = url
    while rt.store.copying.open():
        pass
    try:
        yield
    finally:
        rt.store.archive.database.close()


def copy_all(rt, clock):
    """Do what a beat's thread would."""
    clock.jump(0.001)
    while rt.store.predecessors.are_waiting():
        rt.store.predecessors.set_aside_in(rt.store.archive)
    while rt.store.copying.copy(rt.store.archive)[0]:
        pass


def move_to_archive(rt, clock):
    """Copy every ended job, and have retention delete them all from Redis."""
    copy_all(rt, clock)
    age, vars(rt.settings)["keep_jobs_for"] = rt.settings.keep_jobs_for, 0
    rt.store.link._settings_texts.clear()
    list(rt.store.retention.trim())
    vars(rt.settings)["keep_jobs_for"] = age
    rt.store.link._settings_texts.clear()


def traces(word, client, url=None):
    """Return each key and row that holds the word."""
    readers = {
        "hash": client.hgetall,
        "set": client.smembers,
        "zset": lambda key: client.zrange(key, 0, -1),
        "list": lambda key: client.lrange(key, 0, -1),
        "string": client.get,
        "none": str,
    }
    found = [f"{key}: {readers[client.type(key)](key)}" for key in client.keys("routines:*")]
    found += map(str, sql(url, "SELECT * FROM routines_jobs") if url else ())
    return [text for text in found if word in text]


def with_driver(url):
    """SQLAlchemy 2.0 would take psycopg2."""
    return url.replace("postgresql:", "postgresql+psycopg:")


def sql(url, statement):
    with create_engine(with_driver(url), poolclass=NullPool).begin() as connection:
        result = connection.execute(text(statement))
        return [tuple(row) for row in result] if result.returns_rows else None
