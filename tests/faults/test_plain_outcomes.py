"""A plain task that is killed, or loses its worker, runs as often as it would under stock beat."""

import celery
import pytest

from tests.faults.shop import deploy, held, outcome, release, repairs, run_task, trail, watch_for
from tests.harness import wait_until
from tests.harness.packages import python_path

SOURCE = """
def add(name, body, **options):
    task = app.task(body, name=name, bind=True, shared=False, **options)
    rt.allow(task)

def die_at_first(self):
    note("run", current_job())
    if current_job().attempt < 5:
        die()

def hang_at_first(self):
    note("run", current_job())
    time.sleep(60 * (current_job().attempt == 1))

def pages(self, page=0, countdown=0):
    note("run", current_job(), page=page)
    if not page:
        raise self.retry(kwargs={"page": 1}, countdown=countdown)

def block(self):
    note("hold", current_job())
    while not Path(current_job().id).exists():  # It never yields to the hub.
        ctypes.CDLL(None).usleep(50_000)

add("dies", die_at_first)
add("dies_late", die_at_first, acks_late=True)
add("requeued", die_at_first, acks_late=True, reject_on_worker_lost=True)
add("retried", die_at_first, acks_late=True, retry_on_worker_lost=True, default_retry_delay=0, max_retries=9)
add("hangs", hang_at_first, acks_late=True, time_limit=0.5)
add("hangs_requeued", hang_at_first, acks_late=True, time_limit=0.5, acks_on_failure_or_timeout=False)
add("pages", pages, acks_late=True)
add("block", block, acks_late=True)
"""
slow = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(module_project):
    deploy(module_project, SOURCE, worker_lost_wait=0.1)
    module_project.start()
    return module_project


@pytest.mark.parametrize(
    ("task", "state", "runs"),
    [
        ("hangs", "failed", 1),
        pytest.param("hangs_requeued", "succeeded", 2, marks=slow),
        pytest.param("dies", "lost", 1, marks=slow),
        pytest.param("dies_late", "lost", 1, marks=slow),
        pytest.param("requeued", "succeeded", 5, marks=slow),
        pytest.param("retried", "succeeded", 5, marks=slow),
    ],
)
def test_celery_decides_whether_a_killed_task_runs_again(shop, task, state, runs):
    if task == "retried" and celery.VERSION < (5, 7):
        pytest.skip("retry_on_worker_lost came with Celery 5.7")
    job = run_task(shop, task, task)

    assert shop.rt.jobs.wait(job, 90).state == state
    assert len(trail(shop, job)) == runs
    assert repairs(shop) == {}


@slow
def test_a_killed_workers_task_waits_for_a_worker_with_the_library(project, redis_server):
    deploy(project)
    _, worker = project.start()
    job = run_task(project, "late", "late", args=[True])
    held(project, job)
    release(project, job, attempt=2)

    worker.kill()
    watch_for(project, 3)
    assert (project.rt.jobs.get(job).state, redis_server.client.llen("celery")) == ("queued", 0)
    worker.start()

    assert outcome(project, job) == ("succeeded", 2)


@slow
def test_a_retry_outlives_its_worker_and_comes_when_the_broker_returns_it(project):
    deploy(project, SOURCE, broker_transport_options={"visibility_timeout": 12})
    _, worker = project.start()
    job = run_task(project, "pages", "pages", kwargs={"countdown": 8})
    wait_until(lambda: worker.logs().count(f"[{job}] received") == 2)
    # The retry can arrive before the attempt that sent it has ended.
    wait_until(lambda: project.rt.jobs.get(job).state == "queued")

    worker.restart()
    watch_for(project, 7)
    assert [row["page"] for row in project.records(id=job)] == [0]
    worker.restart()  # kombu looks for overdue messages as a worker starts, and then seldom.

    wait_until(lambda: project.rt.jobs.get(job).state == "succeeded", 150)
    assert [row["page"] for row in project.records(id=job)] == [0, 1]


@slow
def test_a_worker_without_the_library_runs_a_slot_once(project):
    deploy(project)
    _, worker = project.start()
    wait_until(project.rt.store.roster.workers)
    worker.terminate()
    (project.folder / "old.py").write_text(
        f"from celery import Celery\napp = Celery(broker={project.broker_url!r})\n"
        "@app.task(name='late', acks_late=True)\ndef late(): ...\n"
    )
    old = project.launch(project.worker_class("old", project.folder))

    job = run_task(project, "late", "late")

    assert outcome(project, job) == ("lost", 0)
    watch_for(project, 2)
    assert old.logs().count(f"[{job}] received") == 1


@slow
def test_messages_that_a_worker_puts_back_hide_no_waiting_job(project, redis_server):
    deploy(project, "@app.task(name='nap', shared=False)\ndef nap(): time.sleep(0.02)")
    _, leaving = project.start(concurrency=1)
    for _ in range(3000):
        project.app.send_task("nap", countdown=3600)
    wait_until(lambda: redis_server.client.llen("celery") == 0, 90)
    project.worker(concurrency=1)
    for _ in range(900):
        project.app.send_task("nap")
    job = run_task(project, "plain", "plain")
    watch_for(project, 1)

    leaving.terminate(90)

    assert project.rt.jobs.wait(job, 120).state == "succeeded"
    assert repairs(project) == {}


@slow
def test_a_blocking_call_under_eventlet_keeps_its_lease(project):
    deploy(project, SOURCE, routines_lease=3)
    _, worker = project.start(pool="eventlet")
    job = run_task(project, "block", "block")
    held(project, job)
    watch_for(project, 3)
    release(project, job)

    assert outcome(project, job) == ("succeeded", 1)
    assert repairs(project) == {}
    assert worker.terminate() == 0


@slow
def test_leases_are_renewed_though_the_workers_report_fails(project):
    deploy(project, "from routines.worker import heartbeat\nheartbeat.socket = None")
    _, worker = project.start()
    job = run_task(project, "late", "late", args=[True])
    held(project, job)
    watch_for(project, 2)
    release(project, job)

    assert outcome(project, job) == ("succeeded", 1)
    assert worker.logs().count("The worker cannot report on itself") == 1


SLOW_SHUTDOWN = """
from celery.signals import worker_shutdown
worker_shutdown.connect(lambda **_: time.sleep(1), weak=False)  # Heartbeats go on, with no pool.
"""


@slow
def test_a_worker_reports_on_itself_after_its_pool_has_stopped(project):
    deploy(project, SLOW_SHUTDOWN)
    worker = project.worker()

    assert worker.terminate() == 0
    assert "cannot report" not in worker.logs()


SENTRY = """
import sentry_sdk

class Nowhere(sentry_sdk.Transport):
    def capture_envelope(self, envelope): ...
    def capture_event(self, event): ...

sentry_sdk.init("http://key@127.0.0.1/1", transport=Nowhere, traces_sample_rate=1.0)
"""
DDTRACE = """
import ddtrace

ddtrace.patch(celery=True)
"""
SCHEDULE = """
@rt.system("digest", every=0.5, max_runs=1)
def digest(job):
    note("digest", job)

@rt.on_boot
def declare():
    rt.register("pages", "pages", every=0.5, max_runs=1)
    rt.register("retried", "retried", every=0.5, max_runs=1)
"""


@slow
@pytest.mark.parametrize("package", ["sentry-sdk==1.45.1", "sentry-sdk==2.30.0", "ddtrace"])
def test_each_job_runs_once_where_a_tracer_nests_headers(project, package):
    setup = DDTRACE if package == "ddtrace" else SENTRY
    source = f"{SOURCE}{SCHEDULE}\nif os.environ.get('SETUP'): exec({setup!r})"
    # With no agent to take its traces, ddtrace holds up a worker for longer than the short lease.
    deploy(project, source, worker_lost_wait=0.1, routines_lease=10)
    env = {
        "SETUP": 1,
        "PYTHONPATH": python_path(package),
        "DD_CELERY_DISTRIBUTED_TRACING": "true",
        "DD_TRACE_AGENT_URL": f"unix://{project.folder}/no-agent",
        "DD_INSTRUMENTATION_TELEMETRY_ENABLED": "false",
        "DD_REMOTE_CONFIGURATION_ENABLED": "false",
    }
    project.worker(env=env)
    project.beat(env=env)

    for routine, runs in {"system-digest": 1, "pages": 2, "retried": 5}.items():
        job = project.wait_for_records(routine=routine)[0]["id"]
        assert project.rt.jobs.wait(job, 90).state == "succeeded"
        assert len(project.records(routine=routine)) == runs
    assert repairs(project) == {}


ENTRY = """
app.conf.beat_schedule = {{{name!r}: {{"task": "pages", "schedule": {every}, "kwargs": {{"countdown": 6}}}}}}
"""


@slow
@pytest.mark.parametrize("is_retrying", [False, True])
@pytest.mark.parametrize("name", ["old", "renamed"])
def test_a_deploy_that_retimes_or_renames_an_entry_drops_no_run(project, name, is_retrying):
    rt = deploy(project, SOURCE + ENTRY.format(name="old", every=1))
    beat = project.beat()
    job = wait_until(lambda: rt.jobs.list(routine="beat-old", state="queued").items)[0].id
    timing = rt.get("beat-old").timing
    beat.terminate()
    if is_retrying:
        worker = project.worker()
        project.wait_for_records(id=job)
        worker.terminate()

    rt = deploy(project, SOURCE + ENTRY.format(name=name, every=3600))
    project.beat()
    wait_until(lambda: (old := rt.get("beat-old")) is None or old.timing != timing)
    assert (rt.get("beat-old") is None) == (name == "renamed")
    project.worker()

    assert outcome(project, job) == ("succeeded", 2)
    assert [row["page"] for row in project.records(id=job)] == [0, 1]
