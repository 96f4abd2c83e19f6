"""What an enqueued task is called with. It has no routine, so its job holds this in place of an entry."""

from typing import NamedTuple

from routines.model.entry import Definition
from routines.model.names import TASK
from routines.schedule.policy import Policy
from routines.schedule.recurrence import Recurrence

LARGEST_INLINE = 256  # Bytes. A longer call is stored beside the record, which every transition rewrites.
_NEVER, _NO_POLICY = Recurrence(), Policy()


class Call(NamedTuple):
    """Each field is JSON, or empty."""

    args: str = ""
    kwargs: str = ""
    options: str = ""
    headers: str = ""  # What the task's base class and the tracers gave its message, where it was enqueued.

    @classmethod
    def read(cls, text: str) -> "Call":
        return cls(*text.split("\t")[: len(cls._fields)])

    @property
    def text(self) -> str:
        return "\t".join(self).rstrip("\t")

    def definition(self, routine: str, agent: str | None) -> Definition:
        """Return the definition that a routine for this one job would have."""
        task = routine.removeprefix(TASK)
        return Definition(_NEVER, _NO_POLICY, task, agent or "", self.options, self.args, self.kwargs)
