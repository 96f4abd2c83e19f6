"""What a run schedules. The driver, the app and the checker all read it from the run's folder."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

ROUTINES = 1000
AGENTS = 50


@dataclass(frozen=True)
class Scenario:
    """Moments and intervals are whole milliseconds, so that slots compare exactly."""

    broker: str
    lease: float
    start: int
    end: int
    every: int
    sabotage: str | None

    @classmethod
    def load(cls, folder: Path) -> "Scenario":
        return cls(**json.loads((folder / "scenario.json").read_text()))

    def save(self, folder: Path) -> None:
        (folder / "scenario.json").write_text(json.dumps(asdict(self)))

    @property
    def first_slots(self) -> dict[str, int]:
        """Half of the routines are flows and half plain tasks, spread evenly over one interval."""
        return {
            f"{'flow' if number % 2 else 'task'}-{number}": self.start + number * self.every // ROUTINES
            for number in range(ROUTINES)
        }

    @property
    def fan_out_every(self) -> int:
        return self.every // 4

    @property
    def agents(self) -> list[str]:
        return [f"agent-{number}" for number in range(AGENTS)]
