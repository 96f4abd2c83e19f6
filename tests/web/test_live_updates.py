"""Typing, pointing and focus across live updates, in each browser. The test clock makes the changes."""

import pytest

HOVERED, FOCUSED = "main :is(a, button, summary):hover", "main :focus"


@pytest.fixture
def busy_shop(rt, clock):
    """A function that moves every list on, and pauses or resumes everything, which shifts every page."""
    rt.agents.save_many(["ada", "bob"])
    rt.register_many(
        {"id": f"r{n:02}", "task": "shop.report", "every": 600, "agent": "ada"} for n in range(28)
    )
    rt.flows.save("news", every=100, steps=["fail"])
    rt.backlogs.push("warm", ["a", "b"])
    clock.advance(100)

    def move_on():
        was_paused = rt.resume_all()
        rt.agents.save(f"a{10**6 - len(rt.audit())}")
        rt.backlogs.retry("warm", limit=1)
        clock.advance(100)
        if not was_paused:
            rt.pause_all()

    return move_on


@pytest.mark.slow
def test_every_page_stays_still_under_the_pointer_the_focus_and_the_caret(tab, rt, busy_shop):
    job = rt.jobs.list(routine="flow-news")[0].id
    for path, control, box in [
        ("/", "#next-up [data-row]", None),
        ("/routines", "#next", "#search"),
        ("/routines/flow-news", "#history [data-row]", "#moment"),
        ("/jobs", "#list [data-row]", "#search"),
        (f"/jobs/{job}", "#actions button", None),
        ("/agents", "#list [data-row]", "#search"),
        ("/agents/ada", "#owned [data-row]", None),
        ("/backlogs", "#list [data-row]", None),
        ("/backlogs/warm", "#dead tr button", None),
        ("/workers", None, "#viewer"),
        ("/changes", "#list [data-row]", None),
    ]:
        tab.open(path)
        if control:
            tab.hover(control)
            before = tab.control(HOVERED)
            busy_shop()
            tab.update()
            assert tab.control(HOVERED) == pytest.approx(list(before), abs=1), path
            assert (tab.read("#everything .notice") is None) == (rt.global_pause() is None), path

            tab.leave()
            tab.read(control, "focus()")
            before = tab.control(FOCUSED)
            busy_shop()
            tab.update()
            assert tab.control(FOCUSED)[:3] == before[:3], path
        if box:
            tab.read(box, "focus()")
            tab.type("1")
            busy_shop()
            tab.update()
            tab.type("2")
            assert tab.read(":focus", "id") == box[1:], path
            # A date that is typed in part has no value yet.
            assert tab.read(box, "validity.badInput") or tab.read(box, "value") == "12", path


def test_health_goes_on_while_a_row_is_held_or_a_word_is_selected(tab, rt, clock):
    rt.flows.save("news", every=60, steps=["fail"])
    clock.advance(60)
    tab.open("/")
    tab.hover("#failures li")
    tab.read("#verdict", "ownerDocument.getSelection().selectAllChildren(document.querySelector('#verdict'))")
    failures = tab.read("#failures ul", "children.length")
    clock.advance("5m")
    tab.update()
    assert "flow-news" in tab.read("#health")
    assert (tab.read("#failures ul", "children.length"), tab.read("#live span")) == (failures, "Partly held")
    tab.leave()
    tab.update()
    assert (tab.read("#failures ul", "children.length"), tab.read("#live span")) == (5, "Live")


def test_cancel_does_not_turn_into_retry(tab, rt):
    rt.flows.save("news", steps=["fetch"])
    for aim, stop in [
        (tab.hover, tab.leave),
        (lambda s: tab.read(s, "focus()"), lambda: tab.read(FOCUSED, "blur()")),
    ]:
        job = rt.flows.run("news")
        tab.open(f"/jobs/{job}")
        aim("#actions button")
        rt.jobs.cancel(job)
        tab.update()
        assert (tab.read("h1 .badge"), tab.read("#actions button")[:6]) == ("cancelled", "Cancel")
        stop()
        tab.update()
        assert "Cancel" not in tab.read("#actions")


def test_dead_items_are_read_retried_and_discarded_one_at_a_time(tab, rt, clock):
    rt.backlogs.push("warm", list("abcde"))
    clock.advance("10m")
    retry, discard = (f"#dead tr [data-post$={verb}]" for verb in ("retry", "discard"))
    tab.open("/backlogs/warm")
    tab.click("#dead summary")
    tab.leave()
    tab.update()
    assert tab.read("#dead [open] .error") == "ValueError: cold"
    tab.click("#dead summary")

    tab.click_at(point := tab.hover(retry))
    tab.click_at(point)
    tab.wait_for("#dead header", "Retry all 4")
    assert rt.backlogs.get("warm").dead == 4

    tab.wait_for("body:not([data-busy])")
    tab.read(discard, "focus()")
    tab.press("Enter")
    tab.wait_for("#ask[open] #confirm:enabled")
    tab.read("#confirm", "focus()")
    tab.press("Enter")
    tab.wait_for("#dead header", "Retry all 3")
    tab.wait_for("body:not([data-busy]) #dead tr :focus")

    tab.hover(retry)
    rt.backlogs.discard("warm", limit=1)
    tab.update()
    tab.read(retry, "click()")
    tab.wait_for("#toast", "Nothing was done")


def test_a_refusal_keeps_what_was_typed(tab, rt):
    tab.open("/jobs")
    tab.read("#search", "focus()")
    tab.type("nothing")
    tab.press("Enter")
    tab.wait_for("#toast", "no job has the id")
    assert tab.read("#search", "value") == "nothing"

    rt.register("report", "shop.report", every=60)
    tab.open("/routines/report")
    tab.click("#actions [data-note]")
    tab.type("a note")
    rt.unregister("report")
    tab.press("Enter")
    tab.wait_for("#ask[open] #refusal", "no routine is named")
    tab.update()
    assert tab.read(":focus", "value") == "a note"


def test_a_skipped_slots_answer_comes_into_view(tab, rt, clock):
    rt.register("report", "shop.report", every=60)
    clock.advance("12m")
    rt.pause("report")
    clock.advance("2m")
    tab.open("/routines/report")
    tab.read("footer", "scrollIntoView()")
    assert tab.read("#why", "getBoundingClientRect().top") < 0
    tab.click("#skips a")
    tab.wait_for("#why:focus", "paused")
    assert tab.read("#why", "getBoundingClientRect().top") >= 0


def test_a_second_press_does_not_answer_a_question_that_names_its_item(tab, rt, clock):
    rt.backlogs.push("warm", ["invoice-7"])
    clock.advance("10m")
    tab.open("/backlogs/warm")
    discard = "#dead tr [data-post$=discard]"
    # One script makes both taps, so that they are as close as a finger's however busy the machine is.
    for answer in ("#confirm", "#back"):
        tab.read(discard, f"click() ?? document.querySelector('{answer}').click()")
        tab.wait_for("#ask[open] #back:enabled")
        tab.click("#back")
        tab.wait_for("body:not([data-busy])")
    tab.read(discard, "focus()")
    tab.press("Enter")
    tab.press("Enter")
    tab.wait_for("#ask[open] #confirm:enabled")
    assert '"invoice-7"' in tab.read("#ask[open] #question")
    assert rt.backlogs.get("warm").dead == 1


def test_a_syncs_result_shows_under_the_pointer_that_asked_for_it(tab, rt, clock, own_code):
    rt.source("tenants", of="agents")(lambda: ["ada", "bob"])
    tab.open("/sources")
    tab.act("#source-tenants button")
    clock.advance()
    tab.leave()
    tab.hover("#source-tenants button")
    tab.update()
    assert "2 agents" in tab.read("#source-tenants")


def test_a_cancels_result_shows_under_the_pointer_and_the_focus(tab, rt, clock, own_code):
    seen = []

    @rt.step("slow")
    def slow(job, items):
        tab.open(f"/jobs/{job.id}")
        tab.act("#actions button")
        tab.hover("#actions button")
        seen.extend([tab.read(HOVERED), tab.read(FOCUSED), job.cancelled])

    rt.flows.save("news", steps=["slow"])
    job = rt.flows.run("news")
    clock.advance()
    assert seen == ["Terminate", "Terminate", True]
    tab.update()
    assert (tab.read("#actions button"), tab.read("#live span")) == ("Retry", "Live")

    tab.act("#actions button")
    tab.update()
    assert tab.read(FOCUSED, "pathname") == f"/jobs/{rt.jobs.get(job).retried_as}"


def test_nothing_is_green_while_updates_are_off(tab, rt, clock):
    rt.flows.save("news", steps=["fetch"])
    job = rt.flows.run("news")
    clock.advance()
    colour = "ownerDocument.defaultView.getComputedStyle(document.querySelector('h1 .badge')).color"
    tab.open(f"/jobs/{job}")
    green = tab.read("main", colour)
    tab.click("#live")
    assert tab.read("main", colour) != green
    tab.open("/")
    assert tab.read("#verdict") == "Health is unknown while updates are off"
    tab.click("#live")
    tab.wait_for("#verdict", "problem")
