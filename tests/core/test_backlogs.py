"""Backlogs: bounded passes, retries, and a chain that no exit breaks."""

from datetime import timedelta

import pytest

from routines import Conflict, InvalidInput, NotFound, PermanentError, RetryAfter
from tests.core.shop import START, at


@pytest.fixture
def warm(shop):
    """Declare a backlog that notes its items, and raises `warm.errors[item]`."""

    def declare(**options):
        @shop.rt.backlog("warm", **options)
        def handle(job, item):
            shop.note(job, item)
            if error := declare.errors.get(str(item)):
                raise error

        return lambda items, **options: shop.rt.backlogs.push("warm", items, **options)

    declare.errors = {}
    return declare


def passes(clock):
    return [(job.state, job.steps[0].items) for job in clock.jobs("backlog:warm")]


def sizes(rt):
    status = rt.backlogs.get("warm")
    return status.waiting, status.leased, status.dead


def test_items_are_handled_in_order_in_passes_bounded_by_count(shop, rt, clock, warm):
    assert warm(batch=20, rest="1m")(range(42)) == 42
    clock.advance("1h")
    assert shop.values() == list(range(42))
    assert passes(clock) == [("succeeded", 20), ("succeeded", 20), ("succeeded", 2)]
    assert sorted({run.at for run in shop.ran}) == [at("00:00"), at("00:01"), at("00:02")]
    assert (sizes(rt), rt.backlogs.get("warm").current_pass) == ((0, 0, 0), None)


def test_a_pass_is_bounded_by_time(shop, rt, clock, warm, monkeypatch):
    def on_the_clock(attempt):
        return (clock.now - clock.jobs(state="running")[0].started_at) // timedelta(milliseconds=1)

    monkeypatch.setattr("routines.worker.attempt.Attempt.elapsed", property(on_the_clock))
    rt.backlog("warm", budget="30s")(lambda job, item: clock.jump(10))
    rt.backlogs.push("warm", range(7))
    clock.advance()
    assert [items for _, items in passes(clock)] == [3, 3, 1]


def test_duplicates_are_dropped_only_while_the_item_waits(shop, clock, warm):
    push = warm(dedupe=lambda item: item.lower())
    assert [push(["a", "A", "b"]), push(["b", "c"]), push(["c"], dedupe=False)] == [2, 1, 1]
    clock.advance()
    assert push(["a"]) == 1
    clock.advance()
    assert shop.values() == ["a", "b", "c", "c", "a"]


def test_an_item_that_waits_for_its_retry_is_not_added_twice(shop, rt, clock, warm):
    push = warm(dedupe=True, attempts=2)
    warm.errors = {"bad": OSError("down")}
    push(["bad"])
    clock.advance()
    assert push(["bad"]) == 0
    clock.advance("1h")
    assert (sizes(rt), push(["bad"])) == ((0, 0, 1), 1)


def test_a_bad_item_backs_off_dies_and_can_be_revived(shop, rt, clock, warm):
    push = warm(retry_delay=60)
    warm.errors = {"bad": OSError("down")}
    push(["bad", "good"])
    clock.advance(1)
    push(["later"])
    clock.advance("1h")
    assert shop.values() == ["bad", "good", "later", "bad", "bad"]
    _, good, later, second, third = ((run.at - START).total_seconds() for run in shop.ran)
    assert (good, later) == (0, 1)
    assert 60 <= second <= 75
    assert 120 <= third - second <= 150
    (dead,) = rt.backlogs.dead("warm")
    assert (dead.item, dead.attempts, dead.error) == ("bad", 3, "OSError: down")

    warm.errors = {}
    assert rt.backlogs.retry("warm", [dead.id, "unknown"]) == 1
    clock.advance()
    assert (shop.values()[5:], sizes(rt)) == (["bad"], (0, 0, 0))


def test_a_handler_can_rule_out_a_retry_or_name_its_delay(shop, rt, clock, warm):
    warm.errors = {"gone": PermanentError("404"), "soon": RetryAfter(600)}
    warm(attempts=2)(["gone", "soon"])
    clock.advance("1h")
    assert [(run.value, run.at) for run in shop.ran] == [
        ("gone", START),
        ("soon", START),
        ("soon", at("00:10")),
    ]
    assert (rt.backlogs.discard("warm"), sizes(rt)) == (2, (0, 0, 0))


def test_three_errors_in_a_row_end_the_pass_and_not_the_chain(shop, rt, clock, warm):
    warm.errors = dict.fromkeys(["0", "1", "3", "4", "5"], PermanentError("no"))
    warm()(range(9))
    clock.advance()
    assert (shop.values(), sizes(rt)) == ([0, 1, 2, 3, 4, 5], (3, 0, 5))
    clock.advance(5)
    assert passes(clock) == [("failed", 6), ("succeeded", 3)]
    assert shop.values() == list(range(9))


def test_busy_puts_a_pass_off_and_so_does_its_own_failure(shop, rt, clock, warm):
    def busy():
        if clock.now < at("00:02"):
            return True
        if clock.now < at("00:03"):
            raise OSError("no load average")
        return False

    warm(busy=busy, busy_delay="1m", retry_delay=0)(["a", "b"])
    clock.advance("1h")
    assert [(run.value, run.at) for run in shop.ran] == [("a", at("00:03")), ("b", at("00:03"))]
    assert [job.state for job in clock.jobs()] == ["skipped", "skipped", "failed", "succeeded"]


def test_a_push_just_before_a_pass_ends_is_not_stranded(shop, rt, clock, warm, monkeypatch):
    push, finish, late = warm(), rt.store.jobs.finish, [["late"]]

    def push_then_finish(*args, **outcome):
        if late:
            push(late.pop())
        return finish(*args, **outcome)

    monkeypatch.setattr(rt.store.jobs, "finish", push_then_finish)
    push(["first"])
    clock.advance()
    assert (shop.values(), len(passes(clock))) == (["first", "late"], 2)


def test_one_pass_runs_at_a_time_under_a_lock_that_shows_its_holder(shop, rt, clock):
    @rt.backlog("warm")
    def handle(job, item):
        if item == "first":
            rt.backlogs.push("warm", ["second"])
            clock.advance("1m")
        lock = rt.backlogs.get("warm").current_pass
        shop.note(job, (item, lock.state, lock.worker, lock.started_at))

    rt.backlogs.push("warm", ["first"])
    clock.advance()
    assert shop.values() == [(item, "running", "test@localhost", START) for item in ("first", "second")]


def test_cancelling_a_pass_loses_no_item(shop, rt, clock, warm):
    warm()(["a"])
    clock.advance(workers=False)
    rt.jobs.cancel(rt.backlogs.get("warm").current_pass.id)
    clock.advance()
    assert shop.values() == ["a"]


def test_pausing_everything_holds_a_backlog_until_the_resume(shop, rt, clock, warm):
    push = warm(batch=1, rest="1m")
    push(["a", "b"])
    clock.advance()
    rt.pause_all()
    push(["c"])
    clock.advance("1h")
    assert shop.values() == ["a"]
    rt.resume_all()
    clock.advance("1m")
    assert shop.values() == ["a", "b", "c"]
    assert not [name for name in rt.counters() if name.startswith("repair")]


def test_a_bad_push_adds_nothing(make_shop):
    rt = make_shop(routines_backlog_limit=3).rt
    rt.backlog("warm")(lambda job, item: None)
    for name, items, error, message in [
        ("wram", [1], NotFound, "did you mean 'warm'"),
        ("warm", "/page", InvalidInput, "must be a list"),
        ("warm", [1, object()], InvalidInput, "cannot be serialised"),
        ("warm", range(4), Conflict, "more than 3"),
    ]:
        with pytest.raises(error, match=message):
            rt.backlogs.push(name, items)
    assert sizes(rt) == (0, 0, 0)
