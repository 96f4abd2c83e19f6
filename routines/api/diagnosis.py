"""Asking how things stand. These only read, and work with beats and workers dead."""

from routines.checks import check_id
from routines.core import Core
from routines.records import Explanation, Health
from routines.schedule.values import Moment


class Diagnosis:
    """`routines.operating` is imported late, as it builds on this package and workers never need it."""

    core: Core

    def why(self, id: str, at: Moment | None = None) -> Explanation:
        """Explain the routine's latest slot, or its last one at or before `at`."""
        from routines.operating.why import explain

        return explain(self.core, check_id("id", id), at)

    def health(self) -> Health:
        """Check the whole installation. An unreachable Redis is a failed check, not an exception."""
        from routines.operating.health import check_health

        return check_health(self.core)

    def beat_health(self, host: str | None = None) -> Health:
        """Check only that a beat is ticking on a host, by default this one."""
        from routines.operating.health import check_beat

        return check_beat(self.core, host)
