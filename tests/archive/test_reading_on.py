"""Every answer is the same, whether a job is in Redis, in the archive or in both."""

import logging
from dataclasses import replace

import pytest

from routines import Conflict, PermanentError
from routines.model.match import Match
from tests.core.shop import at
from tests.harness.archives import copy_all, move_to_archive

AGENTS = ["Zoë", "ada", "bo", "Ada", "a-b", "😀"]


@pytest.fixture
def days(shop, rt, clock):
    """Three days of a flow and of a fan-out, in which one agent always fails."""

    @rt.system("invoice", cron="0 6 * * *", per_agent=True)
    def invoice(job):
        logging.getLogger("shop").warning("for %s", job.agent)
        if job.agent == "bo" and not shop.ran[-1].value:
            raise PermanentError("no \0 card")
        return job.agent

    rt.agents.save_many(AGENTS)
    shop.hourly(every="12h", agent="ada")
    clock.advance("3d")


def answers(rt):
    parent = rt.jobs.list(routine="system-invoice")[0].id
    filters = [
        {},
        {"routine": "system-invoice"},
        {"routine": "system-invoice", "state": "failed"},
        {"routine": "flow-news", "since": at("01:00", 1), "until": at("01:00", 2)},
        {"agent": "ada"},
        {"agent": "ada", "routine": "flow-news"},
        {"agent": "ada", "since": at("00:00", 2), "by": "end"},
        {"since": at("00:00", 2)},
        {"parent": parent},
        {"state": "open"},
        {"state": "partial"},
    ]
    pages = [rt.jobs.list(**each) for each in filters]
    assert all(page.items and not page.is_partial for page in pages)
    return {
        "listings": [(page.total, sorted(page, key=lambda job: job.id)) for page in pages],
        "orders": [[(job.slot, job.agent) for job in pages[place]] for place in (1, 4, 8)],
        "exports": [sorted(rt.jobs.export(**each)) for each in filters],
        "details": {job.id: rt.jobs.require(job.id).details for job in pages[0]},
        "found": rt.jobs.find(parent[:8]),
        "schedules": [replace(each, streaks={}) for each in rt.agents.schedules("bo")],
        "children": [job["agent"] for page in rt.store.records.children(parent) for job in page],
    }


def test_answers_do_not_depend_on_where_the_jobs_are(days, rt, clock):
    in_redis = answers(rt)
    copy_all(rt, clock)
    assert answers(rt) == in_redis
    move_to_archive(rt, clock)
    assert not sum(rt.jobs.counts().values())
    assert answers(rt) == in_redis


def test_pages_go_from_redis_into_the_archive_without_gaps(days, rt, clock, monkeypatch):
    monkeypatch.setattr("routines.api.archived_pages.NEWEST", 12)
    move_to_archive(rt, clock)
    clock.advance("1d")
    waiting = rt.flows.run("news")
    for filters, total in (({}, 37), ({"agent": "ada"}, 13), ({"since": at()}, 37)):
        pages = [rt.jobs.list(**filters, limit=5, offset=offset) for offset in range(0, 40, 5)]
        ids = [job.id for page in pages for job in page]
        assert (len(ids), len(set(ids)), ids[0]) == (total, total, waiting)
        assert {page.total for page in pages} == {total}


def test_a_total_is_exact_or_says_that_it_is_partial(days, rt, clock, monkeypatch):
    monkeypatch.setattr("routines.api.archived_pages.NEWEST", 12)
    move_to_archive(rt, clock)
    later = {rt.enqueue("shop.report", agent="ada", delay=f"{20 - n}m") for n in range(15)}
    first, whole = rt.jobs.list(limit=5), rt.jobs.list(limit=20)
    assert (first.is_partial, whole.is_partial, whole.total) == (True, False, 27 + 15)
    assert {job.id for offset in (0, 5, 10) for job in rt.jobs.list(limit=5, offset=offset)} == later
    next_week = rt.enqueue("shop.report", delay="7d")
    assert (rt.jobs.list(limit=20).total, rt.jobs.list().items[-1].id) == (27 + 15 + 1, next_week)


def test_a_parallel_steps_children_are_read_in_order_though_they_have_no_agent(shop, rt, clock):
    rt.step("double", each=True)(lambda job, item: [2 * item])
    rt.flows.save("doubles", steps=["double"])
    flow = rt.flows.run("doubles", items=[*range(5)])
    clock.advance()
    children = [job.id for job in rt.jobs.list(parent=flow)]
    move_to_archive(rt, clock)
    assert [job.id for job in rt.jobs.list(parent=flow)] == children
    assert [job["id"] for page in rt.store.archive.pages(Match(parent=flow), 2) for job in page] == children


def test_a_retry_still_mends_its_failure_once_both_are_archived(days, shop, rt, clock):
    fan_out = rt.jobs.list(routine="system-invoice")[0]
    copy_all(rt, clock)
    shop.ran[-1] = shop.ran[-1]._replace(value="paid")
    retry = rt.jobs.retry(fan_out.id)
    clock.advance()
    move_to_archive(rt, clock)
    assert (rt.jobs.require(fan_out.id).retried_as, rt.jobs.require(fan_out.id).mended) == (retry, True)
    assert [job.slot for job in rt.jobs.list(state="open")] == [at("06:00", 1), at("06:00")]


def test_a_job_that_only_the_archive_has_cannot_be_retried(days, rt, clock):
    move_to_archive(rt, clock)
    failed = rt.jobs.list(state="failed")[0].id
    assert "only in the archive" in rt.jobs.plan_retry(failed).refusal
    with pytest.raises(Conflict, match="backfill its slot"):
        rt.jobs.retry(failed)
    assert rt.jobs.retry_many().count == 0
