"""What a run schedules. The driver, the app and the checker all read it from the run's folder."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

ROUTINES = 1000
AGENTS = 50
FAN_OUTS = ("system-digest", "system-poll")
LARGE_TENANT = "agent-0"
OWN_BACKLOG = 100  # Of the application's own tasks, kept in the queue throughout.
LIMIT = 2  # The most limited jobs that may run at once.


@dataclass(frozen=True)
class Scenario:
    """Moments and intervals are whole milliseconds, so that slots compare exactly."""

    broker: str
    lease: float
    start: int
    end: int
    every: int
    sabotage: str | None
    archive: str

    @classmethod
    def load(cls, folder: Path) -> "Scenario":
        return cls(**json.loads((folder / "scenario.json").read_text()))

    def save(self, folder: Path) -> None:
        (folder / "scenario.json").write_text(json.dumps(asdict(self)))

    @property
    def first_slots(self) -> dict[str, int]:
        """Half are flows and half plain tasks, spread over one interval. The large tenant's come at once."""
        ids = (f"{'flow' if number % 2 else 'task'}-{number}" for number in range(ROUTINES))
        return {
            id: self.start + (0 if self.owner(id) == LARGE_TENANT else number * self.every // ROUTINES)
            for number, id in enumerate(ids)
        }

    def owner(self, id: str) -> str | None:
        """One agent owns three routines in ten, the others share as many, and the rest have no agent."""
        tens, digit = divmod(int(id.partition("-")[2]), 10)
        return LARGE_TENANT if digit < 3 else f"agent-{1 + tens % (AGENTS - 1)}" if digit < 6 else None

    def is_limited(self, id: str) -> bool:
        """Flows and tasks alike, of every kind of owner."""
        return int(id.partition("-")[2]) % 11 == 0

    @property
    def fan_out_every(self) -> int:
        return self.every // 4

    @property
    def agents(self) -> list[str]:
        return [f"agent-{number}" for number in range(AGENTS)]
