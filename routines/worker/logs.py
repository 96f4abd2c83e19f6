"""Names the running job in log records, and gives its attempt each line that it logs."""

import logging
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from celery import signals
from celery.app.defaults import DEFAULT_PROCESS_LOG_FMT, DEFAULT_TASK_LOG_FMT
from celery.utils.log import ColorFormatter, LoggingProxy

from routines.worker.job import running

_NO_JOB = {"routines_job": "", "routines_routine": "", "routines_agent": "", "routines_prefix": ""}
_NOT_THE_JOBS = "celery.app.trace"  # It reports every plain task's outcome, which the record has.
_is_printing = ContextVar("routines_printing", default=False)


@cache
def follow_logging() -> None:
    """Call this before the worker sets up its log.

    A handler would miss loggers that do not propagate, and would change what `basicConfig` and Celery set
    up. A record factory would see lines before the application's filters have dropped or redacted them.
    """
    stock = logging.Logger.callHandlers

    @wraps(stock)
    def call_handlers(logger: logging.Logger, record: logging.LogRecord) -> None:
        job = running.get()
        if job is None:
            _fill_in(record)
            return stock(logger, record)
        agent = f" agent={job.agent}" if job.agent else ""
        vars(record).update(
            routines_job=job.id,
            routines_routine=job.routine,
            routines_agent=job.agent or "",
            routines_prefix=f"[job={job.id} routine={job.routine}{agent}] ",
        )
        if job._attempt.is_async:
            # The loop's thread has no task of Celery's, whose formatter would say "???".
            vars(record).update(task_name=job.routine, task_id=job.id)
        stock(logger, record)
        is_the_jobs = record.name != _NOT_THE_JOBS and "routines_unrecorded" not in vars(record)
        if is_the_jobs and not job._attempt.outcome:
            with suppress(Exception):  # Handlers report a line that cannot be formatted, and never raise.
                job._attempt.note().keep_line(record, is_printed=_is_printing.get())
        return None

    logging.Logger.callHandlers = call_handlers  # type: ignore[method-assign, assignment]
    signals.after_setup_logger.connect(_add_prefix)
    signals.after_setup_task_logger.connect(_add_prefix)
    _follow_printing()


def _follow_printing() -> None:
    """Celery logs each piece that `print` writes by itself, and drops the newline that ends them."""
    stock = LoggingProxy.write

    @wraps(stock)
    def write(proxy: LoggingProxy, data: str | bytes) -> Any:
        token = _is_printing.set(True)
        try:
            return stock(proxy, data)
        finally:
            _is_printing.reset(token)
            if data and data[-1:] in ("\n", b"\n") and (job := running.get()):
                job._attempt.note().end_printed_line()

    LoggingProxy.write = write


def _add_prefix(logger: logging.Logger, format: str, colorize: bool, **_: Any) -> None:
    """A format or a formatter that the application chose stays as it is."""
    if format not in (DEFAULT_PROCESS_LOG_FMT, DEFAULT_TASK_LOG_FMT):
        return
    for handler in logger.handlers:
        if isinstance(stock := handler.formatter, ColorFormatter) and stock._fmt == format:
            prefixed = format.replace("%(message)s", "%(routines_prefix)s%(message)s")
            formatter = type(stock)(prefixed, use_color=colorize)
            formatter.datefmt = stock.datefmt
            handler.setFormatter(formatter)
            handler.addFilter(_fill_in)


def _fill_in(record: logging.LogRecord) -> bool:
    if "routines_prefix" not in vars(record):
        vars(record).update(_NO_JOB)
    return True
