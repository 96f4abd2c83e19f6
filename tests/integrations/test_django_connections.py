"""Connections to a real PostgreSQL, where no beat or worker is needed to break them."""

import sys

from tests.harness import PostgresServer, Process

SCRIPT = """
from urllib.parse import urlsplit
import django.conf
from django.db import connection, transaction
from routines.testing.clock import Clock

url = urlsplit(os.environ["URL"])
database = dict(ENGINE="django.db.backends.postgresql", NAME="postgres", USER="postgres", CONN_MAX_AGE=None)
django.conf.settings.configure(DATABASES={"default": database | dict(HOST=url.hostname, PORT=url.port)})

def backend(statement="SELECT pg_backend_pid()"):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]

def cut():
    backend("SELECT pg_terminate_backend(pg_backend_pid())")

@rt.backlog("items", attempts=1)
def handle(job, item):
    if item == "bad":
        raise KeyError(item)
    cut() if item == "cut" else record(what=item, backend=backend())

with Clock(rt, app.conf.broker_url) as clock:
    rt.backlogs.push("items", ["cut", "next"])
    clock.advance(1)

    with transaction.atomic():  # As around a test.
        rt.backlogs.push("items", ["bad"])
        clock.advance(1)
        record(what="transaction", backend=backend())

rt.catalog.callbacks.start(timeout=30)
kept = rt.catalog.callbacks.submit("in a beat", lambda: backend() and connection.connection).result()
record(what="callback", is_closed=kept.closed)
"""


def test_a_broken_connection_costs_one_item_and_a_beats_thread_leaves_none_open(project):
    project.write(SCRIPT)
    with PostgresServer(project.folder) as postgres:
        script = Process([sys.executable, project.path], project.folder, env={"URL": postgres.url})
        assert project.launch(script).wait() == 0

    item, transaction, callback = project.records()
    assert (item["what"], transaction["backend"], callback["is_closed"]) == ("next", item["backend"], True)
