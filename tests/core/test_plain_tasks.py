"""A plain task does what it would under stock beat, and has a record."""

from datetime import timedelta

import pytest
from celery import signals
from celery.schedules import crontab

from routines import current_job
from routines_beat.lost_messages import LostMessages
from tests.core.shop import at


def declare(shop, body, *, every="hourly", options=None, **task_options):
    """Register a task that notes its page and then calls `body(task, page)`. Its first slot is 01:00."""

    @shop.app.task(name="shop.pages", bind=True, shared=False, **task_options)
    def pages(self, page=0):
        shop.ran.append((page, shop.clock.now))
        return body(self, page)

    shop.rt.allow(pages)
    shop.rt.register("pages", pages, every=every, start=at("01:00"), overlap="skip", options=options or {})
    return pages


def pages_of(shop):
    return [page for page, _ in shop.ran]


def ends(shop, routine="pages"):
    return [(job.state, job.attempts) for job in shop.clock.jobs(routine)]


def lose_messages(shop, *, has_reader=True):
    """Do what the watchdog does once the queue has been seen empty."""
    now = shop.rt.store.link.now()
    shop.rt.store.jobs.lose("celery", before=now + 1, was_empty=True, has_reader=has_reader)


def swallowing_the_retry(task, **options):
    try:
        task.retry(**options)
    except Exception:
        return


@pytest.mark.parametrize(
    "retry",
    [
        lambda task, **options: task.retry(**options),
        lambda task, **options: task.retry(throw=False, **options) and None,
        lambda task, **options: task.retry(headers={"tenant": "ada"}, **options),
        swallowing_the_retry,
    ],
)
def test_a_retry_runs_under_the_same_record(shop, clock, retry):
    declare(shop, lambda task, page: page or retry(task, kwargs={"page": 1}, countdown=600))

    clock.advance_to(at("01:05"))
    assert ends(shop) == [("queued", 1)]
    clock.advance("10m")

    assert shop.ran == [(0, at("01:00")), (1, at("01:10"))]
    assert ends(shop) == [("succeeded", 2)]


def test_two_retries_of_one_run_both_run(shop, clock):
    def split(task, page):
        for number in () if page else (1, 2):
            task.retry(kwargs={"page": number}, countdown=number, throw=False)

    declare(shop, split)
    clock.advance("90m")

    assert pages_of(shop) == [0, 1, 2]


@pytest.mark.parametrize(
    "send",
    [
        lambda task, page: task.signature_from_request(args=[page]).apply_async(),
        lambda task, page: task.apply_async([page], headers=task.request.headers),
        lambda task, page: task.apply_async([page], task_id=task.request.id),
        lambda task, page: task.replace(task.s(page)),
    ],
)
def test_what_a_task_sends_is_celerys(shop, clock, send):
    declare(shop, lambda task, page: page < 2 and send(task, page + 1) and None)
    clock.advance("90m")

    assert pages_of(shop) == [0, 1, 2]
    assert ends(shop) == [("succeeded", 1)]


def test_a_header_named_headers_hides_no_job(shop, clock):
    """Sentry before 2.55 and ddtrace add one to every message."""

    def nest(headers, **_):
        headers["headers"] = {"trace": "1"}

    declare(shop, lambda task, page: current_job().attempt > 1 or task.retry(countdown=1))
    shop.rt.system("digest", every="hourly", start=at("01:00"))(lambda job: None)
    signals.before_task_publish.connect(nest, weak=False)
    try:
        clock.advance("90m")
    finally:
        signals.before_task_publish.disconnect(nest)

    assert (ends(shop), ends(shop, "system-digest")) == ([("succeeded", 2)], [("succeeded", 1)])


def test_a_duplicate_changes_no_result_and_sends_no_signal(shop, clock):
    pages = declare(shop, lambda task, page: 1 / 0, track_started=True)
    shop.rt.run("pages")
    clock.advance()
    (job,), heard = clock.jobs("pages"), []

    def listen(**_):
        heard.append(1)

    signals.task_prerun.connect(listen)
    try:
        pages.apply_async(task_id=job.id, headers={"routines": ["celery", "task", "pages"]})
        clock.advance()
    finally:
        signals.task_prerun.disconnect(listen)

    assert (pages.AsyncResult(job.id).state, pages_of(shop), heard) == ("FAILURE", [0], [])


def test_a_message_is_not_lost_before_its_time(shop, clock):
    declare(shop, lambda task, page: page or task.retry(kwargs={"page": 1}, countdown=600), acks_late=True)
    clock.advance_to(at("01:09"))

    lose_messages(shop)

    assert ends(shop) == [("queued", 1)]


def test_a_lost_retry_is_not_made_again_and_runs_when_it_turns_up(shop, clock):
    declare(shop, lambda task, page: page or task.retry(kwargs={"page": 1}, countdown=60), acks_late=True)
    clock.advance("1h")
    clock.advance("2m", workers=False)

    lose_messages(shop)
    clock.advance("1m", workers=False)
    assert (ends(shop), clock.messages) == ([("lost", 1)], 1)
    clock.advance()

    assert (pages_of(shop), ends(shop)) == ([0, 1], [("succeeded", 2)])


def test_a_lost_job_that_turns_up_waits_for_the_job_that_took_its_place(shop, clock):
    def body(task, page):
        slots.append((current_job().slot, clock.now))
        if len(slots) == 1:
            raise task.retry(countdown=600)

    slots = []
    declare(shop, body)
    clock.advance("1h", workers=False)
    lose_messages(shop)
    clock.advance("1h", workers=False)
    assert ends(shop) == [("lost", 0), ("queued", 0)]

    clock.advance("30m")

    assert slots[:2] == [(at("02:00"), at("02:00")), (at("02:00"), at("02:10"))]
    assert [slot for slot, _ in slots[2:]] == [at("01:00")]
    assert ends(shop) == [("succeeded", 1), ("succeeded", 2)]


def test_a_lost_job_that_turns_up_keeps_the_next_slot_out(shop, clock):
    declare(shop, lambda task, page: page or task.retry(kwargs={"page": 1}, countdown=4000))
    clock.advance("1h", workers=False)
    lose_messages(shop)
    clock.advance("90m")

    assert (pages_of(shop), ends(shop)) == ([0, 1], [("succeeded", 2)])


@pytest.mark.parametrize(("has_reader", "messages"), [(False, 1), (True, 4)])
def test_a_message_is_sent_again_only_to_a_reader_and_only_so_often(shop, clock, has_reader, messages):
    declare(shop, lambda task, page: None, acks_late=True)
    clock.advance("1h", workers=False)

    for _ in range(6):
        lose_messages(shop, has_reader=has_reader)
        clock.advance("1m", workers=False)

    assert (clock.messages, ends(shop)) == (messages, [("lost", 0)])


def test_a_cancel_stops_a_retry(shop, clock):
    declare(shop, lambda task, page: task.retry(countdown=600))
    clock.advance("1h")

    shop.rt.jobs.cancel(clock.jobs("pages")[0].id)
    clock.advance("30m")

    assert (pages_of(shop), ends(shop)) == ([0], [("cancelled", 1)])


@pytest.mark.parametrize("is_retrying", [False, True])
@pytest.mark.parametrize("name", ["old", "renamed"])
def test_an_entry_that_is_retimed_or_renamed_keeps_its_run(shop, clock, name, is_retrying):
    @shop.app.task(name="shop.twice", bind=True, shared=False)
    def twice(self):
        shop.ran.append(current_job().id)
        if not self.request.retries:
            raise self.retry(countdown=600)

    shop.app.conf.beat_schedule = {"old": {"task": "shop.twice", "schedule": crontab(0, 1)}}
    clock.advance("1h", workers=is_retrying)
    (job,) = clock.jobs("beat-old")

    shop.app.conf.beat_schedule = {name: {"task": "shop.twice", "schedule": crontab(0, 9)}}
    clock.advance(workers=False)
    if name != "old":
        shop.rt.reconcile(apply=True)
        assert shop.rt.get("beat-old") is None
    clock.advance("30m")

    assert (shop.ran, shop.rt.jobs.get(job.id).state) == ([job.id] * 2, "succeeded")


def test_a_slot_that_waits_out_its_jitter_outlives_a_retiming(shop, rt, clock):
    rt.register("report", "shop.report", cron="*/5 * * * *", jitter="4m", start=at("12:20"))
    clock.advance_to(at("12:20") + timedelta(seconds=1))
    assert shop.slots() == []

    rt.register("report", "shop.report", cron="*/10 * * * *", jitter="4m", start=at("12:20"))
    clock.advance_to(at("12:35"))

    assert shop.slots() == [at("12:20"), at("12:30")]


def test_nothing_is_lost_on_the_word_of_a_broker_whose_count_is_not_known_to_be_exact(shop, rt, clock):
    """The clock's broker says that every queue is empty."""
    declare(shop, lambda task, page: None, acks_late=True)
    clock.advance("1h", workers=False)
    lost_messages, sent = LostMessages(rt.store, rt.sender), rt.store.link.now()

    for _ in range(30):
        clock.jump(1)
        lost_messages.look({"celery": sent}, rt.store.link.now())

    assert (rt.sender.depth("celery"), ends(shop)) == (0, [("queued", 0)])
