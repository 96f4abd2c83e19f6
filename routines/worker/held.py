"""Follows, in a worker's main process, what becomes of the jobs' messages that it receives."""

from collections import Counter, deque
from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from celery import Task, signals
from celery.exceptions import Retry, TimeLimitExceeded

from routines.celery_internals import requests
from routines.errors import RoutinesError, StoreUnavailable
from routines.model import names
from routines.model.checks import error_text
from routines.model.states import State
from routines.store import Store
from routines.store.jobs import Ending
from routines.worker.cancelling import cancel_with_children
from routines.worker.guard import TOKEN, new_token, retry_details
from routines.worker.header import Header, nested_headers, read_header
from routines.worker.other_tasks import queue_of

_TIDY_EVERY = 500

Report = Callable[[Store], object]


class HeldMessages:
    """Its handlers run in the consumer's loop, and leave work for the heartbeat's thread."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._requests: dict[Any, list[str]] = {}
        self._seen: set[Any] = set()  # Only the heartbeat's thread touches these two.
        self._passed: set[Any] = set()
        self._arrivals: deque[tuple[str, bool]] = deque()
        self._reports: deque[Report] = deque()
        self.taken = 0

    def connect(self) -> None:
        """Begin to listen to the worker."""
        signals.task_received.connect(self._on_received)
        signals.task_revoked.connect(self._on_revoked)
        signals.task_unknown.connect(self._on_unknown)
        signals.task_retry.connect(self._on_retry)
        requests.watch_interruptions(self._before_requeue, self._after_drop)
        requests.watch_revokes(self._before_revoke)

    def forget(self) -> None:
        """Call this as a connection opens: what came by the last one is the broker's again."""
        self._requests.clear()

    def header_of(self, request: Any) -> Header | None:
        return read_header(self._store, request.request_dict)

    def job_ids(self, request: Any) -> list[str]:
        return _job_ids(self.header_of(request), request.kwargs)

    def waiting(self) -> list[str]:
        """Return the jobs whose messages this worker has received, and not yet acknowledged."""
        ids = []
        for request, job_ids in self._requests.copy().items():
            if request.acknowledged:
                self._requests.pop(request, None)
            else:
                ids += job_ids
        return ids

    def pass_on(self, store: Store, worker_id: str) -> None:
        """Offer the jobs whose messages have waited here to idle workers. Each message is offered once."""
        held = {request: ids for request, ids in self._requests.copy().items() if not request.time_start}
        waited, self._seen = (held.keys() & self._seen) - self._passed, set(held)
        self._passed &= self._seen
        if not waited:
            return
        others = store.roster.live(store.roster.workers())
        others.pop(worker_id, None)
        idle = {
            q for other in others.values() if other["active"] < other["concurrency"] for q in other["queues"]
        }
        offered = [
            request for request in held.keys() - self._passed if queue_of(request.request_dict) in idle
        ]
        passed = store.roster.pass_on([id for request in offered for id in held[request]])
        self._passed.update(request for request in offered if not passed.isdisjoint(held[request]))

    def arrivals(self) -> Counter[str]:
        """Return by queue how many messages have come in their turn since the last call."""
        counts: Counter[str] = Counter()
        for _ in range(len(self._arrivals)):
            queue, is_in_turn = self._arrivals.popleft()
            counts[queue] += is_in_turn
        return counts

    def send_reports(self, store: Store) -> None:
        """Write what the handlers have left. Raises `StoreUnavailable`, and keeps the rest."""
        while self._reports:
            report = self._reports.popleft()
            try:
                report(store)
            except StoreUnavailable:
                self._reports.appendleft(report)
                raise

    def _on_received(self, sender: Any, request: Any, **_: Any) -> None:
        self.taken += 1
        if self.taken % _TIDY_EVERY == 0 and sender.hub:
            requests.drop_cancelled_timers(sender.hub.timer)
        delivery, fields = request.delivery_info, request.request_dict
        # A message with a priority, or one that a worker has put back, overtakes those that wait.
        is_in_turn = not (
            delivery.get("priority") or delivery.get("redelivered") or fields.get("redelivered")
        )
        self._arrivals.append((delivery.get("routing_key") or "", is_in_turn))
        header = self.header_of(request)
        if header:
            self._requests[request] = _job_ids(header, request.kwargs)
            if header.is_plain:
                fields[TOKEN] = new_token()
                if nested := nested_headers(fields):  # The retry after a lost process carries only these.
                    fields["headers"] = {**nested, names.HEADER: list(header)}

    def _on_revoked(self, request: Any, expired: bool = False, **_: Any) -> None:
        # Celery gives this signal the task's context, where other signals give the worker's request.
        if ids := _job_ids(read_header(self._store, vars(request)), request.kwargs):
            state = State.EXPIRED if expired else State.CANCELLED
            reason = "its message expired" if expired else "revoked"
            self._reports.append(lambda store: store.jobs.cancel(ids, reason, state=state))

    def _on_unknown(self, name: str, id: str, message: Any, **_: Any) -> None:
        fields = {**message.headers, "id": id}
        header = read_header(self._store, fields)
        if header and not fields.get("retries"):  # A task's own retry cannot be made again.
            ids = [header.job_id]
            self._reports.append(lambda store: store.jobs.put_back(ids, unknown=f"unknown task: {name}"))

    def _on_retry(self, sender: Task, request: Any, reason: Retry | None = None, **_: Any) -> None:
        """Only a retry by `retry_on_worker_lost` has both a reason and the token."""
        if reason and hasattr(request, TOKEN):
            self._finish(vars(request), State.QUEUED, **retry_details(sender, reason, vars(request)))

    def _before_requeue(self, request: Any) -> None:
        self._finish(request.request_dict, State.QUEUED, retries=request.request_dict.get("retries"))

    def _after_drop(self, request: Any, error: BaseException) -> None:
        if isinstance(error, TimeLimitExceeded):
            self._finish(request.request_dict, State.FAILED, error=error_text(error))
        else:
            reason = "its process stopped, and Celery does not run it again"
            self._finish(request.request_dict, State.LOST, error=error_text(error), reason=reason)

    def _before_revoke(self, id: str) -> None:
        # This comes first, or a terminated job would record its own death as a failure.
        self._report_now(partial(cancel_with_children, id=id, reason="revoked"))

    def _finish(self, fields: dict[str, Any], state: State, **ending: Unpack[Ending]) -> None:
        header = read_header(self._store, fields)
        if header and TOKEN in fields:
            self._report_now(lambda store: store.jobs.finish(header.job_id, fields[TOKEN], state, **ending))

    def _report_now(self, report: Report) -> None:
        """Hold up the consumer, for a rare event that the store must know of before Celery acts on it."""
        try:
            report(self._store)
        except RoutinesError:
            self._reports.append(report)


def _job_ids(header: Header | None, kwargs: dict[str, Any]) -> list[str]:
    if header is None:
        return []
    return (not header.is_plain and kwargs.get("jobs")) or [header.job_id]
