"""What reaches the archive, and what Redis keeps until it has."""

import logging

import pytest

from routines import ArchiveUnavailable, PermanentError
from tests.core.shop import PREFIX, at, hours
from tests.harness.archives import archive_on, copy_all, move_to_archive, sql

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def archive_check(rt):
    return next(check for check in rt.health().checks if check.name == "archive")


def states(url):
    return [state for (state,) in sql(url, "SELECT state FROM routines_jobs ORDER BY slot, is_child, agent")]


def test_a_row_has_the_jobs_columns_and_no_secret(shop, rt, clock, url):
    @rt.step("call")
    def call(job, items, *, password: str):
        logging.getLogger("shop").warning("as https://ada:hunter22@example.com")
        raise PermanentError(f"refused {password} at https://example.com/?token=opensesame")

    rt.agents.save("ada")
    shop.hourly(agent="ada", steps=[{"use": "call", "password": "swordfish"}])
    clock.advance("1h")
    copy_all(rt, clock)

    columns = "namespace, routine, agent, parent, kind, triggered_by, state, attempts"
    assert sql(url, f"SELECT {columns} FROM routines_jobs WHERE slot >= '2030-01-07 01:00:00'") == [
        ("celery", "flow-news", "ada", None, "flow", "schedule", "failed", 1)
    ]
    row = str(sql(url, "SELECT * FROM routines_jobs"))
    assert "as https://***@example.com" in row
    assert [secret for secret in ("hunter22", "swordfish", "opensesame") if secret in row] == []


def test_a_job_that_changes_after_its_end_is_copied_again(shop, rt, clock, url):
    rt.system("invoice", at=at("01:00"), per_agent=True)(shop.note)
    rt.agents.save_many(["ada", "bo"])
    rt.agents.pause("bo")
    clock.advance("1h")
    copy_all(rt, clock)
    assert states(url) == ["partial", "succeeded"]

    rt.agents.resume("bo")
    clock.advance()
    copy_all(rt, clock)
    assert states(url) == ["succeeded"] * 3


@on_sqlite
@pytest.mark.parametrize("mishap", ["the job changes", "the beat dies"])
def test_nothing_is_lost_between_a_commit_and_its_note(shop, rt, clock, url, monkeypatch, mishap):
    shop.error = PermanentError("no")
    shop.hourly()
    clock.advance("61m")
    (failed,), unmark = rt.jobs.list(), rt.store.copying._unmark

    def meanwhile(marks):
        if mishap == "the job changes":
            rt.jobs.retry(failed.id)
            unmark(marks)

    with monkeypatch.context() as patch:
        patch.setattr(rt.store.copying, "_unmark", meanwhile)
        rt.store.copying.copy(rt.store.archive)
    assert rt.store.copying.status().waiting == 1
    move_to_archive(rt, clock)
    assert states(url) == ["failed"]
    assert bool(rt.jobs.require(failed.id).retried_as) == (mishap == "the job changes")


@on_sqlite
def test_retention_keeps_what_is_not_copied_and_health_names_the_lag(make_shop, url):
    shop = make_shop(routines_keep_jobs=2, routines_keep_jobs_for="2h")
    rt, clock = shop.rt, shop.clock
    shop.hourly()
    clock.advance("3h")  # Before there was an archive.
    with archive_on(rt, url):
        clock.advance("3h")
        rt.run("system-routines.retention")
        assert len(clock.jobs()) == 6
        assert archive_check(rt).level == "failure"
        assert "6 jobs to archive" in archive_check(rt).message

        copy_all(rt, clock)
        rt.run("system-routines.retention")
        assert (len(clock.jobs()), len(rt.jobs.list()), archive_check(rt).level) == (2, 6, "ok")
        assert rt.store.records.forgotten(["flow-news"]) == [None]


@on_sqlite
def test_records_are_dropped_only_for_lack_of_memory(shop, rt, clock, monkeypatch):
    shop.hourly()
    clock.advance("40h")
    monkeypatch.setattr("routines.store.retention._MOST_BYTES", 10_000)
    rt.run("system-routines.retention")
    kept = len(clock.jobs())
    copy_all(rt, clock)

    assert 2 < kept < 38
    assert archive_check(rt).level == "failure"
    assert f"dropped {40 - kept} records" in archive_check(rt).message
    move_to_archive(rt, clock)
    assert rt.store.records.forgotten(["flow-news"]) == [
        (hours(40 - kept)[0].timestamp() * 1000, "succeeded")
    ]


def test_the_archive_has_its_own_retention(make_shop, url):
    shop = make_shop(routines_archive_keep_for="150m")
    rt = shop.rt
    with archive_on(rt, url):
        shop.hourly()
        shop.clock.advance("5h")
        move_to_archive(rt, shop.clock)
        assert rt.store.copying.expire(rt.store.archive) == 2
        assert [job.slot for job in rt.jobs.list()] == hours(5, 4, 3)
        assert rt.store.records.forgotten(["flow-news"]) == [(at("02:00").timestamp() * 1000, "succeeded")]


@on_sqlite
def test_apps_that_share_a_database_see_only_their_own_jobs(shop, make_shop, url):
    other = make_shop(routines_namespace="other")
    with archive_on(other.rt, url):
        for each, span in ((shop, "1h"), (other, "2h")):
            each.hourly()
            each.clock.advance(span)
            move_to_archive(each.rt, each.clock)
        assert (shop.rt.jobs.list().total, other.rt.jobs.list().total) == (1, 2)
        assert other.rt.jobs.get(shop.rt.jobs.list()[0].id) is None


@on_sqlite
def test_a_damaged_record_holds_up_no_other(shop, rt, clock, store, url):
    shop.hourly()
    clock.advance("2h")
    store.hset(f"{PREFIX}jobs", clock.jobs()[0].id, '{"state": "failed"}')
    copy_all(rt, clock)
    assert (states(url), rt.store.copying.status().waiting) == (["succeeded"], 0)


@on_sqlite
def test_a_later_format_is_refused(shop, rt, clock, url):
    copy_all(rt, clock)
    sql(url, "UPDATE routines_archive SET format = 2")
    with pytest.raises(ArchiveUnavailable, match="has format 2, but this release reads 1"):
        copy_all(rt, clock)
