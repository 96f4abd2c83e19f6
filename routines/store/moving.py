"""What migration and backups need of the store: markers, cancelled messages, counts of runs, memory."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import compress

from routines.store.link import under
from routines.store.scripts import StorePart, script


class Moving(StorePart):
    def unmarked(self, steps: Sequence[str]) -> list[str]:
        """Return the one-time steps that no beat has finished."""
        marks = self._link.many("HMGET", "meta", [f"done:{step}" for step in steps])
        return [step for step, mark in zip(steps, marks, strict=True) if mark is None]

    def mark(self, steps: Sequence[str]) -> None:
        now = self._link.now()
        self._link.send(*(self._link.command("HSETNX", "meta", f"done:{step}", now) for step in steps))

    @script("take_turn")
    def take_turn(self, beat: str, length: int, key: str = "turn") -> bool:
        """Become, or stay, the one beat that does what `key` stands for, for this many milliseconds."""

    def keep_cancelled(self, copies: Mapping[str, str]) -> None:
        self._link.send(*(self._link.command("HSET", "cancelled", id, copy) for id, copy in copies.items()))

    def is_cancelled(self, task_id: str) -> bool:
        return bool(self._link.call("HEXISTS", "cancelled", task_id))

    def cancelled(self) -> dict[str, str]:
        return {id: copy for page in self._link.scan("HSCAN", "cancelled") for id, copy in page.items()}

    def forget_cancelled(self, task_id: str) -> None:
        self._link.call("HDEL", "cancelled", task_id)

    def have_had_slots(self, ids: Sequence[str]) -> set[str]:
        """Return the routines that have had a job here, or have passed a slot."""
        command = self._link.command
        found: set[str] = set()
        for id_page in _pages(ids):
            reads = [
                read
                for id in id_page
                for read in (
                    command("ZLEXCOUNT", "history", *under(f"r:{id}\t")),
                    command("HEXISTS", "forgotten", id),
                    command("EXISTS", f"skips:{id}"),
                )
            ]
            replies = self._link.send(*reads)
            found.update(id for n, id in enumerate(id_page) if any(replies[3 * n : 3 * n + 3]))
        return found

    def runs(self) -> dict[str, int]:
        """Return how much of its `max_runs` each routine has used."""
        return {id: int(count) for page in self._link.scan("HSCAN", "runs") for id, count in page.items()}

    def restore_runs(self, runs: Mapping[str, int]) -> None:
        for ids in _pages(list(runs)):
            self._link.send(*(self._link.command("HSETNX", "runs", id, runs[id]) for id in ids))

    def memory(self, ids: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the JSON of `job.memory` by routine and agent, for those that have any. No agent is ""."""
        link, found = self._link, dict[str, dict[str, str]]()
        for id_page in _pages(ids):
            exist = link.send(*(link.command("EXISTS", f"memory:{id}") for id in id_page))
            for id in compress(id_page, exist):
                found[id] = {
                    a: text for page in link.scan("HSCAN", f"memory:{id}") for a, text in page.items()
                }
        return found

    def restore_memory(self, routine: str, texts: Mapping[str, str]) -> None:
        """What a run has stored since the backup stays."""
        link = self._link
        for agents in _pages(list(texts)):
            link.send(*(link.command("HSETNX", f"memory:{routine}", agent, texts[agent]) for agent in agents))


def _pages(ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (ids[start : start + 1000] for start in range(0, len(ids), 1000))
