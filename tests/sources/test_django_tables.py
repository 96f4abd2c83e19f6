"""Runs `django_cases.py` on each database, in a process of its own: Django's set-up cannot be undone."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import clean_environment
from tests.harness.postgres_server import PostgresServer

ROOT = Path(__file__).parents[2]


def run_cases(database, marks):
    command = [sys.executable, "-m", "pytest", "-q", "-m", marks, "tests/sources/django_cases.py"]
    env = clean_environment({"SITE_DATABASE": database})
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_on_sqlite(tmp_path):
    run_cases(tmp_path / "site.db", "not slow")


@pytest.mark.slow
def test_real_beats_on_sqlite(tmp_path):
    run_cases(tmp_path / "site.db", "slow")


@pytest.mark.slow
def test_on_postgresql(tmp_path):
    with PostgresServer(tmp_path) as postgres:
        run_cases(postgres.url, "slow or not slow")
