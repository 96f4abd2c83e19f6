"""A scope and a transaction for each attempt, and one event for each final error. For Sentry 1.45 to 3."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from routines.definitions.wrappers import OnError

_OPERATION = "routines.job"
_SETTLED = "_routines_settled"  # Marks an error that has had its event, or is to have none.


@contextmanager
def wrap_job(sdk: Any, name: str, tags: dict[str, str]) -> Iterator[OnError]:
    def on_error(error: BaseException, *, is_final: bool) -> None:
        vars(error).pop(_SETTLED, None)  # Code may raise one instance again and again.
        if is_final:
            sdk.capture_exception(error)
            span.status = "error" if is_streaming else "internal_error"
        vars(error)[_SETTLED] = True

    is_1x = sdk.VERSION.startswith("1.")
    client = sdk.Hub.current.client if is_1x else sdk.get_client()
    if client is None or client.transport is None:
        yield lambda error, *, is_final: None
        return
    _drop_settled_errors(sdk)
    is_streaming = _streams_spans(sdk, client.options)
    parent = {"sentry-trace": sdk.get_traceparent(), "baggage": sdk.get_baggage()}
    start = _start_segment if is_streaming else _start_transaction
    with sdk.Hub(sdk.Hub.current) if is_1x else sdk.isolation_scope(), start(sdk, name, tags, parent) as span:
        for tag, value in tags.items():
            sdk.set_tag(tag, value)
        scope = sdk.Hub.current.scope if is_1x else sdk.Scope.get_current_scope()
        scope.set_transaction_name(name, "task")
        yield on_error


def _streams_spans(sdk: Any, options: dict[str, Any]) -> bool:
    """Sentry 3 has replaced transactions with streamed spans, which late 2.x offers as an option."""
    if not hasattr(sdk, "start_transaction"):
        return True
    is_chosen = getattr(sdk.tracing_utils, "has_span_streaming_enabled", None)
    return bool(is_chosen and is_chosen(options))


def _start_segment(sdk: Any, name: str, tags: dict[str, str], parent: dict[str, str]) -> Any:
    sdk.traces.continue_trace(parent)
    return sdk.traces.start_span(name=name, parent_span=None, attributes={"sentry.op": _OPERATION, **tags})


def _start_transaction(sdk: Any, name: str, tags: dict[str, str], parent: dict[str, str]) -> Any:
    transaction = sdk.continue_trace(parent, op=_OPERATION, name=name, source="task")
    transaction.set_status("ok")
    return sdk.start_transaction(transaction)


@cache
def _drop_settled_errors(sdk: Any) -> None:
    """Sentry meets an error again as it is logged, and as it leaves the Celery task."""

    def process(event: dict[str, Any], hint: dict[str, Any] | None) -> dict[str, Any] | None:
        _, error, _ = (hint or {}).get("exc_info") or (None, None, None)
        return None if getattr(error, _SETTLED, None) is True else event

    sdk.scope.add_global_event_processor(process)
