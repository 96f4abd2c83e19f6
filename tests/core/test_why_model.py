"""`why` against a model of what happened, over random histories of pauses, outages and retimings.

The model counts whole minutes and shares no code with the product. Slots fall on even minutes, and people
act on odd ones. `WHY_SEEDS=300` runs more histories.
"""

import os
import random
import re
import shlex
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from routines import acting_as
from tests.core.shop import START

ID = "flow-news"
RESUME = {"all": "--all", "agent": "--agent ada", "routine": ID}
TARGET = {"Everything": "all", "Its agent 'ada'": "agent", "The routine": "routine"}
TOLD = re.compile(
    r"(Everything|Its agent 'ada'|The routine) (has been|was) paused .*? by (\w+)(?:: “(.*?)”)?\."
)


def time(minute):
    return START + timedelta(minutes=minute)


@dataclass
class Hold:
    scope: str
    person: str
    note: str | None
    since: int
    until: int | None = None

    def covers(self, minute):
        return self.since < minute < (self.until or minute + 1)

    def told(self):
        return self.scope, "was" if self.until else "has been", self.person, self.note or ""


@dataclass
class Model:
    missed: str
    end: int | None
    now: int = 1
    grid: range = range(0)  # The present schedule's slots, past ones and those after `end` included.
    born: int = 1
    holds: list = field(default_factory=list)
    unclaimed: list = field(default_factory=list)
    fates: dict = field(default_factory=dict)  # By slot: the verdict, and the pauses to blame.

    def in_force(self):
        return [hold for hold in self.holds if hold.until is None]

    def covering(self, slot):
        return [hold for hold in self.holds if hold.covers(slot)]

    def skipping(self, slot):
        """A one-time slot is held instead."""
        return self.covering(slot) if len(self.grid) > 1 else []

    def has_slot(self, minute):
        return minute in self.grid and minute > self.born and minute <= (self.end or minute)

    def has_timer(self):
        return bool(self.unclaimed) or any(map(self.has_slot, range(self.now, self.now + 200)))

    def claim(self):
        for slot in self.unclaimed:
            is_latest = slot == self.unclaimed[-1]
            is_wanted = {"all": True, "latest": is_latest, "skip": is_latest and self.now - slot <= 1}
            holds = self.skipping(slot)
            self.fates[slot] = ("paused" if holds else "owed" if is_wanted[self.missed] else "missed"), holds
        self.unclaimed = []

    def pass_time(self, minutes, is_beat_up):
        for minute in range(self.now, self.now + minutes + 1):
            self.unclaimed += [minute] if minute > self.now and self.has_slot(minute) else []
            self.now = minute
            if is_beat_up:
                self.claim()
        for slot, (verdict, _) in self.fates.items() if is_beat_up else ():
            if verdict in ("owed", "held"):
                self.fates[slot] = ("held" if self.in_force() else "ran"), []

    def retime(self, grid):
        """The slots that have come are owed. Their jobs wait for a beat."""
        self.claim()
        self.grid, self.born = grid, self.now

    def pause(self, scope, person, note):
        own = [hold for hold in self.in_force() if (hold.scope, hold.person) == (scope, person)]
        if is_new := not any(note in (None, hold.note) for hold in own):
            self.holds.append(Hold(scope, person, note, self.now))
        return is_new

    def resume(self, scope):
        lifted = [hold for hold in self.in_force() if hold.scope == scope]
        for hold in lifted:
            hold.until = self.now
        return bool(lifted)

    def answer(self, minute):
        """Return the slot, the verdict and the pauses to name."""
        latest = max((slot for slot in self.grid if self.born < slot <= minute), default=None)
        if latest and self.end and latest > self.end:
            return None, "finished", []
        if latest and latest > self.now:
            return latest, "paused" if self.in_force() else "upcoming", self.in_force()
        slot = max((slot for slot in (*self.fates, *self.unclaimed) if slot <= minute), default=None)
        if slot in self.unclaimed:
            return slot, "paused" if self.skipping(slot) else "overdue", self.skipping(slot)
        verdict, holds = self.fates.get(slot, (None, []))
        if verdict == "held":
            return slot, "paused" if self.in_force() else "blocked", self.in_force()
        return slot, None if verdict == "owed" else verdict, holds


class History:
    """Does each thing both to the product and to the model."""

    def __init__(self, shop, seed):
        self.shop, self.rt, self.random = shop, shop.rt, random.Random(seed)
        end = self.random.choice([None, None, self.random.randrange(200, 700, 2)])
        self.model = Model(self.random.choice(["latest", "latest", "skip", "all"]), end)
        self.timing = None
        shop.clock.advance("1m")
        self.rt.agents.save("ada")
        self.retime()

    def retime(self):
        model, first = self.model, self.model.now + self.random.randrange(1, 20, 2)
        every, step = self.random.choice([8, 14, 26, 60]), self.random.choice([10, 20, 30])
        options = [
            ({"every": every * 60, "start": time(first)}, range(first, 3000, every)),
            ({"cron": f"*/{step} * * * *"}, range(0, 3000, step)),
            ({"at": time(first)}, range(first, first + 1)),
        ]
        ((timing, grid),) = self.random.choices(options, [3, 3, 1])
        if timing != self.timing and first < (model.end or 3000):
            policy = {"missed": model.missed, "end": model.end and time(model.end), "overlap": "allow"}
            self.rt.flows.save("news", steps=["note"], agent="ada", **timing, **policy)
            model.retime(grid)
            self.timing = timing

    def pause(self):
        scope, person = self.random.choice(list(RESUME)), self.random.choice(["Zoë", "Bob", "Cy"])
        note = self.random.choice([None, "audit", f"ticket {len(self.model.holds)}"])
        with acting_as(person):
            changed = {
                "all": lambda: self.rt.pause_all(note),
                "agent": lambda: self.rt.agents.pause("ada", note),
                "routine": lambda: self.rt.pause(ID, note),
            }[scope]()
        assert changed == self.model.pause(scope, person, note)

    def resume(self, scope=None):
        scope = scope or self.random.choice([hold.scope for hold in self.model.in_force()] or ["all"])
        changed = {
            "all": self.rt.resume_all,
            "agent": lambda: self.rt.agents.resume("ada"),
            "routine": lambda: self.rt.resume(ID),
        }[scope]()
        assert changed == self.model.resume(scope)

    def pass_time(self, is_beat_up):
        minutes = self.random.randrange(2, 70, 2)
        (self.shop.clock.advance if is_beat_up else self.shop.clock.jump)(minutes * 60)
        self.model.pass_time(minutes, is_beat_up)

    def check(self, minute):
        model = self.model
        slot, verdict, holds = model.answer(minute)
        found = self.rt.why(ID, time(minute))
        assert found.slot == (slot and time(slot)), (minute, found)
        if verdict:
            assert found.verdict == verdict, (minute, found)
            assert told(found.summary) == sorted(hold.told() for hold in holds), (minute, found)
        # Whatever still holds it is named, with the command that lifts it, unless it will never run again.
        is_held = found.job and found.job.state == "blocked"
        in_force = model.in_force() if model.has_timer() or is_held else []
        assert {hold.told() for hold in in_force} <= set(told(" ".join([found.summary, *found.details])))
        resumes = re.findall(r"`routines resume (.*?)`", found.advice)
        assert sorted(resumes) == sorted({RESUME[hold.scope] for hold in in_force}), (minute, found)
        if minute == model.now and slot:  # With no time, the question is about the present.
            assert self.rt.why(ID) == found

    def follow_advice(self, slot):
        """It must make one run, and of that very slot if the schedule still has it."""
        advice = self.rt.why(ID, time(slot)).advice
        command, id, *options = shlex.split(re.search(r"`routines ((?:backfill|run) .*?)`", advice)[1])
        assert (command == "backfill") == (slot in self.model.grid), advice
        self.shop.ran.clear()
        self.rt.backfill(id, options[1], options[3]) if command == "backfill" else self.rt.run(id)
        self.shop.clock.advance()
        assert self.shop.slots() == [time(slot if command == "backfill" else self.model.now)]
        assert command == "run" or self.rt.why(ID, time(slot)).verdict == "ran"


def told(text):
    return sorted((TARGET[what], *rest) for what, *rest in TOLD.findall(text))


@pytest.mark.parametrize("seed", range(int(os.environ.get("WHY_SEEDS", "6"))))
def test_why_agrees_with_what_happened(shop, seed):
    history = History(shop, seed)
    model, chance = history.model, history.random
    is_beat_up = True
    for _ in range(18):
        is_beat_up ^= chance.random() < 0.3
        for action in chance.choices(
            [history.pause, history.resume, history.retime], [4, 4, 2], k=chance.randrange(3)
        ):
            action()
        history.pass_time(is_beat_up)
        for minute in (model.now, chance.randint(0, model.now), model.now + chance.randrange(200)):
            history.check(minute)

    history.pass_time(is_beat_up=True)
    for slot in model.fates:
        history.check(slot + chance.randrange(2))
    assert sorted(shop.slots()) == [
        time(slot) for slot, (fate, _) in sorted(model.fates.items()) if fate == "ran"
    ]
    listed = dict.fromkeys(("paused", "missed"), 0)
    for stretch in shop.rt.skips(ID):
        listed[stretch.reason] += stretch.count
    assert listed == {reason: sum(fate == reason for fate, _ in model.fates.values()) for reason in listed}

    jobless = sorted(
        slot for slot in model.fates if time(slot) not in {job.slot for job in shop.clock.jobs(ID)}
    )
    for slot in chance.sample(jobless, min(len(jobless), 2)):
        history.follow_advice(slot)
