"""What `routines` exports is documented, and a type checker sees mistakes in its use."""

import ast
import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import routines.public
from routines.definitions.declarations import FLOW_FIELDS, ROUTINE_FIELDS
from scripts import make_reference

ROOT = Path(__file__).parents[1]
USE = """
from typing import Any

from celery import Celery

from routines import FlowSpec, Job, JobRecord, Routines, State

rt = Routines(Celery())
flow: FlowSpec = {"id": 7, "steps": ["a"], "every": "1h", "overlap": "skip"}
rt.flows.save_many([flow])
rt.register_many([{"id": "a", "task": "shop.send", "cron": "0 9 * * *"}])
rt.agents.save_many(["ada", 7, {"id": "bob", "active": False}])
jobs: list[JobRecord] = [*rt.jobs.list(state="failed"), *rt.jobs.list(state=State.LOST)]

def step(job: Job, items: list[dict[str, Any]], *, url: str) -> list[str]: return [url]
def system(job: Job) -> None: ...
def handler(job: Job, item: int) -> None: ...
def textual(job: str) -> None: ...
rt.step("a")(step)
rt.system("a", every="1h")(system)
rt.backlog("a")(handler)

rt.flows.save("a", steps=["a"], overlap="skp")  # refused
rt.register("a", "shop.send", evry="1h")  # refused
rt.flows.save_many([{"id": "a", "steps": ["a"], "missed": "al"}])  # refused
rt.flows.save_many([{"id": "a"}])  # refused
rt.register_many([{"id": "a", "task": "shop.send", "attempts": 3}])  # refused
rt.agents.save_many([{"id": "ada", "activ": True}])  # refused
rt.agents.save("ada") == "creatd"  # refused
rt.list(status="pasued")  # refused
rt.jobs.list(state="faild")  # refused
rt.stats.activity("2h")  # refused
rt.require("a").status == "runing"  # refused
rt.jobs.require("a").stat  # refused
rt.step("b")(system)  # refused
rt.step("c")(step)(None, [], url=1)  # refused
rt.system("b", every="1h")(handler)  # refused
rt.system("c", every="1h")(textual)  # refused
rt.backlog("b")(system)  # refused
rt.on_boot(system)  # refused
"""


@pytest.fixture(scope="module")
def entries():
    return list(make_reference.entries())


def test_every_public_name_has_a_docstring(entries):
    assert {"rt.flows.save", "Job.slot", "routines.signals.repaired"} <= {entry.name for entry in entries}
    assert [entry.name for entry in entries if not entry.doc] == []


def test_a_name_is_the_same_to_a_type_checker_and_at_run_time():
    nodes = ast.walk(ast.parse(inspect.getsource(routines.public)))
    imports = [
        node for node in nodes if isinstance(node, ast.ImportFrom) and node.module.startswith("routines")
    ]
    checked = {}
    exec(ast.unparse(ast.Module(imports, [])), {}, checked)
    assert checked == {name: getattr(routines, name) for name in routines.__all__}


def test_every_record_that_the_api_mentions_is_exported(entries):
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("routines.")]
    records = {name for m in modules for name, value in vars(m).items() if dataclasses.is_dataclass(value)}
    code = re.sub("#.*", "", "\n".join(entry.code for entry in entries))
    mentioned = records & set(re.findall(r"\w+", code))
    assert "JobRecord" in mentioned
    assert mentioned - {entry.name.rpartition(".")[2] for entry in entries} == set()


def test_the_typed_dicts_have_the_fields_that_are_taken():
    assert routines.FlowSpec.__annotations__.keys() == FLOW_FIELDS
    assert routines.RoutineSpec.__annotations__.keys() == ROUTINE_FIELDS


def test_the_names_of_states_are_the_enums():
    assert routines.StateName.__args__ == tuple(routines.State)


@pytest.mark.slow
def test_the_reference_is_current():
    assert make_reference.PAGE.read_text() == make_reference.page(), "run scripts/reference"


def test_mypy_refuses_the_mistakes_and_nothing_else(tmp_path):
    """It is quick, as `scripts/test` has just filled mypy's cache."""
    (path := tmp_path / "use.py").write_text(USE)
    done = subprocess.run([sys.executable, "-m", "mypy", path], cwd=ROOT, capture_output=True, text=True)

    refused = {int(number) for number in re.findall(r"use\.py:(\d+): error", done.stdout)}
    expected = {number for number, line in enumerate(USE.splitlines(), 1) if line.endswith("# refused")}
    assert refused == expected, done.stdout
