"""Whatever changes while jobs wait, those that are owed run once."""

import shutil
from collections import Counter
from itertools import pairwise

import pytest

from routines import RoutinesError
from routines.store import lua_source
from tests.core.shop import PREFIX, at, contents
from tests.core.test_fairness import WINDOW, digest, run_until_fanned, save_flows, working_keys

DIGEST = "system-digest"


def add_worker(rt, *queues, processes=2, active=2, name="worker"):
    """Report a worker as its heartbeat would. The clock's own runs the messages."""
    info = {"name": name, "active": active, "concurrency": processes, "capacity": processes}
    rt.store.roster.worker_heartbeat(name, info=info, queues=queues, tasks=list, received={})


def check(rt, name):
    return next(check for check in rt.health().checks if check.name == name)


def switches(rt, scope, routine, agent):
    return {
        "all": (rt.pause_all, rt.resume_all),
        "routine": (lambda: rt.pause(routine), lambda: rt.resume(routine)),
        "agent": (lambda: rt.agents.pause(agent), lambda: rt.agents.resume(agent)),
    }[scope]


@pytest.mark.parametrize("scope", ["all", "routine"])
def test_a_pause_holds_a_fan_outs_children(shop, rt, clock, store, scope):
    pause, resume = switches(rt, scope, DIGEST, None)
    digest(shop, 200)
    run_until_fanned(shop)
    pause()
    clock.advance("10m")
    assert clock.jobs()[0].children == {"succeeded": WINDOW, "unfinished": 200 - WINDOW}
    assert rt.queues()[0].demand == 0

    resume()
    clock.advance()
    assert len(set(shop.values())) == len(shop.ran) == 200
    assert (clock.jobs()[0].state, working_keys(store)) == ("succeeded", [])


def test_a_fan_out_ends_without_a_paused_agent_and_is_green_only_once_that_has_run(shop, rt, clock):
    digest(shop, 30)
    run_until_fanned(shop)
    rt.agents.pause("agent-010")
    clock.advance("10m")
    parent = clock.jobs()[0]
    assert (parent.state, parent.children) == ("partial", {"succeeded": 29, "unfinished": 1})
    assert parent.reason == "1 of 30 agents will run once their pause is lifted"

    rt.agents.resume("agent-010")
    clock.advance()
    parent = rt.jobs.get(parent.id)
    assert (parent.state, parent.children, parent.reason) == ("succeeded", {"succeeded": 30}, None)


@pytest.mark.parametrize("scope", ["all", "routine", "agent"])
def test_a_pause_holds_the_jobs_behind_a_limit_and_skips_the_slots_within_it(shop, rt, clock, scope):
    pause, resume = switches(rt, scope, "flow-news", "ada")
    rt.limit("vendor", rate="1/m")
    rt.agents.save("ada")
    shop.hourly(agent="ada", limits=["vendor"], missed="all", overlap="allow")
    clock.jump("630m")
    clock.advance("30s")
    pause()
    clock.advance("1h")
    assert Counter(shop.states()) == {"succeeded": 1, "blocked": 9}

    resume()
    clock.advance("20m")
    assert shop.states() == ["succeeded"] * 10
    assert shop.skips() == [("paused", at("11:00"), at("11:00"), 1)]


def test_a_one_time_fan_out_holds_the_child_of_an_agent_that_was_paused_before_it(shop, rt, clock):
    digest(shop, 3, every=None, start=None, at=at("01:00"))
    rt.agents.pause("agent-001")
    clock.advance("2h")
    rt.agents.resume("agent-001")
    clock.advance()
    assert shop.values() == ["agent-000", "agent-002", "agent-001"]


def test_a_pause_holds_a_backfill_that_is_under_way_but_not_one_that_is_asked_for_during_it(shop, rt, clock):
    shop.hourly()
    rt.pause("flow-news")
    clock.advance("330m")
    rt.backfill("flow-news", at("01:00"), at("02:00"))
    clock.advance()
    assert len(shop.ran) == 2

    rt.resume("flow-news")
    rt.backfill("flow-news", at("03:00"), at("05:00"))
    clock.jump(1)
    rt.pause("flow-news")
    clock.advance()
    assert Counter(shop.states()) == {"succeeded": 3, "blocked": 2}


@pytest.mark.parametrize("limits", [[], ["partner"]])
def test_waiting_jobs_follow_their_routine_to_other_limits(shop, rt, clock, limits):
    rt.limit("vendor", rate="1/1d")
    rt.limit("partner", running=1)
    save_flows(rt, "ada", 20, limits=["vendor"])
    clock.advance("61m")
    assert len(shop.ran) == 1

    save_flows(rt, "ada", 20, limits=limits)
    del rt.catalog.registry.limits["vendor"]
    clock.advance("10m")
    assert Counter(job.state for job in clock.jobs()) == {"succeeded": 20}


def test_a_fan_out_follows_a_renamed_queue_with_the_messages_that_it_has_sent(make_shop):
    queues = ["old"]
    shop = make_shop(task_routes=[lambda *_, **__: {"queue": queues[-1]}])
    rt, clock = shop.rt, shop.clock
    digest(shop, 200)
    run_until_fanned(shop)
    clock._worker._waiting.clear()  # No worker will read these.
    queues.append("new")
    clock.jump("10s")
    add_worker(rt, "new")
    clock._reviewer.count_readers()
    list(clock._reviewer.review_unread(["old"]))
    clock.advance()

    assert len(set(shop.values())) == len(shop.ran) == 200
    assert {job.queue for job in clock.jobs() if job.parent} == {"new"}


def test_a_job_follows_a_queue_that_is_renamed_back_and_forth(shop, rt, clock):
    add_worker(rt, "celery")
    clock._reviewer.count_readers()
    shop.hourly(queue="unread")
    clock.advance("1h", workers=False)
    for queue in ("unread", None):
        clock._worker._waiting.clear()
        shop.hourly()
        list(clock._reviewer.review_unread(["unread"]))
        shop.hourly(queue=queue)
        clock.advance(workers=False)
    clock.advance()
    assert [(job.state, job.queue) for job in clock.jobs()] == [("succeeded", "celery")]


@pytest.mark.parametrize("overlap", ["skip", "buffer", "replace"])
def test_a_fan_out_that_cannot_keep_up_serves_all_alike_at_a_level_cost(shop, rt, clock, overlap):
    rt.limit("vendor", rate="7/10s")
    digest(shop, 30, every="10s", limits=["vendor"], overlap=overlap)
    clock.advance_to(at("01:05:59"))

    served = Counter(shop.values())
    assert len(served) == 30
    assert max(served.values()) - min(served.values()) <= 2  # Of 8 or so.
    parents = [job for job in clock.jobs() if not job.parent]
    assert len(clock.jobs()) <= len(shop.ran) + 8 * len(parents)  # At most a slot's permits go unused.
    assert sum(job.children.get("unfinished", 0) for job in parents) <= 60
    assert "succeeded" not in {job.state for job in parents[2:]}
    assert check(rt, "fan_outs").message.startswith("system-digest cannot keep up")


def test_replacing_with_a_spread_still_reaches_every_agent(shop, rt, clock):
    rt.limit("vendor", rate="7/10s")
    digest(shop, 30, every="10s", spread="8s", limits=["vendor"], overlap="replace")
    clock.advance_to(at("01:03:19"))
    assert min(Counter(shop.values())[f"agent-{n:03}"] for n in range(30)) >= 2


def test_fan_outs_that_are_due_together_leave_the_queue_short_for_other_jobs(shop, rt, clock):
    rt.store.waiting.set_readers({"celery": 2})
    rt.agents.save("ada")
    for number in range(20):
        rt.system(f"each-{number}", at=at("01:00"), per_agent=True)(shop.note)
    clock.advance("1h", workers=False)
    assert clock.messages == 2
    clock.advance()
    assert len(shop.ran) == 20


def test_slots_that_pile_up_store_their_agents_once(shop, rt, clock, store):
    rt.limit("vendor", rate="1/1d")
    digest(shop, 1200, every="1m", limits=["vendor"], overlap="allow")
    clock.advance_to(at("01:19"))
    assert sum(job.children["unfinished"] for job in clock.jobs(state="fanned")) == 20 * 1200 - 1
    assert store.hlen(f"{PREFIX}agent_pages") == 3


def test_one_unread_queue_holds_up_no_other_queues_children(make_shop):
    def by_agent(name, args, kwargs, options, **_):
        return {"queue": "odd" if kwargs.get("agent", "0")[-1] in "13579" else "even"}

    shop = make_shop(task_routes=[by_agent])
    shop.rt.limit("vendor", running=1)
    digest(shop, 100, limits=["vendor"])
    shop.rt.store.waiting.set_readers({"even": 2})
    shop.clock.advance("61m")
    assert shop.values() == [f"agent-{n:03}" for n in range(0, 100, 2)]

    shop.rt.store.waiting.set_readers({"even": 2, "odd": 2})
    shop.clock.advance()
    assert len(shop.ran) == 100


def test_an_attempt_that_breaks_off_while_it_lists_the_agents_leaves_nothing(
    shop, rt, clock, store, monkeypatch
):
    pages, list_agents = [], rt.store.fan_outs.list_agents

    def fail_once(*args, **kwargs):
        pages.append(kwargs["number"])
        if pages == [1, 2]:
            raise OSError("gone")
        return list_agents(*args, **kwargs)

    monkeypatch.setattr(rt.store.fan_outs, "list_agents", fail_once)
    digest(shop, 600, pack=100)
    clock.advance("62m")
    assert (len(set(shop.values())), len(shop.ran), working_keys(store)) == (600, 600, [])


@pytest.mark.parametrize(("active", "after"), [(0, "31s"), (2, "301s")])
def test_health_fails_when_an_agents_jobs_make_no_headway(shop, rt, clock, active, after):
    save_flows(rt, "ada", 10)
    clock.advance("1h", workers=False)
    clock.advance("29s", workers=False)
    add_worker(rt, "celery", active=active)
    assert check(rt, "turns").level == "ok"

    clock.advance(after, workers=False)
    add_worker(rt, "celery", active=active)
    found = check(rt, "turns")
    assert (found.level, "the agent 'ada' have had no turn" in found.message) == ("failure", True)
    clock.advance()
    assert check(rt, "turns").level == "ok"


def test_the_jobs_of_a_deleted_flow_end_a_page_at_a_time_and_cost_the_new_one_no_slot(shop, rt, clock):
    shop.hourly(every="1s")
    rt.pause("flow-news")
    clock.jump("2h")
    rt.backfill("flow-news", at("01:00"), at("01:29:59"))
    rt.flows.delete("news")
    shop.hourly(start=at("02:00:01"))
    clock.jump(1)
    ended, run = [0], rt.store.link.run

    def counting(*args):
        result = run(*args)
        ended.append(rt.store.link.call("ZCARD", "jobs:refused"))
        return result

    rt.store.link.run = counting
    clock.advance("1m")
    assert (shop.slots(), ended[-1]) == ([at("02:00:01")], 1800)
    assert max(later - earlier for earlier, later in pairwise(ended)) <= 600


def test_a_command_that_cannot_be_undone_is_refused(rt, store, monkeypatch, tmp_path):
    shutil.copytree(lua_source._FOLDER, tmp_path / "lua")
    (tmp_path / "lua/careless.lua").write_text("call('HSET', 'a', 1, 1)\ncall('RPUSH', 'b', 1)\n")
    monkeypatch.setattr(lua_source, "_FOLDER", tmp_path / "lua")
    before = contents(store)
    with pytest.raises(RoutinesError, match=r"careless\.lua:2: RPUSH cannot be undone"):
        rt.store.link.run("careless", {})
    assert contents(store) == before


def test_a_lost_task_that_had_started_is_retried_only_when_asked_for(shop, rt, clock):
    rt.register("report", "shop.report", at=at("01:00"))
    clock.advance("1h", workers=False)
    (job,), jobs = clock.jobs(), rt.store.jobs
    jobs.start(job.id, "token", kind="task", routine="report", retries=0, worker="gone", queue="celery")
    for _ in range(7):
        clock.jump(4)
        rt.store.upkeep.watch(backlogs={})
    assert rt.jobs.get(job.id).state == "lost"
    assert (rt.jobs.retry_many(dry_run=True).count, rt.jobs.retry_many(state="lost").count) == (0, 1)
