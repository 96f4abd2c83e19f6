"""`routines.django` in the example: the dashboard behind its login, the command and the system checks."""

import json
import re
import sys

import httpx
import pytest

from tests.harness import NEVER, Process, free_port
from tests.harness.packages import python_path
from tests.saas.site import READ_TOKEN

USERS = """
import json
from django.contrib.auth.models import Permission, User
from django.test import Client

def session(name, may=None, **fields):
    user, client = User.objects.create_user(name, **fields), Client()
    user.user_permissions.set(Permission.objects.filter(codename=f"{may}_dashboard"))
    client.force_login(user)
    return name, client.session.session_key

print(json.dumps(dict([
    session("root", is_staff=True, is_superuser=True),
    session("zoë", "change", is_staff=True),
    session("reader", "view", is_staff=True),
    session("clerk", is_staff=True),
    session("customer", "change"),
])))
"""
TASK = {"task": "tenants.tasks.count_tenants", "at": NEVER}


@pytest.fixture(scope="module")
def sessions(site):
    return json.loads(site.shell(USERS).splitlines()[0])  # Sentry may add that it is still sending.


@pytest.fixture(
    scope="module",
    params=["runserver", *(pytest.param(name, marks=pytest.mark.slow) for name in ("gunicorn", "uvicorn"))],
)
def visit(request, site, sessions):
    """Return a user's client, or a stranger's."""
    server = None if request.param == "runserver" else site.web(request.param).wait_ready()

    def visit(user=None, **headers):
        return httpx.Client(
            base_url=f"{(server or site).url}/routines",
            cookies={"sessionid": sessions[user]} if user else None,
            headers=headers,
            timeout=30,
            trust_env=False,
            verify=False,  # It is plain HTTP, and loading certificates is slow.
        )

    yield visit
    if server:
        server.kill()


def with_csrf(client):
    client.headers.update(client.get("/api/csrf").json())
    return client


def test_a_stranger_is_sent_to_the_login_and_a_program_needs_a_token(visit):
    assert visit().get("/jobs?state=failed").headers["location"] == (
        "/admin/login/?next=/routines/jobs%3Fstate%3Dfailed"
    )
    assert visit().get(f"/?token={READ_TOKEN}").headers["location"].startswith("/admin/login/")
    assert [visit().get(path).status_code for path in ("/api/routines", "/api/csrf", "/metrics")] == [401] * 3
    assert visit().get("/static/main.js").status_code == 200
    assert visit(authorization="Bearer wrong").get("/api/routines").status_code == 401

    program = visit(authorization=f"Bearer {READ_TOKEN}")
    assert "routines_store_up 1" in program.get("/metrics").text
    assert program.post("/api/pause").json() == {"detail": "token: it is read-only"}


@pytest.mark.parametrize(
    ("user", "reading", "changing"),
    [
        ("root", 200, 200),
        ("zoë", 200, 200),
        ("reader", 200, 403),
        ("clerk", 403, 403),
        ("customer", 403, 403),
    ],
)
def test_permissions_open_it_to_staff(visit, user, reading, changing):
    client = with_csrf(visit(user))

    assert [client.get(path).status_code for path in ("/", "/api/agents", "/metrics")] == [reading] * 3
    assert client.post("/api/routines/beat-close-books/resume").status_code == changing
    index = client.get(client.base_url.join("/admin/")).text
    assert ('href="/admin/routines/dashboard/"' in index) == (reading == 200)
    assert ('href="/admin/">Admin</a>' in client.get("/").text) == (reading == 200)


def test_a_change_needs_djangos_csrf_token_and_carries_the_users_name(site, visit):
    client = visit("zoë", **{"sec-fetch-site": "same-origin", "authorization": "Bearer any"})
    assert client.put("/api/routines/by-hand", json=TASK).status_code == 403
    foreign = {"origin": "http://elsewhere.example"}
    assert with_csrf(client).put("/api/routines/by-hand", json=TASK, headers=foreign).status_code == 403
    assert site.rt.get("by-hand") is None

    assert with_csrf(visit("zoë")).put("/api/routines/by-hand", json=TASK).json() == {"outcome": "created"}

    assert next(c.by for c in site.rt.audit() if c.target == "by-hand") == "zoë (dashboard@127.0.0.1)"
    assert client.delete("/api/routines/by-hand").is_success


def test_an_id_may_hold_slashes_and_percent_signs(site, visit):
    client, path = with_csrf(visit("root")), "routines/a%2Fb%2Fc%20%2541%C3%A9"

    assert client.put(f"/api/{path}", json=TASK).is_success
    assert client.post(f"/api/{path}/pause").is_success

    assert site.rt.require("a/b/c %41é").status == "paused"
    assert f"/routines/api/{path}/resume" in client.get(f"/{path}").text
    assert client.delete(f"/api/{path}").is_success
    assert client.get("/no/such/page").status_code == 404


def test_a_body_in_chunks_is_never_taken_for_none(visit):
    client, headers = with_csrf(visit("root")), {"content-type": "application/json"}

    answer = client.post("/api/routines/beat-close-books/run", content=[b'{"agent": "x"}'], headers=headers)

    assert answer.status_code == (422 if answer.headers["server"] == "uvicorn" else 411)


def test_an_export_is_streamed(site, visit):
    job = site.wait_for_job("beat-count-tenants")

    response = visit("reader").get("/api/jobs/export?routine=beat-count-tenants")

    assert job.id in [json.loads(line)["id"] for line in response.text.splitlines()]
    assert "content-length" not in response.headers


def test_a_report_that_is_saved_has_its_new_schedule_at_once(site):
    printed = site.shell(
        """
from datetime import UTC, datetime
from saas import rt
from tenants.models import Report

report = Report.objects.create(tenant_id="ada", start=datetime(2100, 1, 4, tzinfo=UTC))
id = f"custom-report-{report.pk}"
report.start = datetime(2101, 1, 4, tzinfo=UTC)
report.save()
print(rt.get(id).next_run.year)
report.delete()
print(rt.get(id))
"""
    )

    assert printed.split()[:2] == ["2101", "None"]


def test_manage_py_has_the_command(site):
    site.wait_for_job("flow-orders-ada")

    assert "flow-orders-ada" in site.manage("routines", "--settings=saas.settings", "list")


def test_system_checks_name_what_would_not_run_with_redis_down(site):
    (site.folder / "mistaken.py").write_text(
        "from saas.settings import *\nROUTINES_LEASE = 5\nCELERY_BEAT_SCHEDULER = 'tenants.Own'\n"
    )
    source = """
import os
from django.conf import settings
from django.core.checks import run_checks
from django.db import transaction
from django_celery_beat.models import IntervalSchedule, PeriodicTask

def show():
    print(*(f"{found.id}: {found.msg} {found.hint}" for found in run_checks()), sep="\\n")

with transaction.atomic():
    hourly = IntervalSchedule.objects.create(every=1, period="hours")
    for task in ("tenants.tasks.count_tenants", "billing.charge"):
        PeriodicTask.objects.create(name=task, task=task, interval=hourly)
    show()
    transaction.set_rollback(True)
print("---")
for broker in ("memory://", "amqp://127.0.0.1"):
    settings.CELERY_BROKER_URL = broker
    show()
settings.CELERY_ROUTINES_URL = "rediss//:hunter2@127.0.0.1"
show()
settings.CELERY_ROUTINES_NAMESPCE = "shop"
os.environ["CELERY_BEAT_SCHEDULER"] = "django"
show()
"""
    env = {"DJANGO_SETTINGS_MODULE": "mistaken", "SAAS_BROKER_URL": f"redis://127.0.0.1:{free_port()}"}

    first, second = site.manage("shell", "--verbosity=0", "--command", source, env=env).split("---")

    assert sorted(re.findall(r"routines\.\w+(?=:)", first)) == [f"routines.W00{n}" for n in (1, 2, 3)]
    for words in ("beat_scheduler names tenants.Own", "CELERY_ROUTINES_LEASE", "rt.allow('billing.charge')"):
        assert words in first
    assert "E002: CELERY_ROUTINES_NAMESPCE: not a setting; did you mean 'routines_namespace'" in second
    assert second.count("E002: routines_url: is required when the broker is not Redis") == 1
    assert second.count("E002: routines_url: ") == 2
    assert "hunter2" not in second
    assert "variable CELERY_BEAT_SCHEDULER names django" in second


@pytest.mark.slow
def test_djangos_own_commands_find_nothing_amiss_and_ours_keeps_its_help_and_exit_codes(site):
    assert "no issues" in site.manage("check")
    assert "No changes" in site.manage("makemigrations", "--check", "--dry-run")
    assert "tenants.tenant" in site.manage("dumpdata")
    assert "Usage: manage.py routines jobs" in site.manage("routines", "jobs", "--help")
    assert site.manage("routines", "show", "nothing", code=2).startswith("Error: ")
    source = """
from io import StringIO
from django.core.management import call_command
call_command("routines", "agents", "list", "--json", stdout=(out := StringIO()))
print(out.getvalue().upper())
"""
    assert '"ADA"' in site.shell(source)


@pytest.mark.slow
def test_a_beat_that_would_send_the_followed_rows_a_second_time_refuses_to_start(site):
    (site.folder / "own.py").write_text(
        "from django_celery_beat.schedulers import DatabaseScheduler\n"
        "class Own(DatabaseScheduler):\n    def setup_schedule(self): ...\n"
    )

    beat = site.beat("-S", "own:Own")

    assert beat.wait() == 2
    assert "Set routines_django_celery_beat = False" in beat.logs()


@pytest.mark.slow
def test_the_oldest_django_serves_the_dashboard(project):
    project.write(
        """
import django.conf, django.core.management, django.test, django.urls

apps = [f"django.contrib.{name}" for name in ("auth", "contenttypes", "sessions")]
middleware = ["sessions.middleware.SessionMiddleware", "auth.middleware.AuthenticationMiddleware"]
django.conf.settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["testserver"],
    ROOT_URLCONF=__name__,
    LOGIN_URL="/sso/",
    INSTALLED_APPS=[*apps, "routines.django"],
    MIDDLEWARE=[f"django.contrib.{name}" for name in middleware],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
django.setup()
urlpatterns = [django.urls.path("ops/", django.urls.include("routines.django.urls"))]
django.core.management.call_command("migrate")
client = django.test.Client(enforce_csrf_checks=True)
login = client.get("/ops/").url
client.force_login(django.contrib.auth.get_user_model().objects.create_superuser("root"))
token = client.get("/ops/api/csrf").json()
pause = {"path": "/ops/api/pause", "content_type": "application/json"}
answers = [client.get("/ops/"), client.post(**pause), client.post(**pause, headers=token)]
record(version=django.VERSION[:2], login=login, statuses=[answer.status_code for answer in answers])
"""
    )
    env = {"PYTHONPATH": python_path("django==4.2.*")}

    assert project.launch(Process([sys.executable, project.path], project.folder, env=env)).wait(90) == 0

    assert project.records() == [
        {"version": [4, 2], "login": "/sso/?next=/ops/", "statuses": [200, 403, 200]}
    ]
