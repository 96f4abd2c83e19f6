"""Whether the archive gets every ended job. It asks only Redis, so no database can hold it up."""

from routines.diagnostics.store_checks import LOSS_FAILS_FOR
from routines.diagnostics.survey import Finding, Survey
from routines.model.words import counted, span

_LOSS_SHOWN_FOR = 7 * 86_400_000


def archive(survey: Survey) -> Finding:
    status, now = survey.store.copying.status(), survey.now
    if not status.is_open:
        if survey.store.settings.archive_url and survey.beats:
            return Finding("advice", "No beat has the archive.", "Give every beat `routines_archive_url`.")
        return Finding("ok", "No archive is being kept.")
    lag = now - (status.waiting_since or now)
    error = next(filter(None, (beat.get("archive_error") for beat in survey.beats)), None)
    is_lagging = lag > survey.store.settings.stall_after
    since_drop = now - (status.dropped_at or -_LOSS_SHOWN_FOR)
    problems = []
    if is_lagging or error:
        problems.append(f"{counted(status.waiting, 'job')} to archive, the oldest for {span(lag)}.")
    if error:
        problems.append(f"A beat says: {error}")
    if since_drop < _LOSS_SHOWN_FOR:
        problems.append(
            f"For lack of memory, Redis dropped {counted(status.dropped, 'record')} before the archive "
            f"had them, the last {span(since_drop)} ago."
        )
    if not problems:
        return Finding("ok", f"The archive keeps up, with {counted(status.waiting, 'job')} to copy.")
    return Finding(
        "failure" if is_lagging or since_drop < LOSS_FAILS_FOR else "advice",
        " ".join(problems),
        "Check the archive's database and the beats' logs. Redis keeps the jobs while it has the memory.",
    )
