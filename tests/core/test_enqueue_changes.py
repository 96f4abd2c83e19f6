"""What happens to enqueued jobs when things change while they wait, and when they keep failing."""

import pytest

from routines import Conflict, NoRoom, PermanentError
from tests.core.shop import at

REPORT, GROUP = "shop.report", "task:shop.report"


def cancel_and_retry(rt, id):
    rt.jobs.cancel(id)
    return rt.jobs.retry(id)


def test_the_retry_of_a_job_for_later_takes_room(make_shop):
    rt = make_shop(routines_agent_enqueue_limit=1).rt
    retry = cancel_and_retry(rt, rt.enqueue(REPORT, agent="ada", delay="1d"))
    with pytest.raises(NoRoom):
        rt.enqueue(REPORT, agent="ada")
    rt.jobs.cancel(retry)
    rt.enqueue(REPORT, agent="ada")
    with pytest.raises(Conflict, match="routines_agent_enqueue_limit"):
        rt.jobs.retry(retry)


def test_the_retry_of_a_job_for_later_is_in_a_backup(shop, rt, clock, store, tmp_path):
    rt.flows.save("orders", steps=["note"])
    cancel_and_retry(rt, rt.enqueue(REPORT, args=["task"], key="k", delay="1d"))
    cancel_and_retry(rt, rt.flows.run("orders", items=[7], agent="cy", delay="2d"))
    rt.export(tmp_path / "backup.json")
    rt.import_(tmp_path / "backup.json")
    assert rt.store.enqueued.total() == 2
    store.flushall()
    rt.import_(tmp_path / "backup.json")
    assert rt.jobs.by_key(REPORT, "k").state == "waiting"
    clock.advance("3d")
    assert [(run.at, run.value) for run in shop.ran] == [(at(day=1), "task"), (at(day=2), [7])]


def test_a_flow_for_later_keeps_its_time_through_every_retry(shop, rt, clock):
    rt.flows.save("orders", steps=["note"])
    cancel_and_retry(rt, cancel_and_retry(rt, rt.flows.run("orders", delay="1d")))
    clock.advance("2d")
    assert [run.at for run in shop.ran] == [at(day=1)]


def test_a_key_finds_and_moves_the_retry_of_its_job(shop, rt, clock):
    id = rt.enqueue(REPORT, args=["old"], key="k", delay="1d")
    retry = cancel_and_retry(rt, id)
    assert rt.jobs.by_key(REPORT, "k").id == retry
    rt.enqueue(REPORT, args=["new"], key="k", delay="2d", replace=True)
    assert (rt.jobs.by_key(REPORT, "k").id, rt.store.enqueued.total()) == (id, 1)
    clock.advance("3d")
    assert [(run.at, run.value) for run in shop.ran] == [(at(day=2), "new")]
    with pytest.raises(Conflict, match="succeeded"):
        rt.jobs.retry(retry)


def test_a_key_is_free_again_once_its_flow_has_been_deleted(shop, rt, clock):
    for items in ([1], [2]):
        rt.flows.delete("orders")
        clock.advance("1s")
        rt.flows.save("orders", steps=["note"])
        rt.flows.run("orders", items=items, agent="cy", key="k", delay="1d")
    clock.advance("2d")
    assert shop.values() == [[2]]


def test_a_pause_holds_a_job_that_is_with_the_broker(shop, rt, clock):
    rt.flows.save("orders", steps=["note"])
    ids = [rt.enqueue(REPORT, args=["task"]), rt.flows.run("orders", items=[7], agent="cy")]
    assert [rt.jobs.get(id).state for id in ids] == ["queued"] * 2
    rt.pause(GROUP)
    rt.pause("flow-orders")
    clock.advance("1h")
    assert (shop.ran, [rt.jobs.get(id).state for id in ids]) == ([], ["blocked"] * 2)
    rt.resume(GROUP)
    rt.resume("flow-orders")
    clock.advance("1h")
    assert sorted(map(str, shop.values())) == ["[7]", "task"]


@pytest.mark.parametrize("is_stored", [True, False])
def test_deleting_an_agent_stops_all_that_it_has_yet_to_start(shop, rt, clock, is_stored):
    @rt.step("load", each=True)
    def load(job, item):
        shop.note(job, item)

    if is_stored:
        rt.agents.save("ada")
    rt.limit("slow", rate="1/h")
    rt.flows.save("import", steps=["load"], limits=["slow"])
    ids = [
        rt.flows.run("import", items=[1, 2, 3], agent="ada"),
        cancel_and_retry(rt, rt.enqueue(REPORT, agent="ada", delay="1d")),
    ]
    clock.advance("90m")
    assert rt.agents.delete("ada") == is_stored
    clock.advance("2d")
    assert (shop.values(), [rt.jobs.get(id).state for id in ids]) == ([1], ["cancelled"] * 2)


@pytest.mark.parametrize("routine", [GROUP, "flow-orders"])
def test_health_fails_while_enqueued_jobs_keep_failing(shop, rt, clock, routine):
    def run(count=1):
        for _ in range(count):
            rt.enqueue(REPORT) if routine == GROUP else rt.flows.run("orders", agent="cy")
        clock.advance()

    def check():
        return next(check for check in rt.health().checks if check.name == "failures")

    rt.flows.save("orders", steps=["note"])
    shop.error = PermanentError("no mail server")
    run(2)
    assert check().level == "ok"
    run()
    assert check().level == "failure"
    assert f"3 enqueued jobs of {routine} failed in a row: PermanentError: no mail" in check().message
    rt.pause(routine)
    assert check().level == "advice"
    rt.resume(routine)
    clock.advance("25h")
    assert check().level != "failure"
    run()
    assert check().level == "failure"
    shop.error = None
    run()
    assert check().level == "ok"


@pytest.mark.parametrize("routine", [GROUP, "flow-orders"])
@pytest.mark.parametrize("ending", ["cancel", "delete", "run"])
def test_a_key_leads_to_the_retry_of_a_job_that_failed(shop, rt, clock, routine, ending):
    def start():
        if routine == GROUP:
            return rt.enqueue(REPORT, agent="cy", key="k")
        return rt.flows.run("orders", agent="cy", key="k")

    def latest():
        return rt.jobs.by_key(routine.removeprefix("task:"), "k", agent="cy")

    rt.flows.save("orders", steps=["note"])
    shop.error = PermanentError("no mail server")
    first = start()
    clock.advance()
    assert (start(), latest().state) == (first, "failed")
    rt.jobs.retry(first)
    clock.advance("1m")
    shop.error = None
    shop.ran.clear()
    retry = rt.jobs.retry(first)
    assert (start(), latest().id, latest().key) == (retry, retry, "k")
    with pytest.raises(Conflict, match="failed, and was followed by"):
        rt.jobs.cancel(first)

    if ending == "cancel":
        rt.jobs.cancel(latest().id)
    elif ending == "delete":
        rt.agents.delete("cy")
    clock.advance("1h")
    assert (latest().state, len(shop.ran)) == (("succeeded", 1) if ending == "run" else ("cancelled", 0))
