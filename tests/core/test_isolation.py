"""One routine, job or agent in trouble harms no other, and a script writes all or nothing."""

import json
import re

import pytest

from routines import RoutinesError
from routines.model.stored_job import StoredJob
from routines.store.lua_source import lua_source
from routines.store.scripts import SIGNATURES
from tests.core.shop import PREFIX, at, contents, hours


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_script_reads_only_declared_inputs_and_job_fields(name):
    source = lua_source(name)
    text = re.sub("--.*", "", source.text)
    lines = zip(source.origins, text.splitlines(), strict=False)
    body = "\n".join(line for origin, line in lines if not origin.startswith("shared/"))
    parameters = SIGNATURES[name].parameters
    fields = re.findall(r"(?<![.\w])(?:job|parent|child|holder)\.(\w+)", text)
    assert set(fields) <= StoredJob.__annotations__.keys()
    assert set(re.findall(r"\binput\.(\w+)", body)) <= parameters.keys()


def test_retiming_a_flow_that_waits_behind_its_agents_job_harms_no_other(make_shop):
    shop = make_shop(routines_agent_limit=1)
    rt, clock = shop.rt, shop.clock
    rt.agents.save("ada")

    @rt.step("long")
    def long(job, items):
        clock.advance("2m")
        assert shop.states("flow-behind") == ["blocked"]
        rt.flows.save("behind", every="2m", start=at("01:04"), agent="ada", steps=["note"])
        clock.advance("3m")

    shop.hourly("long", agent="ada", steps=["long"])
    rt.flows.save("behind", every="1h", start=at("01:01"), agent="ada", steps=["note"])
    rt.flows.save("bystander", every="1m", start=at("01:03"), max_runs=3, steps=["note"])
    clock.advance_to(at("01:10"))

    assert shop.states("flow-bystander") == ["succeeded"] * 3
    assert shop.states("flow-long") == ["succeeded"]
    assert shop.slots("flow-behind")[0] == at("01:01")


def test_a_routine_that_makes_a_script_fail_is_flagged_and_leaves_no_half_write(shop, rt, clock, store):
    shop.hourly("a-bystander", max_runs=3)
    shop.hourly("broken")
    rt.pause("flow-broken")
    store.set(f"{PREFIX}skips:flow-broken", "not a list")
    clock.advance("5h")

    assert shop.slots() == hours(1, 2, 3)
    broken = rt.get("flow-broken")
    assert broken.status == "invalid"
    assert re.search(r"shared/pauses\.lua:\d+", broken.problem)


def test_a_job_that_makes_a_script_fail_is_failed_and_passed_over(shop, rt, clock, store):
    for id in ("broken", "bystander"):
        shop.hourly(id, jitter="59m")
    clock.advance("1h")
    (job,) = clock.jobs("flow-broken")
    record = json.loads(store.hget(f"{PREFIX}jobs", job.id))
    store.hset(f"{PREFIX}jobs", job.id, json.dumps(record | {"since": {}, "gen": {}}))
    clock.advance("2h")

    assert shop.states("flow-bystander")[:2] == ["succeeded"] * 2
    assert shop.states("flow-broken")[:2] == ["failed", "succeeded"]
    assert ".lua:" in rt.jobs.get(job.id).error


@pytest.mark.parametrize("key", ["history", "locks", "counters", "agents"])
def test_a_script_that_fails_on_a_shared_key_writes_nothing_and_blames_no_row(shop, rt, clock, store, key):
    rt.agents.save("ada")
    shop.hourly("counted", max_runs=3)
    shop.hourly("paused")
    rt.pause("flow-paused")
    shop.hourly("with-agent", agent="ada")
    store.delete(PREFIX + key)
    store.rpush(PREFIX + key, "of the wrong type")
    before = contents(store)

    with pytest.raises(RoutinesError, match=r"\.lua:\d+: WRONGTYPE"):
        clock.advance("1h")
    assert contents(store) == before


def test_one_agents_failed_retries_pause_nobody(shop, rt, clock):
    rt.agents.save_many(["ada", "bob"])

    @rt.system("invoice", every="1h", start=at("01:00"), per_agent=True, pause_after=3, attempts=1)
    def invoice(job):
        assert job.agent == "ada"

    clock.advance("1h")
    job = clock.jobs(agent="bob")[0].id
    for _ in range(3):
        job = rt.jobs.retry(job)
        clock.advance()
    clock.advance("1h")
    assert [job.state for job in clock.jobs(agent="ada")] == ["succeeded"] * 2


def test_a_new_optional_parameter_waits_for_a_worker_that_has_it(make_shop):
    newer, shop = make_shop(), make_shop()
    newer.rt.step("send")(lambda job, items, *, urgent=False: None)
    shop.rt.step("send")(lambda job, items: None)
    newer.hourly(steps=[{"use": "send", "urgent": True}])
    shop.clock.advance("61m")
    assert [(job.state, job.reason) for job in shop.clock.jobs()] == [
        ("waiting", "unknown parameter: urgent of the step send")
    ]

    shop.rt.catalog.registry.steps["send"] = newer.rt.catalog.registry.steps["send"]
    shop.clock.advance("1m")
    assert shop.states() == ["succeeded"]


def test_progress_resets_the_count_of_attempts(shop, rt, clock):
    killed = set()

    @rt.step("killed-once")
    def killed_once(job, items):
        if job.step not in killed:
            killed.add(job.step)
            for _ in range(6):  # Its lease runs out.
                clock.jump(4)
                rt.store.upkeep.watch(backlogs={})
        return [1]

    shop.hourly(steps=["make", *["killed-once"] * 4])
    clock.advance("70m")
    assert [(job.state, job.attempts) for job in clock.jobs()] == [("succeeded", 5)]


def test_unseen_gives_the_same_answer_twice_in_one_run(shop, rt, clock):
    rt.step("twice")(lambda job, items: shop.note(job, [job.unseen([1, 2]), job.unseen([1, 2])]))
    shop.hourly(steps=["twice"])
    clock.advance("2h")
    assert shop.values() == [[[1, 2], [1, 2]], [[], []]]
