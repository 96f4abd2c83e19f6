"""The application under test. Its tasks append what they do to `output.jsonl`."""

import asyncio
import json
import os
import threading
import time
import uuid
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from celery import Celery, signals
from celery.app import trace
from celery.schedules import BaseSchedule
from kombu.exceptions import OperationalError

from routines import Job, Routines, current_job
from routines.signals import repaired

from . import on_demand, parallel
from .faults import BEATS
from .scenario import LARGE_TENANT, LIMIT, Scenario

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)
_run: ContextVar[dict[str, Any]] = ContextVar("run")  # Unlike `current_task`, it reaches async jobs.


def build(scenario: Scenario, folder: Path) -> Routines:
    app = Celery("chaos", broker=scenario.broker)
    # Backpressure rightly skips slots while both workers are down, and the checker wants every slot.
    app.conf.update(routines_lease=scenario.lease, routines_flow_limit=10**6)
    app.conf.routines_archive_url = scenario.archive
    rt = Routines(app)
    for name in ("vendor", "limit-renamed"):
        rt.limit(name, running=LIMIT, rate="40/s")

    def write(**fields: Any) -> None:
        with (folder / "output.jsonl").open("ab", buffering=0) as file:
            file.write(json.dumps(fields).encode() + b"\n")

    def did(work: str) -> None:
        write(work=work, **_run.get())

    def did_slot(job: Job) -> None:
        did(f"{job.routine} {job.agent or '-'} {(job.slot - _EPOCH) // _MILLISECOND}")

    def call_vendor(job: Job) -> None:
        began, is_limited = time.time(), scenario.is_limited(job.routine)
        time.sleep(0.03 if is_limited else 0.01)
        if is_limited:
            limits = job._attempt.record.get("holds", {}).get("limits", [""])
            write(limited=[began, time.time()], limit=limits[0], **_run.get())

    def around(tracer: Any, task: Any, id: str, args: Any, kwargs: Any, request: dict[str, Any]) -> Any:
        run = {
            "run": uuid.uuid4().hex,
            "worker": os.environ["CHAOS_NAME"],
            "began": time.time(),
        }
        _run.set(run)
        result = tracer(id, args, kwargs, request)
        write(run=run["run"], returned=time.time())
        # Faults seldom make duplicates, so one message in 32 is delivered again, as brokers may do.
        if id < "08" and "again" not in request and "routines" in request:
            headers = {"routines": request["routines"], "again": True}
            with suppress(OperationalError):
                task.apply_async(args, kwargs, task_id=id, headers=headers, retry=False)
        return result

    @signals.worker_init.connect(weak=False)
    def on_worker_init(**_: Any) -> None:
        # No signal comes after a plain task's outcome is recorded, so this goes around the guard.
        build = trace.build_tracer
        trace.build_tracer = lambda name, task, *args, **options: partial(
            around, build(name, task, *args, **options), task
        )

    @rt.step("fetch")
    def fetch(job: Job, items: list[int]) -> list[int]:
        call_vendor(job)
        return [1]

    @rt.step("store")
    def store(job: Job, items: list[int]) -> None:
        did_slot(job)

    @app.task(name="report", acks_late=True)
    def report() -> None:
        call_vendor(current_job())
        did_slot(current_job())

    @app.task(name="own")
    def own() -> None:
        time.sleep(0.05)

    @rt.system(
        "digest",
        per_agent=True,
        then=parallel.last_function(did),
        **_timing(scenario, scenario.start, scenario.fan_out_every),
    )
    def digest(job: Job) -> None:
        time.sleep(0.05)
        did_slot(job)

    @rt.system("poll", per_agent=True, pack=20, **_timing(scenario, scenario.start, scenario.fan_out_every))
    async def poll(job: Job) -> None:
        await asyncio.sleep(0.5 if job.agent == LARGE_TENANT else 0.05)
        did_slot(job)

    @rt.backlog("items", batch=50)
    def handle(job: Job, item: int) -> None:
        time.sleep(0.01)
        did(f"item {item}")

    rt.allow(report)
    parallel.add_code(rt, did)
    on_demand.add_code(rt, did)
    _add_hanging_callbacks(rt, scenario)
    return rt


def _add_hanging_callbacks(rt: Routines, scenario: Scenario) -> None:
    """Once slots fall due, one function of each kind that a beat calls never returns."""

    def hang(*_: Any, **__: Any) -> bool:
        if os.environ.get("CHAOS_NAME") in BEATS and time.time() * 1000 > scenario.start:
            threading.Event().wait()
        return False

    class Hanging(BaseSchedule):
        def is_due(self, last_run_at: datetime) -> tuple[bool, float]:
            return hang(), 1

    rt.system("switched", every="daily", enabled=hang)(lambda job: None)
    rt.on_boot(hang)
    repaired.connect(hang, weak=False)
    rt.app.conf.beat_schedule = {"custom": {"task": "celery.backend_cleanup", "schedule": Hanging()}}


def declare(rt: Routines, scenario: Scenario, queue: str | None = None, limit: str = "vendor") -> None:
    flows, tasks = [], []
    for id, first in scenario.first_slots.items():
        timing = _timing(scenario, first, scenario.every)
        timing.update(
            agent=scenario.owner(id), queue=queue, limits=[limit] if scenario.is_limited(id) else []
        )
        if id.startswith("flow-"):
            flows.append({"id": id.removeprefix("flow-"), "steps": ["fetch", "store"], **timing})
        else:
            tasks.append({"id": id, "task": "report", **timing})
    rt.agents.save_many(scenario.agents)
    rt.flows.save_many(flows)
    rt.register_many(tasks)
    rt.flows.save("errand", steps=["errand"])
    parallel.save_import(rt)


def _timing(scenario: Scenario, first: int, every: int) -> dict[str, Any]:
    return {
        "every": every * _MILLISECOND,
        "start": _EPOCH + first * _MILLISECOND,
        "end": _EPOCH + scenario.end * _MILLISECOND,
        "missed": "all",
        "overlap": "allow",
    }
