"""How a routine's slots are treated. A change of policy never moves the grid."""

from dataclasses import dataclass, fields
from functools import cached_property, lru_cache

import orjson

MISSED = ("latest", "all", "skip")
OVERLAP = ("skip", "allow", "buffer", "replace")


@dataclass(frozen=True)
class Policy:
    """Times and durations are milliseconds."""

    enabled: bool = True
    missed: str = "latest"
    missed_window: int | None = None
    missed_limit: int = 100
    overlap: str = "skip"
    end: int | None = None
    max_runs: int | None = None
    jitter: int = 0
    pause_after: int | None = None
    attempts: int = 3
    retry_delay: int = 5_000
    timeout: int = 3_600_000
    pack: int = 1

    @cached_property
    def text(self) -> str:
        """What differs from the defaults. Only that is stored, so they are part of the store's format."""
        values = ((field, getattr(self, field.name)) for field in fields(self))
        return orjson.dumps({field.name: value for field, value in values if value != field.default}).decode()

    def bound(self, slot: int | None) -> int | None:
        """Return the slot, or None if the routine is disabled or has ended by then."""
        if slot is None or not self.enabled or (self.end is not None and slot > self.end):
            return None
        return slot


@lru_cache(maxsize=8192)
def read_policy(text: str) -> Policy:
    policy = Policy(**orjson.loads(text))
    numbers = (value for name, value in vars(policy).items() if name not in ("missed", "overlap"))
    if policy.missed not in MISSED or policy.overlap not in OVERLAP:
        raise ValueError(f"not a policy: {text}")
    if not all(number is None or isinstance(number, int) for number in numbers):
        raise ValueError(f"not a policy: {text}")
    return policy
