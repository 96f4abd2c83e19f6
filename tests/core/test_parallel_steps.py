"""`each=True` gives each item a child job, and `then=` follows a per-agent schedule's jobs."""

import asyncio
from collections import Counter

import pytest

from routines import Conflict, InvalidInput, PermanentError, Skip
from tests.core.shop import at, contents
from tests.core.test_fairness import WINDOW, digest, run_until_fanned, save_flows, working_keys
from tests.core.test_limits import most_within
from tests.machine.invariants import Snapshot, check_store


class Loader:
    """The parallel step `load`, which gives each number twice."""

    def __init__(self, shop, is_async=False):
        self.shop, self.ran, self.errors, self.during = shop, [], {}, lambda job, item: None

        def load(job, item, *, add: int = 0):
            self.ran.append(item)
            self.during(job, item)
            if self.errors.get(item):
                raise self.errors[item].pop()
            return [item + add, item + add]

        async def load_async(job, item, *, add: int = 0):
            await asyncio.sleep(0.001 * (item % 3))
            return load(job, item, add=add)

        shop.rt.step("load", each=True)(load_async if is_async else load)

    def save(self, count, add=0, **fields):
        self.shop.rt.agents.save("ada")
        steps = [{"use": "make", "count": count}, {"use": "load", "add": add}, "note"]
        self.shop.hourly(**{"steps": steps, "agent": "ada", **fields})

    @property
    def flow(self):
        return [job for job in self.shop.clock.jobs("flow-news") if job.kind == "flow"][-1]


@pytest.fixture
def loader(shop, store):
    yield Loader(shop)
    check_store(Snapshot(store), {"syncs": 2, "vendor": 5})


def twice(numbers):
    return [number for number in numbers for _ in range(2)]


def run_first_message(clock):
    clock.advance("1h", workers=False)
    clock._worker.run_one()
    clock.advance(workers=False)


def leftovers(store):
    return working_keys(store) + [key for key in contents(store) if key.startswith("results:")]


@pytest.mark.parametrize("is_async", [False, True])
def test_the_flow_goes_on_once_with_the_results_in_order(shop, rt, clock, store, is_async):
    loader = Loader(shop, is_async)
    loader.save(30, add=100)
    loader.errors = {3: [OSError("down")], 7: [Skip()]}
    clock.advance("70m")
    assert shop.values() == [twice(n + 100 for n in range(30) if n != 7)]
    assert Counter(loader.ran) == Counter([*range(30), 3])
    flow = loader.flow
    assert (flow.state, flow.attempts, flow.children) == ("succeeded", 1, {"succeeded": 29, "skipped": 1})
    assert [(step.name, step.items) for step in flow.steps] == [("make", 30), ("load", 58), ("note", 58)]
    assert [(job.step, job.item) for job in rt.jobs.list(parent=flow.id)] == [("load", n) for n in range(30)]
    assert leftovers(store) == []


def test_parallel_steps_may_be_first_last_and_in_a_row_with_no_agent(rt, clock, loader, store):
    rt.flows.save("news", steps=["load", {"use": "load", "add": 1}])
    id = rt.run("flow-news", items=[1, 5])
    clock.advance()
    assert rt.jobs.get(id).details.result == "[2, 2, 2, 2, 6, 6, 6, 6]"
    assert [job.item for job in rt.jobs.list(parent=id, state="succeeded")] == [0, 1, 0, 1, 2, 3]
    empty = rt.run("flow-news")
    clock.advance()
    assert (rt.jobs.get(empty).state, leftovers(store)) == ("succeeded", [])


def test_items_that_wait_have_no_record_and_hold_up_no_other_agent(shop, rt, clock, loader):
    loader.save(500)
    run_first_message(clock)
    assert (loader.flow.state, loader.flow.children) == ("fanned", {"unfinished": 500})
    assert (clock.messages, len(clock.jobs())) == (WINDOW, WINDOW + 2)
    assert [queue.demand for queue in rt.queues()] == [500]
    assert "waits for 500 items" in rt.why("flow-news").summary
    before = []
    rt.step("bob")(lambda job, items: before.append(len(loader.ran)))
    save_flows(rt, "bob", 1, steps=["bob"], at=at("01:00:01"))
    clock.advance(1, workers=False)
    clock.advance()
    assert before[0] < 3 * WINDOW
    assert shop.values() == [twice(range(500))]


def test_children_keep_to_their_agents_limits(shop, rt, clock, loader):
    rt.limit("syncs", running=1, per_agent=True)
    rt.limit("vendor", rate="5/m")
    loader.save(12, limits=["syncs", "vendor"])
    rt.agents.save("ada", limits={"syncs": {"running": 2}})
    starts = []
    loader.during = lambda job, item: starts.append(clock.now)
    run_first_message(clock)
    assert (clock.messages, len(clock.jobs())) == (2, 4)
    clock.advance("10m")
    assert (most_within(starts, 60), len(shop.ran)) == (5, 1)


def test_a_retry_runs_only_what_is_undone_and_takes_up_a_fix(shop, rt, clock, loader, store):
    loader.save(6)
    loader.errors = {1: [PermanentError("bad row")], 4: [OSError("down")] * 3}
    clock.advance("70m")
    flow = loader.flow
    assert (flow.state, flow.reason, shop.ran) == ("failed", "2 of 6 items did not succeed", [])
    assert flow.error.startswith("item 1 of load: ")
    assert flow.steps[-1].state == "failed"
    child = rt.jobs.list(parent=flow.id, state="failed")[0]
    assert rt.jobs.get(child.id).details.arguments == "1"
    with pytest.raises(Conflict, match=flow.id):
        rt.jobs.retry(child.id)

    loader.ran.clear()
    loader.save(6, add=10)
    assert rt.jobs.retry_many().count == 1
    clock.advance()
    assert (loader.ran, shop.values()) == ([1, 4], [twice([0, 11, 2, 3, 14, 5])])
    assert rt.jobs.get(flow.id).mended
    assert leftovers(store) == []


def test_cancel_reaches_the_children_and_what_they_did_is_kept(shop, rt, clock, loader):
    loader.save(300)
    loader.during = lambda job, item: item == 2 and rt.jobs.cancel(loader.flow.id)
    clock.advance("61m")
    assert loader.ran == [0, 1, 2]
    assert (loader.flow.state, loader.flow.children) == ("cancelled", {"succeeded": 2, "cancelled": 298})
    rt.jobs.retry(loader.flow.id)
    clock.advance()
    assert (sorted(loader.ran), shop.values()) == (list(range(300)), [twice(range(300))])


def test_a_cancelled_flow_is_not_retried_while_a_child_still_runs(shop, rt, clock, loader):
    def cancel_and_retry(job, item):
        rt.jobs.cancel(loader.flow.id)
        with pytest.raises(Conflict, match="still stopping"):
            rt.jobs.retry(loader.flow.id)
        assert "--terminate" in rt.why("flow-news").advice

    loader.save(3)
    loader.during = lambda job, item: item == 1 and cancel_and_retry(job, item)
    clock.advance("61m")
    rt.jobs.retry(loader.flow.id)
    clock.advance()
    assert (loader.ran, shop.values()) == ([0, 1, 2], [twice(range(3))])


@pytest.mark.parametrize(
    ("overlap", "outcomes"), [("skip", ["succeeded"]), ("replace", ["cancelled", "succeeded"])]
)
def test_a_flow_that_waits_still_overlaps_its_next_slot(shop, rt, clock, loader, overlap, outcomes):
    loader.save(20, overlap=overlap)
    run_first_message(clock)
    clock.advance("1h", workers=False)
    clock.advance()
    assert [job.state for job in clock.jobs() if job.kind == "flow"] == outcomes
    assert sorted(loader.ran) == list(range(20))


def test_a_pause_holds_the_children_and_a_flow_that_is_disabled_finishes(shop, rt, clock, loader):
    loader.save(20)
    run_first_message(clock)
    rt.agents.pause("ada")
    loader.save(20, enabled=False)
    clock.advance("5m")
    assert (len(loader.ran), loader.flow.state) == (WINDOW, "fanned")
    rt.agents.resume("ada")
    clock.advance()
    assert shop.values() == [twice(range(20))]


def test_a_deleted_flow_stops(shop, rt, clock, loader):
    loader.save(20)
    run_first_message(clock)
    rt.flows.delete("news")
    clock.advance("5m")
    assert ({job.state for job in clock.jobs() if job.kind == "flow"}, loader.ran) == ({"refused"}, [])


def test_too_many_items_or_too_large_results_fail_the_flow(shop, rt, clock, loader):
    loader.save(10_001)
    rt.step("big", each=True)(lambda job, item: ["x" * 1_500_000])
    shop.hourly("big", steps=[{"use": "make", "count": 3}, "big"])
    clock.advance("1h")
    assert "at most 10,000 items" in loader.flow.error
    assert "results are over 4194304 bytes" in clock.jobs("flow-big")[0].error


class Books:
    def __init__(self, shop, agents=10, **fields):
        self.closed, self.errors = [], []

        def close(job):
            self.closed.append((job.children, job.attempt, len(shop.ran)))
            if self.errors:
                raise self.errors.pop()

        digest(shop, agents, then=close, **fields)


def test_then_runs_once_after_every_agent_with_its_own_attempts(shop, clock, store):
    books = Books(shop)
    books.errors = [OSError("down")] * 2
    clock.advance("70m")
    assert books.closed == [({"succeeded": 10}, attempt, 10) for attempt in (1, 2, 3)]
    assert (clock.jobs()[0].state, working_keys(store)) == ("succeeded", [])


def test_then_runs_though_agents_failed_and_again_after_their_retry(shop, rt, clock):
    books = Books(shop, 3, attempts=1)
    shop.error = OSError("down")
    clock.advance("1h")
    assert (clock.jobs()[0].state, books.closed) == ("failed", [({"failed": 3}, 1, 3)])
    shop.error = None
    rt.jobs.retry(clock.jobs()[0].id)
    clock.advance()
    assert books.closed[1:] == [({"succeeded": 3}, 1, 6)]


def test_no_retry_or_backfill_runs_then_ahead_of_a_child_that_is_stopping(shop, rt, clock, monkeypatch):
    books, answers = Books(shop, 3), []

    def cancel_and_ask(job, agent):
        monkeypatch.undo()
        run = clock.jobs()[0]
        rt.jobs.cancel(run.id)
        answers.extend([rt.jobs.plan_retry(run.id).refusal, rt.backfill(run.routine, at()).held])
        shop.note(job, agent)

    monkeypatch.setattr(shop, "note", cancel_and_ask)
    clock.advance("1h")
    assert ("still stopping" in answers[0], answers[1]) == (True, [at("01:00")])
    rt.jobs.retry(clock.jobs()[0].id)
    clock.advance()
    assert books.closed == [({"succeeded": 2}, 1, 3)]
    assert "came too late" in rt.why("system-digest", agent=shop.values()[0]).summary


def test_then_stays_owed_when_a_skipped_slots_agents_are_served_one_by_one(shop, rt, clock):
    books, id = Books(shop, 2, deadline="10m"), "system-digest"
    clock.advance()
    rt.pause(id)
    clock.advance("90m")
    rt.resume(id)
    for agent in ("agent-000", "agent-001"):
        rt.backfill(id, at(), agent=agent)
    clock.advance("1m")
    assert (books.closed, check(rt, "deadlines").level, rt.why(id).verdict) == ([], "failure", "partial")
    assert all("Run `routines backfill" in each.advice for each in (rt.why(id), check(rt, "deadlines")))
    (job,) = rt.backfill(id, at()).jobs
    clock.advance("1m")
    assert (books.closed, rt.jobs.get(job).state) == ([({}, 1, 2)], "succeeded")
    assert (check(rt, "deadlines").level, rt.why(id).verdict, rt.backfill(id, at()).jobs) == ("ok", "ran", [])


def test_why_tells_of_a_failed_then_after_its_slots_agents_are_served(shop, rt, clock):
    books = Books(shop, 1, attempts=1)
    shop.error, books.errors = OSError("down"), [OSError("down")]
    clock.advance("1h")
    run, child = clock.jobs()
    shop.error = None
    rt.jobs.retry(child.id)
    clock.advance()
    answer = rt.why(run.routine)
    assert (answer.verdict, "`then` function" in answer.summary) == ("partial", True)
    assert f"routines jobs retry {run.id}" in answer.advice
    clock.advance("1h")
    assert f"routines jobs retry {run.id}" in rt.why(run.routine).advice


def test_a_then_that_failed_is_retried_alone(shop, rt, clock):
    books = Books(shop, 3)
    books.errors = [PermanentError("no ledger")]
    clock.advance("1h")
    run = clock.jobs()[0]
    assert (run.state, run.error.endswith("no ledger")) == ("failed", True)
    again = rt.jobs.retry(run.id)
    clock.advance()
    assert (rt.jobs.get(again).state, len(shop.ran), len(books.closed)) == ("succeeded", 3, 2)
    with pytest.raises(Conflict):
        rt.jobs.retry(again)


@pytest.mark.parametrize("ending", ["resume", "cancel"])
def test_then_waits_for_a_paused_agent_and_is_cancelled_with_its_run(shop, rt, clock, ending):
    books = Books(shop)
    run_until_fanned(shop)
    rt.agents.pause("agent-009")
    clock.advance("5m")
    assert (len(shop.ran), books.closed) == (9, [])
    if ending == "cancel":
        rt.jobs.cancel(clock.jobs()[0].id)
    rt.agents.resume("agent-009")
    clock.advance()
    assert books.closed == ([({"succeeded": 10}, 1, 10)] if ending == "resume" else [])


def test_an_async_then_is_awaited(shop, clock):
    async def close(job):
        shop.note(job, job.children)

    digest(shop, 2, then=close)
    clock.advance("1h")
    assert shop.values()[-1] == {"succeeded": 2}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"then": print}, "needs per_agent"),
        *[({"per_agent": True, "then": f}, "must take") for f in (lambda: 1, "f")],
    ],
)
def test_mistakes_are_refused(rt, fields, message):
    with pytest.raises(InvalidInput, match=message):
        rt.system("x", every="1h", **fields)


def test_a_flow_with_a_failed_item_is_missing_until_its_retry_and_can_be_erased(rt, clock, loader, store):
    loader.save(3)
    loader.errors = {1: [PermanentError("bad row")]}
    clock.advance("130m")
    (missed,) = rt.missing("flow-news")
    assert (missed.slot, missed.agent, missed.job.kind) == (at("01:00"), "ada", "flow")
    assert [run.job.id for run in rt.missing(agent="ada")] == [missed.job.id]
    assert rt.why("flow-news", at("01:00"), agent="ada").verdict == "failed"
    rt.jobs.retry(missed.job.id)
    clock.advance()
    assert not rt.missing("flow-news")

    loader.errors = {1: [PermanentError("bad row")]}
    clock.advance("1h")
    rt.agents.erase("ada")
    assert (clock.jobs(), leftovers(store)) == ([], [])


def check(rt, name):
    return next(check for check in rt.health().checks if check.name == name)


def test_health_fails_while_only_a_paused_agent_holds_then_back(shop, rt, clock):
    books = Books(shop)
    run_until_fanned(shop)
    rt.agents.pause("agent-009")
    clock.advance("5m")
    found = check(rt, "fan_outs")
    assert (found.level, "`then`" in found.message, "cancel" in found.advice) == ("failure", True, True)
    parent = found.advice.partition("--parent ")[2].split()[0]
    rt.jobs.cancel(rt.jobs.list(parent=parent, state="unfinished")[0].id)
    clock.advance()
    assert (books.closed, check(rt, "fan_outs").level) == ([({"succeeded": 9, "cancelled": 1}, 1, 9)], "ok")


def test_the_alarm_for_a_failed_then_advises_its_retry(shop, rt, clock):
    Books(shop, 3, deadline="5m").errors = [PermanentError("no ledger")]
    clock.advance("70m")
    advice = check(rt, "deadlines").advice
    assert (f"jobs retry {clock.jobs()[0].id}" in advice, "missing" in advice) == (True, False)


@pytest.mark.parametrize("count", [0, 2])
def test_the_step_after_a_parallel_one_runs_though_there_are_no_items(shop, rt, clock, loader, count):
    loader.errors = {0: [Skip()], 1: [Skip()]}
    loader.save(0, steps=[{"use": "make", "count": count}, "load", "note", "note"])
    clock.advance("1h")
    assert (loader.flow.state, shop.values()) == ("succeeded", [[]])
