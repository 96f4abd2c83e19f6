"""Compares the store with each source, for `reconcile`."""

from collections.abc import Iterator
from dataclasses import replace

from routines.definitions.catalog import Catalog
from routines.definitions.reconcile import Finding
from routines.definitions.registry import Source
from routines.definitions.sync import Sync, is_frozen
from routines.errors import StoreUnavailable
from routines.model.checks import error_text
from routines.model.names import SOURCE
from routines.store import Store

_MEANINGS = {
    "created": ("missing", "the source {} yields it, and the store lacks it"),
    "updated": ("drifted", "it differs from what the source {} yields"),
    "rescheduled": ("drifted", "its recurrence differs from what the source {} yields"),
    "retired": ("orphaned", "the source {} no longer yields it"),
    "bad": ("invalid", "a bad row of the source {}: {}"),
}


def source_findings(store: Store, catalog: Catalog, *, apply: bool) -> Iterator[Finding]:
    """With `apply`, each source is synced in this process, unless it is paused."""
    for source in sorted(catalog.registry.sources.values(), key=lambda source: source.of != "agents"):
        yield from _findings(store, catalog, source, apply and not is_frozen(store, source.name))


def _findings(store: Store, catalog: Catalog, source: Source, apply: bool) -> list[Finding]:
    found = []

    def note(id: str, outcome: str, problem: str) -> None:
        kind, detail = _MEANINGS[outcome]
        finding = Finding(id, kind, detail.format(repr(source.name), problem), apply and outcome != "bad")
        found.append(replace(finding, routine=f"agent {id}") if source.of == "agents" else finding)

    try:
        if source.why_idle() is None:
            Sync(store, catalog, source, dry_run=not apply, thorough=True, on_finding=note).run()
    except StoreUnavailable:
        raise
    except Exception as error:
        found.append(Finding(SOURCE + source.name, "invalid", f"its sync failed: {error_text(error)}"))
    return found
