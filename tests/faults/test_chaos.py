"""The short form of the chaos run, and proof that its checker can fail."""

import re
import sys
from pathlib import Path

import pytest

from tests.harness import Process

ROOT = Path(__file__).resolve().parents[2]


def run_chaos(folder, *options):
    command = [sys.executable, "-m", "chaos", "--seed", 7, "--minutes", 0.28, "--every", 16, "--lease", 3]
    with Process([*command, *options], folder, env={"PYTHONPATH": ROOT, "TMPDIR": folder}) as chaos:
        return chaos.wait(180), chaos.logs()


def test_nothing_is_missing_or_run_again(tmp_path):
    code, report = run_chaos(tmp_path)

    assert (code, report.split()[-1]) == (0, "PASSED"), report


@pytest.mark.slow
@pytest.mark.parametrize(
    ("safeguard", "finding"),
    [
        ("duplicate-guard", "Finished and run again"),
        ("watchdog", "Missing"),
        ("limits", "More at once than the limit"),
        ("callback-threads", "Missing"),
    ],
)
def test_the_checker_fails_without_a_safeguard(tmp_path, safeguard, finding):
    code, report = run_chaos(tmp_path, "--without", safeguard)

    assert code == 1
    assert re.search(rf"^{finding}: [1-9]", report, re.MULTILINE), report


@pytest.mark.slow
def test_missing_knows_what_was_lost_with_redis(tmp_path):
    command = [
        sys.executable,
        "-m",
        "chaos.losses",
        "--seed",
        2,
        "--minutes",
        0.7,
        "--every",
        14,
        "--lease",
        3,
    ]
    with Process(command, tmp_path, env={"PYTHONPATH": ROOT, "TMPDIR": tmp_path}) as chaos:
        assert chaos.wait(400) == 0, chaos.logs()
        assert re.search(r"^Listed as missing: [1-9]", chaos.logs(), re.MULTILINE)
