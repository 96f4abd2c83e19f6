"""What several pages need."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from fastapi import Request, Response

from routines import Routines
from routines.definitions.overdue import late_in_then
from routines.model.masking import mask_records
from routines.model.records import Item, Page
from routines.model.sources import SourceStatus
from routines.schedule.values import moment, to_datetime
from routines.web.inputs import page_of
from routines.web.rendering import render

ROWS = 25
GLANCE = {"routines": 20, "slots": 100}  # How far a page looks for missing runs at first.


def show(request: Request, rt: Routines, template: str, **values: Any) -> Response:
    """Every record that a page shows is masked here."""
    values |= {
        "now": rt.stats.now(),
        "store_namespace": rt.store.namespace,
        "global_pause": rt.global_pause(),
    }
    return render(request, template, **mask_records(values))


def menu(name: str, words: Iterable[str]) -> dict[str, str]:
    return {"": f"any {name}"} | {word: word for word in words}


def first_few(items: list[Item], wanted: str, few: int) -> Page[Item]:
    """Return the first few of a card's items, unless the viewer has asked for all."""
    return page_of(items, len(items) if wanted == "all" else few, 0)


def times_of(chosen: dict[str, str]) -> dict[str, datetime]:
    return {name: to_datetime(moment(name, chosen[name])) for name in ("since", "until") if chosen.get(name)}


def zone_of(rt: Routines, agent: str | None) -> str | None:
    found = rt.agents.get(agent) if agent else None
    return found.tz if found else None


def then_note(rt: Routines, id: str | None) -> dict[str, Any] | None:
    account = late_in_then(rt.store, rt.catalog, id) if id else None
    if not (account and account.then):
        return None
    return {
        "routine": id,
        "slot": to_datetime(account.slot),
        "job": account.then.job,
        "debts": bool(account.debts),
    }


def bad_rows_of(
    sources: list[SourceStatus], agent: str | None, owned: list[str]
) -> list[tuple[str, str, str]]:
    """Return the source, id and problem of each bad row that is or names this agent, or is one of these."""
    ids = set(owned)
    return [
        (source.name, id, problem)
        for source in sources
        for id, problem in source.problems.items()
        if (id == agent if source.of == "agents" else id in ids or source.problem_agents.get(id, "") == agent)
    ]
