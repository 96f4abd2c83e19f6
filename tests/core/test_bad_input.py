"""Bad input gets one line that names the field and the nearest valid value, and stores nothing."""

import re
from datetime import datetime

import pytest
from celery import Celery

from routines import InvalidInput, NotFound, Routines, StoreUnavailable
from tests.core.shop import at, contents


def nested(depth):
    return [nested(depth - 1)] if depth else []


TIMING = [
    ({"every": "hourley"}, "every: .* did you mean 'hourly'"),
    ({"every": "5 parsecs"}, "every: "),
    ({"every": "1h\n30"}, "every: "),
    *(({"every": value}, "every: ") for value in (0, -1, True, "", float("nan"), 10**400, [1], ([],), b"1h")),
    ({"cron": "0 0 31 2 *"}, "cron: "),
    ({"cron": "0 0 9 * * *"}, "cron: .*(six|6)"),
    ({"cron": 5}, "cron: "),
    ({"cron": "0 9 * * *", "tz": "Europe/Pariss"}, "tz: .* did you mean 'Europe/Paris'"),
    ({"cron": "0 9 * * *", "tz": 5}, "tz: "),
    ({"every": 60, "cron": "* * * * *"}, "cron: .* not both"),
    ({"at": "tomorrow"}, "at: "),
    ({"at": datetime.fromisoformat("2030-01-01")}, "at: .* no time zone"),
    ({"at": 1_900_000_000_000}, "at: .* 2199"),
    ({"at": at(), "start": at()}, "start: "),
    ({"every": 60, "start": at(day=2), "end": at(day=1)}, "end: "),
    ({"evry": 60}, "'evry': .* did you mean 'every'"),
    ({"every": 60, "overlap": "bufer"}, "overlap: .* did you mean 'buffer'"),
    ({"every": 60, "missed": "lastest"}, "missed: .* did you mean 'latest'"),
    ({"every": 60, "max_runs": 0}, "max_runs: "),
    ({"every": 60, "jitter": -1}, "jitter: "),
    ({"every": 60, "enabled": "no"}, "enabled: "),
    ({"every": 60, "queue": " "}, "queue: "),
    ({"every": 60, "priority": 999}, "priority: "),
    ({"every": 60, "label": "two\nlines"}, "label: "),
]
FLOWS = [
    *(({"id": value}, "id: ") for value in ("", None, "a\tb", 1.5, "x" * 196)),
    ({"agent": "adda"}, "agent: .* did you mean 'ada'"),
    *(({"steps": value}, "steps: ") for value in ([], "note", ["note"] * 101)),
    ({"steps": ["notte"]}, "use: .* did you mean 'note'"),
    ({"steps": [{"count": 1}]}, "use: "),
    ({"steps": [{"use": "make", "cuont": 1}]}, "'cuont': .* did you mean 'count'"),
    ({"steps": [{"use": "make", "count": "many"}]}, "count: .*integer"),
    ({"steps": [{"use": "note", "value": {1, 2}}]}, "steps: cannot be serialised"),
    ({"steps": [{"use": "note", "value": "\U0001f600\ud800"}]}, "steps: holds half of a surrogate pair"),
    ({"attempts": 0}, "attempts: "),
]
ROUTINES = [
    ({"id": "flow-news"}, "id: must not start with"),
    ({"task": "shop.reprot"}, "task: .* did you mean 'shop.report'"),
    ({"every": None}, "every: give a recurrence"),
    *(
        ({"args": value}, "args: ")
        for value in ("a", [1, 2], [object()], [float("inf")], nested(99), ["x" * 300_000])
    ),
    ({"kwargs": {"valeu": 1}}, "args: .*valeu"),
    ({"kwargs": [1]}, "kwargs: "),
    ({"options": {"countdown": 5}}, "'countdown': "),
    ({"options": {"expires": -5}}, "expires: "),
    ({"options": {"time_limit": True}}, "time_limit: "),
    ({"attempts": 2}, "'attempts': "),
]


@pytest.fixture
def refuses(rt, store):
    rt.agents.save("ada")

    def check(call, cases, error=InvalidInput):
        before = contents(store)
        for given, pattern in cases:
            with pytest.raises(error) as caught:
                call(given)
            assert re.match(pattern, str(caught.value)), given
            assert "\n" not in str(caught.value)
            assert len(str(caught.value)) < 250
        assert contents(store) == before

    return check


def test_a_bad_flow(rt, refuses):
    good = {"id": "news", "steps": ["note"]}
    refuses(lambda fields: rt.flows.save(**good | fields), TIMING + FLOWS)
    refuses(lambda fields: rt.flows.save_many([good | {"id": "fine"}, good | fields]), TIMING + FLOWS)
    refuses(rt.flows.save_many, [([good, good], "id: given twice"), (None, "flows: "), (good, "flows: ")])


def test_a_bad_routine(rt, refuses):
    good = {"id": "report", "task": "shop.report"}
    refuses(lambda fields: rt.register(**good | fields), TIMING)
    refuses(lambda fields: rt.register(**good | {"every": 60} | fields), ROUTINES)


def test_a_bad_system_schedule(shop, rt, refuses):
    cases = [
        ({}, "every: give a recurrence"),
        ({"every": 60, "spread": 5}, "spread: needs per_agent"),
        ({"every": 60, "per_agent": True, "pack": 0}, "pack: "),
        ({"every": 60, "agents": ["ada"]}, "agents: must be a function"),
        ({"every": 60, "name": "x" * 194}, "name: longer than"),
    ]
    refuses(lambda fields: rt.system(**{"name": "digest"} | fields)(shop.note), TIMING + cases)
    assert rt.catalog.registry.systems == {}


def test_a_bad_agent(rt, refuses):
    cases = [
        ("ada", "agents: must be a list"),
        (None, "agents: must be a list"),
        ({"id": "bob"}, "agents: must be a list"),
        (["bob", ""], r"id: .*\(in agent number 2\)"),
        ([{"id": "bob", "actve": True}], "'actve': .* did you mean 'active'"),
        ([{"id": "bob", "active": "no"}], "active: "),
        ([{"id": "bob", "metadata": {"a": object()}}], "metadata: "),
    ]
    refuses(rt.agents.save_many, cases)


def test_a_bad_function_or_a_second_one_of_a_name(shop, rt, refuses):
    async def asynchronous(job, items): ...

    rt.system("digest", every=60)(shop.note)
    rt.backlog("warm")(shop.note)
    cases = [
        (lambda: rt.step("note")(lambda job, items: None), "id: .* declared twice"),
        (lambda: rt.system("digest", every=90)(shop.note), "id: .* declared twice"),
        (lambda: rt.backlog("warm")(shop.note), "id: .* declared twice"),
        (lambda: rt.step("a")(lambda items: None), r"step 'a': .* \(job, items\)"),
        (lambda: rt.on_boot(asynchronous), "on_boot: must not be async"),
        (lambda: rt.step(shop.note), "name: "),
        (lambda: rt.system("a", every=60)(lambda: None), r"system schedule 'a': .* \(job\)"),
        (lambda: rt.backlog("a", batch=0), "batch: "),
        (lambda: Routines(shop.app), "app: "),
    ]
    refuses(lambda declare: declare(), cases)


def test_a_generator_whose_body_would_never_run(rt, refuses):
    def lazy(job, item=None):
        yield

    cases = [
        (rt.system("a", every=60), "system schedule 'a': .*yield"),
        (rt.backlog("a"), "backlog 'a': .*yield"),
    ]
    refuses(lambda declare: declare(lazy), cases)


def test_an_unknown_id(shop, rt, refuses):
    shop.hourly()
    commands = (rt.run, rt.pause, rt.resume, rt.require, rt.upcoming)
    refuses(
        lambda call: call("news"), [(call, "id: .* did you mean 'flow-news'") for call in commands], NotFound
    )
    refuses(rt.flows.run, [("nwes", "id: .* did you mean 'news'")], NotFound)
    refuses(rt.agents.pause, [("adda", "id: .* did you mean 'ada'")], NotFound)


@pytest.mark.parametrize("id", ["x" * 195, "a:{b} *?[c]", "日本語 é", '"quoted\\'], ids=range(4))
def test_an_odd_id_works_everywhere(shop, rt, clock, id):
    rt.agents.save(id)
    shop.hourly(id, agent=id)
    rt.flows.run(id)
    clock.advance()
    clock.advance("1h")
    assert [job.state for job in rt.jobs.list(routine=f"flow-{id}", agent=id)] == ["succeeded"] * 2
    assert rt.pause(f"flow-{id}")
    assert rt.flows.delete(id)


def test_an_unreachable_store_is_named_without_its_password(tmp_path):
    rt = Routines(Celery("shop", broker=f"redis+socket://:hunter2@{tmp_path}/none", set_as_current=False))
    with pytest.raises(StoreUnavailable, match=r"^Redis at .*/none is unavailable") as caught:
        rt.agents.save("ada")
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("task", ["routines.run_flow", "routines.dispatch_system_task"])
def test_the_librarys_own_tasks_need_a_name_to_run(rt, task):
    with pytest.raises(InvalidInput, match=f"args: {task} takes one"):
        rt.register("nameless", task, every=60)
    assert rt.register("named", task, every=60, args=["news"]) == "created"
