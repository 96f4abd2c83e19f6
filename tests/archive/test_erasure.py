"""Nothing is left of an erased agent, and nothing of a deleted one goes to the next with its id."""

import logging
import sqlite3
from contextlib import closing, suppress

import pytest

from routines import ArchiveUnavailable, Conflict, Erasure, NotFound, PermanentError, RetryAfter
from tests.core.shop import PREFIX, at
from tests.harness.archives import archive_on, copy_all, move_to_archive, sql, traces

on_sqlite = pytest.mark.parametrize("url", ["sqlite"], indirect=True)


def tenants(shop, *agents):
    """Give the agents something of all that the store can hold. All that is theirs has their id in it."""
    rt = shop.rt
    rt.limit("vendor", running=1, rate="1/h", per_agent=True)
    rt.limit("api", rate="100/s", per_agent=True)

    @rt.system("invoice", every="hourly", start=at("01:00"), per_agent=True, deadline="10m")
    def invoice(job):
        logging.getLogger("shop").warning("Billing %s@example.com", job.agent)
        if job.agent == "zebra":
            raise PermanentError(f"{job.agent}@example.com has no card")

    @rt.step("remember")
    def remember(job, items):
        job.acquire("api")
        job.memory["cursor"] = job.agent
        shop.clock.jump(0.2)  # Long enough for a mean of the agent's own.
        return job.unseen([job.agent])

    @rt.step("break")
    def fail(job, items):
        raise PermanentError(f"bad {items}")

    @rt.step("ban")
    def ban(job, items):
        raise RetryAfter(86_400, f"{job.agent} is banned", limit="api")

    @rt.step("each", each=True)
    def each(job, item):
        if item[0] == "!":
            raise RetryAfter(86_400, item) if item[1] == "!" else PermanentError(item)
        return [item]

    for id in ("remember", "break", "ban", "each"):
        rt.flows.save(id, steps=[id])
    for agent in agents:
        rt.agents.save(
            agent, metadata={"mail": agent}, tz="Asia/Tokyo", weight=2, limits={"vendor": {"running": 2}}
        )
        shop.hourly(f"news-{agent}", agent=agent, steps=["remember"])
        shop.hourly(f"old-{agent}", agent=agent)
        shop.hourly(f"gift-{agents.index(agent)}", agent=agent)
        rt.register(
            f"report-{agent}", "shop.report", args=[agent], every="30m", agent=agent, limits=["vendor"]
        )
        rt.pause(f"flow-old-{agent}", note=agent)
        rt.flows.run("remember", agent=agent)
        rt.flows.run("each", items=[agent, f"!{agent}"], agent=agent)
        rt.flows.run("break", items=[agent], agent=agent)
        rt.enqueue("shop.report", args=[agent * 100], agent=agent, delay="3d", key=agent)
        rt.enqueue("shop.report", args=[agent], agent=agent, key="welcome")


def busy(shop, *agents):
    rt, clock = shop.rt, shop.clock
    tenants(shop, *agents)
    clock.advance("2h")
    move_to_archive(rt, clock)
    clock.advance("2h")
    copy_all(rt, clock)
    assert rt.backfill("system-invoice", at("04:00"), agent="zebra").jobs
    for agent in agents:
        rt.agents.save(agent, metadata={"mail": f"{agent}@example.com"})
        rt.run("system-invoice", agent=agent)
        rt.flows.run("each", items=[agent, f"!{agent}"], agent=agent)
        rt.flows.run("each", items=[agent, f"!!{agent}"], agent=agent)
        rt.flows.run("ban", agent=agent)
        rt.flows.delete(f"old-{agent}")
    clock.advance()
    clock.advance("1h", workers=False)
    for agent in agents:
        rt.flows.run_many([{"id": "remember", "agent": agent}] * 8)
        rt.agents.pause(agent, note=f"{agent} has not paid")
        shop.hourly(f"gift-{agents.index(agent)}")


def test_no_key_or_row_has_a_trace_of_an_erased_agent(shop, rt, clock, store, url):
    busy(shop, "zebra", "bo")
    others, jobs = rt.jobs.list(agent="bo").total, rt.jobs.list(agent="zebra").total
    assert len(traces("zebra", store)) > 25

    assert rt.agents.erase("zebra") == Erasure(agent=True, routines=3, jobs=jobs)
    assert traces("zebra", store, url) == []
    assert (rt.audit()[0].action, rt.audit()[0].target) == ("agent erased", "an agent")
    assert rt.agents.erase("zebra") == Erasure(agent=False, routines=0, jobs=0)
    assert (rt.jobs.list(agent="bo").total, rt.agents.require("bo").routines) == (others, 2)
    assert "zebra" not in {run.agent for run in rt.missing("system-invoice")}
    assert "agent bo" in [change.target for change in rt.audit()]

    rt.agents.resume("bo")
    clock.advance("2h")  # Its messages were still with the broker.
    copy_all(rt, clock)
    assert traces("zebra", store, url) == []
    assert "zebra" not in shop.values()[-3:]
    fan_outs = rt.jobs.list(routine="system-invoice")
    assert [job.children for job in fan_outs if job.trigger == "schedule"][-4:] == [{"succeeded": 1}] * 4


@on_sqlite
def test_an_erasure_that_breaks_off_at_any_point_can_be_run_again(shop, rt, store, url, monkeypatch):
    busy(shop, "zebra")
    run, scripts, most = rt.store.link.run, 0, 0

    def run_or_die(*arguments):
        nonlocal scripts
        if (scripts := scripts + 1) > most:
            raise KeyboardInterrupt
        return run(*arguments)

    monkeypatch.setattr("routines.definitions.erasing.PAGE", 3)
    monkeypatch.setattr(rt.store.link, "run", run_or_die)
    while scripts >= most:
        scripts, most = 0, most + 1
        with suppress(KeyboardInterrupt):
            rt.agents.erase("zebra")
    assert most > 10
    assert traces("zebra", store, url) == []


@on_sqlite
def test_a_running_job_cannot_write_its_agent_back(shop, rt, clock, store, url):
    rt.limit("api", rate="100/s", per_agent=True)

    @rt.system("sync", at=at("01:00"), per_agent=True, limits=["api"])
    def sync(job):
        if job.agent == "zebra":
            rt.agents.erase("zebra")
            job.memory["cursor"] = job.agent
            job.acquire("api")
            logging.getLogger("shop").warning("Still at %s", job.agent)
            with pytest.raises(NotFound, match="has been erased"):
                rt.enqueue("shop.report", agent=job.agent)
            shop.note(job)
            raise RetryAfter(60, "zebra is banned", limit="api")

    rt.agents.save_many(["bo", "zebra"])
    clock.advance("2h")
    copy_all(rt, clock)
    assert (len(shop.ran), traces("zebra", store, url)) == (1, [])
    assert shop.states("system-sync") == ["succeeded"] * 2


@on_sqlite
@pytest.mark.parametrize("moment", ["as the agents are read", "while it waits for its turn"])
def test_a_fan_out_under_way_goes_on_without_the_agent(shop, rt, clock, store, moment):
    agents = [*(f"a{n}" for n in range(40)), "zebra", "zz"]

    def supplied():
        yield from agents
        if moment == "as the agents are read":
            rt.agents.erase("zebra")

    @rt.system("sync", at=at("01:00"), per_agent=True, agents=supplied)
    def sync(job):
        if job.agent == "a0" and moment == "while it waits for its turn":
            assert traces("zebra", store)
            rt.agents.erase("zebra")
            shop.note(job, traces("zebra", store))

    clock.advance("2h")
    (fan_out,) = rt.jobs.list(routine="system-sync")
    assert (fan_out.state, fan_out.children) == ("succeeded", {"succeeded": 41})
    assert not any([*shop.values(), *traces("zebra", store)])


@on_sqlite
def test_an_agent_of_a_source_is_erased_once_the_source_has_let_go(shop, rt, clock, store):
    rows = ["zebra", "bo"]
    rt.source("tenants", of="agents", every="1h")(lambda: [{"id": id} for id in rows])
    rt.source("news", of="flows", every="1h")(
        lambda: [
            {"id": f"{kind}-{id}", "agent": id, "every": every, "steps": ["note"]}
            for id in rows
            for kind, every in (("news", "1h"), ("bad", "never"))
        ]
    )
    for name in ("tenants", "news"):
        rt.sync(name)
        clock.advance("2h")
    with pytest.raises(Conflict, match="belongs to the source 'tenants'"):
        rt.agents.erase("zebra")

    rows.remove("zebra")
    rt.sources.drop("tenants", ["zebra"])
    rt.agents.erase("zebra")
    assert traces("zebra", store) == []
    clock.advance("2h")
    assert [agent.id for agent in rt.agents.list()] == ["bo"]


@on_sqlite
def test_a_small_number_as_an_id_takes_no_other_change_with_it(shop, rt):
    rt.agents.save_many([1, 11])
    rt.register("report-1", "shop.report", args=[11], agent=11, every="1h")
    rt.register("report-1", "shop.report", args=[1], agent=11, every="1h")
    rt.agents.pause(11)
    rt.agents.erase(1)
    targets = ["an agent", "agent 11", "report-1", "report-1", "(erased) and 1 more"]
    assert [change.target for change in rt.audit()] == targets


@on_sqlite
def test_it_is_refused_where_it_would_miss_the_archive(shop, make_shop):
    shop.rt.agents.save("zebra")
    with pytest.raises(Conflict, match="set `routines_archive_url` here too"):
        make_shop().rt.agents.erase("zebra")
    assert shop.rt.agents.get("zebra")


def test_a_tenant_that_takes_a_deleted_ones_slug_starts_clean(shop, rt, clock, store, url):
    busy(shop, "zebra")
    rt.agents.delete("zebra", with_routines=True)
    assert not store.exists(f"{PREFIX}memory:flow-remember")
    clock.advance("1m")
    jobs = rt.jobs.list(agent="zebra").total

    rt.agents.save("zebra")
    shop.hourly("news-zebra", agent="zebra", steps=["remember"], start=at("12:00"))
    copy_all(rt, clock)
    assert (rt.jobs.list(agent="zebra").total, rt.jobs.list(routine="flow-news-zebra").total) == (0, 0)
    assert [(each.recent, each.streaks) for each in rt.agents.schedules("zebra")] == [([], {})]
    assert rt.jobs.by_key("shop.report", "welcome", agent="zebra") is None
    assert not [text for text in traces("zebra", store) if ":memory:" in text or ":limit:" in text]

    ((old,),) = sql(url, "SELECT DISTINCT agent FROM routines_jobs WHERE agent IS NOT NULL")
    assert old.startswith("zebra (deleted 2030-01-07T05:00")
    assert rt.jobs.list(agent=old).total == jobs
    failure = rt.jobs.require(rt.jobs.list(agent=old, routine="system-invoice", state="failed")[0].id)
    assert failure.details.attempts[0].log[0].message == "Billing zebra@example.com"
    assert rt.agents.erase(old).jobs == jobs
    assert rt.agents.get("zebra")


@on_sqlite
def test_sqlites_files_have_nothing_of_an_erased_agent(shop, rt, clock, tmp_path):
    tenants(shop, "ada", "zebra")
    clock.advance("90m")
    copy_all(rt, clock)

    def has_trace():
        return any(b"zebra" in file.read_bytes() for file in tmp_path.glob("archive.db*"))

    assert has_trace()
    rt.agents.erase("zebra")
    assert not has_trace()


@on_sqlite
def test_sqlite_keeps_no_stale_copy_from_the_splitting_of_its_pages(rt, clock, tmp_path):
    agents = [f"tenant-{n:02}-x" for n in range(30)]
    rt.system("digest", every="1m", per_agent=True)(lambda job: None)
    rt.agents.save_many(agents)
    for _ in range(60):
        clock.advance("1m")
        copy_all(rt, clock)
    for agent in reversed(agents):
        rt.agents.erase(agent)
        assert not any(agent.encode() in file.read_bytes() for file in tmp_path.glob("archive.db*"))


def test_an_erasure_says_so_if_a_reader_keeps_its_rows_in_sqlites_files(make_shop, tmp_path):
    shop, path = make_shop(), tmp_path / "archive.db"
    with archive_on(shop.rt, f"sqlite:///{path}?timeout=0.1"), closing(sqlite3.connect(path)) as reader:
        tenants(shop, "zebra")
        shop.clock.advance("90m")
        copy_all(shop.rt, shop.clock)
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM routines_jobs").fetchall()
        with pytest.raises(ArchiveUnavailable, match="erase the agent again"):
            shop.rt.agents.erase("zebra")
        reader.rollback()
        shop.rt.agents.erase("zebra")
        assert not any(b"zebra" in file.read_bytes() for file in tmp_path.glob("archive.db*"))
