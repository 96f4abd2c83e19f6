"""An app with an entry for each feature of Celery's user guide that a scheduled task can use.

Each entry is due once, as beat starts. Its tasks, handlers and signals record what they see.
"""

import json
import os
import re
import sys
import time
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

import pydantic
import telemetry
from celery import Celery, Task, chain, chord, group, signals
from celery.beat import BeatLazyFunc
from celery.exceptions import Ignore, Reject, SoftTimeLimitExceeded
from celery.schedules import crontab
from celery.worker.request import Request
from kombu import Exchange, Queue
from kombu.common import Broadcast


def record(**fields):
    with Path("guide_app-records.jsonl").open("ab", buffering=0) as file:
        file.write(json.dumps(fields, default=repr).encode() + b"\n")


def case_of(request):
    return request.get("case") or (request.headers or {}).get("case")


def observe(what, request, /, **fields):
    identity = {"id": request.id, "root": request.root_id, "case": case_of(request)}
    record(what=what, retries=request.retries, **identity, **fields)


def own(name):
    """Both sides may share a broker."""
    return f"{os.environ['PREFIX']}.{name}"


sys.modules["redbeat"] = None  # Sentry would import it, and its receiver of beat_init fails in stock beat.
telemetry.start(record)
app = Celery("guide", broker=os.environ["BROKER"], backend=os.environ["REDIS"])
if os.environ["OURS"]:
    from routines import Routines

    app.conf.update(routines_url=os.environ["REDIS"], routines_namespace="celery")
    Routines(app)


def by_argument(name, args, kwargs, options, task=None, **_):
    return {"queue": own("other")} if args and args[0] == "route me" else None


app.conf.update(
    timezone="Asia/Tokyo",
    accept_content=["json", "pickle", "yaml"],
    result_extended=True,
    worker_enable_remote_control=False,
    worker_lost_wait=0.1,
    task_default_queue=own("default"),
    task_queues=[
        *(Queue(own(name), Exchange(own(name)), own(name)) for name in ("default", "other")),
        Queue(own("feeds"), Exchange(own("news"), "topic"), "feed.#"),
        Broadcast(own("everyone")),
    ],
    task_routes=[
        {
            "by_name": {"queue": own("other"), "priority": 3},
            "glob.*": {"queue": own("other")},
            re.compile(r"pattern\d"): {"queue": own("feeds"), "routing_key": "feed.atom"},
        },
        by_argument,
    ],
    task_annotations={"annotated": {"max_retries": 1}},
)

# What every task shows.


@signals.task_prerun.connect
def before(task, args, kwargs, **_):
    request = task.request
    delivery = request.delivery_info or {}
    fields = ["parent_id", "correlation_id", "group", "shadow", "timelimit", "ignore_result", "is_eager"]
    observe(
        "run",
        request,
        task=task.name,
        arguments=repr((list(args), kwargs)),
        request={name: request.get(name) for name in [*fields, "stamps", "tenant"]},
        has={name: bool(request.get(name)) for name in ("eta", "expires", "callbacks", "errbacks", "chord")},
        delivery={name: delivery.get(name) for name in ("exchange", "routing_key", "priority")},
    )


@signals.task_postrun.connect
def after(task, state, retval, **_):
    observe("end", task.request, task=task.name, state=state, value=repr(retval))


@signals.task_success.connect
@signals.task_failure.connect
@signals.task_retry.connect
def on_outcome(signal, sender, task_id=None, exception=None, **_):
    record(what="signal", signal=signal.name, id=task_id or sender.request.id, error=type(exception).__name__)


@signals.task_revoked.connect
def on_revoked(request, expired, **_):
    observe("end", request, state="REVOKED", expired=expired)


if telemetry.SDKS:  # A bare app is one whose sending nothing hooks.

    @signals.before_task_publish.connect
    @signals.after_task_publish.connect
    def on_publish(signal, sender, headers, routing_key, **_):
        record(what="signal", signal=signal.name, id=headers["id"], task=sender, routing_key=routing_key)


@signals.beat_init.connect
def wait_for_the_worker(**_):
    """A broadcast reaches only the workers that are there."""
    record(what="cases", cases=CASES, versions={name: version(name) for name in ("celery", "sentry-sdk")})
    while not Path("go").exists():
        time.sleep(0.02)


# Tasks


def task(function=None, **options):
    if function is None:
        return lambda function: task(function, **options)
    return app.task(function, **{"name": function.__name__, "bind": True, **options})


def _echo(self, *args, **kwargs):
    observe("trace", self.request, ids=telemetry.trace_ids())
    return [*args, *kwargs.values()]


def _fail(self, *args):
    raise KeyError("no")


def _flaky(self):
    if not self.request.retries:
        raise KeyError("not yet")
    return "at last"


def _retry_once(self, page=0, **options):
    observe("trace", self.request, ids=telemetry.trace_ids())
    if not self.request.retries:
        self.retry(**{"countdown": 0, **options})
    return page


def is_first_time(request):
    marker = Path(f"{request.id}.seen")
    is_first = not marker.exists()
    marker.touch()
    return is_first


class Handlers(Task):
    def before_start(self, task_id, args, kwargs):
        observe("handler", self.request, name="before_start")

    def on_success(self, retval, task_id, args, kwargs):
        observe("handler", self.request, name="on_success", value=retval)

    def on_retry(self, exc, task_id, args, kwargs, einfo):
        observe("handler", self.request, name="on_retry", error=exc)

    def on_failure(self, exc, task_id, args, kwargs, einfo):
        observe("handler", self.request, name="on_failure", error=exc)

    def after_return(self, status, retval, task_id, args, kwargs, einfo):
        observe("handler", self.request, name="after_return", status=status)


class Refusing(Task):
    def before_start(self, task_id, args, kwargs):
        raise PermissionError("not now")


class Wrapping(Task):
    def __call__(self, *args, **kwargs):
        return ["wrapped", super().__call__(*args, **kwargs)]


class Tenanted(Task):
    def apply_async(self, args=None, kwargs=None, **options):
        return super().apply_async(args, {**kwargs, "tenant": "ada"}, **options)


class Watchful(Request):
    """It runs in the worker's main process, which alone sees a pool process die."""

    def on_timeout(self, soft, timeout):
        super().on_timeout(soft, timeout)
        record(what="end", id=self.id, state="TIMEOUT", soft=soft)

    def on_failure(self, exc_info, *args, **kwargs):
        super().on_failure(exc_info, *args, **kwargs)
        if exc_info.type.__name__ == "WorkerLostError":
            record(what="end", id=self.id, state="LOST")


class ClassBased(Task):
    name = "class_based"

    def run(self):
        return "from a class"


class Order(pydantic.BaseModel):
    count: int


app.register_task(ClassBased())
echo, fail = task(_echo, name="echo"), task(_fail, name="fail")
task(_retry_once, name="retry")
for name in ("by_name", "glob.one", "pattern1"):
    task(_echo, name=name)
AUTORETRY = {"autoretry_for": [LookupError], "default_retry_delay": 0}
for name, function, options in [
    ("expected", _fail, {"throws": (KeyError,)}),
    ("autoretry", _flaky, AUTORETRY),
    ("backoff", _fail, {**AUTORETRY, "retry_backoff": 1, "retry_jitter": False, "max_retries": 1}),
    ("excepted", _flaky, {**AUTORETRY, "dont_autoretry_for": [KeyError]}),
    ("annotated", _fail, AUTORETRY),
    ("handled", _flaky, {**AUTORETRY, "base": Handlers}),
    ("handled_failure", _fail, {"base": Handlers}),
    ("refusing", _echo, {"base": Refusing}),
    ("wrapping", _echo, {"base": Wrapping}),
    ("tenanted", _echo, {"base": Tenanted}),
    ("no_result", _echo, {"ignore_result": True}),
    ("only_errors", _fail, {"ignore_result": True, "store_errors_even_if_ignored": True}),
    ("late", _echo, {"acks_late": True}),
    ("late_failure", _fail, {"acks_late": True}),
    ("late_retry", _retry_once, {"acks_late": True}),
    ("limited", _echo, {"rate_limit": "10/s"}),
    ("tuned", _echo, {"queue": own("other"), "priority": 2, "time_limit": 90, "expires": 3600}),
]:
    task(function, name=name, **options)


@task(max_retries=1)
def exhausted(self):
    raise self.retry(countdown=0)


@task(track_started=True)
def progress(self):
    states = [self.AsyncResult(self.request.id).state]
    self.update_state(state="PROGRESS", meta={"done": 1})
    self.send_event("task-progress", done=1)
    return [*states, self.AsyncResult(self.request.id).state]


@task
def ignoring(self):
    self.update_state(state="PARKED")
    raise Ignore


@task(acks_late=True)
def rejecting(self, requeue):
    if is_first_time(self.request):
        raise Reject("not here", requeue=requeue)


@task(soft_time_limit=0.1)
def slow(self, tidy):
    try:
        time.sleep(60)
    except SoftTimeLimitExceeded:
        if not tidy:
            raise
    return "tidied up"


@task(time_limit=1, Request=Watchful, acks_late=True)
def stuck(self):
    time.sleep(60)


def _die_once(self):
    if is_first_time(self.request):
        os._exit(1)


task(_die_once, name="dying", Request=Watchful)
task(_die_once, name="dying_late", Request=Watchful, acks_late=True, reject_on_worker_lost=True)


@task
def unserializable(self):
    return {1}


@task(bind=False, pydantic=True)
def validated(order: Order) -> Order:
    return Order(count=order.count + 1)


@task
def total(self, numbers):
    return sum(numbers)


@task
def double(self, number):
    return 2 * number


@task(bind=False)
def errback(request, exc, traceback):
    record(what="errback", id=request.id, error=exc)


@task
def pages(self, page):
    if page < 2:
        self.apply_async([page + 1], headers=self.request.headers)


@task
def again_as_itself(self, page):
    if page < 1:
        self.signature_from_request(args=[page + 1]).apply_async()


@task
def inline(self):
    return [double(1), double.apply([2], headers={"case": "calls-inline"}).result]


WORKFLOWS = {
    "task": lambda: echo.s("child"),
    "chain": lambda: chain(double.s(1), double.s(), echo.si("immutable")),
    "group": lambda: group(double.s(1), double.s(2)),
    "chord": lambda: chord([double.s(1), double.s(2)], total.s()),
    "chunks": lambda: double.chunks([(1,), (2,), (3,)], 2),
    "failure": lambda: fail.s(),
    "broken-chain": lambda: chain(fail.s(), double.s()).on_error(errback.s()),
}


@task
def start(self, workflow):
    WORKFLOWS[workflow]().apply_async()


@task
def replace(self, workflow):
    return self.replace(WORKFLOWS[workflow]())


# Entries

CASES = {}
IS_RABBITMQ = app.conf.broker_url.startswith("amqp")
NOW = datetime.fromisoformat(os.environ["NOW"]).astimezone(app.timezone)
app.conf.beat_schedule = {}


def case(name, task, *args, kwargs=None, ends=1, job="succeeded", schedule=3600, **options):
    """`ends` counts the runs that it leads to, and `job` is how its record should end."""
    options["headers"] = {"case": name, **options.get("headers", {})}
    if isinstance(task, str):
        entry = {"task": task, "schedule": schedule, "args": args, "kwargs": kwargs or {}, "options": options}
        app.conf.beat_schedule[name] = entry
    else:
        app.add_periodic_task(schedule, task, name=name, **options)
    app.conf.beat_schedule[name]["last_run_at"] = NOW - timedelta(seconds=3700)
    CASES[name] = {"ends": ends, "job": job}


# Tasks
case("result", "echo", 1, "é", [None], kwargs={"price": Decimal("1.10"), "key": uuid.UUID(int=1)})
case("failure", "fail", job="failed")
case("throws", "expected", job="failed")
case("retry", "retry", ends=2)
case("retry-countdown", "retry", kwargs={"countdown": 0.3}, ends=2)
case("retry-new-arguments", "retry", kwargs={"kwargs": {"page": 1}}, ends=2)
case("retry-without-raising", "retry", kwargs={"throw": False}, ends=2)
case("retry-in-another-queue", "retry", kwargs={"queue": own("other")}, ends=2)
case("retry-at-a-time", "retry", kwargs={"countdown": None, "eta": datetime(2020, 1, 1, tzinfo=UTC)}, ends=2)
case("retry-exhausted", "exhausted", ends=2, job="failed")
case("autoretry", "autoretry", ends=2)
case("autoretry-backoff", "backoff", ends=2, job="failed")
case("dont-autoretry", "excepted", job="failed")
case("annotations", "annotated", ends=2, job="failed")
case("handlers", "handled", ends=2)
case("handlers-of-failure", "handled_failure", job="failed")
case("before-start-raises", "refusing", job="failed")
case("own-call", "wrapping")
case("own-apply-async", "tenanted")
if os.environ.get("START_METHOD") != "spawn":  # Stock Celery's spawned processes do not know such a task.
    case("class-based", "class_based")
case("custom-state", "progress")
case("ignore-result", "no_result")
case("store-errors", "only_errors", job="failed")
case("unserializable-result", "unserializable", job="failed")
case("pydantic", "validated", {"count": 1})
case("ignore", "ignoring")
case("reject", "rejecting", False, job="failed")
case("reject-and-requeue", "rejecting", True, ends=2)
case("acks-late", "late")
case("acks-late-failure", "late_failure", job="failed")
case("acks-late-retry", "late_retry", kwargs={"kwargs": {"page": 1}}, ends=2)
case("rate-limit", "limited")
case("soft-limit", "slow", False, job="failed")
case("soft-limit-caught", "slow", True)
case("sends-itself", "pages", 0, ends=3)
case("sends-itself-under-its-id", "again_as_itself", 0, ends=2)
case("calls-inline", "inline", ends=2)
if os.environ["KILLS"]:  # A pool takes seconds to miss a process.
    case("hard-limit", "stuck", job="failed")
    case("process-dies", "dying", job=None)
    case("reject-on-worker-lost", "dying_late", ends=2)

# Calling
case("link", "double", 1, link=[double.s(), echo.si("immutable")], ends=3)
case("link-error", "fail", link=echo.s(), link_error=errback.s(), job="failed")
case("link-error-as-task", "fail", link_error=echo.si("alarm"), ends=2, job="failed")
case("link-after-retry", "retry", link=echo.s(), ends=3)
case("countdown", "echo", countdown=0.3)
case("eta", "echo", eta=NOW)
case("expires-later", "echo", expires=3600)
case("expires-on-a-date", "echo", expires=NOW + timedelta(days=1))
if not IS_RABBITMQ:  # It may drop the message itself, or deliver it in time.
    case("expired", "echo", countdown=0.5, expires=0.1, job="expired")
case("pickle", "echo", (1, 2), serializer="pickle")
case("yaml", "echo", {"a": 1}, serializer="yaml")
case("compression", "echo", "x" * 100, compression="zlib")
case("headers", "retry", headers={"tenant": "bob"}, ends=2)
case("shadow", "echo", shadow="another name")
case("limits", "echo", time_limit=90, soft_time_limit=80)
case("ignore-result-option", "echo", ignore_result=True)
case("publish-options", "echo", retry=True, retry_policy={"max_retries": 1}, delivery_mode=1)

# Canvas
case("signature", echo.s(1, flag=True).set(queue=own("other")))
case("signature-with-link", double.s(1).set(link=double.s()), ends=2)
case("stamps", echo.s().set(stamped_headers=["batch"], batch="b1"))
case("chain-option", "double", 1, chain=[echo.s(), double.s()], ends=3)
case("map", double.map([1, 2]))
case("starmap", double.starmap([(1,), (2,)]))
for workflow, runs in {"task": 1, "chain": 3, "group": 2, "chord": 3, "chunks": 2, "broken-chain": 1}.items():
    case(f"starts-{workflow}", "start", workflow, ends=1 + runs)
for workflow, runs in {"task": 1, "chain": 3, "group": 3, "chord": 3, "failure": 1}.items():
    case(f"replaced-by-{workflow}", "replace", workflow, ends=1 + runs, job=None)

# Routing
case("route-by-name", "by_name")
case("route-by-glob", "glob.one")
case("route-by-pattern", "pattern1")
case("router", "echo", "route me")
case("task-attributes", "tuned")
case("queue-and-priority", "echo", queue=own("other"), priority=5)
case("topic", "echo", queue=own("feeds"), routing_key="feed.rss")
if IS_RABBITMQ:
    case("broadcast", "echo", queue=own("everyone"))

# Periodic tasks
HALF_AN_HOUR_AGO = NOW - timedelta(minutes=30)
case("timedelta", "echo", schedule=timedelta(hours=1))
case("crontab", "echo", schedule=crontab(HALF_AN_HOUR_AGO.minute, HALF_AN_HOUR_AGO.hour))
case("lazy-arguments", "echo", BeatLazyFunc(pow, 2, 3), kwargs={"size": BeatLazyFunc(len, "abc")})
