"""What migration and backups need of the store: markers, cancelled messages, counts of runs, memory."""

from collections.abc import Mapping, Sequence
from itertools import compress

from routines.model.batches import batched
from routines.store.link import under
from routines.store.scripts import StorePart, script

_PAGE = 1000


class Moving(StorePart):
    def unmarked(self, steps: Sequence[str]) -> list[str]:
        """Return the one-time steps that no beat has finished."""
        marks = self._link.many("HMGET", "meta", [f"done:{step}" for step in steps])
        return [step for step, mark in zip(steps, marks, strict=True) if mark is None]

    def mark(self, steps: Sequence[str]) -> None:
        self._fill_in("meta", dict.fromkeys((f"done:{step}" for step in steps), self._link.now()))

    @script("take_turn")
    def take_turn(self, beat: str, length: int, key: str = "turn") -> bool:
        """Become, or stay, the one beat that does what `key` stands for, for this many milliseconds."""

    def keep_cancelled(self, copies: Mapping[str, str]) -> None:
        self._link.send(*(self._link.command("HSET", "cancelled", id, copy) for id, copy in copies.items()))

    def is_cancelled(self, task_id: str) -> bool:
        return bool(self._link.call("HEXISTS", "cancelled", task_id))

    def cancelled(self) -> dict[str, str]:
        return self._link.scan_fields("cancelled")

    def forget_cancelled(self, task_id: str) -> None:
        self._link.call("HDEL", "cancelled", task_id)

    def have_had_slots(self, ids: Sequence[str]) -> set[str]:
        """Return the routines that have had a job here, or have passed a slot."""
        command = self._link.command
        found: set[str] = set()
        for id_page in batched(ids, _PAGE):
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
        return {id: int(count) for id, count in self._link.scan_fields("runs").items()}

    def restore_runs(self, runs: Mapping[str, int]) -> None:
        self._fill_in("runs", runs)

    def memory(self, ids: Sequence[str]) -> dict[str, dict[str, str]]:
        """Return the JSON of `job.memory` by routine and agent, for those that have any. No agent is ""."""
        return {
            id: self._link.scan_fields(f"memory:{id}")
            for page in batched(ids, _PAGE)
            for id in compress(page, self._link.each("EXISTS", (f"memory:{id}" for id in page)))
        }

    def restore_memory(self, routine: str, texts: Mapping[str, str]) -> None:
        """What a run has stored since the backup stays."""
        self._fill_in(f"memory:{routine}", texts)

    def _fill_in(self, key: str, values: Mapping[str, object]) -> None:
        for page in batched(values.items(), _PAGE):
            self._link.send(*(self._link.command("HSETNX", key, *pair) for pair in page))
