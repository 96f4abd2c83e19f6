"""Random histories of all that can happen to jobs, with the promises and the store checked after each step.

To run more of them, with a new seed each time: `MACHINE_EXAMPLES=1000 pytest tests/core/test_transitions.py`.
"""

import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.harness import clean_environment
from tests.harness.released import released
from tests.machine.machine import Machine

EXAMPLES = int(os.environ.get("MACHINE_EXAMPLES", 0))


def test_the_promises_hold_and_all_work_ends(make_shop, routines_redis, caplog):
    caplog.set_level(logging.CRITICAL)  # Jobs fail on purpose, thousands of times.
    chosen = settings(
        max_examples=EXAMPLES or 25,
        derandomize=not EXAMPLES,
        stateful_step_count=30,
        report_multiple_bugs=False,
        phases=list(Phase) if EXAMPLES else [Phase.generate],  # Shrinking a failure takes many minutes.
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Machine(routines_redis), settings=chosen)


@pytest.mark.slow
def test_the_machine_finds_that_a_retimed_flow_stops_the_first_release(tmp_path):
    path = os.pathsep.join(map(str, [released("0.1.0") / "packages", Path(__file__).parents[2]]))
    done = subprocess.run(
        [sys.executable, "-m", "tests.machine.released"],
        cwd=tmp_path,
        env=clean_environment({"PYTHONPATH": path}),
        capture_output=True,
        text=True,
    )
    print(done.stderr)
    assert "cannot go from blocked to refused" in done.stderr
    assert "agent_limit=1" in done.stderr
