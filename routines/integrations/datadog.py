"""A ddtrace span for each attempt, under the span of its Celery task."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from routines.definitions.wrappers import OnError


@contextmanager
def wrap_job(trace: Any, name: str, tags: dict[str, str]) -> Iterator[OnError]:
    def on_error(error: BaseException, *, is_final: bool) -> None:
        if is_final:
            span.set_exc_info(type(error), error, error.__traceback__)
        else:
            span.set_tag("retry_reason", type(error).__name__)

    # An app that traces no tasks may have no Datadog agent to send to.
    if trace.tracer.current_span() is None:
        yield lambda error, *, is_final: None
        return
    with trace.tracer.trace("routines.job", resource=name, span_type="worker") as span:
        span.set_tags(tags)
        span.set_metric("_dd.measured", 1)  # Datadog then keeps rates and durations for each routine.
        yield on_error
