"""Moving in from other schedulers, and backups. Their code loads on first use."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from routines.api.agents import Agents
from routines.api.flows import Flows
from routines.core import Core
from routines.flow_files import read_document
from routines.records import Change

if TYPE_CHECKING:
    from routines.migration.found import Migration


class Moving:
    core: Core
    agents: Agents
    flows: Flows

    def migrate(
        self,
        *,
        apply: bool = False,
        force: bool = False,
        redbeat_url: str | None = None,
        redbeat_prefix: str | None = None,
        schedule_file: str | PathLike[str] | None = None,
        data_machine: str | PathLike[str] | None = None,
        steps: Sequence[str] = (),
    ) -> "Migration":
        """Plan the move from other schedulers and the end of legacy chains. Only `apply` writes.

        `steps` are for Data Machine's flows that have none here. `force` ignores RedBeat's lock.
        """
        from routines.migration.migrate import migrate
        from routines.migration.sources import find_sources

        found = find_sources(
            self.core, file=schedule_file, redbeat_url=redbeat_url, redbeat_prefix=redbeat_prefix
        )
        return migrate(self.core, *found, data_machine, steps, apply=apply, force=force)

    def restore_legacy(self) -> int:
        """Put the cancelled messages of legacy chains back on the broker, and return their number."""
        from routines.migration.legacy import restore_chains

        return restore_chains(self.core)

    def export(self, path: str | PathLike[str] | None = None) -> dict[str, Any]:
        """Return a backup of flows, agents, run-time routines, pauses and timers, and write it to `path`."""
        from routines.migration.backup import make_backup, write_backup

        document = make_backup(self.core, self.flows)
        if path is not None:
            write_backup(document, path)
        return document

    def import_(
        self,
        backup: Mapping[str, Any] | str | PathLike[str],
        *,
        dry_run: bool = False,
        skip_missed: bool = False,
    ) -> list[Change]:
        """Restore what `export` returned or wrote. If any of it is bad, none is stored.

        Slots that have passed since the export are treated as missed, or dropped with `skip_missed`.
        """
        from routines.migration.restore import LARGEST_BACKUP, restore

        document = read_document(backup, LARGEST_BACKUP) if isinstance(backup, str | PathLike) else backup
        return restore(self.core, self.agents, document, dry_run=dry_run, skip_missed=skip_missed)
