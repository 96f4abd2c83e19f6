"""Where a job is going, and what it waits for on its way."""

from typing import NamedTuple, TypedDict

from routines.model.entry import Definition
from routines.model.states import Kind


class Limit(TypedDict, total=False):
    """A limit as `rt.limit` declared it."""

    running: int
    starts: int
    period: int  # The milliseconds within which at most `starts` jobs start.
    per_agent: bool


class Route(TypedDict, total=False):
    """The fields of a job's record that say where it waits for its turn."""

    queue: str
    rank: int


class Wait(NamedTuple):
    """A job's `waits_for`, or the name of a wait list. The files in `store/lua/gates` make those."""

    gate: str  # "time", "pause", "overlap", "limits", "turn" or "children".
    queue: str = ""
    agent: str = ""  # Whose list it is, or whose pause.
    routine: str = ""  # Likewise.

    @classmethod
    def read(cls, text: str) -> "Wait":
        gate, *fields = text.partition("\n")[0].split("\t")
        if gate not in ("pause", "limits", "turn"):
            return cls(gate)
        scope, _, owner = fields[-1].partition(":")
        queue = "" if gate == "pause" else fields[0]
        return cls(gate, queue, owner if scope == "a" else "", owner if scope == "r" else "")


def needs_route(kind: str, definition: Definition) -> bool:
    """Other jobs go straight to the broker."""
    takes_turns = kind in (Kind.FLOW, Kind.ITEM, Kind.AGENT, Kind.CALL) or definition.fans_out
    return takes_turns or bool(definition.agent or definition.policy.limits)
