"""The store levels off, and what is deleted leaves nothing behind."""

from collections import Counter

import pytest

from routines import Conflict, PermanentError
from tests.core.shop import PREFIX, at, contents, hours
from tests.harness import wait_until

MB = 1024 * 1024


@pytest.fixture(autouse=True)
def no_tracebacks(caplog):
    caplog.set_level("CRITICAL", "routines")


@pytest.fixture
def maxmemory(store):
    yield lambda size: store.config_set("maxmemory", size)
    store.config_set("maxmemory", 0)


def fan_out(shop, agents, failing=lambda job: False, **timing):
    @shop.rt.system("digest", per_agent=True, attempts=1, pack=100, **{"cron": "0 * * * *"} | timing)
    def digest(job):
        if failing(job):
            raise PermanentError("no")

    shop.rt.agents.save_many(range(agents))


def children_on_record(shop):
    return [shop.rt.jobs.list(parent=job.id).total for job in shop.rt.jobs.list(routine="system-digest")][
        ::-1
    ]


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
    clock.advance("36d")
    tidy(shop)
    assert (shop.states("flow-once"), shop.states("flow-delayed")) == ([], ["waiting"])
    assert [(run.slot, run.state, run.job) for run in rt.get("flow-once").recent] == [
        (at("01:00"), "succeeded", None)
    ]


def test_a_daily_routine_keeps_its_month_beside_routines_and_agents_that_have_more(make_shop):
    shop = make_shop(routines_keep_jobs=170)
    rt = shop.rt
    rt.agents.save("busy")
    shop.hourly("daily", every="daily")
    shop.hourly("often", every="6h")
    shop.hourly("busys-own", every="weekly", agent="busy")
    for number in range(6):
        shop.hourly(f"busy-{number}", every="daily", agent="busy")
    rt.register_many({"id": f"once-{n}", "task": "shop.report", "at": at(day=n // 3 + 1)} for n in range(60))
    shop.clock.advance("30d")
    tidy(shop)
    kept = Counter(job.routine for job in shop.clock.jobs())
    assert (kept["flow-daily"], kept["flow-often"], kept["flow-busys-own"]) == (30, 40, 5)
    assert rt.jobs.list(agent="busy").total == 40
    assert kept.total() == 170


def test_with_more_routines_than_room_the_latest_records_stay(make_shop):
    shop = make_shop(routines_keep_jobs=10)
    for minute in range(30):
        shop.hourly(f"f{minute}", start=at(f"00:{minute + 10}"))
    for _ in range(3):
        shop.clock.advance("1h")
        tidy(shop)
        tidy(shop)
        kept = shop.clock.jobs()
        assert len(kept) == 10
        assert [job.slot for job in kept[-5:]] == shop.slots()[-5:]


def test_a_fan_out_that_can_be_retried_keeps_all_its_children_and_evicts_no_other_failure(make_shop):
    shop = make_shop(routines_keep_jobs=1000)
    shop.error = PermanentError("no")
    shop.hourly(max_runs=1, start=at("00:30"))
    fan_out(shop, 1500, lambda job: shop.error)
    shop.clock.advance("1h")
    tidy(shop)
    shop.error = None
    (parent,) = shop.rt.jobs.list(routine="system-digest")
    again = shop.rt.jobs.retry(parent.id)
    shop.clock.advance()
    assert shop.rt.jobs.get(again).children == {"succeeded": 1500}
    assert shop.states() == ["failed"]


def test_old_fan_outs_lose_their_children_first_and_then_cannot_be_retried_in_part(make_shop):
    shop = make_shop(routines_keep_jobs=30)
    fan_out(shop, 20, lambda job: True)
    shop.clock.advance("12h")
    tidy(shop)
    assert children_on_record(shop) == [0, 18] + [20] * 10
    with pytest.raises(Conflict, match="retention has deleted"):
        shop.rt.jobs.retry(shop.rt.jobs.list(routine="system-digest").items[-2].id)


def test_history_keeps_to_its_share_of_memory_and_gives_way_to_work(shop, store, maxmemory):
    fan_out(shop, 200)
    shop.hourly()
    shop.clock.advance("4h")
    store.hset(PREFIX + "details", mapping={job.id: "x" * 12_000 for job in shop.clock.jobs()})
    maxmemory(25 * MB)
    tidy(shop)
    with_room = len(shop.clock.jobs())
    assert 0.15 < store.memory_usage(PREFIX + "details", samples=0) / (25 * MB) < 0.25
    assert store.hlen(PREFIX + "details") == with_room

    while store.info("memory")["used_memory"] < 24 * MB:
        store.rpush("work", "x" * 200_000)
    maxmemory(23 * MB)
    tidy(shop)
    assert len(shop.clock.jobs()) < with_room / 2
    shop.clock.advance("1h")
    assert shop.states() == ["succeeded"] * 5


def test_history_is_weighed_and_trimmed_where_redis_refuses_memory_usage(shop, store, maxmemory):
    fan_out(shop, 200)
    shop.clock.advance("4h")
    keys = ("jobs", "details", "history", "jobs:succeeded")
    true = sum(store.memory_usage(PREFIX + key, samples=0) or 0 for key in keys)
    store.execute_command("ACL SETUSER default -memory")
    try:
        assert shop.rt.store.retention.history_bytes() == pytest.approx(true, rel=0.15)
        store.hset(PREFIX + "details", mapping={job.id: "x" * 12_000 for job in shop.clock.jobs()})
        maxmemory(25 * MB)
        tidy(shop)
    finally:
        store.execute_command("ACL SETUSER default +memory")
    assert 0.15 < store.memory_usage(PREFIX + "details", samples=0) / (25 * MB) < 0.25


@pytest.mark.slow
def test_work_goes_on_in_a_redis_of_25_mb(own_redis, project):
    own_redis.client.config_set("maxmemory", 25 * MB)
    rt = project.write("rt.system('busy', every=1, per_agent=True, pack=100)(lambda job: None)").rt
    rt.agents.save_many(range(2000))
    beat, _ = project.start()
    wait_until(lambda: rt.counters().get("job:succeeded", 0) > 50_000, 300, interval=1)
    assert own_redis.client.info("memory")["used_memory_peak"] < 20 * MB
    assert "is full" not in beat.logs()


@pytest.mark.parametrize(("limit", "flows", "bound"), [(0, 20, 64 * MB), (100 * MB, 4, 10 * MB)])
def test_large_checkpoints_are_bounded_and_every_flow_still_ends(shop, store, maxmemory, limit, flows, bound):
    maxmemory(limit)
    shop.rt.step("large")(lambda job, items: ["x" * 3_900_000])
    shop.rt.step("count")(lambda job, items: shop.note(job, len(items[0])))
    for number in range(flows):
        shop.hourly(f"large-{number}", steps=["large", "count"], retry_delay="10m", max_runs=1)
    shop.error = OSError("down")
    shop.clock.advance("1h")
    held = sum(store.hstrlen(PREFIX + "progress", job.id) for job in shop.clock.jobs(state="waiting"))
    assert bound - 4 * MB < held <= bound
    shop.error = None
    shop.clock.advance("1h")
    assert shop.values() == [3_900_000] * 2 * flows
    assert not store.exists(PREFIX + "progress")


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
    clock.jump("36d")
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
