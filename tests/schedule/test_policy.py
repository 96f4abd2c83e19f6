"""Policy fields: as they are written, stored and checked by a type checker."""

import pytest

from routines import InvalidInput
from routines.schedule.policy import read_policy
from routines.schedule.recurrence import read_recurrence
from routines.schedule.timing import TimingReader, written_timing


def read(**fields):
    return TimingReader({}, "UTC").read("id", fields)


def test_the_stored_text_is_that_of_the_first_release():
    fields = {"pack": 2, "timeout": "1m", "retry_delay": 0, "attempts": 4, "pause_after": 5, "jitter": 1.5}
    fields |= {"max_runs": 6, "end": "2030-01-01T00:00Z", "overlap": " Allow", "missed_limit": 7}
    recurrence, policy = read(**fields, missed_window="1h", missed="all", enabled=False)
    assert policy.text == (
        '{"enabled":false,"missed":"all","missed_window":3600000,"missed_limit":7,"overlap":"allow",'
        '"end":1893456000000,"max_runs":6,"jitter":1500,"pause_after":5,"attempts":4,"retry_delay":0,'
        '"timeout":60000,"pack":2}'
    )
    assert read(**written_timing(recurrence, policy))[1].text == read_policy(policy.text).text == policy.text
    assert read(attempts=3, overlap="skip", jitter=None)[1].text == "{}"


def test_a_whole_number_may_be_written_with_a_point():
    assert read(attempts=4.0)[1].text == '{"attempts":4}'


@pytest.mark.parametrize("attempts", [4.5, True, "4", 0, float("nan"), float("inf")])
def test_other_counts_are_refused(attempts):
    with pytest.raises(InvalidInput, match=r"^attempts: must be a whole number from 1 to 1,000$"):
        read(attempts=attempts)


def test_stored_fields_of_a_newer_release_are_passed_over():
    assert read_policy('{"attempts":4,"novel":{"a":[1]}}').text == '{"attempts":4}'
    assert read_recurrence('{"every":1000,"novel":"x"}').text == '{"every":1000}'


@pytest.mark.parametrize("text", ["[]", '{"overlap":"skp"}', '{"jitter":"1s"}', '{"attempts":null}', "{"])
def test_a_damaged_policy_is_not_read(text):
    with pytest.raises((ValueError, TypeError)):
        read_policy(text)


def test_a_misspelt_choice_or_field_fails_a_type_check(tmp_path):
    from mypy import api

    calls = ['overlap="skip", attempts=2', 'overlap="skp"', 'missed="none"', "atempts=2", 'attempts="2"']
    lines = [f'rt.system("a", every=5, {call})' for call in calls]
    lines += ['rt.register("a", "b", every=5, overlap="skp")']
    source = tmp_path / "calls.py"
    source.write_text("\n".join(["from routines import Routines", "rt: Routines", *lines]))
    report, _, _ = api.run([str(source)])
    assert {
        int(line.split(":")[1]) for line in report.splitlines() if "calls.py" in line and ": error:" in line
    } == {4, 5, 6, 7, 8}
