"""What the lists of jobs and a job's page say, and that they say it when they have not seen everything."""

import html
import re
from datetime import timedelta

import pytest

from routines import Conflict, NotFound, PermanentError
from routines.api import jobs as jobs_api
from tests.harness import wait_until
from tests.web.reading import badges, words


def pass_days(clock, count):
    """Run `mail` once a day, and none of the upkeep in between."""
    for _ in range(count):
        clock.jump("1d")
        clock.advance()


@pytest.fixture
def broken(rt, clock, own_code):
    """The agents for which the schedule `mail` fails. It starts with two of the three."""
    broken = {"ada", "bob"}
    rt.agents.save_many(["ada", "bob", "cy"])

    @rt.system("mail", cron="0 9 * * *", per_agent=True)
    def mail(job):
        if job.agent in broken:
            raise PermanentError("no mailbox")

    clock.advance()
    return broken


def test_a_cancel_that_came_too_late_says_that_the_work_was_done(client, rt, clock, own_code):
    rt.step("late")(lambda job, items: rt.jobs.cancel(job.id))
    rt.flows.save("news", steps=["late"])
    id = rt.flows.run("news")
    clock.advance()
    assert "The cancel came too late, and the work was done." in words(client, f"/jobs/{id}")
    shown = re.findall(r'class="badge \w+">(\w+)', client.get(f"/jobs/{id}").text)
    assert (shown, badges(client, "/jobs")) == (["completed", "succeeded", "completed"], ["completed"])


def test_a_cancelled_fan_out_is_stopping_while_a_child_runs(client, rt, clock, own_code):
    rt.agents.save_many(["ada", "bob"])
    seen = {}

    @rt.system("sync", cron="0 9 * * *", per_agent=True)
    def sync(job):
        if job.agent == "bob":
            rt.jobs.cancel(parent)
            seen.update(record=rt.jobs.get(parent), page=client.get(f"/jobs/{parent}").text)
            seen["linked"] = badges(client, f"/jobs/{parent}?state=unfinished")
            seen["terminated"] = rt.jobs.cancel(parent, terminate=True) == [job.id]

    parent = rt.run("system-sync")
    clock.advance()
    assert (seen["record"].status, seen["record"].children) == ("stopping", {"succeeded": 1, "unfinished": 1})
    assert (">Terminate<" in seen["page"], f"/jobs/{parent}?state=unfinished" in seen["page"]) == (True, True)
    assert (seen["linked"], seen["terminated"]) == (["stopping"], True)
    assert rt.jobs.get(parent).status == "cancelled"


def test_steps_has_the_one_that_runs(client, rt, clock, own_code):
    def steps_shown(id):
        return re.findall(
            r"<b>(\w+)</b>", client.get(f"/jobs/{id}").text.partition('id="steps"')[2].partition("</ol>")[0]
        )

    @rt.step("slow")
    def slow(job, items):
        wait_until(lambda: steps_shown(job.id) == ["fetch", "slow"], 10)

    rt.flows.save("news", steps=["fetch", "slow"], attempts=1)
    id = rt.flows.run("news")
    clock.advance()
    assert (rt.jobs.get(id).error, steps_shown(id)) == (None, ["fetch", "slow"])


def test_a_job_is_found_as_pages_and_logs_show_it(client, rt, redis_server):
    rt.flows.save("news", steps=["fetch"])
    id = rt.flows.run("news")
    logged = f"[2030-01-07 00:00:00,175: WARNING/ForkPoolWorker-1] [job={id} routine=flow-news] [1] order"
    for shown in (id[:8], f"{id[:9]}…", f"job={id}", f"job={id[:8]}", logged):
        assert client.get("/find-job", params={"id": shown}).url.path == f"/jobs/{id}"
    for shown in (id[:7], "*" * 8):
        with pytest.raises(NotFound):
            rt.jobs.find(shown)
    key = rt.store.link.prefix + "jobs"
    redis_server.client.hset(key, f"{id[:8]}-twin", redis_server.client.hget(key, id))
    with pytest.raises(Conflict, match=id):
        rt.jobs.find(id[:8])


def test_jobs_are_chosen_by_when_they_ended_and_by_routine_and_agent(tab, rt, clock, own_code):
    @rt.step("slow")
    def slow(job, items):
        clock.jump("1m")
        raise PermanentError("it broke")

    rt.agents.save_many(["ada", "bob"])
    for id, agent in (("a", "ada"), ("b", "bob"), ("c", "ada")):
        rt.flows.save(id, at="2030-01-07T20:20Z", agent=agent, steps=["slow"])  # 12:20 for the viewer.
    clock.advance_to("2030-01-07T21:00Z")
    tab.open("/jobs?state=failed")
    for typed, total in [
        ({"since": "2030-01-07T12:21", "until": "2030-01-07T12:26"}, "3"),
        ({"agent": "ada"}, "2"),
        ({"routine": "flow-a"}, "1"),
    ]:
        tab.fill(**typed)
        tab.click("#range button")
        tab.wait_for("#filters", "before" if "since" in typed else next(iter(typed)))
        assert tab.read("h1 .total") == total
    tab.click("#retry-all")
    tab.wait_for("#count", "1 run can be retried")
    tab.wait_for("#chip-since", "12:21:00")
    assert rt.jobs.list(state="failed", since="2030-01-07T20:21Z").total == 0  # By slot, unless it is told.


def test_failures_that_a_retry_has_mended_are_marked_and_are_not_open(client, rt, clock, broken):
    def open_failures():
        return sorted(job.agent for job in rt.jobs.list(state="open"))

    parent = rt.run("system-mail")
    clock.advance(60)
    assert open_failures() == ["ada", "bob"]
    broken.remove("ada")
    rt.jobs.retry_many()
    clock.advance(60)
    assert badges(client, f"/jobs/{parent}") == ["mended", "retried", "succeeded"]
    assert (open_failures(), badges(client, "/jobs?state=open")) == (["bob"], ["failed"])

    (last,) = rt.jobs.list(state="open", routine="system-mail")
    rt.jobs.cancel(rt.jobs.retry(last.id))
    clock.advance(60)
    assert (set(open_failures()), rt.jobs.get(parent).mended) == ({"bob"}, False)

    broken.clear()
    rt.jobs.retry(last.id)
    clock.advance(60)
    assert (open_failures(), rt.jobs.get(parent).mended) == ([], True)
    assert set(badges(client, "/jobs?state=failed")) == {"mended"}
    assert ">mended<" in client.get("/").text


def test_an_export_has_what_its_page_says(client, rt, clock, broken):
    def compare(query):
        page = client.get(f"/jobs?{query}").text
        said, link = re.search(r'Export (\d+) jobs?: <a download href="([^"]+)"', page).groups()
        return int(said), len(client.get(html.unescape(link)).text.splitlines()) - 1

    @rt.step("stop")
    def stop(job, items):
        rt.jobs.cancel(job.id)
        while_stopping.extend(map(compare, ("state=running", "state=unfinished")))

    while_stopping = []
    pass_days(clock, 2)
    since = (clock.now - timedelta(hours=23)).strftime("since=%Y-%m-%dT%H:%MZ")
    for query, count in {
        "": 8,
        "routine=system-mail": 2,
        "routine=system-mail&state=failed": 4,
        "routine=system-mail&agent=cy": 2,
        "state=open": 4,
        f"routine=system-mail&by=end&{since}": 1,
        f"by=end&{since}": 4,
    }.items():
        assert compare(query) == (count, count), query
    rt.flows.save("news", steps=["stop"])
    rt.flows.run("news")
    clock.advance()
    assert while_stopping == [(1, 1)] * 2


def test_a_search_finds_old_failures_and_says_when_it_stopped_early(client, rt, clock, broken, monkeypatch):
    monkeypatch.setattr(jobs_api, "MOST_FILTERED", 4)
    pass_days(clock, 1)
    broken.clear()
    pass_days(clock, 5)
    for filters in ({"agent": "ada"}, {"routine": "system-mail"}, {"agent": "ada", "routine": "system-mail"}):
        page = rt.jobs.list(state="failed", limit=10, **filters)
        assert ("ada" in {job.agent for job in page}, page.is_partial) == (True, False)
    assert "more may match" not in words(client, "/jobs?agent=ada&state=failed")
    for query in (
        "agent=ada&state=succeeded",
        "routine=system-mail&state=succeeded",
        "since=2030-01-01T00:00Z",
    ):
        text = words(client, f"/jobs?{query}")
        assert ("Jobs at least" in text, "more may match" in text) == (True, True), query


def test_the_overviews_count_of_failures_leads_to_those_failures(client, rt, clock, broken):
    pass_days(clock, 1)
    clock.jump("8h")
    clock.advance("1h")
    link = re.search('id="failed" class="card" href="([^"]+)"', client.get("/").text)[1]
    assert (badges(client, html.unescape(link)), rt.jobs.counts()["failed"]) == (["failed"] * 2, 4)
