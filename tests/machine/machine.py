"""A state machine over the public API, on the test clock. Its steps are also taken inside running jobs."""

import itertools
import random
import uuid
from collections import deque
from contextlib import ExitStack, suppress
from functools import wraps
from unittest.mock import patch

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

import routines
from routines import Conflict, InvalidInput, NotAllowed, NotFound, PermanentError, RetryAfter, current_job
from routines.testing.clock import Clock
from tests.core.shop import PREFIX, Shop
from tests.machine.invariants import UNFINISHED, WORKING_KEYS, Snapshot, check_store
from tests.machine.promises import BYSTANDER, Promises

one_of = st.sampled_from
AGENTS = ("ada", "bob", "cy", "di", "ed", "flo")  # More than a window holds.
flow_ids, owners, picks = one_of("abc"), one_of(["ada", "bob", None]), st.integers(0, 7)
routine_ids = one_of(["flow-a", "flow-b", "flow-c", "system-fan", "plain"])
limit_names = one_of([[], ["syncs"], ["vendor"], ["syncs", "vendor"]])
queues = one_of([None, None, "other"])
usually = one_of([True, True, True, False])
on_demand = {"delay": one_of([0, 0, 70]), "key": one_of([None, "once", "once"]), "replace": st.booleans()}
timings = st.fixed_dictionaries(
    {"every": one_of([60, 90])},
    optional={
        "overlap": one_of(["allow", "buffer", "replace"]),
        "missed": st.just("all"),
        "jitter": st.just(40),
        "max_runs": st.just(3),
    },
)
_OUTCOMES = {
    "error": lambda: OSError("down"),
    "permanent": lambda: PermanentError("no"),
    "later": lambda: RetryAfter(70),
    "snooze": lambda: routines.Snooze(25),
    "skip": lambda: routines.Skip("not today"),
}
_steps = []
# What a job does: how long it takes around each step, its steps, and how it ends.
plans = st.lists(
    st.tuples(
        one_of([0, 100]),
        st.lists(st.deferred(lambda: st.one_of(_steps)), max_size=3),
        one_of([None, "ban", *_OUTCOMES]),
    ),
    max_size=3,
)


def step(takes_time=False, **arguments):
    """Make a rule that a running job may take too. The method returns the routine that it retimes, if any."""

    def decorate(method):
        @wraps(method)
        def checked(self, **given):
            before, retimed = self.store, None
            with suppress(Conflict, InvalidInput, NotAllowed, NotFound):
                retimed = method(self, **given)
            self.check()
            if not takes_time:
                self.promises.timers_stand(before, self.store, retimed)

        _steps.append(st.tuples(st.just(method.__name__), st.fixed_dictionaries(arguments)))
        return rule(**arguments)(checked)

    return decorate


class Machine(RuleBasedStateMachine):
    """`redis` is a scratch Redis, which the machine empties."""

    def __init__(self, redis):
        super().__init__()
        self.redis, self.stack = redis, ExitStack()
        self.plans, self.faults, self.depth = deque(), [], 0
        self.specs, self.pushed, self.handled = {}, set(), set()
        self.is_sound, self.calls = False, itertools.count()

    @initialize(agent_limit=one_of([1, None]), flow_limit=one_of([500, 2]), plans=plans)
    def boot(self, agent_limit, flow_limit, plans):
        self.redis.client.flushall()
        ids = random.Random(0)  # Ids decide the order of jobs that are due together, and their back-off.
        self.stack.enter_context(patch("uuid.uuid4", lambda: uuid.UUID(int=ids.getrandbits(128), version=4)))
        self.make_ids_repeatable()
        shop = Shop(
            lambda rt, start: self.stack.enter_context(Clock(rt, self.redis.url, start=start)),
            routines_agent_limit=agent_limit,
            routines_flow_limit=flow_limit,
        )
        self.rt, self.clock, self.promises = shop.rt, shop.clock, Promises(shop.rt)
        self.sizes = {"syncs": 1, "vendor": 2} | ({"": agent_limit} if agent_limit else {})
        self.declare_code(shop.app)
        self.rt.agents.save_many([*AGENTS])
        self.rt.agents.save("zed")
        self.save(BYSTANDER, agent="zed", steps=["note"], every=60)
        for id in "ab":
            self.save(f"flow-{id}", agent="ada", steps=["first", "second"], every=60)
        self.redeclare({"every": 60}, limits=[], pack=1, spread=0, is_async=False)
        self.plans += plans
        self.check()

    def declare_code(self, app):
        for name in ("first", "second"):
            self.rt.step(name)(lambda job, items: self.work(job, job.step) or [1])

        @self.rt.backlog("warm", batch=2, attempts=2, retry_delay=20)
        def handle(job, item):
            self.handled.add(item)
            self.follow_plan(job, None)

        @app.task(name="work", shared=False, bind=True, acks_late=True)
        def work(task):
            try:
                self.work(current_job(), task.request.retries)
            except RetryAfter:
                raise task.retry(countdown=30) from None

        @app.task(name="called", shared=False, bind=True, acks_late=True)
        def called(task, call):
            if self.promises.calls.get(current_job().id, call) != call:
                self.faults.append(
                    AssertionError(f"{current_job().id} ran with arguments that were replaced")
                )
            self.work(current_job(), task.request.retries)

        self.rt.allow(work, called)
        self.declare_limits()

    # What differs between releases.

    @property
    def registry(self):
        return self.rt.catalog.registry

    def declare_limits(self):
        async def awaited(job, items):
            self.work(job, "first", is_async=True)

        async def each_awaited(job, item):
            self.work(job, "item", is_async=True)
            return [item]

        def gathered(job, items):
            if items != sorted(set(items)):
                self.faults.append(AssertionError(f"{job.id} gathered {items}"))
            self.work(job, "gathered", is_async=True)

        self.rt.step("awaited")(awaited)
        self.rt.step("each", each=True)(lambda job, item: self.work(job, "item") or [item])
        self.rt.step("each-awaited", each=True)(each_awaited)
        self.rt.step("gathered")(gathered)
        self.rt.limit("syncs", running=1, per_agent=True)
        self.rt.limit("vendor", running=2, rate="3/20s")

    def ban(self):
        return RetryAfter(30, limit="vendor")

    def make_ids_repeatable(self):
        self.stack.enter_context(patch("routines.definitions.requests._random_id", lambda: str(uuid.uuid4())))

    def supported(self, fields):
        return fields

    def check_store(self):
        check_store(self.store, self.sizes)

    # Inside jobs.

    def work(self, job, part, is_async=False):
        try:
            self.promises.may_run(job, part, Snapshot(self.redis.client))
        except Exception as error:  # Raised here, it would pass for the job's own failure.
            self.faults.append(error)
        self.follow_plan(job, part, is_async)

    def follow_plan(self, job, part, is_async=False):
        seconds, steps, outcome = self.plans.popleft() if self.plans else (0, (), None)
        # A step would block the event loop, on which the jobs that it starts must run.
        if steps and not is_async and self.depth < 3:
            self.depth += 1
            try:
                self.check()
                for step in [None, *steps]:
                    if step:
                        getattr(self, step[0])(**step[1])
                    if seconds:
                        self.advance(seconds=seconds)
            except Exception as error:
                self.faults.append(error)
            self.depth -= 1
        if outcome == "snooze":  # It costs no attempt, so the next has the same number.
            self.promises.begun -= {begun for begun in self.promises.begun if begun[0] == job.id}
        if outcome:
            raise _OUTCOMES.get(outcome, self.ban)()

    def check(self):
        self.is_sound = False
        if self.faults:
            raise self.faults[0]
        self.store = Snapshot(self.redis.client)
        self.promises.slots_are_accounted_for(self.store)
        self.promises.bystander_is_unharmed(self.store)
        self.promises.waiting_ends_no_job(self.store)
        self.check_store()
        self.is_sound = True

    def save(self, id, **spec):
        spec, old = self.supported(spec), self.specs.get(id, {})
        if id == "plain":
            self.rt.register(id, "work", **spec)
        else:
            self.rt.flows.save(id.removeprefix("flow-"), **spec)
        self.specs[id], self.promises.intervals[id] = spec, spec["every"]
        is_same = all(old.get(field) == spec.get(field) for field in ("every", "enabled", "max_runs"))
        return None if is_same else id

    def redeclare(self, timing, is_async, **fields):
        def fan(job):
            self.work(job, "fan")

        async def awaited_fan(job):
            self.work(job, "fan", is_async=True)

        def then(job):
            if "unfinished" in job.children:
                self.faults.append(AssertionError(f"{job.id} went on before its children had ended"))
            self.work(job, "then")

        fields = self.supported(
            {**timing, **fields, "is_async": is_async, "then": then if timing["every"] == 90 else None}
        )
        function = awaited_fan if fields.pop("is_async", False) else fan
        self.registry.systems.pop("fan", None)
        self.rt.system("fan", per_agent=True, **fields)(function)
        self.clock._declare_code()
        self.promises.intervals["system-fan"] = timing["every"]

    def pick(self, pick, *states):
        jobs = self.store.having(lambda job: job["state"] in states and job["routine"] != BYSTANDER)
        ids = sorted(jobs, key=lambda id: (jobs[id]["created"], id))
        return ids[pick % len(ids)] if ids else "none"

    def unstarted(self, test):
        return set(self.store.having(lambda job: job["state"] not in ("running", "lost") and test(job)))

    # Time.

    @step(takes_time=True, seconds=one_of([0, 10, 60, 100]))
    def advance(self, seconds):
        self.clock.advance(seconds)
        if not self.depth:
            self.check()
            self.promises.nothing_is_stalled(self.store, self.clock.now.timestamp() * 1000)

    @step(takes_time=True, seconds=one_of([30, 100]))
    def advance_without_workers(self, seconds):
        self.clock.advance(seconds, workers=False)

    @step()
    def outage(self):
        self.clock.jump(200)

    @step()
    def let_leases_run_out(self):
        for _ in range(7):
            self.clock.jump(4)
            self.rt.store.upkeep.watch(backlogs={})
        # A real beat would go on to find that a plain task's message is lost, and send it again.
        running = self.store.having(lambda job: job["state"] == "running" and job["kind"] in ("task", "call"))
        self.rt.store.jobs.put_back([id for id, job in running.items() if "retries" not in job])

    # Declaring.

    @step(
        id=flow_ids,
        agent=owners,
        timing=timings,
        limits=limit_names,
        enabled=usually,
        steps=one_of([["first", "second"], ["awaited"]]),
        pack=one_of([1, 3]),
        queue=queues,
    )
    def save_flow(self, id, timing, **fields):
        return self.save(f"flow-{id}", **timing, **fields)

    @step(
        id=flow_ids, agent=owners, timing=timings, limits=limit_names, each=one_of(["each", "each-awaited"])
    )
    def save_parallel_flow(self, id, timing, each, **fields):
        steps = [{"use": "make", "count": 6}, each, "gathered"]
        return self.save(f"flow-{id}", steps=steps, **timing, **fields)

    @step(agent=one_of(AGENTS), weight=one_of([1, 3]), limits=one_of([{}, {"syncs": {"rate": "1/30s"}}]))
    def change_plan(self, agent, **plan):
        if self.rt.agents.get(agent):
            self.rt.agents.save(agent, **plan)

    @step(numbers=one_of([{}, {"running": 1}, {"rate": "1/20s"}]))
    def set_limit(self, numbers):
        self.rt.set_limit("vendor", **numbers)

    @step(id=flow_ids)
    def retime(self, id):
        if spec := self.specs.get(f"flow-{id}"):
            return self.save(f"flow-{id}", **{**spec, "every": 90 if spec["every"] == 60 else 60})
        return None

    @step(agent=owners, timing=timings, limits=limit_names)
    def register(self, timing, **fields):
        return self.save("plain", **timing, **fields)

    @step(id=one_of(["flow-a", "flow-b", "flow-c", "plain"]))
    def delete(self, id):
        if self.rt.unregister(id) if id == "plain" else self.rt.flows.delete(id.removeprefix("flow-")):
            del self.specs[id]
            self.promises.stopped |= self.unstarted(lambda job: job["routine"] == id)
        return id

    @step()
    def declare_again(self):
        self.clock._declare_code()
        for id, spec in self.specs.items():
            self.save(id, **spec)
        after = Snapshot(self.redis.client)
        assert all(after[key] == self.store[key] for key in ("routines", "flows", "audit")), "it wrote"

    @step()
    def export_and_import(self):
        self.rt.import_(self.rt.export())

    @step(
        timing=timings,
        limits=limit_names,
        pack=one_of([1, 3]),
        spread=one_of([0, 50]),
        is_async=st.booleans(),
        queue=queues,
    )
    def deploy(self, timing, **fields):
        self.redeclare(timing, **fields)
        return "system-fan"

    @step()
    def deploy_without_the_schedule(self):
        self.registry.systems.pop("fan", None)
        self.clock._declare_code()
        self.rt.store.timers.remove(["system-fan"], roster=self.rt.store.roster.code_of_beats()[0])
        return "system-fan"

    @step(allowed=st.booleans())
    def deploy_permission(self, allowed):
        (self.registry.allowed.add if allowed else self.registry.allowed.discard)("work")

    # Operating.

    @step(id=routine_ids, agent=one_of([None, None, "ada"]))
    def run(self, id, agent):
        self.rt.run(id, agent=agent)

    @step(id=routine_ids)
    def backfill(self, id):
        self.rt.backfill(id, self.clock.now.timestamp() - 200)

    @step(pick=picks)
    def cancel(self, pick):
        cancelled = self.rt.jobs.cancel(self.pick(pick, *UNFINISHED))
        self.promises.stopped |= self.unstarted(lambda job: True) & set(cancelled)

    @step(pick=picks)
    def retry(self, pick):
        self.rt.jobs.retry(self.pick(pick, "failed", "partial", "cancelled"))

    @step(pick=picks)
    def rerun(self, pick):
        self.rt.jobs.rerun(self.pick(pick, "succeeded", "failed", "skipped"))

    @step()
    def retry_all(self):
        self.rt.jobs.retry_many()

    @step(id=flow_ids, key=one_of([None, "once"]))
    def run_with_items(self, id, key):
        self.rt.flows.run(id, items=[1, 2], key=key)

    @step(agent=owners, limits=limit_names, size=one_of([1, 1, 300]), count=one_of([1, 1, 6]), **on_demand)
    def enqueue(self, size, count, **fields):
        calls = [f"{next(self.calls):0{size}}" for _ in range(count)]
        ids = self.rt.enqueue_many({"task": "called", "args": [call], **fields} for call in calls)
        self.promises.were_enqueued(zip(ids, calls, strict=True), self.store, fields["replace"])

    @step(id=flow_ids, agent=owners, **on_demand)
    def enqueue_flow(self, **fields):
        (id,) = self.rt.flows.run_many([{"items": [1], **fields}])
        self.promises.were_enqueued([(id, None)], self.store, fields["replace"])

    @step(pick=picks)
    def send_twice(self, pick):
        id = self.pick(pick, "queued")
        if "retries" not in self.store.jobs.get(id, ()):  # Only Celery has a task's own retry.
            self.rt.store.jobs.put_back([id])

    @step(id=routine_ids | st.just("task:called"), paused=st.booleans())
    def pause(self, id, paused):
        (self.rt.pause if paused else self.rt.resume)(id)

    @step(resumed=usually)
    def pause_all(self, resumed):
        (self.rt.resume_all if resumed else self.rt.pause_all)()

    @step(id=one_of(AGENTS[:3]), change=one_of(["activate", "deactivate", "pause", "resume", "delete"]))
    def change_agent(self, id, change):
        if change.endswith("activate"):
            self.rt.agents.save(id, active=change == "activate")
        else:
            getattr(self.rt.agents, change)(id)

    @step(items=st.lists(st.integers(0, 9), min_size=1, max_size=3))
    def push(self, items):
        self.pushed.update(items)
        self.rt.backlogs.push("warm", items, dedupe=True)

    @step()
    def retry_dead_items(self):
        self.rt.backlogs.retry("warm")

    @step(id=routine_ids)
    def ask(self, id):
        assert self.rt.reconcile().findings == []
        assert not any("cannot be read" in check.message for check in self.rt.health().checks)
        assert self.rt.why(id).summary

    @rule(plans=plans)
    def inside_jobs(self, plans):
        """The next jobs to run each follow a plan."""
        self.plans += plans
        self.advance(seconds=60)

    def teardown(self):
        with self.stack:
            if self.is_sound:
                self.drain()

    def drain(self):
        """With no new slots and no watchdog, what is under way must end by itself, and leave nothing."""
        if self.plans:
            self.advance(seconds=60)
        self.plans.clear()
        self.rt.resume_all()
        for id in [
            *self.store["routines"],
            *(scope[2:] for scope in self.store["pauses"] if "task:" in scope),
        ]:
            self.rt.resume(id)
        for agent in self.rt.agents.list():
            self.rt.agents.resume(agent.id)
        self.promises.intervals.clear()
        for id in self.store["timers"]:  # A pause would hold the jobs too.
            self.redis.client.zadd(PREFIX + "timers", {id: 4e12}, xx=True)
        for _ in range(30):
            self.advance(seconds=120)
            if not (unfinished := self.store.having(lambda job: job["state"] in UNFINISHED)):
                break
        assert unfinished == {}
        assert self.handled == self.pushed
        self.advance(seconds=30)
        assert [key for key in self.store if key.startswith(WORKING_KEYS)] == []
