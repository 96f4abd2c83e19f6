"""Arguments and options that several commands share."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

import click

from routines.api import Routines
from routines.cli.context import Context
from routines.cli.output import json_option
from routines.errors import RoutinesError
from routines.model.names import FLOW
from routines.schedule.values import duration, moment, to_datetime

Command = TypeVar("Command", bound=Callable[..., Any])
_AGO = re.compile(r"(.{1,100})\sago", re.IGNORECASE)
_COMPLETIONS = 200

note_option = click.option("--note", help="Why, for whoever wonders later.")
wait_option = click.option("--wait", is_flag=True, help="Wait for the job to end; exit 1 unless it succeeds.")


def stacked(*decorators: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Return one decorator that stands for these, written one above the other."""

    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


reporting = stacked(json_option, click.pass_obj)  # The command takes the `Context` first, and `as_json`.


def paging(default: int) -> Callable[[Command], Command]:
    return stacked(
        click.option("--limit", default=default, show_default=True, help="Rows to show, up to 10,000."),
        click.option("--offset", default=0, help="Rows to pass over."),
    )


def parse_time(_: click.Context, option: click.Parameter, text: str | None) -> datetime | None:
    """The callback of an option that takes a time."""
    return None if text is None else read_time(str(option.name), text)


def read_time(field: str, text: str, zone: str | None = None) -> datetime:
    """Read ISO 8601, Unix seconds, "now" or "2h ago". With no offset, it is in `zone`, or else local."""
    text = text.strip()
    if text.lower() == "now":
        return datetime.now(UTC)
    if ago := _AGO.fullmatch(text):
        return datetime.now(UTC) - timedelta(milliseconds=duration(field, ago[1]))
    written = to_datetime(moment(field, text, zone or "UTC"))
    with suppress(ValueError):
        if zone is None and (naive := datetime.fromisoformat(text.upper())).tzinfo is None:
            return naive.astimezone()
    return written


def _completer(candidates: Callable[[Routines, str], Iterable[str]]) -> Callable[..., list[str]]:
    def complete(invocation: click.Context, _: click.Parameter, typed: str) -> list[str]:
        with suppress(RoutinesError):
            rt = Context(invocation.find_root().params.get("app")).rt
            return [name for name in candidates(rt, typed) if name.startswith(typed)]
        return []

    return complete


complete_routine = _completer(lambda rt, typed: (r.id for r in rt.list(search=typed, limit=_COMPLETIONS)))
complete_flow = _completer(
    lambda rt, typed: (r.id.removeprefix(FLOW) for r in rt.list(search=FLOW + typed, limit=_COMPLETIONS))
)
complete_agent = _completer(
    lambda rt, typed: (a.id for a in rt.agents.list(prefix=typed, limit=_COMPLETIONS))
)
complete_backlog = _completer(lambda rt, typed: (backlog.name for backlog in rt.backlogs.list()))
routine_argument = click.argument("id", shell_complete=complete_routine)
