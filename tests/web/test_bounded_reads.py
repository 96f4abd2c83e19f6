"""A page reads about as much as it shows, says where it stopped, and agrees with the whole answer."""

import pytest

from routines import PermanentError
from routines.api import missing, searching
from routines.definitions import accounts, ledger
from routines.store import outcomes
from routines.store.link import Link
from routines.web import pages, slot_grid
from routines.web.pages.common import GLANCE
from tests.web.reading import words

pytestmark = pytest.mark.usefixtures("own_code")
ID = "system-digest"
AGENTS = [f"agent-{n}" for n in range(120)]


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    for module, name, size in [
        (accounts, "MANY", 10),
        (ledger, "_SPARE", 2),
        (outcomes, "_LARGE", 20),
        (outcomes, "_FEW_IN", 4),
        (searching, "MANY", 10),
        (searching, "_AHEAD", 10),
        (pages.jobs, "_FEW_RECORDS", 10),
        *((module, "ROWS", 5) for module in vars(pages).values() if hasattr(module, "ROWS")),
    ]:
        monkeypatch.setattr(module, name, size)
    monkeypatch.setattr(slot_grid.Grids, "get", lambda *_: None)  # It is drawn in the background.


@pytest.fixture
def named(monkeypatch):
    """Return how often Redis's replies name an agent while something is done."""
    exchange, replies = Link._exchange, []

    def noting(*args, **kwargs):
        replies.append(reply := exchange(*args, **kwargs))
        return reply

    def count(action):
        replies.clear()
        action()
        return str(replies).count("agent-")

    monkeypatch.setattr(Link, "_exchange", noting)
    return count


@pytest.fixture
def digest(rt, clock, own_code):
    def declare(failing=(), **options):
        declare.failing = set(failing)

        @rt.system("digest", cron="0 * * * *", per_agent=True, **options)
        def run(job):
            if job.agent in declare.failing:
                raise PermanentError("the mailbox is full")

        rt.agents.save_many(AGENTS)
        clock.advance("61m")
        return clock.jobs(ID)[0].id

    return declare


def assert_brief_pages_agree(rt):
    whole = [(run.agent, run.slot, run.reason) for run in rt.missing(ID)]
    for offset in range(0, len(whole) + 1, 17):
        page = missing.find_missing(rt.store, rt.catalog, ID, None, None, None, offset, 5, is_brief=True)
        assert [(run.agent, run.slot, run.reason) for run in page] == whole[offset : offset + 5]
        assert offset + 5 < page.total <= len(whole) if page.is_partial else page.total == len(whole)
    return whole


def test_pages_of_a_slot_that_failed_for_all(rt, clock, client, digest, named):
    job = digest(AGENTS)
    for path in (f"/missing?routine={ID}", f"/routines/{ID}", f"/jobs/{job}", "/retry-failures"):
        assert named(lambda: words(client, path)) < len(AGENTS) / 2, path  # noqa: B023
    assert "Missing runs at least " in words(client, f"/missing?routine={ID}")
    assert "has not succeeded for many agents (failed)" in words(client, f"/routines/{ID}")
    assert "for 120 agents" in " ".join(rt.why(ID).details)

    for agent in sorted(AGENTS)[:12]:  # The first that are looked at are now owed nothing.
        rt.agents.save(agent, active=False)
    assert len(assert_brief_pages_agree(rt)) == 108


@pytest.mark.parametrize("serve", ["retry", "backfill"])
def test_a_fan_out_that_another_took_over_is_not_read_again(rt, clock, digest, named, serve):
    job = digest(AGENTS[:60])
    digest.failing = {"agent-7"}
    again = rt.jobs.retry(job) if serve == "retry" else rt.backfill(ID, rt.jobs.get(job).slot).jobs[0]
    assert len(assert_brief_pages_agree(rt)) == 60
    clock.advance()
    assert [(run.agent, run.job.parent) for run in rt.missing(ID)] == [("agent-7", again)]
    assert named(lambda: rt.missing(ID)) < 10


def test_a_retry_for_fewer_agents_leaves_the_rest_owed(rt, clock, digest):
    job = digest(AGENTS[:30])
    digest.failing = set()
    rt.agents.pause("agent-3")
    rt.jobs.retry(rt.jobs.list(agent="agent-4")[0].id)
    rt.jobs.retry(job)
    clock.advance()
    assert [agent for agent, *_ in assert_brief_pages_agree(rt)] == ["agent-3"]


def test_a_large_retry_that_succeeded_mends_its_fan_out(rt, clock, digest, named):
    job = digest(AGENTS)
    digest.failing = set()
    rt.jobs.retry(job)
    clock.advance()
    assert (rt.jobs.get(job).mended, named(lambda: rt.jobs.get(job))) == (True, 0)


def test_a_running_slot_is_read_without_its_children_that_succeeded(rt, clock, digest, monkeypatch):
    rt.limit("mail", rate="1/s")
    digest(["agent-0"], limits=["mail"])
    whole = assert_brief_pages_agree(rt)
    assert 30 < len(whole) < 90
    assert {reason for *_, reason in whole} == {"failed", "waiting"}
    assert [run.reason for run in rt.missing(agent="agent-99")] == ["waiting"]
    with monkeypatch.context() as patched:
        patched.delattr(outcomes.Outcomes, "of_children")
        assert assert_brief_pages_agree(rt) == whole
    monkeypatch.setattr(outcomes, "_LARGE", 1000)
    assert assert_brief_pages_agree(rt) == whole


def test_slots_that_were_paused_or_overlapped(rt, clock, client, digest, named):
    rt.limit("mail", rate="1/h")
    digest(limits=["mail"])
    clock.advance("1h")
    rt.pause(ID)
    clock.advance("1h")
    assert {reason for *_, reason in assert_brief_pages_agree(rt)} >= {"paused", "overlapped"}
    assert named(lambda: words(client, f"/missing?routine={ID}")) < len(AGENTS) / 2


@pytest.mark.slow
def test_a_costly_count_is_made_when_the_button_is_pressed(rt, clock, tab, digest):
    job = digest(AGENTS[:3])
    rt.agents.pause("agent-0")
    for path, question in (
        (f"/jobs/{job}", "Retry 2 of its agents? Left out: 1 paused."),
        ("/retry-failures", "Retry 2 of these runs? Left out: 1 paused."),
    ):
        tab.open(path)
        tab.click("#actions .primary")
        tab.wait_for("#ask[open] #question", question)
        tab.wait_for("#confirm:enabled")
        tab.click("#confirm")
        tab.wait_for("body:not([data-busy])")
        clock.advance("5s")
    assert rt.jobs.list(agent="agent-1").total == 3
    rt.agents.pause("agent-1")
    rt.agents.pause("agent-2")
    tab.open(f"/jobs/{job}")
    tab.click("#actions .primary")
    tab.wait_for("#toast", "no agent is left to retry")


def test_a_broad_search_stops_once_its_page_is_full(rt, client, named):
    rt.agents.save_many({"id": id, "metadata": {"plan": "pro"}} for id in AGENTS)
    rt.register_many({"id": id, "task": "shop.report", "every": 1000 + n} for n, id in enumerate(AGENTS))
    for listing, path, broad in ((rt.agents.list, "/agents", "pro"), (rt.list, "/routines", "report")):
        assert named(lambda: words(client, f"{path}?search={broad}")) < len(AGENTS) / 2  # noqa: B023
        assert "1–5 of at least " in words(client, f"{path}?search={broad}")  # noqa: RUF001
        for search in (broad, "agent-9", "agent-119", "nothing"):
            whole = [each.id for each in listing(search=search)]
            for offset in (0, 8, 115):
                page = listing(
                    search=search,
                    status="active",
                    limit=5,
                    offset=offset,
                    count_all=False,
                    **({"order": "soonest"} if path == "/routines" else {}),
                )
                assert [each.id for each in page] == whole[offset : offset + 5]
                assert offset + 5 < page.total <= len(whole) if page.is_partial else page.total == len(whole)


def test_among_many_routines_those_that_fail_are_looked_at_first(rt, clock, client, monkeypatch):
    monkeypatch.setitem(GLANCE, "routines", 1)
    rt.register_many({"id": id, "task": "shop.report", "every": "daily"} for id in AGENTS)
    rt.flows.save("news", steps=["fail"], attempts=1, cron="0 * * * *")
    clock.advance("61m")
    page = words(client, "/missing")
    assert ("flow-news" in page, "more may be missing" in page) == (True, True)
    page = words(client, "/missing?routines=all")
    assert ("flow-news" in page, "more may be missing" in page) == (True, False)
