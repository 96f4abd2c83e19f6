"""Catching up, held against a model that walks every slot."""

from hypothesis import given, settings
from hypothesis import strategies as st

from routines.schedule.policy import Policy
from routines.schedule.recurrence import Recurrence
from routines.schedule.slots import Missed, catch_up, first_timer

MINUTE = 60_000
BEGIN = 1_793_494_800_000  # Five hours before New York's clocks go back on 2026-11-01.

# Mostly whole minutes, so that slots, windows and ends often coincide.
spans = st.builds(
    lambda minutes, off: max(minutes * MINUTE + off, 0), st.integers(0, 600), st.integers(-1, 1)
)
moments = spans.map(BEGIN.__add__)
recurrences = st.one_of(
    st.builds(
        Recurrence, every=st.sampled_from([MINUTE, 7 * MINUTE + 1, 90 * MINUTE]), start=st.none() | moments
    ),
    st.builds(
        Recurrence,
        cron=st.sampled_from(["* * * * *", "0,45 * * * *", "30 1 * * *", "0 0,1,2 * * *"]),
        tz=st.sampled_from(["UTC", "America/New_York"]),
        start=st.none() | moments,
    ),
    st.builds(Recurrence, at=moments),
)
policies = st.builds(
    Policy,
    missed=st.sampled_from(["latest", "all", "skip"]),
    missed_window=st.none() | spans,
    missed_limit=st.integers(1, 5),
    end=st.none() | moments,
)


def model(recurrence, policy, anchor, slot, now):
    due = []
    while slot is not None and slot <= now:
        due.append(slot)
        slot = recurrence.after(slot, anchor)
    end = float("inf") if policy.end is None else policy.end
    window = policy.missed_window
    if window is None:
        window = MINUTE if policy.missed == "skip" else float("inf")
    due = [moment for moment in due if moment <= end]
    run = [moment for moment in due if now - moment <= window]
    run = run[-policy.missed_limit if policy.missed == "all" else -1 :]
    missed = [moment for moment in due if moment not in run]
    following = slot if slot is not None and slot <= end else None
    return run, Missed(missed[0], missed[-1], len(missed)) if missed else None, following


@settings(max_examples=400)
@given(recurrences, policies, spans)
def test_catch_up_agrees_with_the_model(recurrence, policy, absence):
    anchor, slot = first_timer("news", recurrence, BEGIN, stagger=True)
    arguments = recurrence, policy, anchor, slot, slot + absence
    assert catch_up(*arguments) == model(*arguments)


@given(st.text(max_size=20), st.integers(10, 30 * 1440 * MINUTE))
def test_a_first_slot_comes_within_the_interval_and_the_hour(id, every):
    _, slot = first_timer(id, Recurrence(every=every), BEGIN, stagger=True)
    assert 0 <= slot - BEGIN < min(every, 60 * MINUTE)
    assert first_timer(id, Recurrence(every=every), BEGIN + 5, stagger=True)[1] == slot + 5
