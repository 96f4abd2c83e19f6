"""The five promises of docs/learn/guarantees.md, judged by snapshots and by what jobs say as they run."""

import json
import math
from collections import Counter

from tests.machine.invariants import UNFINISHED

BYSTANDER = "flow-bystander"
RATE = (3, 20_000)  # The limit "vendor": starts, and milliseconds.


class Promises:
    def __init__(self, rt):
        self.rt = rt
        self.intervals = {}  # By routine, in seconds.
        self.stopped = set()  # Jobs that a cancel or a deletion has reached before they started.
        self.begun = set()
        self.calls = {}  # What each enqueued job must be called with.
        self._ended, self._timers, self._limited_starts = {}, {}, {}

    def were_enqueued(self, calls, before, replace):
        """A repeat changes nothing, unless it replaces a job that has not started."""
        for id, call in calls:
            job = before.jobs.get(id, {})
            while "started" not in job and "is_revived" in before.jobs.get(job.get("retried_as"), {}):
                job = before.jobs[job["retried_as"]]
            if id not in self.calls or (replace and not {"started", "retried_as"} & job.keys()):
                self.calls[id] = call
                self.stopped.discard(id)
                self._ended.pop(id, None)

    def timers_stand(self, before, after, retimed):
        """1. A timer moves only when its recurrence changes."""
        for id in before["timers"].keys() - {retimed}:
            assert after["timers"].get(id) == before["timers"][id], f"the timer of {id} moved"

    def slots_are_accounted_for(self, store):
        """2. Each slot that a timer has passed made one job, or one recorded reason why not."""
        timers = {
            id: (int(store["routines"][id][:13]), slot)
            for id, slot in store["timers"].items()
            if id in self.intervals
        }
        for id, (generation, slot) in timers.items():
            earlier_generation, first = self._timers.get(id, (None, None))
            if generation != earlier_generation or not first < slot < math.inf:
                continue
            made = store.having(lambda job, id=id: job["routine"] == id and "parent" not in job).values()
            jobs = Counter(
                job["slot"] for job in made if job.get("gen") == generation and "trigger" not in job
            )
            backfilled = {job["slot"] for job in made if job.get("trigger") == "backfill"}
            skips = [
                s for s in map(json.loads, store[f"skips:{id}"]) if s.get("gen", generation) == generation
            ]
            for passed in range(int(first), int(slot), self.intervals[id] * 1000):
                found = jobs[passed] + sum(skip["first"] <= passed <= skip["last"] for skip in skips)
                assert found == 1 or (not found and passed in backfilled), f"{id} has {found} for {passed}"
        self._timers = timers
        for id, job in store.jobs.items():
            assert self._ended.get(id, job["state"]) == job["state"], f"{job} came back from its end"
            if job["state"] not in (*UNFINISHED, "lost") and not (
                job["state"] == "partial" and job.get("open")
            ):
                self._ended[id] = job["state"]

    def nothing_is_stalled(self, store, now):
        """3. Once beats and workers have caught up, whatever has not ended waits for something to come."""
        # A timer whose task is not allowed waits a while for newer code.
        assert {id for id, slot in store["timers"].items() if slot <= now} <= {"plain"}, "a timer is overdue"
        for job in store.having(lambda job: job["state"] in UNFINISHED).values():
            assert job["state"] != "running", f"{job} runs nowhere"
            assert job["state"] not in ("unsent", "queued") or "retries" in job, f"{job} is stuck"
            if job.get("waits_for", "").startswith("pause\t"):
                pause = json.loads(
                    store["pauses"][job["waits_for"].partition("\n")[0].removeprefix("pause\t")]
                )
                assert "until_" not in pause, f"{job} is held by no pause"
            assert job.get("due", math.inf) > now, f"{job} is overdue"

    def may_run(self, job, part, store):
        """4. Only what was allowed runs: once for each attempt, as its owner, and within its rate."""
        assert (job.id, job.attempt, part) not in self.begun, f"{job.id} started twice"
        self.begun.add((job.id, job.attempt, part))
        assert job.id not in self.stopped, f"{job.id} ran after it was stopped"
        record = store.jobs[job.id]
        assert record.get("trigger") != "enqueue" or record["slot"] <= record["started"], f"{job.id} is early"
        if part == "first" and "pack" not in record:  # A pack's jobs all start before the first one runs.
            owner = self.rt.require(job.routine).agent
            assert owner == job.agent or (not owner and "is_guest" in record), (
                f"{job.id} ran as an earlier owner"
            )
        # A plain task's own retry is Celery's, and counts as no start.
        is_limited = "vendor\t" in record.get("holds", {}).get("limits", ())
        if is_limited and record["state"] == "running" and "retries" not in record:
            self._limited_starts[job.id, record["token"]] = since = record["since"]
            lately = sum(since - RATE[1] < start <= since for start in self._limited_starts.values())
            assert lately <= RATE[0], "jobs started faster than their rate"

    def waiting_ends_no_job(self, store):
        """A slot that has come is owed, however long its job is paused."""
        for job in store.having(lambda job: job.get("reason") == "paused").values():
            assert (job["kind"], job["created"]) == ("agent", job["since"]), f"{job} was dropped for a pause"

    def bystander_is_unharmed(self, store):
        """5. One bad routine, agent or item harms no other."""
        assert not store["invalid"], "a routine was flagged as damaged"
        for job in store.jobs.values():
            assert ".lua" not in job.get("error", "") + job.get("reason", ""), f"a script failed on {job}"
            if job["routine"] == BYSTANDER and job["state"] not in UNFINISHED:
                assert job["state"] == "succeeded", f"{job} was harmed"
