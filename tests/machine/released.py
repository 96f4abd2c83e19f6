"""The machine, adapted to release 0.1.0. It runs as a program, with that release on PYTHONPATH."""

import logging

from hypothesis import HealthCheck, settings
from hypothesis.stateful import run_state_machine_as_test

import routines
from routines.testing.server import scratch_redis
from tests.machine.machine import Machine


class ReleasedMachine(Machine):
    """That release has no named limits, async jobs, packed flows or reruns, and its working keys differ."""

    @property
    def registry(self):
        return self.rt.core.registry

    def declare_limits(self):
        self.rt.store = self.rt.core.store
        self.promises.waiting_ends_no_job = lambda store: None  # That release did not promise it.

    def ban(self):
        return routines.RetryAfter(30)

    def supported(self, fields):
        newer = ("limits", "is_async", "pack") if "steps" in fields else ("limits", "is_async", "then")
        return {name: value for name, value in fields.items() if name not in newer}

    def check_store(self):
        pass

    def rerun(self, **_):
        pass

    retry_all = run_with_items = enqueue = enqueue_flow = make_ids_repeatable = rerun
    save_parallel_flow = change_plan = set_limit = rerun

    def drain(self):
        self.advance(seconds=60)


if __name__ == "__main__":
    logging.disable()
    routines.Snooze = routines.Skip = OSError
    chosen = settings(
        max_examples=2000,
        stateful_step_count=2,
        derandomize=True,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(HealthCheck),
    )
    with scratch_redis() as redis:
        run_state_machine_as_test(lambda: ReleasedMachine(redis), settings=chosen)
