"""Sentry, OpenTelemetry, ddtrace and Django. Each is used only if the application has imported it."""

from routines.definitions.wrappers import JobWrapper
from routines.integrations import datadog, django, opentelemetry, sentry

JOB_WRAPPERS = (
    JobWrapper("sentry_sdk", sentry.wrap_job),
    JobWrapper("opentelemetry.trace", opentelemetry.wrap_job, opentelemetry.is_set_up),
    JobWrapper("ddtrace.trace", datadog.wrap_job),
    JobWrapper("django.db", django.wrap_job),
)
CALLBACK_WRAPPERS = (django.wrap_callback,)
