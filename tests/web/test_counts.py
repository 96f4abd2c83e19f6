"""Every count on the dashboard is a link, and the list that it leads to has as many."""

import re
from itertools import chain
from urllib.parse import urlsplit

import pytest

from routines import PermanentError
from routines.store import wait_lists
from routines.web import skipped
from tests.web.reading import parsed, words
from tests.web.shop import MARKUP, SECRET
from tests.web.test_demand import report_in

pytestmark = pytest.mark.usefixtures("own_code")
NUMBER = r"(?<![\w:.%-])[1-9][\d,]*(?![\w:.%-])"
NOUNS = "job|agent|slot|run|routine|worker|queued|unsent|waiting|missing|failed|rejected|empty"
# These are sentences of the library's, or say how large the page's own list is.
NO_COUNTS = {
    "time",
    "button",
    "pre",
    "code",
    "h1",
    "svg",
    "pager",
    "prose",
    "checks",
    "export",
    "rest",
    "empty",
}
NOT_JOBS = ("Tries", "Waited", "Took", "Workers", "95% started within", "Last moved")


def numbers(text):
    return [int(found.replace(",", "")) for found in re.findall(NUMBER, text)]


def text_of(element, without=("time",)):
    inner = (text_of(each, without) * names(each).isdisjoint(without) + (each.tail or "") for each in element)
    return " ".join([element.text or "", *inner])


def names(element):
    return {element.tag, element.get("id"), *element.get("class", "").split()}


def named(element, name):
    return [each for each in element.iter() if name in names(each)]


def linked_counts(page):
    """Yield each link that has a count, with that count. "3 missing, 2 under way" is five."""
    for link in page.iter("a"):
        is_tile = "card" in names(link)
        found = numbers(text_of(link.find("b") if is_tile else link, ("time", "svg")))
        if found and "data-row" not in link.attrib and "chip" not in names(link):
            yield link.get("href"), sum(found), " ".join(text_of(link).split())


def unlinked_counts(page):
    for table in page.iter("table"):
        for row in table.find("tbody"):
            for head, cell in zip(table.iter("th"), row, strict=True):
                if "figure" in names(cell) and head.text not in NOT_JOBS:
                    yield from (f"{head.text}: {n}" for n in numbers(text_of(cell, {"a", "button"})))
    for tile in chain(*named(page, "tiles")):
        if tile.tag != "a" and tile[0].text not in NOT_JOBS:
            yield from (f"{tile[0].text}: {n}" for n in numbers(text_of(tile, {"a", "time"})))
    # What is to come has no list, the picture's own columns are its slots, and a job's reason is a sentence.
    text = re.sub(r"Coming 24 hours\s+[\d,]+|The latest \d+|\d+ of \d+", "", text_of(page, {"a", *NO_COUNTS}))
    yield from re.findall(rf"{NUMBER}\s+(?:{NOUNS})\w*", text)


def size_of_list(client, href, said):
    """Count the rows on all its pages, and the rest that it says have none."""
    rows, page = [], parsed(client, href)
    card_id = urlsplit(href).fragment or next(id for id in ("list", "children", "skips") if named(page, id))
    rest = sum(numbers(text_of(note))[0] for note in named(page, "rest"))
    while True:
        (card,) = named(page, card_id)
        rows += [*card.iterfind(".//tbody/tr"), *card.iter("li")]
        further = [link.get("href") for link in card.iter("a") if re.match("Next|Look at", link.text or "")]
        if not any(further):
            break
        page = parsed(client, next(filter(None, further)))
    if "slots" in said or (card_id == "skips" and "rejected" in said):
        return sum(numbers(text_of(row.find("a")))[-1] for row in rows)
    if href.startswith("/missing") and "agents" in said:
        return len({text_of(row[1]) for row in rows})
    return len(rows) + rest


def audit(client):
    """Go through every kind of page. Return what is wrong, and the links whose counts were compared."""
    wrong, compared, to_visit, seen = [], {}, ["/", "/routines/task:shop.report"], {"/"}
    for path in to_visit:
        whole = parsed(client, path)
        (page,) = whole.iter("main")
        wrong += [f"{path}: {count} is no link" for count in unlinked_counts(page)]
        for href, count, said in linked_counts(page):
            if (
                "at=" in href or "shares=" in href or "window=" in href
            ):  # A slot's story, and the page's size.
                continue
            if href not in compared:
                compared[href] = size_of_list(client, path + href if href[0] == "#" else href, said)
            if compared[href] != count:
                wrong.append(f"{path}: {said!r} leads to {compared[href]} at {href}")
        for link in whole.iter("a"):
            target = urlsplit(link.get("href", "/")).path or "/"
            is_page = not re.match("/(api|metrics|new|skipped|missing|.*/edit)", target)
            if is_page and target not in seen:
                seen.add(target)
                to_visit += [target] * is_worth_a_visit(client, target)
    return wrong, compared


def is_worth_a_visit(client, path):
    """Of the many jobs, only parents have counts. The last two slots have every kind."""
    job = path.startswith("/jobs/") and client.app.state.rt.jobs.require(path[6:])
    return not job or bool(job.children and job.slot.hour >= 5)


def fill(rt, clock, look):
    """Give each count something to count, and something close by that it must leave out. Then `look`."""
    full = {"ada"}
    rt.agents.save_many(["ada", "bob", "cy", "dee", "eve", "fay", "gus", "hal"])
    rt.limit("vendor", running=2)
    rt.limit("own", running=1, per_agent=True)
    rt.source("tenants", of="agents", every="1d")(lambda: ["ada", "bob"])

    @rt.system("digest", cron="0 * * * *", per_agent=True, deadline="10m")
    def digest(job):
        if (job.slot.hour, job.agent) == (6, "ada"):
            enqueue_all_sorts(rt)
            rt.jobs.cancel(job.id)
            look()
        if job.agent in full:
            raise PermanentError("the mailbox is full")

    @rt.system("bill", cron="30 * * * *", agents=lambda: ["cy", "dee"], queue="bills")
    def bill(job):
        if job.agent == "cy":
            raise PermanentError("no card")

    rt.flows.save("broken", cron="30 * * * *", steps=["fail"], agent="bob")
    for id, agent in (("one", "ada"), ("two", None)):
        rt.register(id, "shop.report", cron="*/20 * * * *", agent=agent)
        rt.pause(id)
    rt.backlogs.push("warm", ["cold", "colder"])
    clock.advance("61m")
    full.clear()
    clock.advance("1h")
    full.update(("ada", "bob"))
    clock.advance("180m")
    rt.store.roster.beat_heartbeat("beat", {}, None)  # The overview's hour starts from its sample.
    clock.advance("59m")


def enqueue_all_sorts(rt):
    report_in(rt, "celery", "slow")
    for agent, count, limits, queue in (
        ("ada", 30, [], "slow"),
        ("ada", 3, ["own"], "celery"),
        ("bob", 4, ["vendor", "own"], "celery"),
        ("bob", 2, ["vendor"], "unread"),
        (None, 5, ["vendor"], "slow"),
        ("cy", 6, [], "celery"),
    ):
        rt.enqueue_many([{"task": "shop.report", "agent": agent, "limits": limits, "queue": queue}] * count)
    rt.enqueue("shop.report", agent="ada", delay="7d")
    rt.store.jobs.put_back([rt.enqueue("shop.report", queue="other")])
    rt.backlogs.push("warm", ["fine"])


def test_every_count_leads_to_as_many_rows(rt, clock, client):
    audits = []
    fill(rt, clock, lambda: audits.append(audit(client)))
    ((wrong, compared),) = audits
    assert wrong == []
    # Four of the schedule's waiting agents have one job among them, and the tile has two routines' slots.
    assert compared["/workers/demand?routine=system-digest"] == 7
    assert [count for href, count in compared.items() if href.startswith("/skipped")] == [6]
    assert len(compared) > 75


def test_a_list_of_too_many_agents_waits_says_so_and_one_agents_is_whole(rt, clock, client, monkeypatch):
    rt.limit("own", running=1, per_agent=True)
    rt.enqueue_many({"task": "shop.report", "agent": f"a{n % 5}", "limits": ["own"]} for n in range(15))
    clock.advance(workers=False)
    monkeypatch.setattr(wait_lists, "MOST_LISTS", 3)
    assert re.search("limit at least 6 .* more may match", words(client, "/workers/limit"))
    assert "more may match" not in words(client, "/workers/turn")
    for n in range(5):
        assert "for a limit 2 " in words(client, f"/workers/limit?agent=a{n}")
    assert client.get("/workers/asleep").status_code == 422


def test_workers_counts_all_waiting_jobs_though_it_looks_at_few_agents(rt, clock, client, monkeypatch):
    rt.limit("own", running=1, per_agent=True)
    sizes = {f"a{n}": 3 for n in range(40)} | {"a17": 60}
    jobs = [{"task": "shop.report", "agent": agent} for agent, size in sizes.items() for _ in range(size)]
    rt.enqueue_many([*jobs, *(job | {"limits": ["own"]} for job in jobs)])
    clock.advance(workers=False)
    whole = rt.queues(), rt.limits()
    assert (sum(queue.limited for queue in whole[0]), whole[1][0].waiting) == (137, 137)
    assert sum(queue.demand for queue in whole[0]) == 177 + 40
    assert "not all listed" not in words(client, "/workers")

    monkeypatch.setattr(wait_lists, "MOST_LISTS", 6)
    assert len(rt.store.wait_lists.count()) == 8
    assert (rt.queues(), rt.limits()) == whole
    page = words(client, "/workers")
    assert re.search(r"a17 0% 0 6\d 59 ", page)
    assert "not all listed" in page


def test_skipped_slots_are_all_found_a_few_routines_at_a_time(rt, clock, client, monkeypatch):
    monkeypatch.setattr(skipped, "ROUTINES_AT_ONCE", 60)
    rt.register_many([{"id": f"r{n}", "task": "shop.report", "cron": "0 * * * *"} for n in range(150)])
    rt.pause_all()
    clock.advance("3h")
    path = "/skipped?since=2030-01-07T00:30Z"
    assert "Look at the next ones" in words(client, path)
    assert size_of_list(client, path, "slots") == 450


def test_the_lists_keep_text_as_text_and_hide_secrets(rt, clock, client):
    @rt.system("digest", every="hourly", agents=lambda: [MARKUP])
    def digest(job):
        raise PermanentError(f"https://ada:{SECRET}@mail.example is away")

    clock.advance("3h")
    rt.backlogs.push("warm", [{"password": SECRET, "name": MARKUP}])
    for path in ("/routines/system-digest/failing", "/backlogs/warm/waiting"):
        page = client.get(path).text
        assert ("onerror" in page, MARKUP in page, SECRET in page) == (True, False, False)


def test_a_running_job_is_listed_under_its_own_worker_and_limit(rt, clock, client):
    queries, sizes = ("worker=test@localhost", "worker=other", "limit=vendor", "limit=bank"), []
    rt.limit("vendor", running=1)
    rt.limit("bank", running=1)

    @rt.system("sync", cron="0 * * * *", limits=["vendor"])
    def sync(job):
        sizes.extend(size_of_list(client, f"/workers/running?{query}", "") for query in queries)

    clock.advance("1h")
    assert sizes == [1, 0, 1, 0]
