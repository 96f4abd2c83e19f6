"""The check on sources."""

from shlex import quote

from routines.definitions.describe import describe
from routines.definitions.source_status import source_statuses
from routines.diagnostics.survey import Finding, Survey, worst
from routines.model.records import Routine
from routines.model.sources import SourceStatus
from routines.model.words import clock, counted, some, span
from routines.schedule.values import moment


def sources(survey: Survey) -> Finding:
    every = source_statuses(survey.store, survey.catalog)
    routines = {r.id: r for r in describe(survey.store, [source.routine for source in every], recent=1)}
    found = worst(_judge(survey, source, routines.get(source.routine)) for source in every)
    message = f"{counted(len(every), 'source')} in sync." if every else "No source is declared."
    return found or Finding("ok", message)


def _judge(survey: Survey, source: SourceStatus, routine: Routine | None) -> Finding | None:
    name, why = f"The source {source.name!r}", f"See `routines why {quote(source.routine)}`."
    rows = some((f"{id} ({problem})" for id, problem in source.problems.items()), source.bad_rows, "; ")
    if routine and routine.pause and routine.pause.scope == "routine":
        return Finding(
            "advice", f"{name} is paused.", f"`routines resume {quote(source.routine)}` lifts that."
        )
    if source.error:
        return Finding("failure", f"{name} failed, and retired nothing: {source.error[:300]}", why)
    if source.idle and source.bad_rows:
        advice = "Make that change with `rt.register`, or set `routines_django_celery_beat` to true or false."
        return Finding("failure", f"{name} is not followed, as {source.idle}: {rows}.", advice)
    if source.bad_rows:
        advice = f"Correct them in {source.edit_at}; `routines sources show {quote(source.name)}` lists them."
        if source.denied:
            advice = f"Add this to the app's code: rt.allow({', '.join(map(repr, source.denied))})"
        return Finding("failure", f"{name} has {counted(source.bad_rows, 'bad row')}: {rows}.", advice)
    if source.idle or not routine or routine.paused:
        return None
    if source.status == "overdue":
        age = survey.now - (moment("synced", source.synced_at) if source.synced_at else routine.generation)
        return Finding("failure", f"{name} has not synced for {span(age)}.", why)
    if purge := survey.store.sources.report(source.name).get("purge"):
        at, retired, rows_before = purge
        message = f"{name} retired {retired:,} of its {rows_before:,} rows at {clock(at)}."
        return Finding("advice", message, "If that is a mistake, mend it within a day, and they are served.")
    if source.synced_at is None:
        return Finding("advice", f"{name} has not synced yet.", why)
    return None
