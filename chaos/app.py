"""What the beats and workers load. They run in the run's folder."""

from pathlib import Path

from .sabotage import SABOTAGE
from .scenario import Scenario
from .workload import build

scenario = Scenario.load(Path.cwd())
rt = build(scenario, Path.cwd())
app = rt.app
if scenario.sabotage:
    SABOTAGE[scenario.sabotage](rt)
