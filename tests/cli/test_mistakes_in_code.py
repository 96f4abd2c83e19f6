"""A mistake in the app's own code or settings is one line, wherever it comes to light."""

import subprocess
import sys

import pytest

from tests.harness import wait_until
from tests.harness.process import clean_environment

# Nothing reads Celery's configuration on import, so the schedule cannot be checked until later.
APP = """
from celery import Celery
from routines import Routines

app = Celery("shop", broker={broker!r})
rt = Routines(app)

@rt.system("digest", every={every!r})
def digest(job): ...
"""


@pytest.mark.parametrize("command", ["celery beat", "routines list", "routines up"])
@pytest.mark.parametrize(
    ("every", "broker", "message"),
    [("dayly", None, "did you mean 'daily'"), ("daily", "memory://", "routines_url")],
)
def test_a_mistake_is_one_line(project, command, every, broker, message):
    project.write(APP.format(every=every, broker=broker or project.broker_url), prelude=False)
    program, subcommand = command.split()
    result = subprocess.run(
        [sys.executable, "-m", program, "-A", project.module_name, subcommand],
        cwd=project.folder,
        env=clean_environment(None),
        capture_output=True,
        text=True,
        timeout=60,
    )
    lines = [line for line in result.stderr.splitlines() if "beat: Starting" not in line]
    assert (result.returncode, len(lines)) == (2, 1), result.stderr
    assert message in lines[0]


def test_a_flow_that_a_boot_hook_gets_wrong_is_one_line(project):
    step = "rt.step('shout')(lambda job, items: None)"
    project.write(f"{step}\nrt.on_boot(lambda: rt.flows.save('news', every='dayly', steps=['shout']))")
    beat = project.beat()
    wait_until(lambda: "did you mean 'daily'" in beat.logs())
    assert "Traceback" not in beat.logs()


@pytest.mark.parametrize(
    ("process", "settings", "message"),
    [
        ("worker", {"routines_lease": "soon"}, "routines_lease: 'soon'"),
        ("beat", {"timezone": "Europe/Berln"}, "timezone: no time zone is named 'Europe/Berln'"),
    ],
)
def test_a_bad_setting_is_one_line(project, process, settings, message):
    project.write(**settings)
    result = subprocess.run(
        # Celery warns of running as root.
        [sys.executable, "-W", "ignore", "-m", "celery", "-A", project.module_name, process],
        cwd=project.folder,
        env=clean_environment(None),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1), result.stderr
    assert f"The {process} cannot start: {message}" in result.stderr
