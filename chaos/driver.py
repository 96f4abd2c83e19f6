"""Starts the processes, hurts them as planned, feeds the backlog, and waits for the work to end."""

import json
import time
from collections import Counter
from contextlib import ExitStack, suppress
from itertools import count, islice
from pathlib import Path
from typing import Any

from kombu.exceptions import OperationalError
from redis import RedisError

from routines import StoreUnavailable
from tests.harness import Beat, Process, RedisServer, Worker, wait_until

from .archive import ARCHIVE, ArchiveServer
from .changes import Changes
from .checker import check
from .faults import BEATS, FILLED, MAXMEMORY, WORKERS, Fault
from .on_demand import Errands
from .parallel import Imports
from .scenario import OWN_BACKLOG, Scenario
from .workload import build, declare

_ROOT = Path(__file__).resolve().parent.parent
_ITEMS_A_PUSH = 10
_BOOT = 3  # Seconds before the first slot.
_PATIENCE = 6  # Leases without any output, after which missing work is not coming.


class Driver:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._processes: dict[str, Process] = {}
        self._hurt: dict[str, float] = {}
        self._items = count()
        self.crashes: Counter[str] = Counter()
        self.counters: dict[str, int] = {}
        self.records = self.dropped = 0
        self.unarchived: list[str] = []

    def run(
        self, faults: list[Fault], seconds: float, every: float, lease: float, sabotage: str | None
    ) -> None:
        for name in ("output.jsonl", "driver.jsonl"):
            (self._folder / name).write_text("")
        with ExitStack() as stack:
            redis = stack.enter_context(
                RedisServer(self._folder, "--appendfsync", "always", "--maxmemory", MAXMEMORY)
            )
            archive = stack.enter_context(ArchiveServer(self._folder))
            start = round((time.time() + _BOOT) * 1000)
            end = start + round(seconds * 1000)
            scenario = Scenario(redis.url, lease, start, end, round(every * 1000), sabotage, archive.url)
            scenario.save(self._folder)
            self._processes = {"redis": redis, ARCHIVE: archive}
            for name in (*BEATS, *WORKERS):
                self._processes[name] = process = self._process(name)
                stack.callback(process.kill)
                process.start(wait=False)
            self._rt = build(scenario, self._folder)
            declare(self._rt, scenario)
            self._imports = Imports(self._rt, scenario, self._note)
            self._changes = Changes(self._rt, scenario, self._note)
            self._errands = Errands(self._rt, scenario, self._note)
            for process in self._processes.values():
                process.wait_ready()
            self._inflict(faults, seconds)
            self._settle(scenario)

    def _process(self, name: str) -> Process:
        env = {"PYTHONPATH": _ROOT, "CHAOS_NAME": name}
        if name in BEATS:
            return Beat("chaos.app", self._folder, env=env)
        return Worker("chaos.app", self._folder, concurrency=4, env=env, start_method="fork")

    def _inflict(self, faults: list[Fault], seconds: float) -> None:
        acts = {
            "fill": [self._fill],
            **dict.fromkeys(("kill", "freeze"), (self._hurt_process, self._heal_process)),
            **dict.fromkeys(("pause", "rename"), (self._changes.begin, self._changes.end)),
        }
        steps = [
            (moment, act, fault)
            for fault in faults
            for moment, act in zip((fault.start, fault.end), acts[fault.action], strict=False)
        ]
        steps += [(half / 2, self._push, None) for half in range(int(seconds * 2))]
        began = time.monotonic()
        for moment, act, fault in sorted(steps, key=lambda step: step[0]):
            time.sleep(max(began + moment - time.monotonic(), 0))
            self._restart_crashed()
            act(fault) if fault else act()
            if "redis" not in self._hurt:
                self._changes.catch_up()
                self._keep_queue_long()

    def _keep_queue_long(self) -> None:
        with suppress(RedisError, OperationalError):
            for _ in range(OWN_BACKLOG - self._processes["redis"].client.llen("celery")):
                self._rt.app.tasks["own"].apply_async(retry=False)

    def _hurt_process(self, fault: Fault) -> None:
        self._hurt[fault.target] = time.time()
        process = self._processes[fault.target]
        process.freeze()
        if fault.action == "kill":
            # As when a host fails, peers go on sending for a moment, and what they send is lost.
            time.sleep(0.2)
            process.kill()

    def _heal_process(self, fault: Fault) -> None:
        process = self._processes[fault.target]
        span = {"from": self._hurt.pop(fault.target), "until": time.time()}
        process.start(wait=False) if fault.action == "kill" else process.thaw()
        self._note(action=fault.action, target=fault.target, **span)

    def _fill(self, fault: Fault) -> None:
        """Take up Redis's memory as another application would, so that history must give way."""
        client, lasts = self._processes["redis"].client, round((fault.end - fault.start) * 1000)
        with suppress(RedisError):  # It may be down.
            while client.info("memory")["used_memory"] < FILLED * MAXMEMORY:
                client.pipeline().rpush("ballast", "x" * 50_000).pexpire("ballast", lasts).execute()

    def _restart_crashed(self) -> None:
        for name, process in self._processes.items():
            if name not in self._hurt and not process.running:
                self.crashes[name] += 1
                process.start(wait=False)

    def _push(self) -> None:
        self._imports.start()
        self._errands.enqueue()
        items = list(islice(self._items, _ITEMS_A_PUSH))
        try:
            self._rt.backlogs.push("items", items)
        except StoreUnavailable:
            self._note(unconfirmed=items)
        else:
            self._note(pushed=items)

    def _settle(self, scenario: Scenario) -> None:
        """Wait until nothing is missing or nothing happens, and then for duplicates still on their way."""
        redis = self._processes["redis"].wait_ready()
        wait_until(self._changes.catch_up, 60, what="every pause to be lifted")
        output = self._folder / "output.jsonl"
        healed = time.time()
        while check(self._folder).missing:
            if time.time() - max(output.stat().st_mtime, healed) > _PATIENCE * scenario.lease:
                break
            self._restart_crashed()
            time.sleep(scenario.lease / 3)
        wait_until(lambda: not redis.client.llen("celery"), 120, what="the queue to empty")
        time.sleep(scenario.lease / 3)
        archive, copying = self._processes[ARCHIVE].wait_ready(), self._rt.store.copying
        done, deadline = check(self._folder).done, time.time() + _PATIENCE * scenario.lease
        while len(archive.lacks(done)) > copying.status().dropped and time.time() < deadline:
            time.sleep(scenario.lease / 3)
        self.unarchived, self.dropped = archive.lacks(done), copying.status().dropped
        self.counters = self._rt.counters()
        self.records = sum(self._rt.jobs.counts().values())

    def _note(self, **fields: Any) -> None:
        with (self._folder / "driver.jsonl").open("a") as file:
            print(json.dumps(fields), file=file)
