import json
from datetime import datetime

import pytest

from tests.harness.command import run_command


def run(*args):
    return run_command("-A", "no_such_app", "next", *args)


@pytest.mark.parametrize(
    ("expression", "zone", "after", "slots"),
    [
        ("30 2 * * *", "America/New_York", "2026-03-08", ["03-08T03:00:00-04:00", "03-09T02:30:00-04:00"]),
        (
            "0 9 * * mon-fri",
            "asia/tokyo",
            "2026-01-02T00:00Z",
            ["01-05T09:00:00+09:00", "01-06T09:00:00+09:00"],
        ),
        ("@daily", "UTC", "2026-01-01", ["01-02T00:00:00+00:00", "01-03T00:00:00+00:00"]),
        ("1h 30m", "UTC", "2026-01-01", ["01-01T01:30:00+00:00", "01-01T03:00:00+00:00"]),
        ("weekly", "UTC", "2026-01-01", ["01-08T00:00:00+00:00", "01-15T00:00:00+00:00"]),
    ],
)
def test_slots_come_with_offsets_and_need_no_app(expression, zone, after, slots):
    result = run(expression, "--tz", zone, "--after", after, "--count", "2", "--json")
    assert json.loads(result.stdout) == [f"2026-{slot}" for slot in slots]


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["0 0 31 2 *"], "never runs"),
        (["0", "9", "*", "*", "*"], "in quotes"),
        (["hourli"], "did you mean 'hourly'"),
        (["@daily", "--tz", "Tokyo"], "did you mean 'Asia/Tokyo'"),
        (["@daily", "--after", "soon"], "after:"),
        (["@daily", "--after", "99 years ago"], "after:"),
    ],
)
def test_bad_input_is_one_line(args, cause):
    result = run(*args)
    assert (result.exit_code, (result.stdout + result.stderr).count("\n")) == (2, 1)
    assert cause in result.stderr


def test_a_hashed_expression_gives_the_times_of_the_routine(cli):
    cli.rt.register("report-42", "shop.report", cron="H H 1 1 *", tz="Asia/Tokyo", start="2100-06-01")
    shown = cli.json("next", "H H 1 1 *", "--tz", "Asia/Tokyo", "--id", "report-42", "--after", "2100-06-01")
    assert datetime.fromisoformat(shown[0]) == cli.rt.get("report-42").next_run
    assert "add --id" in cli("next", "H H 1 1 *")


@pytest.mark.parametrize(
    "arguments",
    [
        [
            "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU",
            "--start",
            "2027-03-16 09:00",
            "--tz",
            "Europe/Berlin",
            "--exclude",
            "2027-04-13",
        ],
        ["DTSTART;TZID=Europe/Berlin:20270316T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2\nEXDATE:20270413T070000Z"],
    ],
)
def test_a_rule_is_previewed_in_its_zone(arguments):
    english, *slots = run(*arguments, "--after", "2027-01-01", "--count", "3").stdout.splitlines()
    assert english.startswith("every 2 weeks on Tuesday at 09:00")
    assert [slot[9:29] for slot in slots] == [
        "03-16 09:00:00+01:00",
        "03-30 09:00:00+02:00",
        "04-27 09:00:00+02:00",
    ]


def test_a_rule_that_needs_a_start_is_previewed_from_now():
    result = run("FREQ=MINUTELY;INTERVAL=3;COUNT=4", "--json")
    assert (len(json.loads(result.stdout)), "add --start" in result.stderr) == (4, True)
