"""Rules as calendar widgets write them: their slots, their English, and what is refused."""

from datetime import UTC, date, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest

from routines import InvalidInput
from routines.schedule import rrule_days
from routines.schedule.policy import Policy
from routines.schedule.recurrence import read_recurrence
from routines.schedule.slots import first_timer, slots_from
from routines.schedule.timing import TimingReader, written_timing
from routines.schedule.values import moment, to_datetime

BERLIN, NEW_YORK = "Europe/Berlin", "America/New_York"
FORTNIGHTLY = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"


def read(rrule, start=None, **fields):
    """Return the recurrence as it comes back from the store, having checked that it survives an export."""
    recurrence, policy = TimingReader({}, "UTC").read("id", {"rrule": rrule, "start": start, **fields})
    assert (
        TimingReader({}, "Asia/Tokyo").read("id", written_timing(recurrence, policy))[0].text
        == recurrence.text
    )
    return read_recurrence(recurrence.text)


def slots(recurrence, count, since=1):
    found = islice(slots_from(recurrence, Policy(), 0, since), count)
    return " ".join(
        f"{to_datetime(slot).astimezone(ZoneInfo(recurrence.zone)):%m-%dT%H:%M}" for slot in found
    )


def test_every_other_tuesday_stays_at_nine_across_a_clock_change():
    assert slots(read(FORTNIGHTLY, "2027-03-16 09:00", tz=BERLIN), 3) == "03-16T09:00 03-30T09:00 04-13T09:00"


def test_the_last_working_day_of_the_month():
    recurrence = read("FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1", "2027-01-01 17:00")
    assert slots(recurrence, 3) == "01-29T17:00 02-26T17:00 03-31T17:00"


@pytest.mark.parametrize(
    "now", ["2027-01-05T10:00:07.5Z", "2026-11-01T05:58Z", "2026-11-01T06:10Z", "2027-03-14T06:58Z"]
)
def test_a_counted_rule_that_starts_now_has_that_many_slots_the_first_at_its_start(now):
    recurrence, start = read("FREQ=MINUTELY;INTERVAL=3;COUNT=4", now, tz=NEW_YORK), moment("now", now)
    _, first = first_timer("id", recurrence, start + 20, stagger=True)
    assert list(slots_from(recurrence, Policy(), 0, first)) == [
        start // 1000 * 1000 + n * 180_000 for n in range(4)
    ]
    assert (recurrence.latest(start + 10**9, 0), recurrence.count(first, start + 10**9)) == (
        first + 540_000,
        4,
    )


@pytest.mark.parametrize("frequency", ["SECONDLY", "MINUTELY", "DAILY", "WEEKLY", "MONTHLY"])
def test_the_next_slot_is_found_without_looking_at_the_years_since_the_start(frequency, monkeypatch):
    recurrence, years = read(f"FREQ={frequency};INTERVAL=3", "2000-01-01"), set()
    in_year = rrule_days._in_year
    monkeypatch.setattr(rrule_days, "_in_year", lambda days, year: years.add(year) or in_year(days, year))
    now = moment("now", "2027-06-01T00:00Z")
    assert recurrence.latest(now, 0) <= now < recurrence.after(now, 0)
    assert years == {2027}


@pytest.mark.parametrize(
    ("rule", "start", "expected"),
    [
        ("FREQ=DAILY", "2027-03-13T02:30", "03-13T02:30 03-14T03:00 03-15T02:30"),
        ("FREQ=DAILY;COUNT=2", "2027-03-14T02:30", "03-14T03:00 03-15T02:30"),
        ("FREQ=DAILY", "2026-10-31T01:30", "10-31T01:30 11-01T01:30 11-02T01:30"),
        ("FREQ=HOURLY;UNTIL=20261101T054500Z", "2026-11-01T00:30", "11-01T00:30 11-01T01:30"),
        ("FREQ=HOURLY", "2027-03-14T01:30", "03-14T01:30 03-14T03:30 03-14T04:30"),
        ("FREQ=HOURLY", "2026-11-01T00:30", "11-01T00:30 11-01T01:30 11-01T01:30"),
    ],
)
def test_daylight_saving_is_as_in_cron(rule, start, expected):
    assert slots(read(rule, start, tz=NEW_YORK), 3) == expected


def test_a_rule_keeps_its_wall_times_in_another_zone():
    recurrence = read(
        "FREQ=DAILY;UNTIL=20270316T063000Z", "2027-03-14T02:30", tz=NEW_YORK, exclude=["2027-03-15T06:30Z"]
    )
    assert slots(recurrence.in_zone("Asia/Tokyo"), 5) == "03-14T02:30 03-16T02:30"


@pytest.mark.parametrize(
    "fields",
    [
        {
            "rrule": " rrule:freq=weekly; byday=tu; interval=2; wkst=mo; ",
            "start": "2027-03-16T08:00Z",
            "tz": BERLIN,
        },
        {"rrule": FORTNIGHTLY, "start": datetime(2027, 3, 16, 9, tzinfo=ZoneInfo(BERLIN))},
        {"rrule": f"DTSTART;TZID={BERLIN}:20270316T090000\r\nRRULE:{FORTNIGHTLY}\r\n"},
        {"rrule": f'DTSTART;TZID="{BERLIN}":20270316T090000 RRULE:{FORTNIGHTLY};UNTIL=99991231T000000Z'},
        {"rrule": f"\n    DTSTART:20270316T080000Z\n    {FORTNIGHTLY}\n", "tz": ZoneInfo(BERLIN)},
        {
            "rrule": "DTSTART:20270316T090000\nDURATION:PT1H\nRRULE:FREQ=WEEK\r\n LY;INTERVAL=2;BYDAY=TU",
            "tz": BERLIN,
        },
        {"rrule": f"{FORTNIGHTLY};DTSTART=20270316T090000;TZID={BERLIN}", "exclude": []},
    ],
)
def test_spellings_of_one_rule(fields):
    assert read(**fields).text == read(FORTNIGHTLY, "2027-03-16 09:00", tz=BERLIN).text


@pytest.mark.parametrize(
    ("lines", "exclude"),
    [
        ("", ["2027-03-30"]),
        ("", {date(2027, 3, 30)}),
        ("", ["2027-03-30T09:00"]),
        ("", [datetime(2027, 3, 30, 7, tzinfo=UTC)]),
        ("EXDATE:20270330T070000Z,20270413T090000Z", None),
        ("EXDATE;TZID=Asia/Tokyo:20270330T160000", None),
        ("EXDATE;VALUE=DATE:20270330", None),
    ],
)
def test_an_excluded_slot_does_not_run_but_is_counted(lines, exclude):
    recurrence = read(f"{FORTNIGHTLY};COUNT=3\n{lines}", "2027-03-16 09:00", tz=BERLIN, exclude=exclude)
    assert slots(recurrence, 5) == "03-16T09:00 04-13T09:00"


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("FREQ=DAILY;UNTIL=20270302", "03-01T09:00 03-02T09:00"),
        ("FREQ=MONTHLY;BYDAY=1TU,FR;COUNT=3", "03-02T09:00 03-05T09:00 03-12T09:00"),
        ("FREQ=MONTHLY;BYMONTHDAY=31;COUNT=2", "03-31T09:00 05-31T09:00"),
    ],
)
def test_slots(rule, expected):
    assert slots(read(rule, "2027-03-01T09:00"), 5) == expected


def test_a_start_may_be_left_out_or_lie_before_1970():
    now = moment("now", "2027-03-02T00:00Z")
    assert slots(read("FREQ=WEEKLY;BYDAY=MO;BYHOUR=9"), 1, now) == "03-08T09:00"
    assert slots(read("FREQ=YEARLY", "1965-07-04T08:15", tz=BERLIN), 1, now) == "07-04T08:15"


def test_a_rule_whose_slots_have_all_passed_is_accepted_and_has_no_timer():
    recurrence = read("FREQ=DAILY;COUNT=2", "2020-01-01")
    assert first_timer("id", recurrence, moment("now", "2027-01-01T00:00Z"), stagger=True)[1] is None


@pytest.mark.parametrize(
    ("rule", "english"),
    [
        (FORTNIGHTLY, "every 2 weeks on Tuesday at 09:00"),
        ("FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR;BYHOUR=9,17", "every week on each weekday at 09:00 and 17:00"),
        ("FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1", "every month on the last weekday at 09:00"),
        ("FREQ=MONTHLY;BYDAY=2TU", "every month on the 2nd Tuesday at 09:00"),
        ("FREQ=MONTHLY;BYMONTHDAY=1,-1", "every month on the 1st and last day at 09:00"),
        ("FREQ=MONTHLY;BYMONTHDAY=13;BYDAY=FR", "every month on the 13th, if it falls on Friday at 09:00"),
        ("FREQ=YEARLY", "every year in March on the 16th at 09:00"),
        ("FREQ=HOURLY;INTERVAL=6;BYMINUTE=0,30", "every 6 hours at minutes 0 and 30"),
    ],
)
def test_english(rule, english):
    assert read(rule, "2027-03-16 09:00").describe().startswith(f"{english}, from 2027-03-16")


def test_english_names_the_end_the_exclusions_and_the_zone():
    recurrence = read("FREQ=DAILY;COUNT=4", "2027-03-16 09:00", tz=BERLIN, exclude=["2027-03-17"])
    assert (
        recurrence.describe()
        == f"every day at 09:00, from 2027-03-16, 4 times, with 1 date excluded ({BERLIN})"
    )


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"rrule": "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30"}, "rrule: never runs"),
        ({"rrule": "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "start": None}, "rrule: never runs"),
        ({"rrule": "FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30"}, "rrule: never runs"),
        ({"rrule": "FREQ=HOURLY;INTERVAL=2;BYHOUR=10"}, "rrule: never runs"),
        ({"rrule": "FREQ=WEEKLY;BYDAY=MO;BYSETPOS=2"}, "rrule: never runs"),
        ({"rrule": "FREQ=DAILY;UNTIL=20270101"}, "rrule: never runs"),
        ({"rrule": "FREQ=DAILY;COUNT=1", "exclude": ["2027-03-16"]}, "rrule: never runs"),
        ({"rrule": "FREQ=DAYLY"}, "did you mean 'daily'"),
        ({"rrule": "FREQ=DAILY;INTERVALL=2"}, "did you mean 'INTERVAL'"),
        ({"rrule": "FREQ=DAILY;INTERVAL=0"}, "INTERVAL takes 1 to 10,000"),
        ({"rrule": "FREQ=DAILY;COUNT=10001"}, "COUNT takes 1 to 10,000"),
        ({"rrule": "FREQ=DAILY;BYMONTHDAY=0"}, "1 to 31 or -1 to -31"),
        ({"rrule": "FREQ=DAILY;BYHOUR=1;BYHOUR=2"}, "given once"),
        ({"rrule": "FREQ=DAILY;UNTIL=soon"}, "UNTIL: 'SOON' is not a time"),
        ({"rrule": "FREQ=WEEKLY;BYDAY=MON"}, "BYDAY takes weekdays"),
        ({"rrule": "FREQ=WEEKLY;BYDAY=2MO"}, "needs FREQ=MONTHLY or YEARLY"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=6MO"}, "1 to 5 or -1 to -5"),
        ({"rrule": "BYDAY=MO"}, "needs FREQ"),
        ({"rrule": ""}, "needs one rule"),
        ({"rrule": "FREQ=DAILY\nFREQ=WEEKLY"}, "needs one rule"),
        ({"rrule": "FREQ=DAILY\nRDATE:20270401T090000"}, "not RDATE"),
        ({"rrule": "FREQ=DAILY" + " " * 20_000}, "longer than"),
        ({"rrule": "0 9 * * MON"}, "give it as `cron`"),
        ({"rrule": r"FREQ=DAILY\nEXDATE:20270317"}, "where a line break belongs"),
        ({"rrule": f"DTSTART;TZID={BERLIN}:20270316T090000Z\nFREQ=DAILY"}, "DTSTART has both"),
        ({"rrule": f"FREQ=DAILY\nEXDATE;TZID={BERLIN}:20270317T090000Z"}, "EXDATE has both"),
        ({"rrule": 5}, "must be a string"),
        ({"rrule": "FREQ=DAILY;COUNT=3", "start": None}, "start: a rule needs one"),
        ({"rrule": "FREQ=WEEKLY", "start": None}, "names no day"),
        ({"rrule": "DTSTART:20270101T090000\nFREQ=DAILY"}, "start: differs"),
        ({"rrule": f"DTSTART;TZID={BERLIN}:20270316T090000\nFREQ=DAILY", "tz": NEW_YORK}, "tz: is America"),
        ({"rrule": "FREQ=DAILY", "start": "0001-01-01T00:00Z"}, "start: must lie in the years"),
        ({"rrule": "FREQ=DAILY", "end": "2027-01-01"}, "end: lies before"),
        ({"rrule": "FREQ=DAILY", "cron": "@daily"}, "not both cron and rrule"),
        ({"rrule": "FREQ=DAILY", "exclude": "2027-04-01"}, "exclude: must be a list"),
        ({"rrule": "FREQ=DAILY", "exclude": ["01/04/2027"]}, "exclude: '01/04/2027' is not a time"),
        ({"rrule": "FREQ=DAILY", "exclude": [20270401]}, "write the date 20270401 as text"),
        ({"rrule": "FREQ=DAILY", "exclude": [[]]}, "exclude: must be a single value"),
        ({"rrule": "FREQ=DAILY", "exclude": ["2027-04-01"] * 1001}, "more than 1,000"),
        ({"cron": "@daily", "exclude": ["2027-04-01"]}, "exclude: needs rrule"),
    ],
)
def test_refusals_say_what_is_wrong(fields, message):
    with pytest.raises(InvalidInput, match=r"^\w+: [^\n]+$") as refusal:
        TimingReader({}, "UTC").read("id", {"start": "2027-03-16T09:00Z", **fields})
    assert message in str(refusal.value)


def test_a_rule_at_the_limit_of_exclusions_survives_the_store():
    days = [datetime(2027, 1, 1, 9, tzinfo=UTC) + timedelta(days=n) for n in range(1000)]
    assert slots(read("FREQ=DAILY", days[0], exclude=days), 1) == "09-27T09:00"


@pytest.mark.parametrize(
    ("rule", "start", "expected"),
    [
        ("FREQ=DAILY;UNTIL=20281105T061500Z", "2028-11-04T01:30", "11-04T01:30 11-05T01:30"),
        ("FREQ=DAILY;UNTIL=20281105T051500Z", "2028-11-04T01:30", "11-04T01:30"),
        ("FREQ=HOURLY;UNTIL=20281105T061500Z", "2028-11-05T00:30", "11-05T00:30 11-05T01:30"),
        ("FREQ=HOURLY;UNTIL=20281105T064500Z", "2028-11-05T00:30", "11-05T00:30 11-05T01:30 11-05T01:30"),
    ],
)
def test_an_end_in_utc_keeps_its_place_in_a_repeated_hour(rule, start, expected):
    assert slots(read(rule, start, tz=NEW_YORK), 5) == expected


@pytest.mark.parametrize(
    ("tzid", "zone"),
    [("Pacific Standard Time", "America/Los_Angeles"), ('"W. Europe Standard Time"', BERLIN)],
)
def test_outlooks_names_for_zones_are_read(tzid, zone):
    assert read(f"DTSTART;TZID={tzid}:20270316T090000\nRRULE:FREQ=DAILY").zone == zone


@pytest.mark.parametrize("tzid", ["Pacific Daylight Time", "Pacific Time", "Customized Time Zone"])
def test_a_name_like_outlooks_gets_no_false_hint(tzid):
    with pytest.raises(InvalidInput, match="not an IANA time zone; give one such as"):
        read(f"DTSTART;TZID={tzid}:20270316T090000\nRRULE:FREQ=DAILY")
