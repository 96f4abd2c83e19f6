"""The fixture that users get for their own tests."""

import gc
import subprocess
import sys
from datetime import timedelta

import pytest
from celery import Celery, chain
from celery.schedules import crontab

from routines import InvalidInput, NotFound, Routines, RoutinesError
from routines.testing.clock import Clock
from tests.core.shop import START, at, hours


def test_three_days_run_every_slot_at_its_time(shop, clock):
    shop.hourly()
    clock.advance("3d")
    assert [(run.slot, run.at) for run in shop.ran] == [(slot, slot) for slot in hours(*range(1, 73))]
    assert clock.now == at(day=3)
    assert shop.states() == ["succeeded"] * 72
    assert len(clock.jobs()) == 72


def test_slots_a_millisecond_apart_all_run(shop, clock):
    for n in range(5):
        shop.rt.flows.save(n, at=START + timedelta(seconds=1, milliseconds=n), steps=["note"])
    clock.advance(2)
    assert [run.at - run.slot for run in shop.ran] == [timedelta(0)] * 5


def test_tasks_that_tasks_send_follow_the_clock(make_shop):
    shop = make_shop(task_always_eager=True)
    seen = []

    @shop.app.task(bind=True, shared=False, name="flaky")
    def flaky(self):
        seen.append(shop.clock.now)
        if self.request.retries < 2:
            raise self.retry(countdown=600)
        chain(double.s(2), double.s()).apply_async(countdown=60)

    @shop.app.task(shared=False, name="double")
    def double(number):
        seen.append((shop.clock.now, number))
        return number * 2

    shop.app.conf.beat_schedule = {"flaky": {"task": "flaky", "schedule": crontab(0, 9)}}
    shop.clock.advance("1d")
    assert seen == [at("09:00"), at("09:10"), at("09:20"), (at("09:21"), 2), (at("09:21"), 4)]
    assert [(job.state, job.attempts) for job in shop.clock.jobs("beat-flaky")] == [("succeeded", 3)]


def test_the_apps_own_redis_is_never_reached_and_is_used_again_afterwards(redis_server, routines_redis):
    app = Celery("shop", broker=redis_server.url, backend=redis_server.url, set_as_current=False)
    app.conf.routines_url = redis_server.url
    rt = Routines(app)

    @app.task(name="answer", shared=False)
    def task():
        return 42

    rt.on_boot(lambda: rt.agents.save("booted"))
    rt.agents.save("real")
    # A result unsubscribes as it is collected, and so may one that an earlier test left.
    pending = task.delay()
    gc.collect()

    def commands():
        return redis_server.client.info("stats")["total_commands_processed"]

    before = commands()
    with Clock(rt, routines_redis.url) as clock:
        result = task.delay()
        app.send_task("answer")
        clock.advance()
        assert result.get(timeout=30) == 42
        assert [agent.id for agent in rt.agents.list()] == ["booted"]
    assert commands() == before + 1

    assert pending.state == "PENDING"
    task.delay()
    assert [agent.id for agent in rt.agents.list()] == ["real"]
    assert redis_server.client.llen("celery") == 2


def test_mistakes_in_a_test_are_reported(shop, clock):
    shop.hourly()
    with pytest.raises(NotFound, match="did you mean 'flow-news'"):
        clock.jobs("news")
    with pytest.raises(InvalidInput, match="lies before"):
        clock.advance_to(at(day=-1))
    shop.app.conf.beat_schedule = {"bad": {"task": "shop.report", "schedule": "soon"}}
    with pytest.raises(InvalidInput, match="schedule"):
        clock.advance()


def test_work_that_never_ends_is_an_error_rather_than_a_hang(shop, clock, monkeypatch):
    monkeypatch.setattr("routines.testing.clock._MOST_AT_ONCE", 20)

    @shop.app.task(shared=False)
    def again():
        again.delay()

    again.delay()
    with pytest.raises(RoutinesError, match="never ends"):
        clock.advance()


def test_the_plugin_loads_neither_celery_nor_redis():
    code = "import sys, routines.testing; print(sorted({'celery', 'redis'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
