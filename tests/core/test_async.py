"""Async steps, system functions and handlers, on the test clock."""

import asyncio
import sys
import threading
from collections import Counter

import pytest

from routines import InvalidInput, PermanentError, Skip, current_job
from tests.core.shop import at


def per_agent(rt, agents, **fields):
    rt.agents.save_many(f"agent-{n:03}" for n in range(agents))
    return rt.system("sync", **{"every": "1h", "start": at("01:00"), "per_agent": True, **fields})


def children(clock):
    return [job for job in clock.jobs() if job.kind == "agent"]


@pytest.mark.parametrize(("pack", "at_once"), [(None, 100), (7, 7), (1, 1)])
def test_jobs_that_are_due_together_run_at_once_on_one_loop(rt, clock, pack, at_once):
    running, peaks, loops, barrier = set(), [], set(), asyncio.Event()

    @per_agent(rt, 250 if at_once > 1 else 5, pack=pack)
    async def sync(job):
        running.add(job.id)
        peaks.append(len(running))
        loops.add(asyncio.get_running_loop())
        if len(running) == at_once:
            barrier.set()
        await asyncio.wait_for(barrier.wait(), 30)
        assert current_job() is job
        running.remove(job.id)

    clock.advance("2h")
    assert (max(peaks), len(loops)) == (at_once, 1)
    assert Counter((job.state, job.attempts) for job in children(clock)) == {("succeeded", 1): len(peaks)}


def test_a_slow_job_holds_up_no_other(rt, clock, monkeypatch):
    monkeypatch.setattr("routines.worker.pack._LONGEST_WAIT", 0)
    done, all_others_ended = [], asyncio.Event()

    @per_agent(rt, 40, pack=5)
    async def sync(job):
        if job.agent == "agent-000":
            clock._now += 1000  # Its messages have waited long enough to be taken over.
            await asyncio.wait_for(all_others_ended.wait(), 30)
        done.append(job.agent)
        if len(done) == 39:
            all_others_ended.set()

    clock.advance("61m")
    assert (done[-1], len(done)) == ("agent-000", 40)


def test_each_job_of_a_pack_has_its_own_retries_timeout_and_cancel(rt, clock):
    stopped = []

    @per_agent(rt, 5, attempts=2, timeout=0.9)
    async def sync(job):
        match job.agent[-1], job.attempt:
            case "0", 1:
                raise OSError("down")
            case "1", _:
                raise PermanentError("never")
            case ("2", 1) | ("3", _):
                if job.agent == "agent-003":
                    await asyncio.to_thread(rt.jobs.cancel, job.id)
                try:
                    await asyncio.Event().wait()
                finally:
                    stopped.append((job.agent, job.cancelled))

    clock.advance("90m")
    assert [(job.state, job.attempts) for job in children(clock)] == [
        ("succeeded", 2),
        ("failed", 1),
        ("succeeded", 2),
        ("cancelled", 1),
        ("succeeded", 1),
    ]
    assert sorted(stopped) == [("agent-002", False), ("agent-003", True)]


def test_a_flow_mixes_async_and_plain_steps_and_no_plain_one_runs_on_the_loop(shop, rt, clock):
    threads = []

    @rt.step("fetch")
    async def fetch(job, items):
        threads.append(threading.current_thread())
        return await job.unseen([1, 2])

    @rt.step("double")
    def double(job, items):
        threads.append(threading.current_thread())
        yield from (item * 2 for item in items)

    @rt.step("stream")
    async def stream(job, items):
        for item in items:
            yield item + 1

    for id in ("a", "b", "c"):
        shop.hourly(id, steps=["fetch", "double", "stream", "note"])
    clock.advance("1h", workers=False)
    assert clock.messages == 1
    clock.advance("1h")
    assert shop.values() == [[3, 5]] * 3
    assert threads.count(threads[0]) == 6 == len(threads) - 3


def test_a_forgotten_await_fails_rather_than_losing_items(shop, rt, clock):
    @rt.step("careless")
    async def careless(job, items):
        unseen = job.unseen([1])
        unseen.close()
        return list(unseen)

    shop.hourly(steps=["careless"], attempts=1)
    clock.advance("1h")
    assert "not iterable" in clock.jobs()[0].error


def test_a_backlogs_handler_may_be_async(rt, clock):
    handled = []

    @rt.backlog("warm", attempts=1)
    async def warm(job, item):
        await asyncio.sleep(0)
        handled.append(1 / item)

    rt.backlogs.push("warm", [1, 0, 2])
    clock.advance("1m")
    assert (handled, [dead.item for dead in rt.backlogs.dead("warm")]) == ([1, 0.5], [0])


def test_a_plain_function_that_returns_a_coroutine_has_it_awaited(shop, rt, clock):
    async def work(job):
        shop.note(job)

    rt.system("wrapped", at=at("01:00"))(lambda job: work(job))
    clock.advance("1h")
    assert len(shop.ran) == 1


@pytest.mark.parametrize(("is_awaited", "error"), [(True, "SystemExit: 3"), (False, None)])
def test_a_task_that_exits_leaves_the_loop_running(rt, clock, is_awaited, error):
    has_exited, tasks = asyncio.Event(), []

    async def leave():
        has_exited.set()
        sys.exit(3)

    @per_agent(rt, 2, attempts=1)
    async def sync(job):
        if job.agent == "agent-000":
            tasks.append(asyncio.create_task(leave()))
            if is_awaited:
                await tasks[0]
        await has_exited.wait()

    clock.advance("90m")
    assert [job.error for job in children(clock)] == [error, None]
    assert children(clock)[1].state == "succeeded"
    assert isinstance(tasks[0].exception(), SystemExit)


def test_a_coroutine_that_an_async_function_returns_is_awaited(shop, rt, clock):
    async def work(job):
        shop.note(job, "done")

    @per_agent(rt, 1)
    async def sync(job):
        return work(job)

    clock.advance("90m")
    assert shop.values() == ["done"]


def test_a_plain_flow_that_returns_unseen_items_needs_no_loop(shop, rt, clock, monkeypatch):
    monkeypatch.delattr("routines.worker.loop.event_loop")
    rt.step("new")(lambda job, items: job.unseen([1]))
    shop.hourly(steps=["new", "note"])
    clock.advance("1h")
    assert shop.values() == [[1]]


@pytest.mark.parametrize(
    ("errors", "ending"),
    [
        ([PermanentError("never")], ("failed", 1)),
        ([Skip("closed"), Skip("closed")], ("skipped", 1)),
        ([Skip("closed"), OSError("down")], ("failed", 2)),
    ],
)
def test_a_task_group_does_not_hide_how_to_end_the_attempt(rt, clock, errors, ending):
    async def fail(error):
        raise error

    @per_agent(rt, 1, attempts=2)
    async def sync(job):
        async with asyncio.TaskGroup(), asyncio.TaskGroup() as group:
            for error in errors:
                group.create_task(fail(error))

    clock.advance("90m")
    assert [(job.state, job.attempts) for job in children(clock)] == [ending]


def test_an_async_function_that_nothing_would_await_is_refused(rt):
    async def answer(*_):
        return False

    for field in ("enabled", "agents"):
        with pytest.raises(InvalidInput, match=f"{field}: must not be async"):
            rt.system("sync", every="1h", **{field: answer})
    with pytest.raises(InvalidInput, match="dedupe: must not be async"):
        rt.backlog("warm", dedupe=answer)
