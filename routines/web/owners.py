"""Where a routine is edited, if not through the API."""

from routines import Routines
from routines.model.names import SOURCE
from routines.model.records import Routine
from routines.model.states import Kind


def where_to_edit(rt: Routines, routine: Routine) -> str | None:
    """Return a sentence that names what owns the routine, or None if the dashboard may edit it."""
    name = routine.id.partition("-")[2]
    if routine.source:
        return f"The source `{routine.source}` owns it. Change it in {routine.edit_at}."
    if routine.id.startswith(SOURCE):
        return (
            f"Its jobs are the syncs of the source `{routine.id.removeprefix(SOURCE)}`, which code declares."
        )
    if routine.kind == Kind.BEAT:
        return f"Code owns it. To change it, edit the entry `{name}` of `beat_schedule`, and deploy."
    if routine.kind == Kind.SYSTEM:
        system = rt.catalog.registry.systems.get(name)
        module = system and getattr(system.function, "__module__", None)
        place = f" in `{module}`" if module else ""
        return f'Code owns it. To change it, edit `@rt.system("{name}")`{place}, and deploy.'
    return None
