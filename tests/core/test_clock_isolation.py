"""Under the test clock, an app reaches neither its broker nor its result backend, by any road."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import kombu.pools
import pytest
from celery import Celery, _state, chord, current_app
from celery.backends.redis import RedisBackend

from routines import Routines, RoutinesError
from routines.testing.clock import Clock


def echo(value=None):
    return value


def in_thread(function):
    with ThreadPoolExecutor(1) as threads:
        return threads.submit(function).result()


def declare(connection):
    with connection:
        kombu.Queue("probe")(connection.default_channel).declare()


def send_event(app):
    with app.events.default_dispatcher() as dispatcher:
        dispatcher.send("probe")


ROADS = {
    "delay": lambda app: app.tasks["echo"].delay(1),
    "countdown": lambda app: app.tasks["echo"].apply_async([1], countdown=1),
    "send_task": lambda app: app.send_task("echo", [1]),
    "chord": lambda app: chord([app.tasks["echo"].s(1)], app.tasks["echo"].s(), app=app).delay(),
    "read URL": lambda app: declare(app.connection_for_read()),
    "write URL": lambda app: declare(app.connection_for_write()),
    "connection": lambda app: declare(app.connection()),
    "pool": lambda app: declare(app.pool.acquire(block=True)),
    "kombu's pools": lambda app: declare(kombu.pools.connections[app.connection()].acquire(block=True)),
    "control": lambda app: app.control.revoke("id"),
    "a control that was kept": lambda app: app.kept_control.revoke("id"),
    "inspect": lambda app: app.control.inspect(timeout=0.01).ping(),
    "purge": lambda app: app.control.purge(),
    "events": send_event,
    "result": lambda app: app.AsyncResult("id").state,
    "a task's own backend": lambda app: app.tasks["apart"].AsyncResult("id").state,
    "a thread": lambda app: in_thread(lambda: app.tasks["echo"].delay(1)),
    "a thread's backend": lambda app: in_thread(lambda: app.AsyncResult("id").state),
    "the current app": lambda app: current_app.send_task("echo", [1]),
    "a thread's current app": lambda app: in_thread(lambda: current_app.send_task("echo", [1])),
    "the store": lambda app: app.routines.agents.save("ada"),
}


@pytest.fixture
def app(redis_server, monkeypatch):
    """An app whose every URL leads to a real Redis, as does that of the app that Celery falls back on."""
    url = redis_server.url.removesuffix("0")
    with ExitStack() as stack:
        fallback = stack.enter_context(Celery("other", broker=f"{url}5", set_as_current=False))
        monkeypatch.setattr(_state, "default_app", fallback)
        monkeypatch.setattr(_state._tls, "current_app", fallback)
        app = stack.enter_context(Celery("shop", backend=f"{url}3", set_as_current=False))
        app.conf.update(broker_read_url=f"{url}1", broker_write_url=f"{url}2", task_send_sent_event=True)
        app.task(name="echo", shared=False)(echo)
        app.task(name="apart", shared=False, backend=RedisBackend(app=app, url=f"{url}4"))(echo)
        app.kept_control = app.control
        Routines(app)
        yield app
        gc.collect()  # Results unsubscribe as they go, so Redis must still be there.
        kombu.pools.reset()


@pytest.fixture
def reaches(app, redis_server):
    """Return whether a function makes the real Redis run any command."""

    def commands():
        stats = redis_server.client.info("commandstats")
        # Results that are collected as garbage unsubscribe at any time.
        ignored = ("cmdstat_info", "cmdstat_unsubscribe")
        return sum(stat["calls"] for name, stat in stats.items() if name not in ignored)

    def reaches(function):
        before = commands()
        function(app)
        return commands() > before

    return reaches


@pytest.mark.parametrize("was_used", [False, True])
def test_no_road_leads_out_of_the_clock(app, reaches, routines_redis, was_used):
    def open_roads():
        return [name for name, road in ROADS.items() if reaches(road)]

    if was_used:
        assert open_roads() == list(ROADS)
    routines_redis.client.flushall()
    with Clock(app.routines, routines_redis.url) as clock:
        assert open_roads() == []
        late = app.task(name="late", shared=False, backend=RedisBackend(app=app))(echo)
        assert not reaches(lambda app: app.send_task(late.name))
        app.tasks["apart"].delay()
        assert not reaches(lambda app: clock.advance(2))
        assert clock.messages == 0
    assert open_roads() == list(ROADS)


def test_a_result_does_not_outlive_its_clock(app, routines_redis):
    for _ in range(2):
        with Clock(app.routines, routines_redis.url) as clock:
            result = app.tasks["echo"].apply_async([1], task_id="same")
            assert result.state == "PENDING"
            clock.advance()
            assert result.state == "SUCCESS"


def test_an_app_that_cannot_be_cut_off_is_refused(redis_server, routines_clock):
    class Stubborn(Celery):
        def connection_for_write(self, url=None, **options):
            return kombu.Connection(redis_server.url)

    with pytest.raises(RoutinesError, match="cannot keep this app from its broker"):
        routines_clock(Routines(Stubborn(set_as_current=False)))
