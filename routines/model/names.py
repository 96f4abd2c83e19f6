"""Prefixes of ids, task names, and the ids of jobs."""

from hashlib import blake2b

from routines.model.states import Kind

FLOW = "flow-"
SYSTEM = "system-"
BEAT = "beat-"
BACKLOG = "backlog:"
TASK = "task:"  # No routine has this id: it groups the enqueued jobs of a task.
SOURCE = "system-source."  # The routine whose jobs are a source's syncs.
DJANGO_SOURCE = "django-celery-beat"
AGENT_LIMIT = "routines_agent_limit"  # The store calls this limit by the empty name.
RESERVED_PREFIXES = (FLOW, SYSTEM, BEAT, BACKLOG)
RETENTION = "system-routines.retention"  # No routine, but `rt.run` takes it.
SWITCHED_OFF = "its agent was switched off"  # Why a job is skipped whose slot came while it was active.
RETIRED = "retired by a source"  # Why the slot or job of an absent agent is skipped.

RUN_FLOW = "routines.run_flow"
DISPATCH_SYSTEM_TASK = "routines.dispatch_system_task"
RUN_SYSTEM_TASK = "routines.run_system_task"
DRAIN_BACKLOG = "routines.drain_backlog"
LIBRARY_TASKS: dict[str, str] = {
    Kind.FLOW: RUN_FLOW,
    Kind.ITEM: RUN_FLOW,
    Kind.SYSTEM: DISPATCH_SYSTEM_TASK,
    Kind.AGENT: RUN_SYSTEM_TASK,
    Kind.PASS: DRAIN_BACKLOG,
}
# The message header that holds [namespace, kind of job, routine], and at times the job's id as a fourth.
HEADER = "routines"
BROADCAST_HEADER = "routines_broadcast"  # On a message that reaches several queues.
REVISION_HEADER = "routines_revision"  # On the message of a job that has replaced another.


def kind_of(routine: str) -> Kind:
    if not routine.startswith((FLOW, SYSTEM, BEAT)):
        return Kind.TASK
    return Kind(routine.partition("-")[0])


def is_code(routine: str) -> bool:
    """Whether code declares the routine, rather than a call at run time."""
    return routine.startswith((SYSTEM, BEAT))


def derived_id(seed: str) -> str:
    """Return a job id, shaped like the UUIDs that Celery makes, that depends on the seed alone."""
    text = blake2b(seed.encode(), digest_size=16).hexdigest()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


def pack_id(job: str) -> str:
    """Return the task id of the pack that starts with this job. Given that, it returns the job's id."""
    return "-".join(part[::-1] for part in job.split("-"))


def slot_job_id(namespace: str, routine: str, generation: int, slot: int) -> str:
    return derived_id(f"{namespace}\t{routine}\t{generation}\t{slot}")
