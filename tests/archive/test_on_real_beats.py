"""The archive behind real beats and workers, and URLs that cannot serve."""

import pytest
from celery import Celery

from routines import ArchiveUnavailable, InvalidInput, Routines
from routines.model.match import Match
from tests.harness import MariaDBServer, PostgresServer, free_port, wait_until
from tests.harness.archives import sql, traces, with_driver

APP = """
    @rt.system("tick", every=0.2, per_agent=True, missed="all", overlap="allow")
    def tick(job):
        record(id=job.id)
"""


@pytest.mark.slow
@pytest.mark.parametrize("server", [PostgresServer, MariaDBServer])
def test_every_job_arrives_through_an_outage_and_a_killed_beat(server, project, redis_server, tmp_path):
    with server(tmp_path) as database:
        url = with_driver(database.url)
        settings = {"routines_keep_jobs": 3, "routines_retention_every": 1, "routines_stall_after": 1}
        rt = project.write(APP, routines_archive_url=url, routines_lease=2, **settings).rt
        rt.agents.save_many(["ada", "bo"])
        beat, _ = project.start()

        def check():
            return next(check for check in rt.health().checks if check.name == "archive")

        first = project.wait_for_records(10)[0]["id"]
        wait_until(lambda: not rt.store.history.read([first]))
        database.kill()
        wait_until(lambda: check().level == "failure" and "is unavailable" in check().message)
        assert rt.jobs.list(limit=5).is_partial
        assert project.cli("why", "system-tick").stderr == ""
        with pytest.raises(ArchiveUnavailable):
            rt.jobs.get(first)

        beat.kill()
        ran = {row["id"] for row in project.wait_for_records(len(project.records()))}
        database.start()
        project.beat()
        archived = "SELECT id FROM routines_jobs WHERE state = 'succeeded'"
        wait_until(lambda: ran <= {id for (id,) in sql(url, archived)} and check().level == "ok")

        redis_server.client.flushall()
        assert rt.jobs.require(first).state == "succeeded"
        assert first in project.cli("jobs", "export").stdout


@pytest.mark.slow
def test_a_new_database_gets_what_redis_holds_and_a_beat_without_one_stops_marking(project, tmp_path):
    rt = project.write(APP, routines_lease=2).rt
    rt.agents.save("ada")
    project.worker(wait=False)
    for name in ("old", "new"):
        url = f"sqlite:///{tmp_path}/{name}.db"
        beat = project.beat(env={"ROUTINES_ARCHIVE_URL": url})
        first = project.wait_for_records()[0]["id"]
        reader = Routines(Celery(broker=project.broker_url, changes={"routines_archive_url": url}))
        wait_until(lambda reader=reader, first=first: reader.store.archive.read([first]))
        beat.terminate()
    project.beat()
    wait_until(lambda: not rt.store.copying.status().is_open)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ada:hunter22@host/db", "not a database URL"),
        ("postgresql+psycopg://ada:hunter22@host:port/db", "not a database URL"),
        ("postgres://ada:hunter22@host/db", "must start with postgresql"),
        ("postgresql+psycopg://ada:x@hunter22@host/db", "write an @"),
        ("postgresql+nothing://ada:hunter22@host/db", "no such driver"),
        ("postgresql+pg8000://ada:hunter22@host/db", "its driver is not installed"),
        ("postgresql+psycopg_async://ada:hunter22@host/db", "is for asyncio"),
        ("sqlite://", "needs a file"),
        (5432, "must be text"),
    ],
)
def test_a_bad_url_is_refused_without_being_quoted(url, cause):
    rt = Routines(Celery(set_as_current=False, changes={"routines_archive_url": url}))
    with pytest.raises(InvalidInput, match=f"^routines_archive_url: .*{cause}") as refusal:
        rt.settings.load()
    assert "hunter22" not in str(refusal.value)


def test_a_bad_url_stops_each_process_with_one_line(project):
    env = {"ROUTINES_ARCHIVE_URL": "postgres://ada:hunter22@host/db"}
    for process in (project.beat(env=env, wait=False), project.worker(env=env, wait=False)):
        assert process.wait(60) == 2
        assert process.logs().count("ROUTINES_ARCHIVE_URL: must start with") == 1
        assert "hunter22" not in process.logs()
        assert "Traceback" not in process.logs()


def test_a_database_that_is_away_is_named_without_its_password(project):
    port = free_port()
    rt = project.write(routines_archive_url=f"postgresql+psycopg://ada:hunter22@127.0.0.1:{port}/shop").rt
    with pytest.raises(
        ArchiveUnavailable, match=f"at postgresql://127.0.0.1:{port}/shop is unavail"
    ) as error:
        list(rt.jobs.export())
    assert "hunter22" not in str(error.value)


@pytest.mark.slow
def test_the_command_asks_and_then_erases_an_agent_whose_jobs_are_running(project, redis_server, tmp_path):
    url = f"sqlite:///{tmp_path}/archive.db"
    source = """
        import logging

        @rt.system("tick", every=0.2, per_agent=True, overlap="allow")
        def tick(job):
            record(agent=job.agent)
            time.sleep(0.15)
            logging.getLogger("shop").warning("Done for %s", job.agent)
            job.memory["agent"] = job.agent
    """
    rt = project.write(source, routines_archive_url=url, routines_lease=2).rt
    rt.agents.save_many(["bo", "zebra"])
    project.start()
    wait_until(lambda: rt.store.archive.count(Match(agent="zebra"), 3) == 3)

    assert project.cli("agents", "erase", "zebra", input="n\n").returncode == 1
    assert rt.agents.get("zebra")
    assert "Erased the agent" in project.cli("agents", "erase", "zebra", input="y\n").stdout

    enough = rt.store.archive.count(Match(agent="bo"), 10_000) + 5
    wait_until(lambda: rt.store.archive.count(Match(agent="bo"), enough) == enough)
    assert traces("zebra", redis_server.client, url) == []
    assert rt.jobs.list(state="refused").total == 0
