"""Starts telemetry SDKs so that what they would send is recorded instead.

An app imports a copy of this file, so it can use nothing else of the harness.
"""

import json
import os
import shutil
import socket
from contextlib import contextmanager

SDKS = os.environ.get("SDKS", "").split()


@contextmanager
def environment(folder, sdks):
    """Copy this file to `folder`, and yield the variables under which `start` starts these SDKs."""
    shutil.copy(__file__, folder)
    # ddtrace gets an agent's address that is ours, and that refuses connections.
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = "{}:{}".format(*held.getsockname())
        switched_off = [
            "INSTRUMENTATION_TELEMETRY",
            "REMOTE_CONFIGURATION",
            "CRASHTRACKING",
            "RUNTIME_METRICS",
            "TRACE_STATS_COMPUTATION",
            "SYMBOL_DATABASE_UPLOAD",
            "CODE_ORIGIN_FOR_SPANS",
            "FEATURE_FLAGS",
            "AGENTLESS",
        ]
        yield {
            "SDKS": " ".join(sdks),
            "DD_CELERY_DISTRIBUTED_TRACING": "true",
            "DD_TRACE_AGENT_URL": f"http://{address}",
            "DD_DOGSTATSD_URL": f"udp://{address}",
            "no_proxy": "127.0.0.1",
            **{f"DD_{feature}_ENABLED": "false" for feature in switched_off},
        }


def start(record, **sentry_options):
    """Call `record(what=..., **fields)` for each "event", "check-in" and "span"."""
    if "sentry" in SDKS:
        _start_sentry(record, {"traces_sample_rate": 1.0, **sentry_options})
    if "otel" in SDKS:
        _start_opentelemetry(record)
    if "ddtrace" in SDKS:
        _start_ddtrace(record)


def trace_ids():
    """The trace that the caller is in, by SDK."""
    ids = {}
    if "sentry" in SDKS:
        import sentry_sdk

        ids["sentry"] = sentry_sdk.get_traceparent().partition("-")[0]
    if "otel" in SDKS:
        from opentelemetry import trace

        ids["otel"] = trace.get_current_span().get_span_context().trace_id
    if "ddtrace" in SDKS:
        from ddtrace.trace import tracer

        ids["ddtrace"] = tracer.current_span().trace_id
    return ids


def _start_sentry(record, options):
    import sentry_sdk
    from celery import signals
    from sentry_sdk.integrations.celery import CeleryIntegration

    def note(kind, body):
        if kind == "event":
            errors = [error["type"] for error in body.get("exception", {}).get("values", ())]
            fields = {"name": body.get("transaction"), "logger": body.get("logger")}
            record(what="event", errors=errors, tags=body.get("tags", {}), **fields)
        elif kind == "check_in":
            fields = {name: body.get(name) for name in ("monitor_slug", "status", "monitor_config")}
            record(what="check-in", id=body["check_in_id"], **fields)
        elif kind == "transaction":
            trace = body["contexts"]["trace"]
            span(body["transaction"], body.get("tags", {}), trace)
        elif kind == "span":  # From 3.0, spans are sent by themselves.
            for item in body["items"]:
                if item["is_segment"]:
                    span(item["name"], {name: a["value"] for name, a in item["attributes"].items()}, item)
                elif item["attributes"].get("sentry.op", {}).get("value") == "queue.publish":
                    record(what="publish", name=item["name"])

    def span(name, tags, trace):
        failed = trace.get("status") in ("error", "internal_error")
        record(what="span", sdk="sentry", name=name, tags=tags, failed=failed, trace=trace["trace_id"])

    class Recorder(sentry_sdk.Transport):
        def capture_event(self, event):  # Only 1.x calls it.
            note("event", event)

        def capture_envelope(self, envelope):
            for item in envelope.items:
                note(item.type, json.loads(item.get_bytes()))

    celery = CeleryIntegration(monitor_beat_tasks=True)
    options = {"transport": Recorder, "auto_enabling_integrations": False, **options}
    sentry_sdk.init("http://key@127.0.0.1/1", integrations=[celery], **options)
    # 3.x holds spans for some seconds. A task's own span ends after this signal, and leaves with the next.
    signals.task_postrun.connect(lambda **_: sentry_sdk.flush(), weak=False)


def _start_opentelemetry(record):
    from opentelemetry import trace
    from opentelemetry.instrumentation.celery import CeleryInstrumentor
    from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

    class Recorder(SpanProcessor):
        def on_end(self, span):
            fields = {"name": span.name, "tags": dict(span.attributes), "failed": not span.status.is_ok}
            record(what="span", sdk="otel", trace=span.context.trace_id, **fields)

    provider = TracerProvider()
    provider.add_span_processor(Recorder())
    trace.set_tracer_provider(provider)
    CeleryInstrumentor().instrument()


def _start_ddtrace(record):
    import ddtrace
    from ddtrace.trace import TraceFilter, tracer

    class Recorder(TraceFilter):
        def process_trace(self, spans):
            """It returns nothing, so nothing is sent."""
            for span in spans:
                fields = {"name": span.resource, "tags": span.get_tags(), "failed": bool(span.error)}
                record(what="span", sdk="ddtrace", trace=span.trace_id, **fields)

    tracer.configure(trace_processors=[Recorder()])
    ddtrace.patch(celery=True)
