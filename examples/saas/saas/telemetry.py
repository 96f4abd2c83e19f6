"""Sentry and OpenTelemetry, set up as they would be without the library."""

import os
from pathlib import Path

import sentry_sdk
from opentelemetry import trace
from opentelemetry.instrumentation.celery import CeleryInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from sentry_sdk.integrations.celery import CeleryIntegration


def start():
    # With no SENTRY_DSN in the environment, Sentry sends nothing.
    sentry_sdk.init(traces_sample_rate=1.0, integrations=[CeleryIntegration(monitor_beat_tasks=True)])

    provider = TracerProvider()
    if path := os.environ.get("SAAS_TRACE_FILE"):
        lines = ConsoleSpanExporter(out=Path(path).open("a"), formatter=_as_line)  # noqa: SIM115
        provider.add_span_processor(SimpleSpanProcessor(lines))
    trace.set_tracer_provider(provider)
    CeleryInstrumentor().instrument()


def _as_line(span):
    return span.to_json(indent=None) + "\n"
