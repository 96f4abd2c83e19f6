"""No function of the application's holds up a tick, or another function."""

import threading
from contextlib import contextmanager
from functools import partial

import pytest
from celery import Celery

from routines.callbacks import LONGEST_QUEUE, Callbacks
from tests.harness import wait_until


@pytest.fixture
def callbacks():
    callbacks = Callbacks(Celery(set_as_current=False))
    callbacks.start(timeout=0.01)
    return callbacks


@pytest.fixture
def gate():
    yield (gate := threading.Event())
    gate.set()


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
