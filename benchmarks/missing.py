"""How long it takes to find who one slot of a large fan-out has missed."""

from .stage import Stage


def one_slot(contender, agents):
    figures = {}
    for failing in (0, agents // 100, agents):
        with Stage(contender) as stage:
            stage.module = "benchmarks.apps.invoicing"
            stage.call("add_agents", agents, failing)
            stage.ticking_beat()
            stage.worker()
            figures[f"ms, with {failing:,} missing"] = stage.call("time_missing", failing) * 1000
    return figures
