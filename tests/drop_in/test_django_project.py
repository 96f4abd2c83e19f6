"""A Django project that adds `Routines(app)`, and whose tasks use much of what Celery offers."""

from functools import partial

import pytest

from tests.harness import Project, RedisServer, wait_until

CELERY = """
import os
from celery import Celery, signature
from routines import Routines

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "site_settings")
app = Celery("mysite")
rt = Routines(app)
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()

@app.on_after_configure.connect
def add_early(sender, **_):
    sender.add_periodic_task(0.5, signature("workers.tasks.note", ["configured"]), name="configured")
"""
SETTINGS = """
from beat_schedule import SCHEDULE

INSTALLED_APPS = ["workers"]
TIME_ZONE = "Europe/Paris"
CELERY_BROKER_URL = CELERY_RESULT_BACKEND = {url!r}
CELERY_BEAT_SCHEDULE = SCHEDULE
CELERY_BEAT_SCHEDULER = "django_celery_beat.schedulers:DatabaseScheduler"
CELERY_ROUTINES_NAMESPACE = "mysite"
"""
SCHEDULE = """
NAMES = ["audited", "static", "flaky", "failing", "renamed", "parent", "replaced"]
SCHEDULE = {name: {"task": f"workers.tasks.{name}", "schedule": 0.5, "max_runs": 1} for name in NAMES}
"""
TASKS = """
import json, os, time, uuid
import redbeat  # Left over, with its handler of beat_init.
from celery import Task, current_app, shared_task
from routines import current_job

def record(what, **fields):
    job = current_job()
    with open({records!r}, "a") as file:
        file.write(json.dumps(dict(fields, what=what, routine=job and job.routine)) + "\\n")

class Audited(Task):
    def before_start(self, task_id, args, kwargs):
        super().before_start(task_id, args, kwargs)
        record("before", id=task_id)

class Renamed(Task):
    def apply_async(self, args=None, kwargs=None, task_id=None, **options):
        return super().apply_async(args, kwargs, task_id=f"own-{{uuid.uuid4()}}", **options)

@shared_task
def note(what):
    record(what)

@shared_task(base=Audited)
def audited():
    return 42

@shared_task(before_start=staticmethod(lambda task_id, args, kwargs: record("static")))
def static():
    pass

@shared_task(bind=True)
def flaky(self):
    record("flaky", attempt=current_job().attempt)
    if self.request.retries < 2:
        raise self.retry(countdown=0)
    return "at last"

@shared_task(autoretry_for=[KeyError], max_retries=1, default_retry_delay=0)
def failing():
    raise KeyError("no")

@shared_task(base=Renamed, bind=True)
def renamed(self):
    record("renamed", id=self.request.id, job=current_job().id)
    while not os.path.exists("release"):
        time.sleep(0.05)

@shared_task(bind=True)
def parent(self):
    note.apply_async(["child"], headers=self.request.headers)

@shared_task(bind=True)
def replaced(self):
    return self.replace(note.s("replacement"))

current_app.add_periodic_task(0.5, note.s("discovered"), name="discovered")
"""


def django_project(folder, url):
    project = Project(folder, url, module_name="mysite").write(CELERY, prelude=False)
    (folder / "workers").mkdir()
    (folder / "workers/__init__.py").touch()
    (folder / "workers/tasks.py").write_text(TASKS.format(records=str(project.records_path)))
    (folder / "site_settings.py").write_text(SETTINGS.format(url=url))
    (folder / "beat_schedule.py").write_text(SCHEDULE)
    return project


def observer(project):
    """The same store and results, seen from an app that needs no Django."""
    from celery import Celery

    from routines import Routines

    app = Celery(broker=project.broker_url, backend=project.broker_url, set_as_current=False)
    app.conf.routines_namespace = "mysite"
    return Routines(app)


def ended_job(project, name):
    jobs = observer(project).jobs
    return jobs.wait(wait_until(lambda: jobs.list(routine=f"beat-{name}").items)[0].id)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with RedisServer(folder) as server, django_project(folder, server.url) as project:
        project.worker("-B")
        yield project


@pytest.mark.parametrize("name", ["configured", "discovered"])
def test_entries_that_code_adds_run(site, name):
    assert site.wait_for_records(2, what=name)[0]["routine"] == f"beat-{name}"
    assert "Signal handler" not in site.processes[0].logs()


def test_a_base_class_keeps_its_before_start_and_the_result_is_stored(site):
    job = ended_job(site, "audited")

    assert job.state == "succeeded"
    assert site.records(what="before") == [{"what": "before", "id": job.id, "routine": "beat-audited"}]
    assert observer(site).app.backend.get_result(job.id) == 42


def test_before_start_may_be_a_static_method(site):
    assert ended_job(site, "static").state == "succeeded"
    assert len(site.records(what="static")) == 1


def test_retries_are_attempts_of_one_job(site):
    flaky, failing = ended_job(site, "flaky"), ended_job(site, "failing")

    assert (flaky.state, [row["attempt"] for row in site.records(what="flaky")]) == ("succeeded", [1, 2, 3])
    assert observer(site).app.backend.get_result(flaky.id) == "at last"
    assert (failing.state, failing.attempts, failing.error) == ("failed", 2, "KeyError: 'no'")


def test_a_task_that_chooses_its_own_id_still_runs_as_its_job(site):
    (run,) = site.wait_for_records(what="renamed")
    lease = partial(observer(site).store.link.call, "ZSCORE", "jobs:running", run["job"])
    first = float(lease())
    wait_until(lambda: float(lease()) > first)
    (site.folder / "release").touch()

    assert (ended_job(site, "renamed").state, run["id"].startswith("own-")) == ("succeeded", True)


@pytest.mark.parametrize(("name", "started"), [("parent", "child"), ("replaced", "replacement")])
def test_a_task_that_a_job_starts_runs_as_no_job(site, name, started):
    assert ended_job(site, name).state == "succeeded"
    assert site.wait_for_records(what=started) == [{"what": started, "routine": None}]


def test_the_flag_selects_the_scheduler_for_an_app_without_routines(project):
    source = f"""
    from celery import Celery
    app = Celery(broker={project.broker_url!r})
    app.conf.beat_schedule = {{"often": {{"task": "shop.report", "schedule": 0.2}}}}
    """
    project.write(source, prelude=False).beat("-S", "routines")

    assert wait_until(lambda: project.write().rt.jobs.list(routine="beat-often", state="queued").items)
