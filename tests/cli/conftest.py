"""The command, run in this process against a real Redis."""

import json
import sys
import time

import pytest

from tests.harness.command import run_command

SHOP = """
@app.task(name="shop.report")
def report(*args, **kwargs):
    record(what="report", args=args)

rt.allow("shop.report")

@rt.step("make")
def make(job, items, *, url="", token=""):
    return [1, 2]

@rt.step("boom")
def boom(job, items):
    raise PermanentError("no \\x1b[2J[bold]luck")

@rt.system("digest", every="daily", start="2100-01-01T00:00Z", per_agent=True, attempts=1)
def digest(job):
    if job.agent == "bob":
        raise ValueError("bob is broke")

@rt.backlog("warm", attempts=1)
def warm(job, item):
    record(what="item", item=item)
    if item == "bad":
        raise ValueError("cannot warm it")
"""


class Cli:
    def __init__(self, project):
        self.project = project
        self.rt = project.write(SHOP).rt

    def __call__(self, *args, code=0, input=None):
        """Return all that was printed."""
        result = self.invoke(args, code, input)
        return result.stdout + result.stderr

    def json(self, *args, code=0):
        return json.loads(self.invoke((*args, "--json"), code, None).stdout)

    def invoke(self, args, code, input):
        result = run_command("-A", self.project.module_name, *args, input=input)
        assert result.exit_code == code, result.stdout + result.stderr
        return result


@pytest.fixture
def cli(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return Cli(project)


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()
