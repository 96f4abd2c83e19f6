"""The faults of a run, which depend on its seed, length and lease alone."""

import random
from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

BEATS = ("beat-a", "beat-b")
WORKERS = ("worker-a", "worker-b")
MAXMEMORY = 20 * 1024 * 1024  # Ten minutes' records alone would fill it.
FILLED = 0.85
# What operators and deploys do while jobs wait. Each is undone at its end.
CHANGES = (
    ("pause", "all"),
    ("pause", "routine"),
    ("pause", "agent"),
    ("rename", "queue"),
    ("rename", "limit"),
)
# An action, who may suffer it, and its shortest and longest duration in leases.
_DECK = (
    ("kill", BEATS, 0.1, 1.5),
    ("freeze", BEATS, 0.3, 2.5),
    ("kill", WORKERS, 0.1, 1.0),
    ("freeze", WORKERS, 1.5, 2.5),
    ("kill", ("redis",), 0.0, 1.5),
)


class Fault(NamedTuple):
    action: str
    target: str
    start: float  # Seconds into the run.
    end: float


def plan(seed: int, seconds: float, lease: float) -> list[Fault]:
    """Faults overlap, so at times both beats or both workers are out, or Redis as well."""
    chance = random.Random(seed)
    faults: list[Fault] = []
    moment = 0.0
    for action, targets, shortest, longest in _dealt(chance):
        moment += chance.uniform(0.4, 1.2) * lease
        if moment >= seconds:
            break
        # A process needs a moment to boot before it is worth hurting again.
        busy = {fault.target for fault in faults if fault.end + lease / 2 > moment}
        if free := [target for target in targets if target not in busy]:
            end = moment + chance.uniform(shortest, longest) * lease
            faults.append(Fault(action, chance.choice(free), moment, end))
    moment = 0.0
    while (moment := moment + chance.uniform(1, 5) * lease) < seconds:
        start, moment = moment, moment + chance.uniform(1, 3) * lease
        faults.append(Fault("fill", "memory", start, moment))
    moment = 0.0
    for action, target in cycle(chance.sample(CHANGES, len(CHANGES))):
        start = moment + chance.uniform(0.2, 0.6) * lease
        if (moment := start + chance.uniform(0.3, 1) * lease) >= seconds:
            break
        faults.append(Fault(action, target, start, moment))
    return faults


def _dealt(chance: random.Random) -> Iterator[tuple[str, tuple[str, ...], float, float]]:
    """Deal every kind once before any repeats, so that a short run meets them all."""
    while True:
        yield from chance.sample(_DECK, len(_DECK))
