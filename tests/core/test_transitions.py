"""Random sequences of all that can happen to jobs, with the store's invariants checked after each step."""

import json
import os
import random
import uuid
from collections import Counter

import pytest

from routines import Conflict, InvalidInput, NotFound, PermanentError, RetryAfter
from routines.model.states import ENDED, UNFINISHED
from tests.core.shop import contents

SEEDS = range(int(os.environ.get("TRANSITION_SEEDS", 5)))
OVERLAPS = ("skip", "allow", "buffer", "replace")
AGENTS = ("ada", "bob", "cy")


class Machine:
    """A job's body takes further steps, so that everything also happens while jobs are running."""

    def __init__(self, shop, store, seed):
        self.rt, self.clock, self.client = shop.rt, shop.clock, store
        self.random = random.Random(seed)
        self.store = shop.rt.store
        self.depth, self.steps_left = 0, 150
        self.ended, self.started, self.pushed, self.handled = {}, set(), set(), set()
        self.violations = []
        self.rt.agents.save_many(AGENTS)
        self.rt.step("work")(lambda job, items: self.work(job, job.step) or [1])
        self.rt.backlog("warm", batch=2, attempts=2, retry_delay=20)(self.handle)
        spread, pack = self.random.choice([0, 90]), self.random.choice([1, 2])
        self.rt.system("fan", per_agent=True, spread=spread, pack=pack, **self.timing())(self.work)
        for _ in range(4):
            self.save()

    def timing(self):
        choose = self.random.choice
        policy = {
            "overlap": choose(OVERLAPS),
            "missed": choose(["latest", "all"]),
            "jitter": choose([0, 0, 40]),
        }
        return {"every": choose([60, 90]), "missed_limit": 3, **policy}

    def routine(self):
        return self.random.choice(["flow-0", "flow-1", "flow-2", "system-fan", "plain"])

    def job(self, *states):
        jobs = [job for job in self.clock.jobs() if job.state in states]
        return self.random.choice(jobs).id if jobs else "none"

    def work(self, job, part=None):
        if part != "item":
            self.expect((job.id, job.attempt, part) not in self.started, f"{job} started twice")
            self.started.add((job.id, job.attempt, part))
        if self.steps_left and self.depth < 3 and self.random.random() < 0.3:
            self.step()
        if self.steps_left and self.random.random() < 0.25:
            raise self.random.choice([OSError("down"), PermanentError("no"), RetryAfter(70)])

    def handle(self, job, item):
        self.handled.add(item)
        self.work(job, "item")

    def save(self):
        if self.random.random() < 0.25:
            self.rt.register("plain", "shop.report", agent="ada", **self.timing())
        else:
            flow = {"agent": self.random.choice(AGENTS[:2]), "enabled": self.random.random() < 0.9}
            self.rt.flows.save(self.random.randrange(3), steps=["work", "work"], **flow, **self.timing())

    def push(self):
        item = self.random.randrange(1000)
        self.pushed.add(item)
        self.rt.backlogs.push("warm", [item], dedupe=True)

    def watch(self):
        """Let a lease pass. The jobs that are running have not renewed theirs."""
        for _ in range(4):
            self.clock.jump(4)
            self.store.upkeep.watch(backlogs={})

    def step(self):
        rt, clock, choose = self.rt, self.clock, self.random.choice
        actions = [
            *[lambda: clock.advance(choose([0, 10, 60]))] * 4,
            *[lambda: clock.advance(choose([30, 100]), workers=False)] * 2,
            lambda: clock.jump(200),
            self.save,
            self.push,
            self.watch,
            lambda: rt.flows.delete(self.random.randrange(6)),
            lambda: rt.run(self.routine()),
            lambda: rt.backfill(self.routine(), clock.now.timestamp() - 200),
            lambda: rt.jobs.cancel(self.job(*UNFINISHED)),
            lambda: rt.jobs.retry(self.job("failed", "partial", "cancelled")),
            lambda: choose([rt.pause, rt.resume, rt.resume])(self.routine()),
            lambda: choose([rt.pause_all, *[rt.resume_all] * 4])(),
            lambda: rt.agents.save(choose(AGENTS), active=self.random.random() < 0.8),
            lambda: self.store.jobs.put_back([self.job("queued")]),  # Its message will come twice.
        ]
        self.depth, self.steps_left = self.depth + 1, self.steps_left - 1
        try:
            choose(actions)()
        except (Conflict, InvalidInput, NotFound):
            pass
        except Exception as error:  # Raised inside a job, it would pass for that job's failure.
            self.violations.append(repr(error))
        self.depth -= 1
        self.check()

    def expect(self, condition, complaint):
        if not condition:
            self.violations.append(complaint)

    def check(self):
        data = contents(self.client)
        jobs = {id: json.loads(text) for id, text in data.get("jobs", {}).items()}
        self.check_indexes(data, jobs)
        self.check_lanes(data, jobs)
        self.check_parents(jobs)
        for id, job in jobs.items():
            self.expect(self.ended.get(id, job["state"]) == job["state"], f"{id} came back from its end")
            self.expect("user_script" not in job.get("error", ""), job.get("error"))
            if job["state"] in ENDED and job["state"] != "lost":
                self.ended[id] = job["state"]
        places = [id for part in ("ready", "leased", "dead") for id in data.get(f"backlog:{part}:warm", ())]
        self.expect(
            sorted(places) == sorted(data.get("backlog:items:warm", ())), "an item is not in one list"
        )

    def check_indexes(self, data, jobs):
        def having(test):
            return {id for id, job in jobs.items() if test(job)}

        indexed = [(id, key.split(":")[1]) for key in data if key.startswith("jobs:") for id in data[key]]
        windows = {id for key in data if key.startswith("share:window:") for id in data[key]}
        for name, stored, expected in [
            ("states", sorted(indexed), sorted((id, job["state"]) for id, job in jobs.items())),
            ("history", {member[-36:] for member in data.get("history", ())}, set(jobs)),
            ("windows", windows, having(lambda job: job.get("in_window"))),
            (
                "lines",
                {m[-36:] for m in data.get("lines", ())},
                having(lambda job: job["state"] == "blocked" and job["line"] != "\t"),
            ),
            ("progress", set(data.get("progress", ())) & having(lambda job: job["state"] in ENDED), set()),
            ("timers", set(data["timers"]), set(data["routines"])),
        ]:
            self.expect(stored == expected, f"the index of {name} disagrees with the records")

    def check_lanes(self, data, jobs):
        lanes = data.get("lanes", {})
        holders = sorted(id for id, job in jobs.items() if job.get("lane"))
        self.expect(sorted(lanes.values()) == holders, "lanes and their holders disagree")
        self.expect(all(jobs[id]["state"] in UNFINISHED for id in holders), "an ended job holds a lane")
        for job in jobs.values():
            if job["state"] == "blocked" and not job["line"].startswith("\t"):
                self.expect(job["line"] in lanes, f"{job} waits for a free lane")
        running = Counter(job.get("agent") for job in jobs.values() if job["state"] == "running")
        self.expect(all(running[agent] <= 1 for agent in AGENTS), "an agent is over its cap")

    def check_parents(self, jobs):
        for id, parent in jobs.items():
            if "open" in parent:
                states = [job["state"] for job in jobs.values() if job.get("parent") == id]
                tally = Counter(state for state in states if state in ENDED)
                counted = (dict(parent["children"]), parent["open"])
                self.expect(
                    counted == (tally, len(states) - tally.total() + parent.get("pending", 0)),
                    f"{id} miscounts its children",
                )
                self.expect(parent["state"] != "fanned" or parent["open"], f"{id} was not settled")


@pytest.mark.parametrize("seed", SEEDS)
def test_the_store_stays_consistent_and_all_work_ends(make_shop, store, seed, monkeypatch):
    ids = random.Random(seed)  # Ids decide the order of jobs that are due together, and their back-off.
    monkeypatch.setattr("uuid.uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4))
    shop = make_shop(routines_flow_limit=2, routines_agent_limit=1)
    machine = Machine(shop, store, seed)
    while machine.steps_left:
        machine.step()
        assert machine.violations == []

    # With no new slots and no watchdog, what is under way must finish by itself.
    shop.rt.resume_all()
    for routine in shop.rt.list():
        shop.rt.pause(routine.id)
    shop.clock.advance("10m")
    machine.check()
    assert machine.violations == []
    assert [job for job in shop.clock.jobs() if job.state in UNFINISHED] == []
    assert machine.handled == machine.pushed
    assert len(set(machine.ended.values())) >= 4
