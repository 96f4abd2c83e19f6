"""An agent's page and Workers tell what really happened, also where there is no job or there are many."""

import json

import pytest

from routines.web import waiters
from tests.web.reading import parsed, words
from tests.web.shop import SECRET
from tests.web.test_demand import report_in

pytestmark = pytest.mark.usefixtures("own_code")
ID = "system-digest"


def part(client, path, id):
    found = parsed(client, path).find(f".//*[@id='{id}']")
    return None if found is None else " ".join(" ".join(found.itertext()).split())


def history(client, agent, routine=ID):
    strip = parsed(client, f"/agents/{agent}").find(f".//*[@id='row-{routine}']//*[@class='strip']")
    return strip.get("aria-label").partition(": ")[2]


def digest(rt, agents=("ada",), **options):
    rt.system("digest", cron="0 * * * *", per_agent=True, **options)(lambda job: None)
    rt.agents.save_many(agents)


def remind(rt, count, agent="ada", **options):
    for _ in range(count):
        rt.enqueue("shop.report", agent=agent, **options)


def test_a_slot_that_gave_no_job_is_the_latest_and_shows_once_waived(client, rt, clock):
    digest(rt)
    rt.register("own", "shop.report", cron="0 * * * *", agent="ada")
    clock.advance("61m")
    rt.pause_all()
    clock.advance("1h")
    rt.resume_all()
    assert history(client, "ada") == history(client, "ada", "own") == "paused, succeeded"
    assert "paused due 2030-01-07 02:00:00" in part(client, "/agents/ada", f"row-{ID}")
    rt.waive(ID, "2030-01-07T02:00:00Z", note="too late")
    assert "paused waived due" in part(client, "/agents/ada", f"row-{ID}")
    clock.advance("1h")
    assert history(client, "ada") == "succeeded, paused, succeeded"
    assert "too late 2030-01-07 02:00:00" in part(client, "/agents/ada", "waived")


def test_a_late_run_shows_when_it_ran(client, rt, clock):
    digest(rt)
    clock.advance("65m", workers=False)
    clock.advance()
    row = part(client, "/agents/ada", f"row-{ID}")
    assert "succeeded 2030-01-07 01:05:00 UTC For the slot of 2030-01-07 01:00:00" in row


def test_a_slot_that_no_worker_has_listed_says_so(client, rt, clock):
    digest(rt)
    clock.advance("61m")
    clock.advance("1h", workers=False)
    report_in(rt, "other")
    assert history(client, "ada") == "waiting, succeeded"
    assert "which no worker reads. 1 slot" in part(client, "/agents/ada", "waiting")
    assert "1 slot whose agents no worker has listed yet 0% 0 1 0" in part(client, "/workers", f"share-/{ID}")


def test_an_agent_that_waits_behind_others_and_then_overlaps(client, rt, clock):
    rt.limit("mail", rate="1/d")
    digest(rt, ["a", "b", "c", "d", "e"], limits=["mail"])
    clock.advance("121m")
    report_in(rt, "celery")
    assert history(client, "e") == "overlapped, waiting"
    assert "It waits for the limit 'mail'." in part(client, "/agents/e", "waiting")


def test_a_heavy_user_is_not_hidden_by_later_jobs(client, rt, clock, monkeypatch):
    monkeypatch.setattr(waiters, "MOST_READ", 20)
    remind(rt, 2)
    clock.advance("1m")
    assert "sample" not in part(client, "/workers", "shares")
    remind(rt, 48, "bob")
    clock.advance("1m")
    shares = part(client, "/workers", "shares")
    assert ("bob 96%" in shares, "ada 4%" in shares, "from a sample" in shares) == (True, True, True)


def test_what_a_busy_agent_waits_for_is_counted_whole(client, rt, clock, monkeypatch):
    monkeypatch.setattr(waiters, "MOST_READ", 10)
    rt.limit("mail", rate="1/h")
    clock.advance()
    remind(rt, 31, limits=["mail"])
    clock.advance(5)
    for agent in ("ada", "bob"):
        remind(rt, 15, agent)
    remind(rt, 2, "bob", delay="1d")
    clock.advance(5)
    report_in(rt, "celery", "reminders")
    card = part(client, "/agents/ada", "waiting")
    assert card.endswith("It waits for the limit 'mail'. 30 in line 2030-01-07 00:00:00 UTC")
    assert part(client, "/agents/bob", "waiting") is None

    rt.agents.pause("bob")
    remind(rt, 14, "bob")
    clock.advance(5)
    card = part(client, "/agents/bob", "waiting")
    assert ("at least 10 blocked" in card, "At least 4 older jobs" in card) == (True, True)


def test_skips_are_those_of_the_agents_own_zone_and_each_counts_once(rt, clock):
    zones = {"ada": "Europe/London", "bob": "Asia/Kathmandu", "cy": "Europe/London"}
    digest(rt, [{"id": id, "tz": tz} for id, tz in zones.items()], local=True)
    clock.advance("50m")
    rt.pause(ID)
    clock.advance("80m")
    rt.resume(ID)
    assert [[skip.count for skip in rt.agents.skips(agent)] for agent in ("ada", "bob")] == [[2], [1]]

    for agent in ("ada", "cy"):
        rt.agents.pause(agent)
    clock.advance("1h")
    rt.agents.resume("cy")
    for hour in (2, 3):
        rt.backfill(ID, f"2030-01-07T0{hour}:00:00Z")
        clock.advance(5)
    assert rt.jobs.list(agent="ada", state="skipped").total > 2
    assert [skip.count for skip in rt.agents.skips("ada")] == [1, 2]


@pytest.mark.parametrize("way", ["backfill", "retry"])
def test_a_success_for_some_agents_is_not_green_among_a_schedules_runs(client, rt, clock, way):
    failing = {"ada"}

    @rt.system("digest", cron="0 * * * *", per_agent=True, attempts=1)
    def run(job):
        assert job.agent not in failing

    rt.agents.save_many(["ada", "bob", "cy"])
    rt.agents.pause("bob")
    clock.advance("61m")
    failing.clear()
    if way == "backfill":
        rt.backfill(ID, "2030-01-07T01:00:00Z", agent="ada")
    else:
        rt.jobs.retry(rt.get(ID).recent[0].job)
    clock.advance(5)
    assert [run.agent for run in rt.missing(ID)] == ["bob"]
    for path in ("/routines", f"/routines/{ID}"):
        marks = parsed(client, path).findall(".//*[@class='strip']/a")
        shown = [(mark.get("class"), mark.get("data-tip")) for mark in marks]
        assert shown == [("warn", "partial"), ("plain", "succeeded for some")]
    assert history(client, "ada") == "succeeded, failed"


def test_a_then_that_no_fan_out_has_reached_has_a_button(client, rt, clock):
    closed = []
    digest(rt, then=closed.append, deadline="10m")
    clock.advance()
    rt.pause(ID)
    clock.advance("90m")
    rt.resume(ID)
    rt.backfill(ID, "2030-01-07T01:00:00Z", agent="ada")
    clock.advance("1m")
    for path in (f"/missing?routine={ID}", f"/routines/{ID}"):
        (button,) = (each for each in parsed(client, path).iter("button") if each.text == "Run it")
    assert client.post(button.get("data-post"), json=json.loads(button.get("data-body"))).status_code == 200
    clock.advance("1m")
    assert (len(closed), part(client, f"/routines/{ID}", "overdue")) == (1, None)


def test_a_new_agent_that_is_not_found_is_told_of_bad_rows(client, rt, clock):
    rt.source("tenants", of="agents")(lambda: ["ada", *({"id": n, "tz": "Mars"} for n in range(101))])
    clock.advance("2m")
    assert "as its row in the source 'tenants' is bad: tz:" in client.get("/api/agents/0").json()["detail"]
    assert "may be among the 101 bad ones of the source 'tenants'" in words(client, "/agents/100")


def test_an_agent_that_its_source_has_dropped_or_never_stored(client, rt, clock):
    tenants = [{"id": "ada"}, {"id": "off", "active": False}, {"id": "new", "tz": "Mars"}, "a", "b", "c"]
    rt.source("tenants", of="agents")(lambda: tenants)
    clock.advance("2m")
    assert "The row new is bad" in words(client, "/agents/new")
    assert "See the sources" in words(client, "/")
    del tenants[0]
    clock.advance("5m")
    assert ["no longer yields it" in words(client, f"/agents/{id}") for id in ("ada", "off")] == [True, False]
    assert {client.get(path).status_code for path in ("/agents/nobody", "/missing?agent=nobody")} == {404}


def test_keys_tell_jobs_apart_and_a_lowered_limit_reads_well(client, rt, clock):
    rt.limit("mail", rate="5/h")
    clock.advance()
    for key in ("booking-7", f"https://me:{SECRET}@example.com"):
        remind(rt, 1, key=key, limits=["mail"])
    clock.advance(5)
    page = words(client, "/agents/ada")
    assert ("booking-7" in page, SECRET in page) == (True, False)
    rt.set_limit("mail", rate="1/h")
    assert "2 starts (now 1 at most)" in words(client, "/workers")
