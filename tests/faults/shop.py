"""The app that the fault tests share, and what they ask of it."""

import textwrap
import time
from datetime import datetime

from tests.harness import NEVER, lockstep, wait_until

LEASE = 2
SOURCE = '''
import ctypes, signal
from pathlib import Path

def note(what, job, **more):
    facts = {name: getattr(job, name) for name in ("id", "routine", "slot", "attempt")}
    record(what=what, pid=os.getpid(), **facts, **more)

def hold(job):
    """Wait until the test releases this job, or this attempt of it."""
    note("hold", job)
    while not any(Path(name).exists() for name in (job.id, f"{job.id}-{job.attempt}")):
        time.sleep(0.05)

def die():
    os.kill(os.getpid(), signal.SIGKILL)

@rt.step("first")
def first(job, items):
    note("first", job)
    return ["a", "b"]

@rt.step("hold")
def hold_step(job, items):
    hold(job)
    return items or ["held"]

@rt.step("last")
def last(job, items):
    note("last", job, items=items)

@app.task(name="plain", shared=False)
def plain(wait=False):
    hold(current_job()) if wait else note("last", current_job())

@app.task(name="late", shared=False, acks_late=True)
def late(wait=False):
    plain.run(wait)

rt.allow(plain, late)
'''
EVERY = 0.25
TICK = f"""
@rt.system("tick", every={EVERY}, missed="all", missed_limit=1000, overlap="allow")
def tick(job):
    note("tick", job)
"""
# Routines that come back after a loss of data: one from code, one from a boot hook.
DECLARED = """
@rt.system("daily", every="daily")
def daily(job): ...

@rt.on_boot
def declare():
    rt.flows.save("hooked", every="daily", steps=["last"])
"""


def deploy(project, source="", **conf):
    """Write the shared app with `source` added, on a short lease unless `conf` says otherwise."""
    return lockstep.write_app(project, SOURCE + textwrap.dedent(source), LEASE, conf)


def run(project, id):
    """A beat would send the job as well if this process stalled between recording and sending it."""
    with lockstep.as_one_step(project):
        return project.rt.run(id)


def run_flow(project, id, *steps, **policy):
    project.rt.flows.save(id, steps=list(steps), **policy)
    return run(project, f"flow-{id}")


def run_task(project, id, task, **fields):
    project.rt.register(id, task, every="daily", start=NEVER, **fields)
    return run(project, id)


def held(project, job, attempt=1):
    """Wait for an attempt to reach `hold`, and return its record."""
    return project.wait_for_records(what="hold", id=job, attempt=attempt)[0]


def release(project, job, attempt=None):
    (project.folder / (f"{job}-{attempt}" if attempt else job)).touch()


def trail(project, job):
    """What a job did, as (what, attempt)."""
    return [(row["what"], row["attempt"]) for row in project.records(id=job)]


def outcome(project, job):
    record = project.rt.jobs.wait(job, 40)
    return record.state, record.attempts


def repairs(project):
    counters = project.rt.counters().items()
    return {name.removeprefix("repair:"): count for name, count in counters if name.startswith("repair:")}


def key(project, name):
    return project.rt.store.link.prefix + name


def watch_for(project, leases):
    """Let the watchdog make its rounds for this many leases, to show that it leaves something alone."""
    rt = project.rt
    end = rt.store.link.now() + leases * rt.settings.lease

    def has_watched():
        return any(beat["seen"] > end for beat in rt.store.roster.beats().values())

    wait_until(has_watched, leases * rt.settings.lease / 1000 + 30, interval=0.2)


def assert_each_slot_ran_once(project):
    """Wait for three more slots of TICK, and check all since its first."""
    due = time.time() + 3 * EVERY

    def slots():
        rows = project.records(what="tick")
        return sorted(datetime.fromisoformat(row["slot"]).timestamp() for row in rows)

    def has_no_gap():
        found = slots()
        return found and found[-1] >= due and len(set(found)) == round((found[-1] - found[0]) / EVERY) + 1

    wait_until(has_no_gap, 40, interval=0.2)
    found = slots()
    assert len(found) == len(set(found))
