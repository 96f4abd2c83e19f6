"""A job's record is enough to mend what went wrong."""

import asyncio
import csv
import json
import logging
import threading
from datetime import timedelta

import pytest
from celery.utils.log import LoggingProxy

from routines import InvalidInput, PermanentError, Skip, Snooze
from routines.model.limits import LARGEST_DETAILS
from tests.core.shop import PREFIX, at, hours
from tests.harness import wait_until

log = logging.getLogger("shop.billing")


def look_up(key):
    try:
        return {}[key]
    except KeyError as error:
        raise ValueError("no such customer") from error


def details_of(shop, routine):
    return shop.rt.jobs.require(shop.clock.jobs(routine)[-1].id).details


def messages(attempt):
    return [line.message for line in attempt.log]


def test_each_attempt_keeps_its_own_times_and_its_traceback_with_the_cause(shop, rt, clock):
    @rt.step("bill")
    def bill(job, items, *, customer):
        log.warning("billing %s, try %d", customer, job.attempt)
        assert job.attempt != 1
        return {"invoice": 7, "row": log} if job.attempt == 3 else look_up(customer)

    shop.hourly(steps=["make", {"use": "bill", "customer": "ada"}], attempts=3, retry_delay="1m")
    clock.advance("1h30m")
    job = rt.jobs.require(clock.jobs("flow-news")[0].id)
    first, second, third = attempts = job.details.attempts
    assert [(a.number, a.state, a.step) for a in attempts] == [
        (1, "failed", "bill"),
        (2, "failed", "bill"),
        (3, "succeeded", None),
    ]
    assert "assert job.attempt != 1" in first.traceback
    assert "routines/worker" not in first.traceback
    assert all(part in second.traceback for part in ("KeyError: 'ada'", "direct cause", "in look_up"))
    assert (second.error, third.error, third.traceback) == ("ValueError: no such customer", None, None)
    assert [messages(a) for a in attempts] == [[f"billing ada, try {n}"] for n in (1, 2, 3)]
    assert job.sent_at == job.started_at == first.started_at == at("01:00")
    assert first.ended_at < second.sent_at <= second.started_at < third.started_at <= job.ended_at
    assert {a.worker for a in attempts} == {"test@localhost"}
    assert json.loads(job.details.arguments) == [{"use": "make"}, {"use": "bill", "customer": "ada"}]
    assert job.details.result == '{"invoice": 7, "row": "<Logger>"}'


def test_a_plain_task_keeps_its_arguments_result_and_each_retry(shop, rt, clock):
    @shop.app.task(name="shop.charge", bind=True, shared=False)
    def charge(self, customer, *, api_key):
        log.warning("calling with %s", api_key)
        if not self.request.retries:
            try:
                look_up(api_key)
            except ValueError as error:
                raise self.retry(exc=error, countdown=60) from error
        return {"paid": True, "token": "t0ps3cret", "echo": api_key}

    rt.allow(charge)
    rt.register("charge", charge, args=["ada"], kwargs={"api_key": "sk-hunter2"}, at=at("01:00"))
    clock.advance("2h")
    details = details_of(shop, "charge")
    assert json.loads(details.arguments) == {"args": ["ada"], "kwargs": {"api_key": "***"}}
    assert json.loads(details.result) == {"paid": True, "token": "***", "echo": "***"}
    first, second = details.attempts
    assert (first.state, second.state) == ("retried", "succeeded")
    assert "KeyError: '***'" in first.traceback
    assert messages(first) == messages(second) == ["calling with ***"]
    assert second.started_at - first.started_at == timedelta(seconds=60)


def test_a_failed_plain_task_has_its_cause(shop, rt, clock):
    rt.allow(shop.app.task(look_up, name="shop.look", shared=False))
    rt.register("look", "shop.look", args=["bob"], at=at("01:00"))
    clock.advance("2h")
    (attempt,) = details_of(shop, "look").attempts
    assert (attempt.state, attempt.error) == ("failed", "ValueError: no such customer")
    assert "KeyError: 'bob'" in attempt.traceback


def test_async_jobs_each_have_their_own_lines_and_a_quiet_one_stores_nothing(rt, clock, store, caplog):
    @rt.system("sync", every="hourly", start=at("01:00"), per_agent=True)
    async def sync(job):
        for part in "ab" if job.agent != "quiet" else "":
            log.warning("%s of %s", part, job.agent, extra={"agent": "the app's own"})
            await asyncio.sleep(0)

    rt.agents.save_many(["ada", "bob", "quiet"])
    clock.advance("1h30m")
    jobs = {agent: rt.jobs.require(rt.jobs.list(agent=agent)[0].id) for agent in ("ada", "bob", "quiet")}
    for agent in ("ada", "bob"):
        assert messages(jobs[agent].details.attempts[0]) == [f"a of {agent}", f"b of {agent}"]
    tags = {
        (r.routines_job, r.routines_routine, r.routines_agent) for r in caplog.records if r.name == log.name
    }
    assert tags == {(jobs[agent].id, "system-sync", agent) for agent in ("ada", "bob")}
    (attempt,) = jobs["quiet"].details.attempts
    assert (attempt.state, attempt.log, attempt.ended_at) == ("succeeded", [], jobs["quiet"].ended_at)
    assert not store.hexists(PREFIX + "details", jobs["quiet"].id)


def test_the_applications_filters_come_first_and_a_bad_line_fails_nothing(shop, rt, clock, monkeypatch):
    def redact(record):
        record.msg = record.msg.replace("4111", "card")
        return "private" not in record.msg

    monkeypatch.setattr(log, "filters", [redact])
    monkeypatch.setattr(log, "propagate", False)

    @rt.system("pay", every="hourly", start=at("01:00"))
    def pay(job):
        log.warning("private")
        log.warning("%d", "no number")
        log.warning("paid by 4111 \ud800")

    clock.advance("1h30m")
    (attempt,) = details_of(shop, "system-pay").attempts
    assert (attempt.state, messages(attempt)) == ("succeeded", ["paid by card ?"])


@pytest.mark.parametrize("letter", ["x", "🧑", "\x00"])
def test_details_are_bounded_in_bytes(shop, rt, clock, store, letter):
    @rt.system("noisy", every="daily", start=at("01:00"), attempts=14, retry_delay="1s")
    def noisy(job):
        for number in range(120):
            log.warning("%s %d", letter * 5000, number)
        if job.attempt < 14:
            raise ValueError(letter * 20_000)
        nest = [letter * 50_000] * 100
        nest.append(nest)
        return nest[::-1]

    clock.advance("20h")
    (job,) = clock.jobs("system-noisy")
    details = details_of(shop, "system-noisy")
    assert store.hstrlen(PREFIX + "details", job.id) <= LARGEST_DETAILS
    assert ([a.number for a in details.attempts], details.attempts_left_out) == ([1, *range(6, 15)], 4)
    assert 1000 < len(details.result.encode()) <= 2000
    assert all(a.lines_left_out + len(a.log) == 120 for a in details.attempts)
    if letter == "x":
        assert details.attempts[-1].log[-1].message.endswith("x 119")


def test_a_running_flow_shows_its_step_and_log_and_a_cancelled_one_keeps_them(shop, rt, clock, monkeypatch):
    monkeypatch.setattr("routines.worker.notes._SAVE_EVERY", 0.01)
    seen = []

    @rt.step("slow")
    def slow(job, items):
        log.warning("halfway")
        seen.append(wait_until(lambda: (a := rt.jobs.require(job.id).details.attempts[0]).log and a))
        rt.jobs.cancel(job.id)
        seen.append(rt.jobs.require(job.id).details.attempts[0])
        log.warning("still here")

    shop.hourly(steps=["make", "slow"])
    clock.advance("1h30m")
    assert [(a.state, a.step, messages(a)) for a in seen] == [
        ("running", "slow", ["halfway"]),
        ("stopping", "slow", ["halfway"]),
    ]
    (attempt,) = details_of(shop, "flow-news").attempts
    assert (attempt.state, messages(attempt)) == ("cancelled", ["halfway", "still here"])


def test_a_job_that_logs_nothing_starts_no_thread(rt, clock):
    threads = []
    rt.system("quiet", every="hourly", start=at("01:00"))(lambda job: threads.extend(threading.enumerate()))
    before = set(threading.enumerate())
    clock.advance("1h30m")
    assert threads
    assert not [thread for thread in set(threads) - before if isinstance(thread, threading.Timer)]


def test_an_attempt_that_reports_after_its_retry_has_begun_keeps_its_error(shop, rt, clock):
    rt.register("report", "shop.report", every="daily", start=at("01:00"))
    id, jobs = rt.run("report"), rt.store.jobs
    message = {"kind": "task", "routine": "report", "queue": "celery"}
    jobs.start(id, "one", retries=0, worker="a", **message)
    jobs.start(id, "two", retries=1, worker="b", **message)
    assert not jobs.finish(id, "one", state="queued", error="Boom", noted={"traceback": "Traceback"})
    attempts = rt.jobs.require(id).details.attempts
    assert [(a.state, a.worker, a.error, a.traceback) for a in attempts] == [
        ("retried", "a", "Boom", "Traceback"),
        ("running", "b", None, None),
    ]


def test_an_attempt_whose_worker_died_keeps_its_times_and_what_it_had_saved(shop, rt, clock):
    shop.hourly(attempts=2)
    id = rt.run("flow-news")
    rt.store.jobs.start(id, "dead", kind="flow", routine="flow-news", retries=0, worker="w1", queue="celery")
    noted = {"step": "note", "log": [(1, "INFO", "shop", "bye")], "logged": 1}
    rt.store.jobs.save_notes([(id, "dead", noted)])
    for _ in range(40):
        clock.advance("5s")
        rt.store.upkeep.watch(backlogs={})
    lost, last = rt.jobs.require(id).details.attempts
    assert (lost.state, lost.worker, lost.step, messages(lost)) == ("lost", "w1", "note", ["bye"])
    assert lost.started_at < lost.ended_at <= last.started_at
    assert (last.number, last.state, last.worker, last.log) == (2, "succeeded", "test@localhost", [])


def test_a_cancel_does_not_erase_when_it_was_sent_and_a_snooze_is_shown(shop, rt, clock):
    @rt.system("poll", every="daily", start=at("01:00"))
    def poll(job):
        if clock.now < at("01:05"):
            raise Snooze("10m")

    id = rt.run("system-poll")
    rt.jobs.cancel(id)
    job = rt.jobs.require(id)
    assert (job.sent_at, job.details.attempts) == (at(), [])
    clock.advance("2h")
    attempts = details_of(shop, "system-poll").attempts
    assert [(a.number, a.state, a.started_at) for a in attempts] == [
        (1, "snoozed", at("01:00")),
        (1, "succeeded", at("01:10")),
    ]


@pytest.mark.parametrize(
    ("items", "state", "counts"),
    [
        ([1, 2], "succeeded", {"done": 2}),
        ([1, {"token": "hunter22"}], "partial", {"done": 1, "dead": 1}),
        ([{"token": "hunter22"}, {"token": "hunter33"}], "failed", {"dead": 2}),
    ],
)
def test_a_pass_counts_its_items_by_outcome(rt, clock, items, state, counts):
    @rt.backlog("mail")
    def mail(job, item):
        if isinstance(item, dict):
            raise PermanentError(f"refused {item['token']}")

    rt.backlogs.push("mail", items)
    clock.advance("1m")
    (listed,) = rt.jobs.list()
    job = rt.jobs.require(listed.id)
    assert (job.state, job.items) == (state, counts)
    assert len(job.details.attempts[0].log) == counts.get("dead", 0)
    assert "hunter" not in repr(job)


def test_history_is_bounded_in_bytes_where_redis_has_no_maxmemory(rt, clock, store, monkeypatch):
    monkeypatch.setattr("routines.store.retention._MOST_BYTES", 200_000)
    rt.system("noisy", every="1m")(lambda job: [log.warning("x" * 1900) for _ in range(4)] and None)
    clock.advance("1h")
    rt.run("system-routines.retention")
    assert 10 < store.hlen(PREFIX + "details") == len(clock.jobs()) < 30


@pytest.fixture
def busy_day(shop, rt, clock):
    @rt.system("bill", every="hourly", start=at("01:00"), per_agent=True, attempts=1)
    def bill(job):
        if job.agent == "=bob()":
            raise ValueError('see https://u:pw@h/, "line"\ntwo')

    rt.agents.save_many(["ada", "=bob()"])
    shop.hourly(agent="ada")
    clock.advance("4h30m")


@pytest.mark.usefixtures("busy_day")
def test_jobs_are_listed_and_exported_by_the_time_of_their_slots(rt):
    everything, span = list(rt.jobs.list()), {"since": at("02:00"), "until": "2030-01-07T04:00Z"}
    for filters in (
        {},
        {"agent": "ada"},
        {"routine": "flow-news"},
        {"state": "failed"},
        {"routine": "system-bill", "state": "failed"},
        {"agent": "ada", "routine": "system-bill"},
        {"parent": rt.jobs.list(routine="system-bill")[1].id},
    ):
        wanted = [j for j in everything if j.slot in hours(2, 3) and filters.items() <= vars(j).items()]
        page = rt.jobs.list(**filters, **span)
        assert wanted
        assert sorted(job.id for job in page) == sorted(job.id for job in wanted), filters
        assert [job.slot for job in page] == sorted((job.slot for job in page), reverse=True)
        second = rt.jobs.list(**filters, **span, limit=1, offset=1)
        assert (second.items, second.total) == (page.items[1:2], len(wanted))
        exported = [json.loads(line)["id"] for line in rt.jobs.export(**filters, **span)]
        assert sorted(exported) == sorted(job.id for job in wanted), filters
    for bad in ({"since": "yesterday"}, {"since": at("02:00"), "until": at()}, {"until": "2030-01-07T04:00"}):
        for call in (rt.jobs.list, rt.jobs.export):
            with pytest.raises(InvalidInput, match=r"since|until"):
                call(**bad)


@pytest.mark.usefixtures("busy_day")
def test_an_export_is_masked_and_users_text_stays_text(rt):
    rows = list(csv.DictReader(rt.jobs.export(state="failed", format="csv")))
    assert len(rows) == 4
    assert (rows[0]["agent"], rows[0]["error"]) == ("'=bob()", 'ValueError: see https://***@h/, "line"\ntwo')
    line = json.loads(next(rt.jobs.export(state="failed")))
    assert line["agent"] == "=bob()"
    assert "in bill" in line["details"]["attempts"][0]["traceback"]


@pytest.mark.parametrize("padding", [0, 190])
def test_a_skips_reason_hides_the_jobs_secrets(shop, rt, clock, padding):
    @rt.step("sign_in")
    def sign_in(job, items, *, token):
        raise Skip(f"{'.' * padding}{token} has expired")

    shop.hourly(steps=[{"use": "sign_in", "token": "hush" * 10}])
    clock.advance("1h")
    assert clock.jobs()[0].reason.startswith("." * padding + "*** has")


def test_an_error_that_cannot_be_printed_is_still_the_one_on_record(shop, clock):
    class Mute(Exception):
        def __str__(self):
            raise RuntimeError("no text")

    shop.error = Mute()
    shop.hourly(attempts=2, retry_delay=1)
    clock.advance("61m")
    assert [attempt.error for attempt in details_of(shop, "flow-news").attempts] == ["Mute"] * 2


def test_the_secrets_of_a_runs_items_are_hidden_and_their_links_are_not(shop, rt, clock):
    link = "https://shop.invalid/orders?page=2"

    @rt.step("enrich")
    def enrich(job, items):
        log.warning("given %s", items)
        return [{"link": link, "account": {"api_key": "second-secret"}}]

    @rt.step("load")
    def load(job, items):
        log.warning("given %s", items)
        raise PermanentError(f"refused {items}")

    rt.flows.save("orders", steps=["enrich", "load"])
    id = rt.flows.run("orders", items=[{"user": "ada", "password": "first-secret"}])
    clock.advance()
    job = rt.jobs.require(id)
    assert messages(job.details.attempts[0])[0] == "given [{'user': 'ada', 'password': '***'}]"
    assert ("-secret" in repr(job), link in job.error) == (False, True)


def test_a_print_makes_one_line(shop, rt, clock):
    out = LoggingProxy(log, "WARNING")  # What a worker puts in place of stdout.

    @rt.step("talk")
    def talk(job, items):
        print("a", 3, file=out)
        print("b", end="", file=out)
        log.warning("between")
        print("c\n", end="", file=out)
        print("d", "e", sep="-", file=out)

    rt.flows.save("talk", steps=["talk"])
    rt.flows.run("talk")
    clock.advance()
    (attempt,) = details_of(shop, "flow-talk").attempts
    assert (messages(attempt), attempt.lines_left_out) == (["a 3", "b", "between", "c", "d-e"], 0)
