"""A routine's stored entry: one line of fields separated by tabs, which Lua can read in part."""

from typing import NamedTuple

from routines.errors import InvalidInput
from routines.model.names import DISPATCH_SYSTEM_TASK
from routines.schedule.local import with_zones
from routines.schedule.policy import Policy, read_policy
from routines.schedule.recurrence import Recurrence, read_recurrence

PER_AGENT = '{"per_agent":true}'  # The `kwargs` of a system schedule that fans out.


class DamagedEntry(Exception):
    pass


class Definition(NamedTuple):
    """What was declared. `options`, `args` and `kwargs` are JSON; an empty string means none."""

    recurrence: Recurrence
    policy: Policy
    task: str
    agent: str = ""
    options: str = ""
    args: str = ""
    kwargs: str = ""
    label: str = ""

    @property
    def fans_out(self) -> bool:
        """Whether it is a per-agent system schedule."""
        return self.task == DISPATCH_SYSTEM_TASK and self.kwargs == PER_AGENT

    @property
    def text(self) -> str:
        return "\t".join((self.recurrence.text, self.policy.text, *self[2:]))


class Entry(NamedTuple):
    generation: int
    anchor: int
    definition: Definition


ENTRY_FIELDS = ("generation", "anchor", *Definition._fields, "zones")  # Only a local schedule has zones.


def read_entry(text: str) -> Entry:
    try:
        generation, anchor, recurrence, policy, *rest = text.split("\t")[: len(ENTRY_FIELDS)]
        if len(generation) != 13 or len(rest) < len(Definition._fields) - 2:
            raise ValueError(text)
        grid = read_recurrence(recurrence)
        last = rest.pop() if len(rest) > len(Definition._fields) - 2 else None
        if grid.is_local:
            grid = with_zones(grid, last)
        return Entry(int(generation), int(anchor), Definition(grid, read_policy(policy), *rest))
    except (ValueError, TypeError, KeyError, AttributeError, InvalidInput):
        raise DamagedEntry("its stored entry cannot be read") from None


def entry_or_none(text: str | None) -> Entry | None:
    try:
        return read_entry(text) if text else None
    except DamagedEntry:
        return None
