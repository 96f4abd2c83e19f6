"""The slots behind the overview's count of skipped ones. No index has them, so routines are asked in turn."""

from collections.abc import Iterator
from dataclasses import replace

from routines.api.agent_slots import AgentSkip
from routines.definitions.skips import counted_since
from routines.model.names import is_code
from routines.model.records import Page
from routines.store import Store
from routines.web.inputs import page_of

ROUTINES_AT_ONCE = 1000


def skipping(store: Store, since: int, cursor: int, offset: int, limit: int) -> tuple[Page[str], int]:
    """Return the routines that skipped a slot, of those at `cursor`, and the next cursor or 0."""
    further, ids = store.scans.some_routine_ids(cursor, ROUTINES_AT_ONCE)
    in_code = [] if cursor else store.timers.code_ids()
    asked = [*in_code, *sorted(id for id in ids if not is_code(id))]
    lasts = zip(asked, store.scans.last_skipped(asked), strict=True)
    return page_of([id for id, last in lasts if last >= since], limit, offset), further


def by_reason(store: Store, routine: str, since: int) -> Iterator[AgentSkip]:
    """Yield a routine's skipped slots, added up for each reason."""
    found: dict[str, AgentSkip] = {}
    for stretch in counted_since(store, routine, since):
        skip, later = AgentSkip(**vars(stretch.public()), routine=routine), found.get(stretch.reason)
        found[skip.reason] = (
            replace(later, first=skip.first, count=later.count + skip.count) if later else skip
        )
    yield from found.values()
