"""Durations and moments as people write them."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from routines import InvalidInput
from routines.schedule.timing import TimingReader, written_timing
from routines.schedule.values import duration, in_words, moment

lengths = st.integers(10, 100 * 365 * 86_400_000)
UNITS = {"w": "weeks", "d": "days", "h": "hours", "min": "minutes", "m": "minutes", "s": "seconds"}


@given(
    st.lists(st.tuples(st.integers(0, 999), st.sampled_from(sorted(UNITS))), min_size=1, max_size=4),
    st.booleans(),
)
def test_written_parts_add_up_in_any_case_and_spacing(parts, is_untidy):
    text = "".join(f" {count} {unit.upper()} " if is_untidy else f"{count}{unit}" for count, unit in parts)
    expected = sum((timedelta(**{UNITS[unit]: count}) for count, unit in parts), timedelta())
    assert timedelta(milliseconds=duration("every", text)) == expected


@given(lengths)
def test_every_form_of_a_length_reads_the_same(length):
    forms = (
        length / 1000,
        str(length / 1000),
        timedelta(milliseconds=length),
        f"{length}ms",
        in_words(length),
    )
    assert {duration("every", form) for form in forms} == {length}


@given(
    st.text("0123456789.:-+ hmsdeTZ\n", max_size=25)
    | st.floats()
    | st.integers()
    | st.timedeltas()
    | st.datetimes()
)
def test_any_value_is_read_or_refused_in_one_line(value):
    for read in (duration, moment):
        try:
            outcome = read("field", value)
        except InvalidInput as error:
            outcome = str(error)
        assert outcome >= 0 if type(outcome) is int else outcome.startswith("field: ") and "\n" not in outcome


@given(lengths, lengths, st.integers(0, 4 * 10**12))
def test_timing_reads_back_as_it_was_written(every, jitter, start):
    reader = TimingReader({}, "UTC")
    recurrence, policy = reader.read(
        "", {"every": every / 1000, "jitter": jitter / 1000, "start": start / 1000}
    )
    again, same_policy = reader.read("", written_timing(recurrence, policy))
    assert (again.every, same_policy.jitter, again.start) == (every, jitter, start)


def test_the_two_readings_of_a_repeated_hour_are_an_hour_apart():
    reader, wall = TimingReader({}, "UTC"), datetime(2026, 11, 1, 1, 30, tzinfo=ZoneInfo("America/New_York"))
    first, second = (reader.read("", {"at": wall.replace(fold=fold)})[0].at for fold in (0, 1))
    assert second - first == 3_600_000
