"""The form shows what will be stored, and undoes nobody's change unseen. The viewer is in Los Angeles."""

from datetime import datetime

import pytest

from routines import acting_as
from routines.web import create_app
from tests.web.shop import SECRET, TOKEN
from tests.web.tabs import Tab, serving


@pytest.fixture
def register(rt, clock):
    def register(by="Ann", **fields):
        clock.jump(1)
        with acting_as(by):
            rt.register("report", "shop.report", **fields)
        clock.jump(1)

    return register


def press_save(tab):
    tab.wait_for("#save:enabled")
    tab.click("#save")


def save(tab):
    press_save(tab)
    tab.wait_for("#definition")


def test_going_back_brings_no_old_edit_with_it(tab, rt, register):
    register(every="daily", kwargs={"n": 1})
    tab.open("/routines/report/edit")
    tab.read("[name=kwargs]", "focus()")
    tab.type(" ")  # A browser restores only what a person has touched.
    tab.fill(kwargs='{"n": 2}', repeats="cron", cron="0 9 * * *")
    save(tab)
    register(every="weekly", kwargs={"n": 3})
    tab.back()
    tab.wait_for("#english", "every 7 days")
    assert (tab.value("repeats"), tab.read("label:not([hidden]) [name=every]", "value")) == (
        "every",
        "7 days",
    )
    tab.fill(label="mine")
    save(tab)
    routine = rt.get("report")
    assert (routine.label, routine.kwargs, routine.timing) == ("mine", {"n": 3}, {"every": 7 * 86_400})


def test_each_conflict_warns_with_who_changed_which_field(tab, rt, register):
    register(every="daily", kwargs={"token": "first-secret"})
    tab.open("/routines/report/edit")
    register("Bob", every="daily", kwargs={"token": SECRET})
    tab.fill(kwargs='{"token": "my-own-secret"}', label="mine")
    tab.press("Enter")
    tab.wait_for("#conflict:focus", "Bob")
    tab.press("Enter")
    assert "kwargs.token: changed" in tab.read("#theirs")
    assert SECRET not in tab.read("html", "innerHTML")

    register("Cy", every="weekly", kwargs={"token": SECRET})
    press_save(tab)
    tab.wait_for("#conflict:focus", 'Cyevery: "1 day" → "7 days"')
    rt.register_many(  # It leaves no line for each routine.
        {"id": id, "task": "shop.report", "every": "weekly", "queue": "slow"} for id in ("report", "other")
    )
    press_save(tab)
    tab.wait_for("#conflict:focus", "Somebody changed kwargs, queue")
    assert rt.get("report").label is None
    save(tab)
    routine = rt.get("report")
    assert (routine.label, routine.kwargs) == ("mine", {"token": "my-own-secret"})
    assert (routine.timing, routine.options) == ({"every": 7 * 86_400}, {"queue": "slow"})


@pytest.mark.parametrize(
    ("theirs", "mine", "english"),
    [
        ({"cron": "0 9 * * *", "tz": "Asia/Tokyo"}, {"cron": "0 8 * * *"}, "08:00 (Asia/Tokyo)"),
        ({"every": "hourly"}, {"cron": "0 8 * * *"}, "08:00 (UTC)"),
        pytest.param({"every": "hourly"}, {"label": "mine"}, "every hour", marks=pytest.mark.slow),
    ],
)
def test_after_a_conflict_the_form_shows_what_will_be_stored(tab, rt, register, theirs, mine, english):
    register(cron="0 9 * * *", tz="Europe/Berlin")
    tab.open("/routines/report/edit")
    register(**theirs)
    tab.fill(**mine)
    press_save(tab)
    tab.wait_for("#conflict:focus")
    tab.wait_for("#english", english)
    shown = tab.read("#english")
    save(tab)
    assert rt.get("report").schedule == shown


@pytest.mark.slow
def test_a_form_opened_during_an_outage_saves(browser, own_redis, project):
    rt = project.write('rt.allow("shop.report")').rt
    rt.register("report", "shop.report", every="daily")
    with serving(create_app(rt, token=TOKEN)) as site:
        tab = Tab(browser, site)
        tab.open(f"/changes?token={TOKEN}")
        own_redis.kill()
        tab.open("/routines/report/edit")
        tab.wait_for("#problem", "unavailable")
        own_redis.start()
        tab.wait_for("#english", "every day")
        tab.fill(kwargs=f'{{"password": "{SECRET}"}}')
        save(tab)
        assert SECRET not in tab.read("html", "ownerDocument.URL")
        browser.goto("about:blank")
    assert rt.get("report").kwargs == {"password": SECRET}


def test_an_error_goes_once_it_is_mended(tab, register):
    register(cron="0 9 * * *")
    tab.open("/routines/report/edit")
    tab.fill(cron="0 9 * * MOM")
    press_save(tab)
    tab.wait_for("#form-refusal", "cron:")
    tab.fill(cron="0 9 * * MON")
    assert (tab.read("#form-refusal"), tab.read("[aria-invalid]")) == ("", None)


def test_a_one_off_is_edited_on_a_wall_clock_and_says_if_it_runs_at_once(tab, rt, register):
    register(at="2030-07-01T16:00Z")
    tab.open("/routines/report/edit")
    tab.wait_for("[name=tz][data-stored='America/Los_Angeles']")
    assert tab.value("at") == "2030-07-01 09:00"
    tab.fill(at="2029-07-01 09:00", tz="Asia/Tokyo")
    tab.wait_for("#outlook", "runs as soon as you save. Slots in Asia/Tokyo")
    assert "09:00:00" in tab.read("#slots")
    tab.fill(at="2030-12-01 10:00", tz="America/Los_Angeles")
    save(tab)
    assert rt.get("report").next_run == datetime.fromisoformat("2030-12-01T18:00Z")
