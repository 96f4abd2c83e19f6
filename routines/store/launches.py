"""Jobs that a person asks for: manual runs, retries and reruns. A request that is repeated makes one job."""

from collections.abc import Mapping, Sequence
from typing import Required, TypedDict

from routines.model.stored_job import StoredJob
from routines.store.jobs import Ready
from routines.store.scripts import StorePart, script


class Launched(TypedDict, total=False):
    id: Required[str]
    ready: Ready
    is_repeat: bool
    resumes: bool  # From a checkpoint.
    refusal: str


class Launches(StorePart):
    @script("run")
    def run(
        self,
        job: StoredJob,
        *,
        overlap: str,
        debounce: int,
        progress: str | None,
        change: Mapping[str, str | None],
    ) -> Launched:
        """Record a manual run, with any first checkpoint, unless its id or a like run is on record."""

    @script("retry")
    def retry(
        self,
        id: str,
        job: StoredJob,
        *,
        overlap: str,
        is_rerun: bool,
        is_fan_out: bool,
        stored_agents: bool,
        is_gone: bool,
        starts_over: bool,
        dry_run: bool,
        change: Mapping[str, str | None] | None,
    ) -> Launched:
        """Record `job` as the one that follows the latest job for the work of `id`."""

    @script("make_up")
    def make_up(self, job: StoredJob, *, overlap: str, seen: int, follows: str | None) -> Launched | None:
        """Record a job for a past slot, unless that has had one that was created after `seen`."""

    @script("weigh_agents")
    def weigh_agents(self, id: str, rows: Sequence[tuple[str, bool]], *, stored_agents: bool) -> list[str]:
        """Say for each (agent, is_gone) why a retry of this fan-out would leave it out, or ""."""

    def to_terminate(self) -> list[str]:
        """Return the cancelled jobs whose processes are now to be killed."""
        if not self._link.call("EXISTS", "terminating"):
            return []
        return list(self._link.call("ZRANGEBYSCORE", "terminating", "-inf", self._link.now()))
