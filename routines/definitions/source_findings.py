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
    coming_agents: set[str] = set()
    for source in sorted(catalog.registry.sources.values(), key=lambda source: source.of != "agents"):
        is_paused = is_frozen(store, source.name)
        found = _findings(store, catalog, source, apply and not is_paused, coming_agents)
        if source.of == "agents" and not is_paused:
            coming_agents |= {finding.routine for finding in found if finding.kind == "missing"}
        for finding in found:
            is_of_agent = source.of == "agents" and finding.routine != SOURCE + source.name
            yield replace(finding, routine=f"agent {finding.routine}") if is_of_agent else finding


def _findings(
    store: Store, catalog: Catalog, source: Source, apply: bool, coming_agents: set[str]
) -> list[Finding]:
    found = []

    def note(id: str, outcome: str, problem: str) -> None:
        kind, detail = _MEANINGS[outcome]
        found.append(Finding(id, kind, detail.format(repr(source.name), problem), apply and outcome != "bad"))

    try:
        if source.why_idle() is None:
            Sync(
                store,
                catalog,
                source,
                dry_run=not apply,
                thorough=True,
                on_finding=note,
                coming_agents=coming_agents,
            ).run()
    except StoreUnavailable:
        raise
    except Exception as error:
        found.append(Finding(SOURCE + source.name, "invalid", f"its sync failed: {error_text(error)}"))
    return found
