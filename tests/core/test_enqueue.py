"""Jobs on demand, on the test clock."""

import time
import uuid
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import partial

import pytest
from celery import Task, signals

from routines import Conflict, InvalidInput, NoRoom, NotAllowed, NotFound, current_job
from tests.core.shop import PREFIX, Shop, at, contents

REPORT, GROUP = "shop.report", "task:shop.report"


def test_a_task_runs_now_or_later_and_leaves_no_routine(shop, rt, clock, store):
    later = rt.enqueue(REPORT, args=["later"], agent="ada", delay="3d")
    fixed = rt.enqueue(REPORT, kwargs={"value": "x" * 5000}, at=at("09:00"))
    now = rt.enqueue(REPORT, args=[uuid.UUID(int=7)])
    assert (rt.jobs.get(later).state, rt.jobs.get(later).due_at) == ("waiting", at(day=3))
    assert [job.id for job in rt.jobs.list(routine=GROUP)] == [later, fixed, now]
    assert [job.id for job in rt.jobs.list(routine=GROUP, limit=1, offset=1)] == [fixed]
    assert [job.id for job in rt.jobs.list(routine=GROUP, since=at("01:00"), until=at(day=1))] == [fixed]
    assert [job.id for job in rt.jobs.list(agent="ada")] == [later]
    assert len(list(rt.jobs.export(routine=GROUP))) == len(list(rt.jobs.export())) == 3
    assert (rt.jobs.counts()["waiting"], rt.store.upkeep.job_gap_and_queues()[0]) == (2, 0)

    clock.advance("4d")
    assert [(run.at, run.value) for run in shop.ran] == [
        (at(), uuid.UUID(int=7)),
        (at("09:00"), "x" * 5000),
        (at(day=3), "later"),
    ]
    assert shop.states(GROUP) == ["succeeded"] * 3
    assert shop.app.AsyncResult(later).state == "SUCCESS"
    assert rt.list().total == 0

    clock.advance("36d")
    rt.run("system-routines.retention")
    assert contents(store).keys() <= {"counters", "meta", "queues", "lengths"}


def test_a_key_makes_a_repeat_one_job(shop, rt, clock):
    first = rt.enqueue(REPORT, args=[1], agent="ada", key=42)
    assert rt.enqueue(REPORT, args=[2], agent="ada", key="42") == first
    assert rt.enqueue(REPORT, args=[3], agent="cy", key=42) != first
    clock.advance()
    assert rt.enqueue(REPORT, args=[4], agent="ada", key=42, replace=True) == first  # It has started.
    clock.advance()
    assert shop.values() == [1, 3]
    assert rt.jobs.by_key(REPORT, 42, agent="ada").id == first
    assert rt.jobs.by_key(REPORT, 42) is None


@pytest.mark.parametrize("first", ["waiting", "queued", "blocked", "cancelled"])
@pytest.mark.parametrize("delay", [0, 3600])
def test_replace_moves_a_job_that_has_not_started(shop, rt, clock, first, delay):
    if first == "blocked":
        rt.pause(GROUP)
    id = rt.enqueue(REPORT, args=["old" * 200], agent="ada", key="k", delay=60 * (first == "waiting"))
    if first == "cancelled":
        rt.jobs.cancel(id)
    assert rt.jobs.get(id).state == first
    assert rt.enqueue(REPORT, args=["new"], agent="ada", key="k", delay=delay, replace=True) == id
    rt.resume(GROUP)
    assert rt.store.enqueued.total() == 1
    clock.advance("2h")
    assert [(run.at, run.value) for run in shop.ran] == [(at() + timedelta(seconds=delay), "new")]
    assert (rt.jobs.list(agent="ada").total, rt.jobs.list(routine=GROUP).total) == (1, 1)
    assert (sum(rt.jobs.counts().values()), rt.store.enqueued.total()) == (1, 0)


def test_agents_take_turns_and_limits_hold(shop, rt, clock):
    rt.limit("mail", rate="2/m")
    rt.enqueue_many({"task": REPORT, "args": ["big"], "agent": "big"} for _ in range(520))
    rt.enqueue(REPORT, args=["small"], agent="small")
    assert rt.queues()[0].demand == 521
    clock.advance()
    assert shop.values().index("small") < 10
    assert len(shop.ran) == 521

    shop.ran.clear()
    rt.enqueue_many([{"task": REPORT, "limits": ["mail"]}] * 5)
    assert rt.limits()[0].waiting == 3
    assert rt.why(GROUP).summary
    clock.advance("5m")
    assert [run.at for run in shop.ran] == [at(), at(), at("00:01"), at("00:01"), at("00:02")]


@pytest.mark.parametrize("scope", ["task", "agent", "all"])
def test_a_pause_holds_enqueued_jobs(shop, rt, clock, scope):
    rt.agents.save("ada")
    pause, resume = {
        "task": (lambda: rt.pause(GROUP), lambda: rt.resume(GROUP)),
        "agent": (lambda: rt.agents.pause("ada"), lambda: rt.agents.resume("ada")),
        "all": (rt.pause_all, rt.resume_all),
    }[scope]
    pause()
    clock.advance("1m")
    rt.enqueue(REPORT, agent="ada")
    clock.advance("1h")
    assert shop.ran == []
    assert rt.why(GROUP).verdict == "paused"
    resume()
    clock.advance()
    assert len(shop.ran) == 1


def test_retry_rerun_and_cancel(shop, rt, clock):
    shop.error = ValueError("no")
    failed = rt.enqueue(REPORT, args=["x" * 1000], agent="not stored")
    cancelled = rt.enqueue(REPORT, args=["tomorrow"], delay="1d")
    rt.jobs.cancel(cancelled)
    clock.advance()
    shop.error = None
    (retry,) = rt.jobs.retry_many(routine=GROUP).jobs
    clock.advance("1m")
    assert (rt.jobs.get(retry).state, rt.jobs.get(retry).agent) == ("succeeded", "not stored")
    with pytest.raises(Conflict, match="succeeded"):
        rt.jobs.retry(failed)
    rt.jobs.rerun(retry)
    rt.jobs.retry(cancelled)
    clock.advance("2d")
    assert shop.values() == ["x" * 1000] * 3 + ["tomorrow"]
    assert shop.ran[-1].at == at(day=1)


def test_the_base_class_runs_where_the_task_is_enqueued(shop, rt, clock):
    tenant, seen = ContextVar("tenant", default=None), []

    class TenantTask(Task):
        def apply_async(self, args=None, kwargs=None, **options):
            seen.append("sent")
            options["headers"] = {**options.get("headers", {}), "tenant": tenant.get()}
            return super().apply_async([*args, "added"], kwargs, **options | {"queue": "own"})

    @shop.app.task(base=TenantTask, bind=True, shared=False, typing=False)
    def work(self, *args):
        seen.append((self.request.tenant, args, self.request.delivery_info["routing_key"]))
        if not self.request.retries:
            rt.enqueue(child, delay="1h")

    @shop.app.task(bind=True, shared=False)
    def child(self):
        seen.append(self.request.parent_id)

    rt.allow(work, child)
    token = tenant.set("ada")
    id = rt.enqueue(work, args=[1], delay="1d")
    tenant.reset(token)
    clock.advance("2d")
    assert seen == ["sent", ("ada", (1, "added"), "own"), id]


def test_a_waiting_job_follows_the_router(shop, rt, clock):
    id = rt.enqueue(REPORT, delay="1d")
    shop.app.conf.task_routes = {REPORT: {"queue": "reports"}}
    shop.app.amqp.flush_routes()
    del shop.app.amqp.router
    clock.advance("1d")
    assert (rt.jobs.get(id).state, rt.jobs.get(id).queue) == ("succeeded", "reports")


def test_a_withdrawn_permission_or_a_deleted_agent_ends_a_waiting_job(shop, rt, clock):
    rt.agents.save("ada")
    adas, other = rt.enqueue(REPORT, agent="ada", delay="1d"), rt.enqueue(REPORT, delay="1d")
    rt.agents.delete("ada")
    rt.catalog.registry.allowed.clear()
    clock.advance("2d")
    assert (rt.jobs.get(adas).state, rt.jobs.get(other).state, shop.ran) == ("cancelled", "rejected", [])


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        ({"task": "os.system"}, NotAllowed, "task: routines may not run"),
        ({"args": [1, 2]}, InvalidInput, "args: "),
        ({"args": [object()]}, InvalidInput, "args: cannot be serialised"),
        ({"at": "2031-01-01T00:00"}, InvalidInput, "at: .* no time zone"),
        ({"at": at(), "delay": 1}, InvalidInput, "delay: give either"),
        ({"delay": -1}, InvalidInput, "delay: must lie"),
        ({"replace": True}, InvalidInput, "replace: needs the `key`"),
        ({"key": ""}, InvalidInput, "key: "),
        ({"limits": ["mial"]}, InvalidInput, "limits: no limit"),
        ({"options": {"countdown": 5}}, InvalidInput, "countdown"),
        ({"dealy": 5}, InvalidInput, "did you mean 'delay'"),
    ],
)
def test_one_bad_job_stops_the_batch(rt, given, error, message):
    with pytest.raises(error, match=f"{message}.*job number 2"):
        rt.enqueue_many([{"task": REPORT}, {"task": REPORT, **given}])
    assert rt.jobs.list().total == 0


def test_past_a_limit_a_call_is_refused_whole(make_shop):
    shop = make_shop(routines_agent_enqueue_limit=600, routines_enqueue_limit=1000)
    rt = shop.rt

    def many(count, agent):
        return rt.enqueue_many(
            {"task": REPORT, "agent": agent, "delay": 60, "key": n, "replace": True} for n in range(count)
        )

    with pytest.raises(NoRoom, match=r"'ada' has 0 enqueued jobs.*routines_agent_enqueue_limit"):
        many(601, "ada")
    assert rt.jobs.list().total == 0
    assert many(600, "ada") == many(600, "ada")  # Moving a job takes no room.
    with pytest.raises(NoRoom, match="'ada' has 600"):
        rt.enqueue(REPORT, agent="ada")
    with pytest.raises(NoRoom, match="routines_enqueue_limit"):
        many(401, "cy")
    rt.jobs.cancel(rt.jobs.by_key(REPORT, 0, agent="ada").id)
    rt.enqueue(REPORT, agent="ada")


def test_no_count_or_age_deletes_a_waiting_job(make_shop):
    shop = make_shop(routines_keep_jobs=10, routines_keep_jobs_for="1d")
    rt = shop.rt
    shop.hourly(every="1m")
    rt.enqueue_many({"task": REPORT, "delay": "30d"} for _ in range(300))
    rt.flows.save("later", steps=["note"])
    rt.flows.run_many({"id": "later", "delay": "30d"} for _ in range(300))
    shop.clock.advance("2h")
    rt.run("system-routines.retention")
    assert rt.jobs.counts()["succeeded"] == 10  # Those that wait shield no other's history either.
    assert rt.get("flow-later").last_run is None
    rt.flows.delete("news")
    shop.clock.jump("29d")
    rt.run("system-routines.retention")
    assert rt.jobs.counts()["waiting"] == 600


def test_a_flow_with_no_owner_runs_for_any_agent(shop, rt, clock):
    @rt.step("new")
    def new(job, items):
        shop.note(job, (current_job().agent, list(job.unseen(items))))

    rt.agents.save("ada")
    rt.flows.save("orders", steps=["new"])
    rt.flows.save("adas", steps=["new"], agent="ada")
    id = rt.flows.run("orders", items=[0], agent="ada", at=at("01:00"), key="order-7")
    rt.flows.run("orders", items=[7], agent="ada", at=at("02:00"), key="order-7", replace=True)
    assert rt.jobs.by_key("flow-orders", "order-7", agent="ada").id == id
    rt.flows.run_many({"id": "orders", "items": [7, 8], "agent": a, "delay": "3h"} for a in ("ada", "cy"))
    clock.advance("4h")
    assert sorted(shop.values()) == [("ada", [7]), ("ada", [8]), ("cy", [7, 8])]
    assert shop.ran[0].at == at("02:00")

    with pytest.raises(InvalidInput, match="belongs to 'ada'"):
        rt.flows.run("adas", agent="cy")
    with pytest.raises(NotFound, match="did you mean 'orders'"):
        rt.flows.run_many([{"id": "order"}])

    shop.error = ValueError("no")
    failed = rt.flows.run("orders", items=[9], agent="cy")
    clock.advance("1h")
    shop.error = None
    rt.jobs.retry(failed)
    clock.advance()
    assert shop.values()[-1] == ("cy", [9])
    assert rt.jobs.get(rt.jobs.get(failed).retried_as).state == "succeeded"


def test_waiting_jobs_are_in_a_backup(shop, rt, clock, store, tmp_path):
    rt.limit("mail", running=1)
    rt.flows.save("orders", steps=["note"])
    rt.enqueue(REPORT, args=["done"])
    ids = [
        rt.enqueue(REPORT, args=[at()], agent="ada", delay="1h", key="k", limits=["mail"], queue="q"),
        rt.enqueue(REPORT, args=["x" * 1000], delay="2d"),
        rt.flows.run("orders", items=[7], agent="cy", delay="3d"),
    ]
    clock.advance()
    before = [rt.jobs.get(id) for id in ids]
    rt.export(tmp_path / "backup.json")
    store.flushall()
    assert [c.outcome for c in rt.import_(tmp_path / "backup.json") if c.kind == "job"] == ["created"] * 3
    assert [c.outcome for c in rt.import_(tmp_path / "backup.json") if c.kind == "job"] == ["unchanged"] * 3
    assert [rt.jobs.get(id) for id in ids] == before

    store.flushall()
    clock.jump("1d")
    rt.import_(tmp_path / "backup.json", skip_missed=True)
    clock.advance("3d")
    assert shop.values() == ["done", "x" * 1000, [7]]


def test_why_and_the_agents_coming_work(rt, clock):
    assert rt.why(GROUP).verdict == "unknown"
    second = rt.enqueue(REPORT, args=[{"password": "hunter2hunter2"}], agent="ada", delay="2d")
    first = rt.enqueue(REPORT, agent="ada", delay="1d")
    rt.jobs.cancel(rt.enqueue(REPORT, agent="ada", delay="1h"))
    assert [job.id for job in rt.agents.coming("ada")] == [first, second]
    assert "enqueued for" in rt.why(GROUP).summary
    assert rt.why(GROUP).job.id == first
    arguments = rt.jobs.get(second).details.arguments
    assert "password" in arguments
    assert "hunter2" not in arguments
    clock.advance("1d")
    assert (rt.why(GROUP).verdict, rt.why(GROUP).job.id) == ("ran", first)
    assert rt.why(second).job.id == second


def test_a_job_whose_arguments_are_lost_is_refused(shop, rt, clock, store):
    id = rt.enqueue(REPORT, args=["x" * 1000], delay=1)
    store.delete(f"{PREFIX}calls")
    clock.advance(1)
    assert (rt.jobs.get(id).state, shop.ran) == ("refused", [])
    assert "gone" in rt.jobs.plan_retry(id).refusal


def test_the_clock_can_move_datetime_now(routines_clock):
    shop = Shop(partial(routines_clock, moves_now=True))
    seen = []

    @shop.app.task(name="now", shared=False)
    def now():
        seen.append(datetime.now(UTC))

    shop.rt.allow(now)
    shop.rt.enqueue("now", at=datetime.now(UTC) + timedelta(days=3))
    shop.clock.advance("4d")
    shop.clock.jump(0.25)
    assert seen == [at(day=3)]
    assert datetime.now(UTC) == shop.clock.now
    assert time.time() == pytest.approx(shop.clock.now.timestamp(), abs=0.001)


def test_many_jobs_for_one_moment_hold_up_no_other_task(shop, rt, clock):
    rt.allow("other")
    rt.enqueue_many([{"task": "other", "at": at("01:00")}] * 1100)
    last = rt.enqueue(REPORT, at=at("01:00:01"))
    assert len(list(rt.jobs.export(routine="task:other"))) == 1100
    clock.jump("2h")
    rt.store.timers.due(offset=0, limit=1, foreign=[], can_send=False)
    assert rt.jobs.get(last).state != "waiting"
    assert rt.jobs.counts()["waiting"] > 900


@pytest.mark.parametrize("key", ["later", f"jobs:waiting:{GROUP}"])
def test_a_deleted_index_of_jobs_for_later_is_rebuilt(shop, rt, clock, store, key):
    rt.enqueue(REPORT, delay="1h")
    store.delete(PREFIX + key)
    assert rt.store.upkeep.job_gap_and_queues()[0] == 1
    list(rt.store.upkeep.reindex_jobs())
    clock.advance("1h")
    assert len(shop.ran) == 1


def test_erasing_an_agent_leaves_nothing_of_its_jobs(shop, rt, clock, store):
    rt.flows.save("orders", steps=["note"])
    for delay in (0, "1d"):
        rt.enqueue(REPORT, args=["zelda" * 100], agent="zelda", delay=delay)
        rt.flows.run("orders", items=["zelda"], agent="zelda", delay=delay)
    clock.advance()
    rt.agents.erase("zelda")
    assert "zelda" not in str({key: value for key, value in contents(store).items() if key != "audit"})
    assert rt.store.enqueued.total() == 0


def test_jobs_to_come_hide_none_of_an_agents_runs(shop, rt, clock):
    rt.agents.save("ada")
    rt.system("digest", every="daily", per_agent=True)(shop.note)
    clock.advance("1d")
    rt.enqueue_many([{"task": REPORT, "agent": "ada", "delay": "7d"}] * 600)
    assert [run.state for run in rt.agents.schedules("ada")[0].recent] == ["succeeded"]


def test_a_job_that_was_cancelled_before_its_slot_is_found_by_its_end(rt, clock):
    rt.enqueue_many([{"task": REPORT, "agent": "cy", "delay": "1d"}] * 3)
    for job in rt.jobs.list(agent="cy"):
        rt.jobs.cancel(job.id)
    rt.jobs.cancel(id := rt.enqueue(REPORT, agent="ada", delay="1d"))
    assert [job.id for job in rt.jobs.list(agent="ada", by="end", until=at("01:00"))] == [id]
    assert len(list(rt.jobs.export(agent="ada", by="end", until=at("01:00")))) == 1


def test_publish_signals_fire_once_where_the_task_is_enqueued(shop, rt, clock):
    heard = []

    def before(headers, properties, **_):
        heard.append("before")
        headers.update(hops=0, stamp=headers["id"])
        properties["app_id"] = "shop"

    def after(**_):
        heard.append("after")

    @shop.app.task(bind=True, shared=False)
    def work(self):
        heard.append((self.request.hops, self.request.stamp == self.request.id))
        heard.append(self.request.properties["app_id"])

    rt.allow(work)
    # Before Celery 5.7, a weak receiver that is collected can hide those of later tests.
    signals.before_task_publish.connect(before, weak=False)
    signals.after_task_publish.connect(after, weak=False)
    try:
        for delay in (None, "1h"):
            rt.enqueue(work, delay=delay)
            clock.advance("2h")
        assert heard == ["before", "after", (0, True), "shop"] * 2
        heard.clear()
        rt.register("once", REPORT, at=at("05:00"))
        clock.advance("2h")
        assert heard == ["before", "after"]
    finally:
        signals.before_task_publish.disconnect(before)
        signals.after_task_publish.disconnect(after)


def test_the_result_of_a_cancelled_job_is_revoked_until_it_is_revived(make_shop):
    shop = make_shop(result_backend="cache+memory://")
    rt, result = shop.rt, shop.app.AsyncResult
    rt.agents.save("ada")
    ids = [rt.enqueue(REPORT, delay="1d", key="k", agent=agent) for agent in (None, "ada")]
    rt.jobs.cancel(ids[0])
    rt.agents.delete("ada")
    assert [result(id).state for id in ids] == ["REVOKED"] * 2
    rt.enqueue(REPORT, delay="1d", key="k", replace=True)
    assert result(ids[0]).state == "PENDING"
    shop.clock.advance("1d")
    assert result(ids[0]).state == "SUCCESS"


def test_a_revival_that_is_refused_leaves_the_result_revoked(make_shop):
    shop = make_shop(result_backend="cache+memory://", routines_enqueue_limit=1)
    id = shop.rt.enqueue(REPORT, delay="1d", key="k")
    shop.rt.jobs.cancel(id)
    shop.rt.enqueue(REPORT, delay="1d")
    with pytest.raises(NoRoom):
        shop.rt.enqueue(REPORT, delay="1d", key="k", replace=True)
    assert shop.app.AsyncResult(id).state == "REVOKED"


@pytest.mark.parametrize("way", ["delete", "prune", "source"])
def test_a_deleted_flows_future_jobs_end_with_it(rt, clock, way):
    flows = [{"id": "orders", "steps": ["note"]}]
    if way == "source":
        rt.source("flows", of="flows", every="6h")(lambda: flows)
        clock.advance()
    else:
        rt.flows.save_many(flows)
    id = rt.flows.run("orders", agent="ada", delay="30d")
    flows.clear()
    {
        "delete": lambda: rt.flows.delete("orders"),
        "prune": lambda: rt.flows.apply({"flows": []}, prune=True),
        "source": lambda: clock.advance("2d"),
    }[way]()
    assert (rt.jobs.get(id).state, rt.agents.coming("ada"), rt.store.enqueued.total()) == ("refused", [], 0)


def test_an_agent_that_has_jobs_but_no_record_can_be_paused(shop, rt, clock):
    rt.enqueue(REPORT, agent="ada", delay="1h")
    assert rt.agents.pause("ada")
    clock.advance("2h")
    assert shop.ran == []
    assert rt.agents.resume("ada")
    clock.advance()
    assert len(shop.ran) == 1
    with pytest.raises(NotFound):
        rt.agents.pause("adda")
