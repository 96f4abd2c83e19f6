"""Jobs' transitions. Each method is one script, and `lua/shared/jobs.lua` holds the table they all obey."""

from collections.abc import Sequence
from typing import Any

from routines.store.link import Link, Meanwhile


class JobStore:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._settings = link.settings

    def create(self, jobs: Sequence[dict[str, Any]], *, overlap: str, patient: bool = False) -> list[str]:
        return list(self._link.run("create", jobs=jobs, overlap=overlap, patient=patient))

    def mark_sent(
        self,
        groups: Sequence[dict[str, Any]],
        failures: Sequence[tuple[str, str, str]],
        meanwhile: Meanwhile = None,
    ) -> None:
        self._link.run("sent", meanwhile, groups=groups, failures=failures)

    def start(self, id: str, token: str, **message: Any) -> dict[str, Any] | None:
        limit = self._settings.agent_limit
        return self._link.run("start", id=id, token=token, agent_limit=limit, **message) or None

    def checkpoint(
        self, id: str, token: str, *, progress: str | None = None, steps: str | None = None
    ) -> bool:
        return bool(self._link.run("checkpoint", id=id, token=token, progress=progress, steps=steps))

    def finish(self, id: str, token: str, **outcome: Any) -> bool:
        outcome.update(keep_seen=self._settings.keep_seen, keep_seen_for=self._settings.keep_seen_for)
        return bool(self._link.run("finish", id=id, token=token, **outcome))

    def fan_out(
        self, id: str, token: str, rows: Sequence[tuple[str, str, int]], overlap: str
    ) -> list[str] | None:
        """Create a page of children. Return those to send, or None to a superseded attempt."""
        ids = self._link.run("fan_out", id=id, token=token, rows=rows, cursor=rows[-1][1], overlap=overlap)
        return None if ids is False else list(ids)

    def cancel(self, ids: Sequence[str], reason: str, *, state: str = "cancelled") -> list[str]:
        return list(self._link.run("cancel", ids=ids, reason=reason, state=state))

    def put_back(self, ids: Sequence[str], *, unknown: str | None = None) -> None:
        wait, delay = self._settings.target_wait, self._settings.lease // 2
        self._link.run("put_back", ids=ids, unknown=unknown, target_wait=wait, delay=delay)

    def lose(self, queue: str, *, before: int, was_empty: bool) -> bool:
        return bool(self._link.run("lose", queue=queue, before=before, was_empty=was_empty))
