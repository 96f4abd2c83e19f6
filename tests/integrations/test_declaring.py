"""Declarations in task modules and reusable apps, in processes that are neither worker nor beat."""

import subprocess
import sys
import textwrap

import pytest

from tests.harness import clean_environment

TASKS = """
from routines import shared

shared.step("note")(lambda job, items: None)
shared.system("digest", every="daily")(lambda job: None)
shared.backlog("warm")(lambda job, item: None)
shared.allow("reusable.report")
"""
USE_ALL = """
assert rt.flows.save("news", steps=["note"]) == "created"
assert rt.register("report", "reusable.report", every="daily") == "created"
assert rt.backlogs.push("warm", [1]) == 1
assert rt.jobs.get(rt.run("system-digest")).routine == "system-digest"
"""


def run(project, *parts, tasks=TASKS, env=None):
    """Run a script beside a package `reusable`. A new process, as what is shared lasts as long as one."""
    (project.folder / "reusable").mkdir()
    (project.folder / "reusable/__init__.py").touch()
    (project.folder / "reusable/tasks.py").write_text(tasks)
    script = "\n".join(map(textwrap.dedent, parts))
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=project.folder, env=clean_environment(env), capture_output=True
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")


def test_shared_declarations_reach_apps_made_before_and_after_them(project):
    start = """
    from shop import *
    import reusable.tasks

    later = Routines(Celery(broker=app.conf.broker_url))
    assert later.flows.save("other", steps=["note"]) == "created"
    for declare in (rt.step, shared.step):
        try:
            declare("note")(lambda job, items: None)
        except InvalidInput as error:
            assert "declared twice" in str(error)
        else:
            raise AssertionError("the name was taken")
    """
    run(project, start, USE_ALL)


def test_the_api_imports_task_modules_and_tries_again_after_an_error(project):
    project.write(imports=["reusable.tasks"])
    start = """
    from shop import *

    try:
        rt.flows.save("news", steps=["note"])
    except KeyError:
        os.environ["SECRET"] = "set"
    """
    run(project, start, USE_ALL, tasks=f"import os; os.environ['SECRET']{TASKS}")


def test_under_django_it_waits_for_the_models_and_does_not_set_django_up_again(project):
    project.write("app.autodiscover_tasks()")
    (project.folder / "settings.py").write_text("INSTALLED_APPS = ['reusable']")
    start = """
    import django
    from django.urls import get_script_prefix, set_script_prefix
    from shop import *

    assert rt.backlogs.list() == []
    for call in (
        lambda: rt.flows.save("news", steps=["note"]),
        lambda: rt.register("report", "reusable.report", every="daily"),
        lambda: rt.register("report", "celery.backend_cleanup", every="daily", limits=["vendor"]),
        lambda: rt.backlogs.push("warm", [1]),
        lambda: rt.sync("tenants"),
    ):
        try:
            call()
        except RoutinesError as error:
            assert "after django.setup()" in str(error), error
        else:
            raise AssertionError("the name was known")
    django.setup()
    set_script_prefix("/mounted/")
    """
    end = "assert get_script_prefix() == '/mounted/'"
    run(project, start, USE_ALL, end, env={"DJANGO_SETTINGS_MODULE": "settings"})


def test_a_task_module_that_fails_halfway_gives_its_own_error_each_time(project):
    project.write(imports=["reusable.tasks"])
    script = """
    from shop import *

    for _ in range(3):
        try:
            rt.flows.save("news", steps=["note"])
        except ModuleNotFoundError as error:
            assert error.name == "not_installed"
        else:
            raise AssertionError("the module was imported")
    """
    run(project, script, tasks=f"{TASKS}import not_installed")


@pytest.mark.parametrize("first_line", ["", "shop.rt.backlogs.list()"])
def test_a_thread_waits_for_the_task_modules_that_another_is_importing(project, first_line):
    project.write("app.autodiscover_tasks(['reusable'])")
    # The second thread can end before the import does only by failing.
    tasks = f"import shop, __main__\n{first_line}\n__main__.second.start(); __main__.second.join(0.3){TASKS}"
    script = """
    from threading import Thread
    from shop import *

    second = Thread(target=lambda: rt.flows.save("second", steps=["note"]))
    rt.flows.save("first", steps=["note"])
    second.join()
    assert [flow.id for flow in rt.flows.list()] == ["first", "second"]
    """
    run(project, script, tasks=tasks)
