"""Compares what `rt.missing` says with the run's own ledger."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from routines import Routines

from .scenario import FAN_OUTS, Scenario

_MAY_HAVE_RUN = ("lost", "failed")  # Its work was done, and its outcome was lost with a worker or with Redis.


@dataclass
class Audit:
    listed: int = 0
    beyond_records: int = 0  # Undone, and from before where `missing` says that its records begin.
    unlisted: list[str] = field(default_factory=list)  # Undone, though `missing` says that it was done.
    wrongly_listed: list[str] = field(default_factory=list)


def audit(rt: Routines, folder: Path) -> Audit:
    """Call it once nothing runs any more."""
    scenario, result = Scenario.load(folder), Audit()
    rows = map(json.loads, (folder / "output.jsonl").read_text().split("\n")[:-1])
    done = {row["work"] for row in rows if "work" in row}
    for id, owed in _owed(scenario).items():
        page = rt.missing(id)
        known_since = page.known_since.timestamp() * 1000 if page.known_since else 0
        listed = {f"{id} {run.agent or '-'} {round(run.slot.timestamp() * 1000)}": run.reason for run in page}
        result.listed += len(listed)
        for work in sorted(owed.keys() - done - listed.keys()):
            if owed[work] < known_since:
                result.beyond_records += 1
            else:
                result.unlisted.append(work)
        result.wrongly_listed += [
            f"{work} ({reason})"
            for work, reason in listed.items()
            if work not in owed or (work in done and reason not in _MAY_HAVE_RUN)
        ]
    return result


def _owed(scenario: Scenario) -> dict[str, dict[str, int]]:
    """Return each routine's work, named as the checker names it, with its slot."""
    shares = {
        id: ([scenario.owner(id) or "-"], first, scenario.every) for id, first in scenario.first_slots.items()
    }
    shares |= dict.fromkeys(FAN_OUTS, (scenario.agents, scenario.start, scenario.fan_out_every))
    return {
        id: {
            f"{id} {agent} {slot}": slot for agent in agents for slot in range(first, scenario.end + 1, every)
        }
        for id, (agents, first, every) in shares.items()
    }
