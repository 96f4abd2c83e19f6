"""A command group that imports its commands late, and turns users' mistakes into one line."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

import click

from routines.cli.output import plain
from routines.errors import InvalidInput, NotFound, RoutinesError, suggestion


class LazyGroup(click.Group):
    """`lazy` maps a command's name to "module:attribute"."""

    def __init__(self, *args: Any, lazy: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._lazy = lazy or {}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*self.commands, *self._lazy]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(self._lazy[cmd_name]) if cmd_name in self._lazy else self.commands.get(cmd_name)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, known = args[0], self.list_commands(ctx)
        if name not in known and not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"no command is named {name!r}{suggestion(name, known)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RoutinesError as error:
            click.echo(f"Error: {plain(error)}", err=True)
            ctx.exit(2 if isinstance(error, InvalidInput | NotFound) else 1)
