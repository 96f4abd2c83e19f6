"""What is measured, at what size, and against whom."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import archive, beats, missing, mixed, on_demand, packs, parallel, sharing, sources, work
from .faces import faces, tenants
from .stage import DBOS, DJANGO, DOCKET, DRAMATIQ, OURS, PROCRASTINATE, REDBEAT, STOCK, TASKIQ


class Case(NamedTuple):
    name: str
    title: str
    measure: Callable[[str], dict[str, float]]
    peers: tuple[str, ...] = ()
    is_long: bool = False  # It takes minutes, so it runs once.

    @property
    def contenders(self):
        return (OURS, *self.peers)


def cases(scale):
    def case(name, title, size, measure, peers=(), is_long=False, **options):
        size = int(size * scale)
        return Case(name, title.format(size), lambda who: measure(who, size, **options), peers, is_long)

    dispatch = partial(case, measure=beats.dispatch, peers=(REDBEAT,))
    finished = partial(case, size=10_000, measure=work.slot_to_finished, peers=(REDBEAT,))
    each = partial(case, measure=packs.first_to_last, peers=(TASKIQ, DRAMATIQ), schedule="each-async")
    turns = partial(case, measure=sharing.small_tenants_wait)
    backlogged = partial(case, measure=mixed.behind_own_backlog, peers=(STOCK,))
    recording = (DOCKET, PROCRASTINATE, DBOS)
    stored = int(1_000_000 * scale)
    return [
        dispatch("dispatch", "Dispatch {:,} due intervals", 10_000, peers=(REDBEAT, DJANGO, STOCK)),
        dispatch("dispatch-20k", "Dispatch {:,} due intervals", 20_000),
        dispatch("dispatch-100k", "Dispatch {:,} due intervals", 100_000, is_long=True),
        dispatch("dispatch-sentry", "Dispatch {:,} with Sentry and sent events", 10_000, sentry="traces"),
        dispatch(
            "dispatch-check-ins", "Dispatch {:,} with Sentry's check-ins too", 10_000, sentry="check-ins"
        ),
        dispatch("dispatch-two-beats", "The same {:,}, by two beats", 10_000, sentry="check-ins", beats=2),
        dispatch("entries", "Dispatch {:,} due entries of beat_schedule", 10_000, kind="entry"),
        dispatch("cron", "Dispatch {:,} due crons", 10_000, kind="cron", peers=(REDBEAT, STOCK)),
        dispatch("cron-100k", "Dispatch {:,} due crons", 100_000, kind="cron", is_long=True),
        dispatch("cron-late", "Dispatch {:,} crons, 8 days late", 10_000, kind="late cron"),
        dispatch("stored", f"Dispatch {{:,}} of {stored:,} stored", 10_000, stored=stored, is_long=True),
        case("lateness", "Slot to broker, {:,} routines", 100_000, beats.lateness, (REDBEAT,)),
        case("declare", "Declare {:,} in bulk", 100_000, beats.declare, (REDBEAT, DJANGO), is_long=True),
        case("declare-singly", "Declare {:,} one at a time", 5_000, beats.declare_singly, (REDBEAT, DJANGO)),
        case("sync", "Sync a source of {:,} intervals", 100_000, sources.sync),
        case("sync-cron", "Sync a source of {:,} crons", 100_000, sources.sync, kind="cron"),
        case(
            "sync-rrule",
            "Sync a source of {:,} rules, each with its start",
            100_000,
            sources.sync,
            kind="rrule",
        ),
        case("sync-million", "Sync a source of {:,} intervals", 1_000_000, sources.sync, is_long=True),
        case(
            "django-tables",
            "Dispatch {:,} Django rows, ten edits a second",
            10_000,
            sources.django_tables,
            (DJANGO,),
        ),
        case("idle", "Restart with {:,} flows", 1_000_000, beats.restart_and_idle, (REDBEAT,), is_long=True),
        case("memory", "Redis memory, {:,} of each", 100_000, beats.memory, (REDBEAT,), is_long=True),
        case("fan-out", "Line up a job for each of {:,} agents", 100_000, work.fan_out, (STOCK,)),
        case(
            "child-memory",
            "Redis memory, {:,} waiting children",
            100_000,
            sharing.waiting_child_memory,
            (STOCK,),
        ),
        finished("finished", "Slot to finished, {:,} messages"),
        finished("finished-fair", "Slot to finished, {:,} messages of 100 agents", agents=100),
        finished("finished-alone", "Slot to finished, {:,} messages of one agent", agents=1),
        each("async", "{:,} empty async jobs", 20_000),
        each("packed", "{:,} empty sync jobs, pack=100", 20_000, schedule="each", pack=100),
        each("awaiting", "{:,} jobs that await 200 ms, pack=500", 10_000, pack=500, seconds=0.2),
        each(
            "round-trip",
            "{:,} sync jobs, pack=100, Redis 30 ms away",
            5_000,
            peers=(),
            schedule="each",
            pack=100,
            round_trip=0.03,
        ),
        case(
            "behind-short",
            "Newcomers behind {:,} agents' 10 ms jobs",
            1_000,
            mixed.behind_short_jobs,
            (STOCK,),
        ),
        case("behind-long", "Newcomers behind 3 agents' {} jobs of 2 s", 8, mixed.behind_long_jobs, (STOCK,)),
        backlogged("behind-app", "{:,} children of 100 ms behind the app's backlog", 600),
        backlogged("behind-app-empty", "{:,} empty children behind the app's backlog", 300, length=0),
        case("scattered", "{:,} async flows a second, awaiting 2 s", 80, mixed.one_at_a_time, (TASKIQ,)),
        case(
            "scattered-full", "{:,} async flows a second, awaiting 2 s", 120, mixed.one_at_a_time, (TASKIQ,)
        ),
        turns("behind-fan-out", "Small tenants behind {:,} sync children", 100_000, behind="each"),
        turns(
            "behind-async",
            "Small tenants behind {:,} async children",
            100_000,
            behind="each-async",
            at_once=100,
        ),
        case("enqueue", "Enqueue {:,}, one call each", 10_000, on_demand.singly, (STOCK, *recording)),
        case("enqueue-many", "Enqueue {:,} in bulk", 50_000, on_demand.in_bulk, (DOCKET, PROCRASTINATE)),
        case("call-to-start", "Call to start, {:,} times", 500, on_demand.call_to_start, (STOCK,)),
        case("drain", "Drain {:,} async flows on demand", 20_000, on_demand.drain, recording),
        case("children", "Drain {:,} async children", 20_000, parallel.drain, recording),
        case("next-week", "{:,} jobs for next week", 1_000_000, on_demand.waiting, (STOCK,), is_long=True),
        case("backlog", "Drain {:,} backlog items", 100_000, work.backlog, (STOCK,)),
        case("archive", "Copy {:,} jobs to PostgreSQL", 100_000, archive.copy),
        case("archive-cost", "Slot to finished, {:,} messages, with an archive", 10_000, archive.cost),
        case("archive-reads", "Read among {:,} archived jobs", 10_000_000, archive.reads, is_long=True),
        case("missing", "Who one slot of {:,} agents has missed", 100_000, missing.one_slot, is_long=True),
        case("faces", "{:,} routines with ten records each", 100_000, faces, is_long=True),
        case("tenant-pages", "{:,} agents with ten records each", 100_000, tenants, is_long=True),
    ]
