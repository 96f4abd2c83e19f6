"""A listing that is given no limit returns everything."""

import pytest

from routines import PermanentError, RoutinesError, WaitTimeout
from tests.harness import NEVER


@pytest.fixture
def small_batches(monkeypatch):
    """Let a few items take several batches, and pass the depth of a filtered search."""
    for name in ("paging.BATCH", "backlogs.BATCH", "jobs.MOST_FILTERED"):
        monkeypatch.setattr(f"routines.api.{name}", 40)


def test_every_one_of_two_thousand_agents_is_listed(rt):
    ids = [f"agent-{number:04}" for number in range(2000)]
    rt.agents.save_many(ids)

    assert [agent.id for agent in rt.agents.list()] == ids
    assert [agent.id for agent in rt.agents.list(status="active", offset=500)] == ids[500:]
    page = rt.agents.list(limit=10, offset=5)
    assert ([agent.id for agent in page], page.total, page.limit) == (ids[5:15], 2000, 10)


def test_every_flow_routine_and_job_is_listed(rt, clock, small_batches):
    ids = [f"{number:03}" for number in range(110)]
    rt.agents.save("ada")
    rt.flows.save_many([{"id": id, "steps": ["note"], "at": NEVER, "agent": "ada"} for id in ids])
    jobs = {rt.flows.run(id) for id in ids}
    clock.advance()

    assert [flow.id for flow in rt.flows.list()] == [flow.id for flow in rt.flows.list(agent="ada")] == ids
    for filters in ({}, {"kind": "flow"}, {"order": "id"}):
        assert {routine.id for routine in rt.list(**filters)} >= {f"flow-{id}" for id in ids}
    for filters in ({}, {"agent": "ada"}, {"state": "succeeded"}, {"agent": "ada", "state": "succeeded"}):
        assert sorted(job.id for job in rt.jobs.list(**filters)) == sorted(jobs)


def test_every_dead_item_is_listed(rt, clock, small_batches):
    @rt.backlog("mail")
    def mail(job, item):
        raise PermanentError("no such address")

    rt.backlogs.push("mail", range(110))
    clock.advance("1d")  # Passes slow down while every item fails.

    assert sorted(dead.item for dead in rt.backlogs.dead("mail")) == list(range(110))
    assert rt.backlogs.dead("mail", limit=50, offset=30).items == rt.backlogs.dead("mail").items[30:80]


def test_a_wait_that_runs_out_is_caught_as_either_kind_of_error(shop, rt):
    shop.hourly()
    with pytest.raises(WaitTimeout, match="still queued") as caught:
        rt.jobs.wait(rt.flows.run("news"), 0)
    assert isinstance(caught.value, RoutinesError)
    assert isinstance(caught.value, TimeoutError)
