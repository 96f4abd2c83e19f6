import os
import subprocess
import sys

import pytest

from tests.harness.released import released

OLD_PROCESS = """
import sys, celery, routines
rt = routines.Routines(celery.Celery(broker=sys.argv[1]))
agent = rt.agents.get("ada")
print(hasattr(agent, "tz"), agent.metadata, rt.agents.save("ada", active=False))
"""


@pytest.mark.slow
def test_the_released_version_reads_and_saves_an_agent_that_has_a_zone(project):
    rt = project.write("").rt
    rt.agents.save("ada", tz="Asia/Tokyo", metadata={"plan": "pro"})

    printed = subprocess.check_output(
        [sys.executable, "-c", OLD_PROCESS, project.broker_url],
        cwd=project.folder,
        env=os.environ | {"PYTHONPATH": str(released() / "packages")},
        text=True,
    )

    agent = rt.agents.require("ada")
    assert (printed, agent.active, agent.tz) == ("False {'plan': 'pro'} updated\n", False, "Asia/Tokyo")
