"""How a job's attempts look in a terminal."""

from routines.cli import views
from routines.cli.output import print_fields, say
from routines.model.details import AttemptRecord, JobDetails
from routines.model.records import Progress
from routines.model.words import counted


def progress_text(progress: Progress | None) -> str | None:
    if progress is None:
        return None
    return f"{progress.done:,}" + (f" of {progress.total:,}" if progress.total else "")


def print_attempts(details: JobDetails) -> None:
    for position, attempt in enumerate(details.attempts):
        if position == 1 and details.attempts_left_out:
            say()
            say(f"({counted(details.attempts_left_out, 'attempt')} left out)")
        say()
        print_fields(
            {
                "Attempt": attempt.number,
                "State": attempt.state,
                "Step": attempt.step,
                "Worker": attempt.worker,
                "Sent": views.local(attempt.sent_at),
                "Started": views.local(attempt.started_at),
                "Ended": views.local(attempt.ended_at),
                "Error": _lines(attempt.traceback or attempt.error or ""),
                "Log": _log(attempt),
            }
        )


def _log(attempt: AttemptRecord) -> list[str]:
    lines = (
        [f"({counted(attempt.lines_left_out, 'earlier line')} left out)"] if attempt.lines_left_out else []
    )
    for line in attempt.log:
        first, *rest = _lines(line.message) or [""]
        lines.append(f"{line.at.astimezone():%H:%M:%S} {line.level} {line.logger}: {first}")
        lines += (f"  {text}" for text in rest)  # Indented, so that none can pass for a line of its own.
    return lines


def _lines(text: str) -> list[str]:
    return text.expandtabs().splitlines()
