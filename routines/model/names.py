"""The vocabulary that every part shares: prefixes of ids, task names and job states."""

from hashlib import blake2b

FLOW = "flow-"
SYSTEM = "system-"
BEAT = "beat-"
BACKLOG = "backlog:"
RESERVED_PREFIXES = (FLOW, SYSTEM, BEAT, BACKLOG)
RETENTION = "system-routines.retention"

RUN_FLOW = "routines.run_flow"
DISPATCH_SYSTEM_TASK = "routines.dispatch_system_task"
RUN_SYSTEM_TASK = "routines.run_system_task"
DRAIN_BACKLOG = "routines.drain_backlog"
# The message header that holds [namespace, kind of job, routine], and at times the job's id as a fourth.
HEADER = "routines"

# "task" and "beat" jobs are plain Celery tasks. "agent" is a system schedule's job for one agent.
PLAIN_KINDS = ("task", "beat")
UNFINISHED = ("unsent", "queued", "running", "waiting", "deferred", "blocked", "fanned")
ENDED = ("succeeded", "partial", "failed", "cancelled", "lost", "expired", "refused", "rejected", "skipped")


def kind_of(routine: str) -> str:
    """Return "flow", "system", "beat" or, for a routine of the caller's own, "task"."""
    return routine.partition("-")[0] if routine.startswith((FLOW, SYSTEM, BEAT)) else "task"


def derived_id(seed: str) -> str:
    """Return a job id, shaped like the UUIDs that Celery makes, that depends on the seed alone."""
    text = blake2b(seed.encode(), digest_size=16).hexdigest()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


def slot_job_id(namespace: str, routine: str, generation: int, slot: int) -> str:
    return derived_id(f"{namespace}\t{routine}\t{generation}\t{slot}")
