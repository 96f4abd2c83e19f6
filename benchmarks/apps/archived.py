"""The app of `ours`, with a past in its archive."""

import statistics
from datetime import UTC, datetime, timedelta

import orjson
from sqlalchemy import text

from routines.model.batches import batched
from routines.model.names import derived_id
from routines.store.archive.tables import jobs

from .common import timed
from .ours import app, rt

__all__ = ["app"]

_AGENTS = 10_000
_START = datetime(2020, 1, 1, tzinfo=UTC)
# Each day, every agent has had a job of one fan-out.
_ROWS = """
INSERT INTO routines_jobs (id, namespace, routine, agent, parent, is_child, kind, triggered_by, state,
    attempts, slot, created_at, started_at, ended_at, record, details)
SELECT id, 'celery', 'system-each', agent, parent, true, 'agent', 'schedule', state, 1, at, at, at,
    at + late * interval '1 millisecond',
    json_build_object('id', id, 'kind', 'agent', 'routine', 'system-each', 'agent', agent, 'parent', parent,
        'state', state, 'attempt', 1, 'slot', ms, 'created', ms, 'started', ms, 'since', ms + late), '{}'
FROM generate_series(0, :count - 1) AS n, LATERAL (
    SELECT md5(n::text)::uuid::text AS id, md5('day' || n / :agents)::uuid::text AS parent,
        'agent-' || n % :agents AS agent, :start + n / :agents * interval '1 day' AS at, n % :agents AS late,
        CASE WHEN n % 997 = 0 THEN 'failed' ELSE 'succeeded' END AS state
) AS job, LATERAL (SELECT (extract(epoch FROM at) * 1000)::bigint AS ms) AS moment
"""


def add_ended(count):
    """Write the records of a fan-out's children that have returned a result, and mark them."""
    link, parent = rt.store.link, derived_id("parent")
    times = dict.fromkeys(("slot", "created", "sent", "started", "since"), link.now())
    record = {"kind": "agent", "routine": "system-each", "parent": parent, "state": "succeeded", **times}
    record |= {"attempt": 1, "queue": "celery", "worker": "celery@worker-1"}
    for page in batched(range(count), 2000):
        ids = {derived_id(str(n)): orjson.dumps(record | {"agent": f"agent-{n}"}) for n in page}
        link.call("HSET", "jobs", *(part for pair in ids.items() for part in pair))
        link.call("HSET", "details", *(part for id in ids for part in (id, '{"result":"{\\"sent\\": 3}"}')))
    while rt.store.copying.open():
        pass


def add_rows(count):
    with rt.store.archive.database.reading() as connection:
        for index in jobs.indexes:  # Building them afterwards takes a fraction of the time.
            index.drop(connection)
        connection.execute(text(_ROWS), {"count": count, "agents": _AGENTS, "start": _START})
        for index in jobs.indexes:
            index.create(connection)
        connection.commit()
        connection.execution_options(isolation_level="AUTOCOMMIT").execute(text("VACUUM ANALYZE"))


def time_reads():
    rt.planner.declare(rt.catalog.code_declarations().values())
    month = {"since": _START, "until": _START + timedelta(days=31)}
    reads = {
        "an agent's latest 50": lambda agent: rt.jobs.list(agent=agent, limit=50),
        "an agent's month": lambda agent: rt.jobs.list(agent=agent, **month),
        "an agent's schedules": rt.agents.schedules,
        "the latest 50 of all": lambda _: rt.jobs.list(limit=50),
        "the latest 50 failures": lambda _: rt.jobs.list(state="failed", limit=50),
    }

    def median_ms(read):
        def once(agent):
            assert len(read(agent))

        # Each time another agent, whose rows are not in the database's own cache.
        return 1000 * statistics.median(timed(lambda: once(f"agent-{next(agents)}")) for _ in range(9))

    agents = iter(range(0, _AGENTS, 199))
    return {f"ms, {name}": median_ms(read) for name, read in reads.items()}
