"""Which slots run: a new timer's first, and those that a late beat finds behind it."""

from collections.abc import Iterator
from typing import NamedTuple

from routines.schedule.local import LocalRecurrence
from routines.schedule.offset import stable_offset
from routines.schedule.policy import Policy
from routines.schedule.recurrence import Recurrence

LONGEST_STAGGER = 3_600_000
ON_TIME = 60_000  # A slot that is later than this counts as missed under missed="skip".


class Missed(NamedTuple):
    """Consecutive slots that will not run."""

    first: int
    last: int
    slots: int


# The slots to run, which for a local schedule each name their zones; those missed; and the next slot.
Due = tuple[list[int] | dict[int, list[str]], Missed | None, int | None]


def first_timer(
    routine: str, recurrence: Recurrence, now: int, *, stagger: bool, wait: bool = False
) -> tuple[int, int | None]:
    """Return a new timer's anchor and first slot. With `wait`, an interval first passes in full."""
    if recurrence.start is not None:
        # `start=now` is a little in the past by the time it is stored, and still means "begin with this".
        is_recent = now - ON_TIME <= recurrence.start <= now
        return recurrence.start, recurrence.after(
            recurrence.start - 1 if is_recent else now, recurrence.start
        )
    if every := recurrence.every:
        slot = now + wait * every + stagger * stable_offset(routine, min(every, LONGEST_STAGGER))
        return slot, slot
    if recurrence.custom:
        return now, now
    return 0, recurrence.after(now, 0) if recurrence.calendar else recurrence.at


def catch_up(recurrence: Recurrence, policy: Policy, anchor: int, slot: int, now: int) -> Due:
    """For a timer that is due at `slot`, return the slots to run, those missed, and the next slot."""
    if isinstance(recurrence, LocalRecurrence):
        return _catch_up_by_zone(recurrence, policy, slot, now)
    window = policy.missed_window
    if window is None and policy.missed == "skip":
        window = ON_TIME
    oldest = slot if window is None else max(slot, now - window)
    horizon = now if policy.end is None else min(now, policy.end)
    if slot > horizon:
        return [], None, None
    following = recurrence.after(slot, anchor)
    if oldest == slot and (following is None or following > now):
        return [slot], None, policy.bound(following)

    # Walking back from the present costs the same after a year's absence as after a minute's.
    to_run: list[int] = []
    most = policy.missed_limit if policy.missed == "all" else 1
    last = recurrence.latest(horizon, anchor)
    while last is not None and last >= oldest and len(to_run) < most:
        to_run.append(last)
        last = recurrence.latest(last - 1, anchor)
    missed = Missed(slot, last, recurrence.count(slot, last)) if last is not None and last >= slot else None
    return to_run[::-1], missed, policy.bound(recurrence.after(now, anchor))


def _catch_up_by_zone(recurrence: LocalRecurrence, policy: Policy, timer: int, now: int) -> Due:
    """Each zone catches up by itself, so that one zone's latest slot does not stand for another's."""
    to_run: dict[int, list[str]] = {}
    stretches = set()  # Zones whose clocks agree miss the same slots.
    for zone, part in recurrence.parts.items():
        first = part.after(timer - 1, 0)
        if first is not None and not (policy.max_runs and recurrence.runs[zone] >= policy.max_runs):
            slots, stretch, _ = catch_up(part, policy, 0, first, now)
            for slot in slots:
                to_run.setdefault(slot, []).append(zone)
            if stretch:
                stretches.add(stretch)
    missed = None
    if stretches:
        firsts, lasts, counts = zip(*stretches, strict=True)
        missed = Missed(min(firsts), max(lasts), sum(counts))
    following = recurrence.remaining(now + 1, policy.max_runs).after(now, 0)
    return dict(sorted(to_run.items())), missed, policy.bound(following)


def slots_from(recurrence: Recurrence, policy: Policy, anchor: int, first: int) -> Iterator[int]:
    """Yield the slots at or after `first`, up to the routine's end."""
    slot = recurrence.after(first - 1, anchor)
    while slot is not None and (policy.end is None or slot <= policy.end):
        yield slot
        slot = recurrence.after(slot, anchor)
