"""Async steps, system functions and handlers, on the test clock."""

import asyncio
import threading
from collections import Counter

import pytest

from routines import PermanentError, current_job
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
