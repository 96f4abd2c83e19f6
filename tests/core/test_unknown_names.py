"""A question about what does not or cannot exist gets an error, and never a clean answer."""

import pytest

from routines import InvalidInput, NotFound


def test_missing_refuses_an_agent_that_nothing_has_heard_of(shop, rt, clock):
    rt.system("invoice", cron="@monthly", per_agent=True, agents=lambda: ["given"])(lambda job: None)
    rt.agents.save("stored")
    rt.enqueue("shop.report", agent="guest", delay="3d")
    clock.advance()
    for agent in ("stored", "given", "guest"):
        assert rt.missing(agent=agent).total == 0
    for routine in (None, "system-invoice"):
        with pytest.raises(NotFound, match=r"no agent is named 'stoerd'.*stored"):
            rt.missing(routine, agent="stoerd")


def test_missing_says_where_a_tasks_jobs_are(shop, rt):
    rt.enqueue("shop.report")
    with pytest.raises(NotFound, match=r"no schedule or slots; `routines jobs list --routine task:shop"):
        rt.missing("task:shop.report")


def test_a_preview_needs_a_recurrence_where_saving_does(rt):
    with pytest.raises(InvalidInput, match="give a recurrence"):
        rt.preview("report", cron=None, tz="UTC")
    assert rt.preview("flow-orders", cron=None).slots == []
