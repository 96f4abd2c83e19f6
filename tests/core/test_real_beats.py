"""The promises about timers, held against real beat and worker processes."""

import textwrap
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from tests.harness import wait_until
from tests.operating.checks import wait_for_heartbeats

SHOP = """
@app.task(name="shop.report")
def report():
    job = current_job()
    record(routine=job.routine, slot=job.slot.isoformat())

rt.allow(report)

# Each beat's host is as far off as its environment says.
if skew := int(os.environ.get("SKEW", 0)):
    real_time, real_ns = time.time, time.time_ns
    time.time, time.time_ns = lambda: real_time() + skew, lambda: real_ns() + skew * 10**9
"""
STEP = timedelta(milliseconds=200)


@pytest.fixture(scope="module")
def pair(module_project):
    """Two beats whose hosts are 90 s apart, and a worker."""
    module_project.write(SHOP)
    processes = [module_project.beat(env={"SKEW": skew}, wait=False) for skew in (-45, 45)]
    module_project.worker(pool="solo")
    for beat in processes:
        beat.wait_for_match("Routines is ready", timeout=90)
    return module_project


def slots(project, routine):
    return sorted(datetime.fromisoformat(row["slot"]) for row in project.records(routine=routine))


def test_twenty_clients_and_two_beats_make_one_job_a_slot(pair):
    rt = pair.rt
    timing = {"every": STEP, "missed": "all", "overlap": "allow", "max_runs": 10}

    def keep_declaring(client):
        outcomes = []

        def declare_until_finished():
            # Half of them also keep changing it, in a way that must not move the timer.
            outcomes.append(rt.register("shared", "shop.report", label=str(client % 2), **timing))
            return len(pair.records(routine="shared")) >= 10

        wait_until(declare_until_finished, interval=0.1)
        return outcomes

    with ThreadPoolExecutor(20) as clients:
        outcomes = [outcome for some in clients.map(keep_declaring, range(20)) for outcome in some]
    assert (outcomes.count("created"), outcomes.count("rescheduled")) == (1, 0)
    assert [later - earlier for earlier, later in pairwise(slots(pair, "shared"))] == [STEP] * 9
    assert (rt.jobs.list(routine="shared").total, rt.get("shared").status) == (10, "finished")


def test_a_host_that_is_ahead_fires_nothing_early(pair):
    rt, now = pair.rt, datetime.now(UTC)
    skews = sorted(report["skew"] / 1000 for report in rt.store.roster.beats().values())
    assert skews == pytest.approx([-45, 45], abs=15)
    rt.register("later", "shop.report", at=now + timedelta(seconds=40))
    rt.register("soon", "shop.report", at=now + STEP)
    pair.wait_for_records(routine="soon")
    for job in [*rt.jobs.list(routine="soon"), *rt.jobs.list(routine="later")]:
        assert job.slot <= job.created_at <= datetime.now(UTC)


def test_two_reconciles_beside_running_beats_find_and_change_nothing(pair):
    rt = pair.rt
    ids = [f"busy-{n}" for n in range(5)]
    timing = {"every": STEP, "missed": "all", "overlap": "allow", "max_runs": 8}
    rt.register_many({"id": id, "task": "shop.report", **timing} for id in ids)

    def keep_reconciling(_):
        findings = []

        def reconcile_until_finished():
            findings.extend(rt.reconcile(apply=True).findings)
            return all(len(slots(pair, id)) >= 8 for id in ids)

        wait_until(reconcile_until_finished, interval=0.02)
        return findings

    with ThreadPoolExecutor(2) as operators:
        assert list(operators.map(keep_reconciling, range(2))) == [[], []]
    for id in ids:
        assert [later - earlier for earlier, later in pairwise(slots(pair, id))] == [STEP] * 7


def release(*systems):
    weekly = """
    app.conf.beat_schedule = {"weekly": {"task": "celery.backend_cleanup", "schedule": 604_800}}
    rt.step("nothing")(lambda job, items: None)
    flow = {"every": "7d", "start": "2100-01-01T00:00Z", "steps": ["nothing"]}
    rt.on_boot(lambda: record(saved=rt.flows.save("weekly", **flow)))
    """
    lines = (
        f"rt.system({id!r}, every={every}, missed='all', overlap='allow')(print)" for id, every in systems
    )
    return textwrap.dedent(weekly) + "\n".join(lines)


def boot(project, source):
    boots = len(project.records())
    beat = project.write(source, routines_lease=1).beat()
    project.wait_for_records(boots + 1)
    return beat


def test_kills_and_a_rolling_deploy_with_a_late_old_replica_move_no_timer(project):
    old, new = release(("a", 0.2), ("b", 0.2)), release(("a", 0.2), ("b2", 0.2))
    first = boot(project, old)
    rt = project.rt
    rt.register("c", "celery.backend_cleanup", every="7d", start="2100-01-01T00:00Z")

    def kept():
        generations = {id: rt.get(id).generation for id in ("system-a", "beat-weekly", "flow-weekly", "c")}
        return generations, rt.get("beat-weekly").next_run

    def job_slots(id):
        return sorted(job.slot for job in rt.jobs.list(routine=id, limit=10_000))

    def fires_again(id):
        count = len(job_slots(id))
        wait_until(lambda: len(job_slots(id)) > count, what=f"{id} to fire")

    before = kept()
    first.kill()
    boot(project, new)
    wait_until(lambda: rt.get("system-b") is None)
    elders = set(rt.store.roster.beats())
    late = boot(project, old)
    fires_again("system-b")
    # Or the late replica might come and go unseen.
    wait_for_heartbeats(lambda: {id: beat for id, beat in rt.store.roster.beats().items() if id in elders})
    late.terminate()
    wait_until(lambda: rt.get("system-b") is None)
    for id in ("system-a", "system-b2"):
        fires_again(id)
        run = job_slots(id)
        missed = sum(skip.count for skip in rt.skips(id))
        assert (run[-1] - run[0]) / STEP + 1 == len(set(run)) + missed == len(run) + missed
    assert kept() == before
    created, *later = (row["saved"] for row in project.wait_for_records(4))  # One as the late replica left.
    assert (created, set(later)) == ("created", {"unchanged"})
