"""Prometheus figures. They come from the store, so one scrape covers every beat and worker.

No label holds a routine's or an agent's id: its values are the library's own words, or the names of backlogs,
queues, limits and enqueued tasks.
"""

from collections.abc import Iterator, Mapping

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from routines import Routines, StoreUnavailable
from routines.api.stats import family, starts_within
from routines.model.names import RETIRED
from routines.model.states import ENDED, UNFINISHED
from routines.web.inputs import Rt

_SKIPS = ("missed", "paused", "inactive", "overlap", "deferred", "denied", RETIRED)
# The values listed are shown from zero, as Prometheus sees no increase in a series' first sample.
_FAMILIES = (
    ("jobs", "Jobs that ended.", "job", "outcome", ENDED),
    ("skips", "Slots that made no job.", "skip", "reason", _SKIPS),
    ("repairs", "Repairs by the watchdog and by reconcile.", "repair", "what", ()),
    ("rejections", "Slots and jobs that could not be dispatched.", "rejection", "reason", ()),
    ("backlog_items_handled", "Attempts at backlog items.", "item", "outcome", ("done", "retried", "dead")),
)
_TOTALS = (
    ("retries", "Attempts that failed and were scheduled again.", "retry"),
    ("deferrals", "Jobs that were put off for lack of room.", "deferral"),
    ("deadlines_missed", "Slots that had not succeeded for all by their deadline.", "deadline_missed"),
    ("duplicates", "Duplicate messages that were dropped.", "duplicate"),
)

router = APIRouter(include_in_schema=False)


@router.get("/metrics")
def metrics(rt: Rt) -> Response:
    registry = CollectorRegistry()
    registry.register(RoutinesCollector(rt))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)


class RoutinesCollector(Collector):
    """Register it with your own registry to serve the figures beside your application's."""

    def __init__(self, rt: Routines) -> None:
        self._rt = rt

    def describe(self) -> list[Metric]:
        return []  # Otherwise registering it would read the store.

    def collect(self) -> list[Metric]:
        try:
            found = [*_counters(self._rt.counters()), *self._gauges(), *self._backlogs(), *self._demand()]
        except StoreUnavailable:
            found = []
        return [GaugeMetricFamily("routines_store_up", "1 if Redis answered.", bool(found)), *found]

    def _gauges(self) -> Iterator[Metric]:
        summary, health = self._rt.stats.summary(), self._rt.health()
        yield GaugeMetricFamily("routines_stored", "Routines in the store.", summary.routines)
        yield GaugeMetricFamily("routines_beats", "Beats that are alive.", summary.beats)
        yield GaugeMetricFamily("routines_workers", "Workers that are alive.", summary.workers)
        yield GaugeMetricFamily(
            "routines_paused", "1 if everything is paused.", bool(self._rt.global_pause())
        )
        unfinished = {state.value: summary.jobs[state] for state in UNFINISHED}
        yield _gauge("unfinished_jobs", "Jobs that have not ended.", "state", unfinished)
        yield GaugeMetricFamily(
            "routines_enqueued_jobs", "Enqueued jobs that have not ended.", self._rt.store.enqueued.total()
        )
        failing = {check.name for check in health.checks if check.level == "failure"}
        checks = {check.name: check.name in failing for check in health.checks}
        yield _gauge("check_failing", "1 if the health check fails.", "check", checks)

    def _demand(self) -> Iterator[Metric]:
        queues, limits = self._rt.queues(), self._rt.limits()
        for label, rows, figure, meaning in (
            ("queue", queues, "demand", "Jobs that wait for workers, in the broker or the store."),
            ("queue", queues, "limited", "Jobs that wait for a limit."),
            ("queue", queues, "running", "Jobs that run."),
            ("limit", limits, "running", "Jobs that run under the limit."),
            ("limit", limits, "waiting", "Jobs that wait for the limit."),
        ):
            yield _gauge(
                f"{label}_{figure}", meaning, label, {row.name: getattr(row, figure) for row in rows}
            )

    def _backlogs(self) -> Iterator[Metric]:
        depth = GaugeMetricFamily("routines_backlog_items", "Items held.", labels=["backlog", "state"])
        now, waits = self._rt.stats.now(), {}
        for backlog in self._rt.backlogs.list():
            for state in ("waiting", "leased", "dead"):
                depth.add_metric([backlog.name, state], getattr(backlog, state))
            waits[backlog.name] = max((now - (backlog.ready_since or now)).total_seconds(), 0)
        yield depth
        yield _gauge("backlog_wait_seconds", "How long the first ready item has waited.", "backlog", waits)


def _counters(counters: Mapping[str, int]) -> Iterator[Metric]:
    for name, meaning, prefix, label, known in _FAMILIES:
        metric = CounterMetricFamily(f"routines_{name}", meaning, labels=[label])
        for value, count in (dict.fromkeys(known, 0) | family(counters, prefix)).items():
            metric.add_metric([value], count)
        yield metric
    tasks = CounterMetricFamily(
        "routines_task_jobs", "Enqueued tasks that ended.", labels=["task", "outcome"]
    )
    for name, count in family(counters, "task").items():
        tasks.add_metric(name.split("\t"), count)
    yield tasks
    for name, meaning, counter in _TOTALS:
        yield CounterMetricFamily(f"routines_{name}", meaning, counters.get(counter, 0))
    yield HistogramMetricFamily(
        "routines_lateness_seconds",
        "From a slot to its job's start, less planned delays.",
        buckets=[(floatToGoString(bound), count) for bound, count in starts_within(counters).items()],  # type: ignore[no-untyped-call]
        sum_value=counters.get("late_total", 0) / 1000,
    )


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    metric = GaugeMetricFamily(f"routines_{name}", meaning, labels=[label])
    for value, figure in values.items():
        metric.add_metric([value], figure)
    return metric
