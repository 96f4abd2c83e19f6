"""What the alarm, a waiver, `why` and the picture say of slots that are late."""

import pytest

from routines import PermanentError
from routines.model.words import clock as on_clock
from routines.web import slot_grid
from tests.harness import wait_until
from tests.web.reading import parsed, words

pytestmark = pytest.mark.usefixtures("own_code")
ID = "system-invoice"
PAGE, WAIVE = f"/routines/{ID}", f"/api/routines/{ID}/waive"


@pytest.fixture
def invoice(rt, clock, own_code):
    def declare(failing=(), agents=("ada", "bob", "cy", "di", "ed"), **options):
        @rt.system("invoice", per_agent=True, **{"cron": "0 * * * *", "deadline": "10m", **options})
        def run(job):
            if job.agent in failing:
                raise PermanentError("no card")

        rt.agents.save_many(agents)
        clock.advance()

    return declare


@pytest.fixture
def paused_slot(rt, clock, invoice):
    """Everyone is owed it. Later slots fail for bob."""
    invoice(["bob"])
    rt.pause(ID)
    clock.advance("75m")
    rt.resume(ID)
    return rt.missing(ID)[0].slot


def alarm(rt):
    return next(check.message for check in rt.health().checks if check.name == "deadlines")


def test_the_alarm_tells_of_an_earlier_slot_while_that_is_late(rt, clock, paused_slot):
    assert "earlier" not in alarm(rt)
    clock.advance("1h")
    earlier = (
        f"late too: the slot of {on_clock(paused_slot.timestamp() * 1000)} has not succeeded for 5 agents"
    )
    assert earlier in alarm(rt)
    rt.waive(ID, paused_slot, note="by hand")
    assert "for 1 agent" in alarm(rt)
    assert "earlier" not in alarm(rt).lower()


def test_no_more_is_waived_than_was_named(rt, clock, client, paused_slot):
    clock.advance("1h")
    plan = client.post(WAIVE, json={"dry_run": True}).json()
    assert plan["what"].startswith("2 slots (")
    assert plan["what"].endswith("with 6 missing runs for 5 agents")
    clock.advance("1h")
    body = {"note": "by hand", "what": plan["what"]}
    assert (client.post(WAIVE, json=body).status_code, rt.missing(ID).total) == (409, 7)
    assert client.post(WAIVE, json=body | {"through": plan["through"]}).json() == plan
    assert rt.missing(ID).total == 1


def test_a_slot_that_is_under_way_is_not_waived_with_those_around_it(rt, clock, client, paused_slot):
    clock.advance("2h")
    rt.jobs.retry((between := rt.missing(ID)[1]).job.id)
    answer = client.post(WAIVE, json={"note": "by hand"}).json()
    assert (answer["slots"], answer["left_out"]) == (2, {"still under way": 1})
    assert "is under way" in client.post(WAIVE, json={"note": "again"}).json()["detail"]
    clock.advance()
    assert [run.slot for run in rt.missing(ID)] == [between.slot]


def test_one_agents_job_does_not_stand_for_the_slot(rt, clock, client, paused_slot):
    rt.backfill(ID, paused_slot, agent="ada")
    clock.advance()
    assert "has not succeeded for 4 agents" in rt.why(ID).summary
    page = parsed(client, PAGE)
    assert page.find(".//*[@class='cells sums']/a").get("data-tip") == "5 in all, 4 paused"
    assert page.find(".//*[@id='history']//a[@href='/agents/ada']") is not None
    owed = next(link for link in page.findall(".//*[@id='why']//a") if link.text == "4 agents")
    assert "Missing runs 4 " in words(client, owed.get("href"))
    assert "1 slot for ada" in words(client, "/changes")
    rt.waive(ID, note="by hand")
    why = rt.why(ID)
    assert (why.verdict, "--force" in why.advice) == ("partial", True)
    assert why.summary.startswith("It is waived, and the slot of")
    rt.backfill(ID, paused_slot, force=True)
    clock.advance()
    assert [rt.jobs.list(agent=id, state="succeeded").total for id in ("ada", "cy")] == [1, 1]


@pytest.mark.parametrize("cause", ["age", "a slot"])
def test_an_old_picture_is_not_shown_as_the_present(clock, client, invoice, monkeypatch, cause):
    failing = []
    invoice(failing)
    clock.advance("61m")
    monkeypatch.setattr(slot_grid, "MOST_AT_ONCE", 2)
    monkeypatch.setattr(client.app.state.grids, "_drawn", {})
    wait_until(lambda: "none missing" in words(client, PAGE))
    monkeypatch.setattr(slot_grid, "_REST", 10**6)
    if cause == "age":
        monkeypatch.setattr(slot_grid, "_CURRENT_FOR", 0)
    else:
        failing.append("bob")
        clock.advance("1h")
    picture = parsed(client, PAGE).find(".//*[@id='served']")
    text = "".join(picture.itertext())
    assert ("on its way" in text, "none missing" in text) == (True, False)
    assert picture.find(".//*[@class='slots']//*[@class='good']") is None


def test_another_zones_slot_is_not_drawn_as_served(rt, clock, client, invoice):
    failing = []
    agents = [{"id": "ada", "tz": "Asia/Tokyo"}, {"id": "bob", "tz": "Europe/Paris"}]
    invoice(failing, agents, cron="0 9 * * *", local=True)
    clock.advance("1d")
    failing.append("bob")
    clock.advance("1d")
    cells = [cell.get("class") for cell in parsed(client, PAGE).find(".//*[@class='cells']")]
    assert sorted(cell for cell in cells if cell != "none") == ["bad owed", "good"]
    assert "none" in cells


def test_a_failed_then_function_is_named_wherever_it_is_the_cause(rt, clock, client, invoice):
    def close(job):
        raise PermanentError("no ledger")

    invoice(then=close)
    clock.advance("75m")
    job, page = clock.jobs(ID)[0].id, parsed(client, PAGE)
    assert [link.get("href") for link in page.findall(".//*[@id='overdue']//a")] == [f"/jobs/{job}"]
    assert page.find(f".//*[@id='why']//a[@href='/jobs/{job}?state=succeeded']").text == "5 succeeded"
    why = rt.why(ID)
    assert ("`then` function failed" in why.summary, "names the agents" in why.advice) == (True, False)
    assert "The then function has not succeeded" in words(client, f"/missing?routine={ID}")
    cards = words(client, f"/jobs/{job}")
    assert "Attempt 1 of then failed" in cards
    assert "Attempt 1 to list the agents succeeded" in cards


@pytest.mark.slow
def test_a_large_fan_outs_counts_have_separators(clock, invoice):
    invoice(["0"], [str(number) for number in range(1005)])
    clock.advance("61m")
    assert clock.jobs(ID)[0].reason == "1 of 1,005 agents did not succeed"
