"""No function of the application's holds up a tick, or another function."""

import threading
from contextlib import contextmanager
from functools import partial

import pytest
from celery import Celery

from routines.callbacks import LONGEST_QUEUE, Callbacks
from tests.harness import wait_until
from tests.operating.checks import check, wait_for_check

HANGING = """
from celery.beat import BeatLazyFunc
from celery.schedules import schedule

def hang(*_, **__):
    while os.path.exists("hang"):
        time.sleep(0.02)
    return True

class Custom(schedule):
    def is_due(self, last_run_at):
        return hang() and super().is_due(last_run_at)

@app.task(name="note")
def note(who, value=None):
    record(who=who, value=value)

app.conf.beat_schedule = {
    "plain": {"task": "note", "schedule": 0.1, "args": ["plain"]},
    "relative": {"task": "note", "schedule": 0.1, "relative": True, "args": ["relative"]},
    "custom": {"task": "note", "schedule": Custom(1), "args": ["custom"]},
    "lazy": {"task": "note", "schedule": 1, "args": ["lazy", BeatLazyFunc(hang)]},
}
rt.system("switched", every="daily", enabled=hang)(lambda job: None)
rt.on_boot(hang)
rt.on_boot(lambda: record(who="hook"))
signals.repaired.connect(hang)

@signals.repaired.connect
def listen(**_):
    record(who="receiver")
"""


@pytest.fixture
def callbacks():
    callbacks = Callbacks(Celery(set_as_current=False))
    callbacks.start(timeout=0.01)
    return callbacks


@pytest.fixture
def gate():
    yield (gate := threading.Event())
    gate.set()


def test_slots_go_on_and_health_names_each_function_that_hangs(project, redis_server):
    (hang := project.folder / "hang").touch()
    rt = project.write(HANGING, routines_lease=2, routines_stall_after=2).rt
    project.start(pool="solo")
    redis_server.client.zadd("routines:{celery}:jobs:unsent", {"stray": 0})
    redis_server.client.zrem("routines:{celery}:timers", "system-switched")

    def named():
        return " ".join(text for beat in rt.store.roster.beats().values() for text in beat["callbacks"])

    for name in (
        "The `enabled` function of system-switched",
        "Boot hook 1 (shop.hang)",
        "Receiver 1 of `repaired` (shop.hang)",
        "The schedule of beat-custom",
        "A lazy argument of beat-lazy",
    ):
        wait_until(lambda name=name: f"{name} has not returned" in named(), what=name)
    assert check(rt, "callbacks").level == "failure"
    for who in ("plain", "relative"):
        project.wait_for_records(len(project.records(who=who)) + 2, who=who)
    for who in ("hook", "receiver"):
        project.wait_for_records(who=who)
    assert project.records(who="custom") == project.records(who="lazy") == []

    hang.unlink()
    project.wait_for_records(who="custom")
    project.wait_for_records(who="lazy", value=True)
    wait_for_check(rt, "callbacks", "ok")


def test_a_function_that_keeps_failing_is_named_until_it_recovers(callbacks, caplog):
    for count in range(3):
        assert not any("failed" in problem for problem in callbacks.problems()), count
        assert callbacks.submit("It", lambda: 1 / 0).result() is None
    assert callbacks.problems() == ["It failed 3 times in a row: ZeroDivisionError: division by zero"]
    assert len(caplog.records) == 1
    assert callbacks.submit("It", lambda: 1).result() == 1
    assert callbacks.problems() == []


def test_a_slow_receiver_gets_its_calls_in_order_up_to_the_bound(callbacks, gate):
    got = []
    callbacks.submit("It", gate.wait)
    calls = [callbacks.submit("It", partial(got.append, number)) for number in range(LONGEST_QUEUE + 50)]
    gate.set()
    wait_until(lambda: all(call.done() for call in calls))
    assert got == list(range(LONGEST_QUEUE - 1))


def test_a_late_answer_is_collected_only_for_the_same_question(callbacks, gate):
    assert callbacks.ask("It", lambda: gate.wait() and "old", key=1) is None
    assert callbacks.ask("It", lambda: "new", key=2) is None
    gate.set()
    assert wait_until(lambda: callbacks.ask("It", lambda: "new", key=2)) == "new"


def test_wrappers_surround_each_call_on_its_thread_and_an_exit_ends_nothing(callbacks):
    threads = []

    @contextmanager
    def wrapper():
        threads.append(threading.current_thread())
        yield

    def leave():
        raise SystemExit

    callbacks.wrappers.append(wrapper)
    callbacks.submit("It", leave)
    assert callbacks.submit("It", threading.current_thread).result() is threads[1]
    assert threading.current_thread() not in threads
