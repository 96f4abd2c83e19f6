"""The store levels off, and what is deleted leaves nothing behind."""

import pytest

from routines import Conflict, PermanentError
from tests.core.shop import at, contents, hours


def tidy(shop):
    shop.rt.run("system-routines.retention")
    shop.clock.advance()


def test_records_are_bounded_by_count_and_failures_outlast_successes(make_shop):
    shop = make_shop(routines_keep_jobs=3)
    shop.hourly()
    shop.error = PermanentError("no")
    shop.clock.advance("1h")
    shop.error = None
    shop.clock.advance("9h")
    tidy(shop)
    assert [job.slot for job in shop.clock.jobs("flow-news")] == hours(1, 8, 9, 10)


def test_old_records_go_but_not_unfinished_jobs_nor_the_gist_of_the_last_run(shop, rt, clock):
    rt.flows.save("once", at=at("01:00"), steps=["note"])
    rt.flows.save("delayed", at=at("01:00"), jitter="3650d", steps=["note"])
    clock.advance("8d")
    tidy(shop)
    assert (shop.states("flow-once"), shop.states("flow-delayed")) == ([], ["waiting"])
    assert [(run.slot, run.state, run.job) for run in rt.get("flow-once").recent] == [
        (at("01:00"), "succeeded", None)
    ]


def test_the_store_levels_off(make_shop, store):
    shop = make_shop(routines_keep_jobs_for="3h", routines_keep_seen=10)
    rt = shop.rt
    rt.step("fresh")(lambda job, items: job.unseen([job.id, job.slot]))
    rt.step("push")(lambda job, items: rt.backlogs.push("warm", items))
    rt.backlog("warm", dedupe=True)(shop.note)
    rt.system("digest", cron="0 * * * *", per_agent=True)(shop.note)
    rt.agents.save_many(["ada", "bob"])
    shop.hourly(steps=["fresh", "push"], agent="ada")

    def sizes_after_ten_hours():
        shop.clock.advance("10h")
        tidy(shop)
        return {key: len(value) for key, value in contents(store).items() if key != "audit"}

    sizes_after_ten_hours()
    assert sizes_after_ten_hours() == sizes_after_ten_hours()
    assert len(shop.ran) == 30 * 4


def test_an_item_is_forgotten_only_after_its_source_has_long_dropped_it(make_shop):
    shop = make_shop(routines_keep_seen_for="3h")
    shop.rt.step("feed")(
        lambda job, items: job.unseen(["stays", "returns"][: 2 if job.slot.hour in (1, 9) else 1])
    )
    shop.hourly(steps=["feed", "note"])
    shop.clock.advance("9h")
    assert shop.values() == [["stays", "returns"], ["returns"]]


def test_deleting_a_flow_an_agent_and_a_backlog_leaves_nothing(shop, rt, clock, store):
    rt.step("feed")(lambda job, items: job.unseen([job.id]))
    rt.backlog("doomed-list", dedupe=True, attempts=2, retry_delay="1d")(shop.note)
    rt.system("digest", cron="0 * * * *", per_agent=True, attempts=1)(shop.note)
    rt.agents.save("doomed-agent", metadata={"plan": "pro"})
    shop.hourly("doomed-flow", agent="doomed-agent", steps=["feed", "note"], max_runs=99, retry_delay="90m")
    clock.advance("1h")
    shop.error = PermanentError("no")
    rt.backlogs.push("doomed-list", ["dead"])
    clock.advance("1h")
    shop.error = OSError("down")
    rt.backlogs.push("doomed-list", ["retried"])
    clock.advance("2h")
    rt.backlogs.push("doomed-list", ["waiting"])
    rt.pause("flow-doomed-flow")
    rt.agents.pause("doomed-agent")

    before = contents(store)
    with pytest.raises(Conflict, match="still owns 'flow-doomed-flow'"):
        rt.agents.delete("doomed-agent")
    assert contents(store) == before
    assert rt.agents.delete("doomed-agent", with_routines=True)
    assert rt.backlogs.delete("doomed-list")
    assert store.keys("*doomed*") == []

    clock.advance("1h")
    clock.jump("8d")
    tidy(shop)
    assert [key for key, value in contents(store).items() if "doomed" in str(value)] == ["audit"]
    assert store.keys("*:progress") == []


def test_a_flow_can_be_deleted_from_a_full_redis(own_redis, project):
    rt = project.write("rt.step('make')(lambda job, items: [])").rt
    rt.flows.save("news", every="daily", steps=["make"])
    own_redis.client.config_set("maxmemory", 1)
    assert rt.flows.delete("news")
    own_redis.client.config_set("maxmemory", 0)
    assert rt.get("flow-news") is None
    assert next(iter(rt.audit())).action == "routine deleted"
