"""What is accepted, what is refused, and which spellings are one expression."""

import random
from collections import Counter

import pytest
from celery.schedules import crontab

from routines.errors import InvalidInput
from routines.schedule.cron import Cron, from_crontab, normalise


@pytest.mark.parametrize(
    ("canonical", "spellings"),
    [
        ("0 9 * * 1", ["0 9 * * MON", " 0  9\t* * mon\n", "00 09 ? * Monday", "0 9-9 * 1-12 1-1"]),
        ("0 0 * * 0", ["@weekly", " @WEEKLY ", "0 0 * * 7", "0 0 * * sun-sun", "0 0 * * 0,7", "0 0 * * 7-7"]),
        ("0 0 * * *", ["@daily", "@midnight", "0 0 */1 * ?"]),
        ("0 0 1 1 *", ["@yearly", "@annually", "0 0 1 JAN *"]),
        ("0 0 * * 0,5,6", ["0 0 * * 5-7", "0 0 * * FRI-SUN"]),
        ("0 0 1 * 0-6", ["0 0 1 * 0-7", "0 0 1 * 1-7"]),
        ("0 0-2,22,23 * * *", ["0 22-2 * * *"]),
        ("5-55/10 * * * *", ["5/10 * * * *", "55,45,35,25,15,5 * * * *"]),
        ("59 * * * *", ["59/15 * * * *"]),
        ("*/15 * * 1,4,7,10 *", ["*/30,15,45 * * */3 *"]),
        ("0,15,30,45 0-23 * * *", ["0-59/15 0-23 * * *"]),
        ("0 0 1,L * 1,0#2,5L", ["0 0 l,1 * L5,7#2,mon", "0 0 1,L * friL,SUN#2,1"]),
    ],
)
def test_spellings_of_one_expression(canonical, spellings):
    assert {normalise(text, "id") for text in [canonical, *spellings]} == {canonical}


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("0 0 31 2 *", "never runs"),
        ("0 0 31 4,6 *", "never runs"),
        ("0 0 */31 * 1#2", "never runs"),
        ("0 0 9 * * *", "dialects disagree"),
        ("0 0 9 * * ? 2030", "dialects disagree"),
        ("@reboot", "use `at`"),
        ("FREQ=DAILY", "give it as `rrule`"),
        ("@every 5m", "use `every`"),
        ("@dayly", "did you mean '@daily'"),
        ("daily", "did you mean '@daily'"),
        ("@daily 5", "nothing may follow"),
        ("CRON_TZ=UTC 0 9 * * *", "as `tz`"),
        ("", "five fields"),
        ("* * * *", "five fields"),
        ("60 * * * *", "minute 60 is outside 0-59"),
        ("0 24 * * *", "hour 24 is outside 0-23"),
        ("0 0 0 * *", "day of month 0 is outside 1-31"),
        ("0 0 * * 8", "weekday 8 is outside 0-7"),
        ("0 0 * * mondy", "did you mean 'monday'"),
        ("0 0 * * 1#6", "week from 1 to 5"),
        ("*/0 * * * *", "step 0"),
        ("*/90 * * * *", "use `every`"),
        ("? * * * *", "minute"),
        ("1,,2 * * * *", "minute"),
        ("R * * * *", "minute"),
        ("\N{ARABIC-INDIC DIGIT FIVE} * * * *", "minute"),
        ("0 0 15W * *", "day of month"),
        ("H(30-10) * * * *", "backwards"),
        ("H(0-99) * * * *", "outside"),
        ("H( * * * *", "not one of H"),
        ("1," * 300 + "1 * * * *", "longer than"),
        (5, "must be a string"),
    ],
)
def test_refusals_say_what_is_wrong(expression, message):
    with pytest.raises(InvalidInput, match=r"^cron: [^\n]+$") as refusal:
        normalise(expression, "id")
    assert message in str(refusal.value)


def test_any_text_is_refused_or_becomes_a_fixed_point_that_runs():
    rng = random.Random(1)
    terms = [
        "*",
        "*",
        "1",
        "2",
        "7",
        "0",
        "12",
        "1-5",
        "6-2",
        "2-2",
        "*/2",
        "*/7",
        "3/2",
        "1-7/3",
        "H",
        "H/3",
        "H(1-7)",
        "H(2-6)/2",
    ]
    rare = [
        "L",
        "5L",
        "L0",
        "1#5",
        "7#1",
        "?",
        "sun",
        "feb",
        "31",
        "-",
        "/",
        "#",
        "(",
        "H(",
        "1-",
        "-1",
        "*-2",
        "1/",
        "\x00",
        "é",
        "L-1",
        "L/2",
        "1#",
    ]
    accepted = 0
    for seed in range(3000):
        fields = (
            ",".join(rng.choice(rare if rng.random() < 0.1 else terms) for _ in range(rng.choice([1, 1, 2])))
            for _ in range(5)
        )
        try:
            canonical = normalise(" ".join(fields), str(seed))
        except InvalidInput:
            continue
        accepted += 1
        assert normalise(canonical, "another") == canonical
        assert Cron(canonical, "UTC").after(0) > 0
        if accepted % 4 == 0:
            assert Cron(canonical, "UTC").describe().endswith(" (UTC)")
    assert 500 < accepted < 2500


def test_the_hash_does_not_change_between_releases():
    assert normalise("H H H * ?", "a") == "53 13 21 * *"


def test_hashes_spread_over_their_ranges():
    drawn = [normalise("H H(9-17) H * H(6-7)", f"report-{n}").split() for n in range(3000)]
    minutes, hours, days, _, weekdays = (Counter(column) for column in zip(*drawn, strict=True))
    assert set(minutes) == set(map(str, range(60)))
    assert max(minutes.values()) < 100
    assert set(hours) == set(map(str, range(9, 18)))
    assert set(days) == set(map(str, range(1, 29)))
    assert set(weekdays) == {"6", "0"}


def test_hashed_steps_keep_their_period():
    drawn = {normalise("H/20 H(8-11)/3 * * *", str(n)) for n in range(1000)}
    assert drawn == {f"{m},{m + 20},{m + 40} {h} * * *" for m in range(20) for h in ("8,11", "9", "10")}


@pytest.mark.parametrize(
    ("schedule", "expression"),
    [
        (crontab(), "* * * * *"),
        (crontab("*/15", "*/12"), "*/15 */12 * * *"),
        (crontab([0, 30], "0,12"), "0,30 0,12 * * *"),
        (crontab("*/90"), "*/60 * * * *"),
        (crontab(0, 9, day_of_week="mon-fri", month_of_year="*/6"), "0 9 * 1,7 1-5"),
        (crontab(0, 0, day_of_week=range(7), day_of_month="*/2"), "0 0 1-31/2 * *"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_from_crontab(schedule, expression):
    assert from_crontab(schedule) == expression == normalise(expression, "id")


def test_an_empty_crontab_is_refused():
    with pytest.raises(InvalidInput, match="minute is empty"):
        from_crontab(crontab(minute=[]))
