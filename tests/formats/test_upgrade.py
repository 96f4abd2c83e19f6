"""From the real earlier releases to this one: their stores, messages, exports and manuals."""

import importlib
import json
import re
import subprocess
import sys
from collections import Counter
from functools import reduce

import pytest

from routines import StoreUnavailable
from routines.model.states import UNFINISHED
from tests.harness import clean_environment, wait_until
from tests.harness.released import COMMITS, released
from tests.machine.invariants import WORKING_KEYS
from tests.test_docs import GIVEN, OWN_APP

pytestmark = pytest.mark.slow
LEFT = (*WORKING_KEYS, "share", "lanes", "lines", "limits", "limit:waiting")

PRELUDE = """
import routines
RELEASE = "old" if "/celery-routines-0." in routines.__file__ else "new"

def did(job):
    record(job=job.id, routine=job.routine, agent=job.agent, slot=job.slot.timestamp(), release=RELEASE)

@rt.step("note")
def note(job, items):
    did(job)

@app.task(name="report", acks_late=True)
def report():
    did(current_job())

rt.allow(report)
"""
EVERY_STATE = """
app.conf.task_routes = [lambda name, args, kwargs, options, **_: "later" if "jobs" in kwargs else None]

def hang(job, items=None):
    while RELEASE == "old":
        time.sleep(1)
    did(job)

@rt.step("shy")
def shy(job, items):
    if RELEASE == "old":
        raise RetryAfter(1)
    did(job)

rt.step("hang")(hang)
rt.system("slow", every=1, max_runs=2, overlap="buffer", missed="all")(hang)
rt.system("digest", every=1, max_runs=1, per_agent=True, pack=3)(did)
rt.backlog("warm", queue="later")(lambda job, item: record(item=item))
"""
DECLARE = """
later = {"steps": ["note"], "queue": "later"}
rt.agents.save_many(f"agent-{n}" for n in range(6))
rt.flows.save_many({"id": n, "every": 1, "max_runs": 1, **later} for n in range(5))
for step in ("hang", "note", "shy"):
    rt.flows.save(step, steps=[step], agent=None if step == "shy" else "agent-0", label="Nouvelles à lire")
rt.register("report", "report", cron="H 9 1 1 *", tz="Asia/Tokyo", queue="later")
rt.pause("report", "not yet")
rt.backlogs.push("warm", [1, 2, 3])
"""


@pytest.fixture(scope="module", params=list(COMMITS))
def release(request):
    return released(request.param)


@pytest.fixture(scope="module")
def old(release):
    """The environment of a process of that release."""
    return {"PYTHONPATH": release / "packages"}


def python(project, code, env=None):
    command = [sys.executable, "-c", f"from {project.module_name} import *\n{code}"]
    done = subprocess.run(
        command, cwd=project.folder, env=clean_environment(env), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def is_upgraded(project, server):
    return server.client.hmget(f"{project.rt.store.link.prefix}meta", "format", "upgrade") == ["2", None]


BUSY = """
rt.limit("vendor", running=2, rate="50/s")
ONCE = dict(every=1, max_runs=1, per_agent=True)

def slowly(job, items=None):
    time.sleep(0.2 if RELEASE == "old" else 0)
    did(job)

rt.system("digest", **ONCE)(slowly)
rt.system("limited", limits=["vendor"], **ONCE)(slowly)
rt.step("slowly")(slowly)
rt.step("first")(lambda job, items: record(first=job.id) or [1])

@app.task(name="own")
def own(number):
    record(own=number, release=RELEASE)
"""
DECLARE_BUSY = """
rt.agents.save_many(f"agent-{n}" for n in range(700))
flow = {"at": time.time(), "agent": "agent-0", "steps": ["first", "slowly"]}
rt.flows.save_many({"id": n, "limits": ["vendor"] * (n % 2), **flow} for n in range(40))
"""


@pytest.mark.parametrize("is_killed", [False, True], ids=["rolled", "killed halfway"])
def test_a_busy_store_is_upgraded_once_the_old_processes_have_stopped(project, redis_server, is_killed):
    old = {"PYTHONPATH": released("0.2.0") / "packages"}
    rt = project.write(PRELUDE + BUSY, routines_lease=4, routines_flow_limit=10).rt
    python(project, DECLARE_BUSY, old)
    olds = project.beat(env=old), project.worker(env=old)
    for routine in ("system-digest", "system-limited"):
        project.wait_for_records(routine=routine, timeout=60)
    if is_killed:
        for process in olds:
            process.stop()
        for _ in range(3):  # Each is a process that dies after its first page.
            assert python(project, "print(rt.store.link._run('upgrade', {}))") == "more\n"
    beat = project.beat()
    project.worker()
    if not is_killed:
        with pytest.raises(
            StoreUnavailable, match="once the earlier release's beats and workers have stopped"
        ):
            rt.jobs.counts()
        assert rt.health().checks[0].advice.startswith("Stop the earlier release's")
        beat.wait_for_log("WARNING/MainProcess] The beat is waiting")
        assert "cannot tick" not in beat.logs()
        olds[1].stop()
        project.app.send_task("own", [1])
        project.wait_for_records(own=1, release="new")
        olds[0].stop()

    wait_until(lambda: is_upgraded(project, redis_server), 60)
    wait_until(lambda: not any(rt.jobs.counts()[state] for state in UNFINISHED), 180, what="all jobs to end")
    runs = Counter((row["routine"], row["agent"]) for row in project.records() if "job" in row)
    assert (len(runs), set(runs.values())) == (1440, {1})
    assert set(Counter(row["first"] for row in project.records() if "first" in row).values()) == {1}
    assert rt.jobs.counts()["succeeded"] == 1442
    wait_until(
        lambda: (
            not [key for key in redis_server.client.scan_iter() if key.partition("}:")[2].startswith(LEFT)]
        )
    )
    assert (
        "upgrade it"
        in subprocess.run(
            [sys.executable, "-m", "routines", "-A", "shop", "list"],
            cwd=project.folder,
            env=clean_environment(old),
            capture_output=True,
            text=True,
        ).stderr
    )


def test_the_store_the_messages_and_the_export_of_the_first_release_open_whole(project, redis_server):
    old = {"PYTHONPATH": released("0.1.0") / "packages"}
    rt = project.write(
        PRELUDE + EVERY_STATE, routines_flow_limit=3, routines_agent_limit=1, routines_lease=4
    ).rt

    def wait_for(**least):
        def count(state):
            return redis_server.client.zcard(f"{rt.store.link.prefix}jobs:{state}")

        wait_until(lambda: all(count(state) >= n for state, n in least.items()), 60, what=least)

    python(project, DECLARE, old)
    worker, beat = project.worker(concurrency=3, env=old), project.beat(env=old)
    wait_for(fanned=1, deferred=2, running=1, blocked=1)
    beat.stop()
    python(project, "rt.run('flow-hang')", old)
    wait_for(running=2)
    python(project, "for id in ('flow-note', 'flow-shy', 'report'): rt.run(id)", old)
    wait_for(blocked=2, waiting=1)
    worker.kill()
    python(project, "rt.core.store.jobs.put_back([rt.run('report')]); rt.export('old.json')", old)
    stored = redis_server.client.hgetall(f"{rt.store.link.prefix}jobs")
    jobs = [json.loads(text) | {"id": id} for id, text in stored.items()]
    assert {job["state"] for job in jobs} >= set(UNFINISHED)
    owed = {job["id"] for job in jobs if job["state"] != "fanned" and job["kind"] != "pass"}
    entries = redis_server.client.hgetall(f"{rt.store.link.prefix}routines")
    timers = {id: int(entry[:13]) for id, entry in entries.items() if "retention" not in id}

    project.worker("-Q", "celery,later")
    project.beat()
    wait_until(lambda: is_upgraded(project, redis_server), 60)
    wait_until(lambda: not any(rt.jobs.counts()[state] for state in UNFINISHED), 90, what="all jobs to end")
    assert {rt.jobs.require(job["id"]).state for job in jobs} == {"succeeded"}
    assert Counter(row["job"] for row in project.records() if "job" in row) == dict.fromkeys(owed, 1)
    assert sorted(row["item"] for row in project.records() if "item" in row) == [1, 2, 3]
    assert "repair:lost message" not in rt.counters()  # The old messages ran, not new ones.
    assert {routine.id: routine.generation for routine in rt.list()} == timers
    assert rt.reconcile().findings == []

    exported = json.loads((project.folder / "old.json").read_text())
    exported["timers"] = [timer for timer in exported["timers"] if "retention" not in timer["routine"]]
    for timer in exported["timers"]:
        # In both releases, an import shows a next slot until that slot finds `max_runs` used up.
        if "runs" in timer:
            del timer["next"]
    project.write(PRELUDE + EVERY_STATE, routines_namespace="restored")
    restore = "rt.import_(json.load(open('old.json'))); print(json.dumps(rt.export()))"
    assert_holds(json.loads(python(project, restore)), exported)


def assert_holds(new, old, path="export"):
    """A later release may add fields."""
    if isinstance(old, dict):
        for key in old.keys() - {"exported_at", "namespace", "version"}:
            assert_holds(new[key], old[key], f"{path}.{key}")
    elif isinstance(old, list):
        for position, pair in enumerate(zip(new, old, strict=True)):
            assert_holds(*pair, f"{path}[{position}]")
    else:
        assert new == old, path


def manual(release):
    source = release / "source"
    return {path.name: path.read_text() for path in [source / "README.md", *source.glob("docs/*.md")]}


def examples(text, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def test_the_examples_of_its_manual_run(project, release, redis_server):
    pages = {name: text for name, text in manual(release).items() if examples(text) and name != "testing.md"}
    assert len(pages) > 8
    for name, text in pages.items():
        redis_server.client.flushall()
        source = "\n".join([GIVEN.get(name, ""), *examples(text)])
        project.write(source.replace("redis://localhost", project.broker_url), prelude=name not in OWN_APP)
        command = ["flows", "list"]
        for toml in examples(text, "toml")[:1]:
            (project.folder / "flows.toml").write_text(toml)
            command = ["flows", "apply", "flows.toml"]
        done = project.cli(*command, env={"ROUTINES_URL": project.broker_url})
        assert (name, done.returncode, done.stderr) == (name, 0, "")


def test_the_tests_in_its_manual_pass(project, release):
    shop, tests = examples(manual(release)["testing.md"])
    project.write(shop, prelude=False)
    (project.folder / "test_shop.py").write_text(tests)
    code = """
import pytest
from routines.testing.clock import Clock
from routines.testing.server import scratch_redis

with scratch_redis() as server, Clock(rt, server.url) as clock:
    rt.agents.save("ada")
    clock.advance("1d")
assert len(sent) == 1
raise SystemExit(pytest.main(["-q", "test_shop.py"]))
"""
    assert "2 passed" in python(project, code)


def test_the_names_in_its_manual_exist(project, release, old):
    text = "\n".join(manual(release).values())
    exported = python(project, "import routines; print(*routines.__all__)", old).split()
    assert [name for name in exported if not hasattr(importlib.import_module("routines"), name)] == []
    for name in set(re.findall(r"\brt\.([a-z_.]*[a-z_])", text)):
        reduce(getattr, name.split("."), project.rt)
    dotted = set(re.findall(r"\broutines(?:_beat|_workers|\.testing|\.web|\.signals)[.:][\w.:]*\w", text))
    assert {"routines_workers.app:app", "routines.testing.clock.Clock"} <= dotted
    python(
        project,
        f"import pkgutil\nfor name in {dotted}: pkgutil.resolve_name(name)",
        {"ROUTINES_URL": project.broker_url},
    )
