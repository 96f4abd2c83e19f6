"""The manual's examples run, its links lead somewhere, and it names every setting."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from routines.model.settings import SETTINGS
from tests.harness import clean_environment, wait_until

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")]}
OWN_APP = ("README.md", "quick-start.md")
# These pages have an app and its tests, each in a block that begins with its file's name.
WITH_TESTS = ["testing.md", *sorted(path.name for path in ROOT.glob("docs/recipes/*.md"))]
# What a page takes for granted, beyond `app` and `rt`.
GIVEN = {
    "cron.md": 'rt.allow("shop.report")',
    "web.md": "import fastapi\nsite = fastapi.FastAPI()\napp.conf.routines_web_token = 'a' * 32",
    "django.md": """
import django.conf
from django.urls import include, path
INSTALLED_APPS, urlpatterns = ["django.contrib.auth", "django.contrib.contenttypes"], []
django.conf.settings.configure(INSTALLED_APPS=INSTALLED_APPS)
django.setup()
""",
    "from-redbeat.md": "app = Celery('old', broker=app.conf.broker_url)",
    "from-stock-beat.md": "app = Celery('old', broker=app.conf.broker_url)",
    "from-django-celery-beat.md": "import django.conf\ndjango.conf.settings.configure()",
}


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", sorted(p for p in PAGES if examples(p) and p not in (*OWN_APP, *WITH_TESTS)))
def test_a_pages_examples_run_in_order(page, project):
    project.write("\n".join([GIVEN.get(page, ""), *examples(page)]))
    for number, text in enumerate(examples(page, "toml")):
        (project.folder / f"{number}.toml").write_text(text)

    command = ["flows", "apply", "0.toml"] if examples(page, "toml") else ["flows", "list"]
    done = project.cli(*command, env={"ROUTINES_URL": project.broker_url})

    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize("page", OWN_APP)
def test_the_first_example_runs_on_a_beat_and_a_worker(page, project):
    source = examples(page)[0].replace("redis://localhost", project.broker_url)
    rt = project.write(re.sub(r'every="\w+"', "every=0.5", source), prelude=False).rt
    project.start()

    def routines_that_succeeded():
        return {job.routine.partition("-")[0] for job in rt.jobs.list(state="succeeded") if job.agent}

    wait_until(lambda: routines_that_succeeded() == {"flow", "system"})
    assert rt.jobs.list(state="failed").total == 0


def test_the_pages_own_tests_pass_in_a_new_project(tmp_path):
    tests = 0
    for page in WITH_TESTS:
        app, test = examples(page)
        tests += test.count("\ndef test_")
        for code in (app, test):
            name = code.partition("\n")[0].removeprefix("# ")
            (tmp_path / name).write_text(code.replace("redis://localhost", "nowhere://"))

    command = [sys.executable, "-m", "pytest", "-q", "-p", "routines"]
    env = clean_environment({"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1})
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=120)

    assert f"\n{tests} passed" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
def test_the_flask_pages_jobs_hooks_and_sources_have_their_context(project):
    source = "\n".join(examples("flask.md")).replace("redis://localhost", project.broker_url)
    rt = project.write(source, prelude=False).rt
    assert rt.reconcile().counts["invalid"] == 0

    project.beat()
    wait_until(lambda: rt.agents.get("bob"))  # By the boot hook, as no worker can sync yet.
    project.worker(pool="solo")

    assert rt.jobs.wait(rt.run("system-digest")).state == "succeeded"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text()):
        path = PAGES[page].parent / target if target else PAGES[page]
        if not path.exists() or (anchor and anchor not in anchors(path)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_no_two_pages_share_a_name():
    assert len(PAGES) == len([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def test_every_setting_is_documented():
    text = PAGES["settings.md"].read_text()
    assert [name for name in SETTINGS if f"`{name}`" not in text] == []


def test_the_readme_lists_every_page():
    text = PAGES["README.md"].read_text()
    pages = [path.relative_to(ROOT) for path in ROOT.glob("docs/**/*.md")]
    assert [page for page in pages if f"({page})" not in text] == []
