"""Slots of known expressions, at the moments where schedulers go wrong."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from celery.schedules import crontab

from routines.errors import InvalidInput
from routines.schedule.cron import Cron, from_crontab, normalise
from routines.schedule.recurrence import Recurrence
from routines.schedule.zones import zone_name


def ms(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * 1000


def cron(expression, zone="UTC", both_days=False):
    return Cron(normalise(expression, "id"), zone, both_days)


def assert_slots(schedule, start, expected):
    moment = ms(start)
    for slot in map(ms, expected.split()):
        assert schedule.after(moment) == slot
        assert schedule.latest(slot) == slot
        assert schedule.count(moment + 1, slot) == 1
        moment = slot


@pytest.mark.parametrize(
    ("expression", "zone", "start", "expected"),
    [
        ("4 16 * * *", "America/New_York", "2025-03-08", "2025-03-08T21:04 2025-03-09T20:04"),
        ("30 2 * * *", "America/New_York", "2026-03-08", "2026-03-08T07:00 2026-03-09T06:30"),
        ("20 2 * * *", "Europe/Paris", "2020-10-24T12:00", "2020-10-25T00:20 2020-10-26T01:20"),
        (
            "0 * * * *",
            "America/Los_Angeles",
            "2026-11-01T07:30",
            "2026-11-01T08:00 2026-11-01T09:00 2026-11-01T10:00",
        ),
        (
            "0 16 1,2,3 * FRI",
            "UTC",
            "2023-05-01",
            "2023-05-01T16:00 2023-05-02T16:00 2023-05-03T16:00 2023-05-05T16:00 2023-05-12T16:00",
        ),
        ("0 0 29 2 *", "UTC", "2025-01-01", "2028-02-29"),
        ("0 0 29 2 *", "UTC", "2096-03-01", "2104-02-29"),
        # Every time in the gap, and its end, make one run.
        ("0,30 2,3 * * *", "America/New_York", "2026-03-08", "2026-03-08T07:00 2026-03-08T07:30"),
        ("0 */2 * * *", "America/New_York", "2026-03-08T05:00", "2026-03-08T08:00"),
        # Asked from inside the repeated hour.
        ("30 1 * * *", "America/New_York", "2026-11-01T06:10", "2026-11-02T06:30"),
        # The next wall time is a year off, but the clock is about to go back.
        ("*/30 1 1 11 *", "America/New_York", "2026-11-01T05:45", "2026-11-01T06:00 2026-11-01T06:30"),
        # Samoa had no 30 December 2011.
        ("0 9 30 12 *", "Pacific/Apia", "2011-06-01", "2011-12-30T10:00 2012-12-29T19:00"),
        ("0 0 L * *", "UTC", "2024-02-01", "2024-02-29 2024-03-31 2024-04-30"),
        ("0 0 * * 5L", "UTC", "2026-01-01", "2026-01-30 2026-02-27"),
        ("0 0 * 2 MON#5", "UTC", "2017-01-01", "2044-02-29"),
        ("0 0 13 * FRI#1", "UTC", "2026-01-01", "2026-01-02 2026-01-13 2026-02-06"),
        ("0 0 */2 * MON", "UTC", "2026-01-01", "2026-01-05 2026-01-19 2026-02-09"),
        ("0 0 31 2 MON", "UTC", "2026-01-01", "2026-02-02"),
        ("0 9-9 * * *", "UTC", "2026-01-01", "2026-01-01T09:00 2026-01-02T09:00"),
    ],
)
def test_slots(expression, zone, start, expected):
    assert_slots(cron(expression, zone), start, expected)


def test_a_celery_crontab_needs_both_days():
    expression = from_crontab(crontab(0, 22, day_of_month="1-7", day_of_week="sat"))
    assert_slots(Cron(expression, "UTC", both_days=True), "2023-05-01", "2023-05-06T22:00 2023-06-03T22:00")


def test_catching_up_finds_the_last_slot_and_counts_the_missed():
    schedule = cron("0,45 * * * *")
    assert schedule.latest(ms("2026-01-01T10:20")) == ms("2026-01-01T10:00")
    assert schedule.count(ms("2026-01-01T08:45") + 1, ms("2026-01-01T10:20")) == 3


def test_a_year_of_slots_is_counted_exactly():
    first, last = ms("2026-01-01"), ms("2027-01-01") - 1
    assert cron("* * * * *", "Australia/Lord_Howe").count(first, last) == 365 * 1440
    assert cron("30 2 * * *", "America/New_York").count(first, last) == 365
    assert cron("* * * * *").count(last, first) == 0


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Kiritimati", "America/Adak"])
def test_the_calendar_has_ends(zone):
    schedule = cron("0 0 1 1 *", zone)
    assert schedule.after(schedule.latest(10**18)) is None
    assert schedule.latest(schedule.after(-(10**18)) - 1) is None
    assert schedule.after(10**18) is None
    assert schedule.count(10**18, 10**19) == 0


def test_a_wildcard_job_that_always_falls_in_the_gap_has_no_next_slot():
    schedule = cron("* 2 * 3 SUN#2", "America/New_York")
    assert schedule.after(ms("2026-01-01")) is None
    assert schedule.latest(ms("2026-01-01")) == ms("2006-03-12T07:59")


def test_the_longest_wait_is_not_mistaken_for_never():
    assert_slots(cron("0 0 29 2 SUN", "Europe/Paris", both_days=True), "2088-03-01", "2128-02-28T23:00")


def test_days_that_never_coincide_have_no_slots():
    schedule = cron("0 0 1 * MON#2", both_days=True)
    assert (schedule.after(0), schedule.latest(0), schedule.count(0, 10**11)) == (None, None, 0)


@pytest.mark.parametrize(
    ("expression", "both_days", "english"),
    [
        ("0 9 * * MON-FRI", False, "at 09:00, Monday through Friday"),
        ("0 16 1 * FRI", False, "at 16:00, on day 1 of the month, or on Friday"),
        ("0 16 1 * FRI", True, "at 16:00, on day 1 of the month, but only on Friday"),
        (
            "0 0 */20 * 1-5",
            False,
            "at 00:00, on day 1 and 21 of the month, but only on Monday through Friday",
        ),
        ("0 0 1 * 5L", False, "at 00:00, on day 1 of the month, or on the last Friday of the month"),
        ("0 0 1 3 1", False, "at 00:00, on day 1 of the month, or on Monday, only in March"),
        ("0 0 1-31 * 1", False, "at 00:00"),
        ("*/5 * * * *", False, "every 5 minutes"),
        ("*/45 * * * *", False, "at 0 and 45 minutes past the hour"),
    ],
)
def test_describe(expression, both_days, english):
    assert cron(expression, "Asia/Tokyo", both_days).describe() == f"{english} (Asia/Tokyo)"


@pytest.mark.parametrize(
    "text", ["America/New_York", " america/new_york\n", "AMERICA / New York", ZoneInfo("America/New_York")]
)
def test_zone_names_ignore_case_and_spacing(text):
    assert zone_name(text) == "America/New_York"


@pytest.mark.parametrize("text", ["GMT+2", "UTC-5", "+02:00"])
def test_an_offset_is_not_pointed_to_the_zone_with_the_opposite_sign(text):
    with pytest.raises(InvalidInput, match="is an offset; give an IANA time zone, such as 'Europe/Paris'"):
        zone_name(text)


@pytest.mark.parametrize(("text", "meant"), [("Europe/Pariss", "Europe/Paris"), ("tokyo", "Asia/Tokyo")])
def test_a_mistaken_zone_gets_a_suggestion(text, meant):
    with pytest.raises(InvalidInput, match=rf"^tz: .*; did you mean '{meant}'\?$"):
        zone_name(text)


def test_a_host_with_no_time_zones_of_its_own_has_slots():
    command = [
        sys.executable,
        "-m",
        "routines",
        "next",
        "0 9 * * *",
        "--tz",
        "asia/tokyo",
        "--after",
        "2027-03-01",
    ]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONTZPATH": ""}, text=True)
    assert "2027-03-01 09:00:00+09:00" in output


def test_a_recurrence_keeps_its_wall_times_in_another_zone():
    in_paris = Recurrence(cron="0 9 * * *", tz="Europe/Paris", start=ms("2027-03-01T08:00"))
    in_tokyo = in_paris.in_zone("asia/tokyo")
    assert (in_paris.zone, in_tokyo.zone) == ("Europe/Paris", "Asia/Tokyo")
    assert in_tokyo.after(0, 0) == ms("2027-03-01T00:00")
    assert in_tokyo.in_zone("Europe/Paris").text == in_paris.text
    interval = Recurrence(every=1000)
    assert (interval.zone, interval.in_zone("Asia/Tokyo")) == (None, interval)


@pytest.mark.parametrize("text", ["", "localtime", "Europe", "../UTC", "+02:00", "x" * 101, None, ["UTC"]])
def test_other_zones_are_refused(text):
    with pytest.raises(InvalidInput, match=r"^tz: "):
        zone_name(text)
