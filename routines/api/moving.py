"""Moving in from other schedulers, and backups. Their code loads on first use."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

from routines.api.on_demand import OnDemand
from routines.definitions.catalog import Catalog
from routines.definitions.flow_files import read_document
from routines.definitions.planner import Planner
from routines.model.records import Change
from routines.store import Store

if TYPE_CHECKING:
    from routines.importers.found import Migration


class Moving:
    store: Store
    catalog: Catalog
    planner: Planner
    on_demand: OnDemand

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

        `steps` are for Data Machine's flows that have none here. `force` ignores RedBeat's lock. The other
        arguments name the sources that the app's settings do not. Raises `Conflict` if asked to apply while
        another scheduler still runs.
        """
        from routines.importers.migrate import migrate
        from routines.importers.sources import find_sources

        found = find_sources(
            self.store,
            self.catalog,
            file=schedule_file,
            redbeat_url=redbeat_url,
            redbeat_prefix=redbeat_prefix,
        )
        return migrate(
            self.store, self.catalog, self.planner, *found, data_machine, steps, apply=apply, force=force
        )

    def restore_legacy(self) -> int:
        """Put the cancelled messages of legacy chains back on the broker, and return their number."""
        from routines.importers.legacy import restore_chains

        return restore_chains(self.store, self.catalog)

    def export(self, path: str | PathLike[str] | None = None) -> dict[str, Any]:
        """Return a backup of flows, agents, registered routines, pauses, timers, memory and jobs to come.

        With `path`, also write it there.
        """
        from routines.backup.export import make_backup, write_backup

        document = make_backup(self.store)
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
        from routines.backup.restore import LARGEST_BACKUP, restore

        document = read_document(backup, LARGEST_BACKUP) if isinstance(backup, str | PathLike) else backup
        return restore(
            self.store,
            self.catalog,
            self.planner,
            self.on_demand,
            document,
            dry_run=dry_run,
            skip_missed=skip_missed,
        )
