"""A span for each attempt, under the span of its Celery task."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from routines.definitions.wrappers import OnError


def is_set_up(trace: Any) -> bool:
    """redis-py imports the API wherever it is installed, and even spans that go nowhere cost 25 µs."""
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)


@contextmanager
def wrap_job(trace: Any, name: str, tags: dict[str, str]) -> Iterator[OnError]:
    def on_error(error: BaseException, *, is_final: bool) -> None:
        if is_final:
            span.record_exception(error)
            span.set_status(trace.Status(trace.StatusCode.ERROR, type(error).__name__))
        else:
            span.set_attribute("retry_reason", type(error).__name__)

    with trace.get_tracer("routines").start_as_current_span(name, attributes=tags) as span:
        yield on_error
