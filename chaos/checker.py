"""Judges a run by the files in its folder. It imports nothing of the library and never asks Redis.

A piece of work is one slot of a routine, one agent's share of a fan-out's slot, or one backlog item.
A run is one delivery of a message to a task. It is finished if the task returned and its worker was not
frozen meanwhile: work that was cut off, or frozen past its lease, may rightly be done again.
"""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

from .scenario import FAN_OUTS, LIMIT, Scenario

Row = dict[str, Any]


@dataclass(frozen=True)
class Verdict:
    slots: int
    agent_slots: int
    items: int
    missing: list[str]
    run_again: list[str]
    unexpected: list[str]
    over_limit: list[str]
    redone_after_fault: int
    done: set[str]  # The slots and agents' shares that have run.
    delays: list[float]  # Seconds from each slot to the start of its first run, in order.


def check(folder: Path) -> Verdict:
    scenario = Scenario.load(folder)
    output, diary = _rows(folder / "output.jsonl"), _rows(folder / "driver.jsonl")
    pauses = [row for row in diary if "paused" in row or "resumed" in row]
    slots = {
        f"{id} {scenario.owner(id) or '-'} {slot}"
        for id, first in scenario.first_slots.items()
        for slot in range(first, scenario.end + 1, scenario.every)
    }
    agent_slots = {
        f"{id} {agent} {slot}"
        for id in FAN_OUTS
        for agent in scenario.agents
        for slot in range(scenario.start, scenario.end + 1, scenario.fan_out_every)
    }
    items = {f"item {item}" for row in diary for item in row.get("pushed", ())}
    # A push that Redis did not confirm may or may not have been stored.
    unconfirmed = {f"item {item}" for row in diary for item in row.get("unconfirmed", ())}
    expected = slots | agent_slots | items

    runs: dict[str, list[Row]] = defaultdict(list)
    for row in output:
        if "work" in row:
            runs[row["work"]].append(row)
    returned = {row["run"]: row["returned"] for row in output if "returned" in row}
    freezes = [row for row in diary if row.get("action") == "freeze"]
    repeated = {work: rows for work, rows in runs.items() if len(rows) > 1}
    run_again = sorted(work for work, rows in repeated.items() if _is_run_again(rows, returned, freezes))
    return Verdict(
        len(slots),
        len(agent_slots),
        len(items),
        missing=sorted(work for work in expected - runs.keys() if not _fell_in_pause(work, pauses)),
        run_again=run_again,
        unexpected=sorted(runs.keys() - expected - unconfirmed),
        over_limit=[found for rows in _by_limit(output) for found in _over_limit(rows, freezes)],
        redone_after_fault=len(repeated) - len(run_again),
        done=(slots | agent_slots) & runs.keys(),
        delays=sorted(
            runs[work][0]["began"] - int(work.split()[-1]) / 1000
            for work in (slots | agent_slots) & runs.keys()
        ),
    )


def _fell_in_pause(work: str, diary: list[Row]) -> bool:
    """A slot within a pause is skipped. One from before it is owed, however long its job was held."""
    *owners, slot = work.split()
    since: dict[str, float] = {}
    for row in diary if owners != ["item"] else ():
        if "paused" in row:
            since.setdefault(row["paused"], row["at"])
        elif "resumed" in row and row["resumed"] in since:
            is_within = since.pop(row["resumed"]) - 0.001 <= int(slot) / 1000 <= row["at"]
            if is_within and row["resumed"] in ("", *owners):
                return True
    return False


def _is_run_again(runs: list[Row], returned: dict[str, float], freezes: list[Row]) -> bool:
    finished = [
        returned[run["run"]]
        for run in runs
        if run["run"] in returned and not _was_frozen(run, returned[run["run"]], freezes)
    ]
    return len(finished) > 1 or any(run["began"] > min(finished, default=math.inf) for run in runs)


def _was_frozen(run: Row, until: float, freezes: list[Row]) -> bool:
    return any(
        freeze["target"] == run["worker"] and freeze["from"] <= until and run["began"] <= freeze["until"]
        for freeze in freezes
    )


def _by_limit(output: list[Row]) -> list[list[Row]]:
    """Jobs that follow their routine to a renamed limit run beside those that still hold the old one."""
    limits = {row["limit"] for row in output if "limit" in row}
    return [[row for row in output if row.get("limit") == limit] for limit in limits]


def _over_limit(output: list[Row], freezes: list[Row]) -> list[str]:
    """A frozen worker's place rightly comes back with its lease, so its runs do not count."""
    spans = [r["limited"] for r in output if "limited" in r and not _was_frozen(r, r["limited"][1], freezes)]
    changes = sorted(change for began, ended in spans for change in ((began, 1), (ended, -1)))
    levels = accumulate(step for _, step in changes)
    return [f"{level} at {at:.3f}" for (at, _), level in zip(changes, levels, strict=True) if level > LIMIT]


def _rows(path: Path) -> list[Row]:
    """Leave out a last line that is still being written."""
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]]
