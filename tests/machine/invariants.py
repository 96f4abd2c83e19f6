"""What must hold of the store between any two scripts."""

import json
import math
from collections import Counter

from tests.core.shop import PREFIX

UNFINISHED = ("unsent", "queued", "running", "waiting", "deferred", "blocked", "fanned")
# One script, as a pack reports from a thread of its own.
_READ_ALL = """
local found = {}
for _, key in ipairs(redis.call('KEYS', '*')) do
  local type = redis.call('TYPE', key).ok
  found[key] = {type, type == 'hash' and redis.call('HGETALL', key)
    or type == 'zset' and redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
    or type == 'set' and redis.call('SMEMBERS', key) or type == 'list' and redis.call('LRANGE', key, 0, -1)}
end
return cjson.encode(found)
"""


class Snapshot(dict):
    """The store's keys at one moment. A missing one reads as empty."""

    def __init__(self, client):
        for key, (type, values) in json.loads(client.eval(_READ_ALL, 0)).items():
            if type in ("hash", "zset"):
                read = float if type == "zset" else str
                values = dict(zip(values[::2], map(read, values[1::2]), strict=True))
            self[key.removeprefix(PREFIX)] = set(values) if type == "set" else values
        self.jobs = {id: json.loads(text) for id, text in self["jobs"].items()}

    def __missing__(self, key):
        return {}

    def family(self, prefix):
        return {key.removeprefix(prefix): value for key, value in self.items() if key.startswith(prefix)}

    def having(self, test):
        return {id: job for id, job in self.jobs.items() if test(job)}


def check_store(store, sizes):
    """`sizes` holds how many may run at once under each limit, with the agent limit's name empty."""
    _check_indexes(store)
    _check_locks(store)
    _check_shares(store)
    _check_permits(store, sizes)
    _check_parents(store)


def _is_under_way(job):
    return job["state"] in UNFINISHED or "stopping" in job


def _check_indexes(store):
    indexed = [(id, key.split(":")[0]) for key, ids in store.family("jobs:").items() for id in ids]
    assert sorted(indexed) == sorted((id, job["state"]) for id, job in store.jobs.items())
    assert {member[-36:] for member in store["history"]} == set(store.jobs)
    assert set(store["progress"]) <= set(store.having(_is_under_way))
    assert set(store["timers"]) == set(store["routines"])
    assert set(store["stopping"]) == set(store.having(lambda job: "stopping" in job))
    places = [id for part in ("ready", "leased", "dead") for id in store[f"backlog:{part}:warm"]]
    assert sorted(places) == sorted(store["backlog:items:warm"]), "an item is not in one list"


def _check_locks(store):
    holders = store.having(lambda job: job.get("lane"))
    assert sorted(store["lanes"].values()) == sorted(holders)
    assert all(map(_is_under_way, holders.values())), "an ended job holds a lock"
    blocked = store.having(lambda job: job["state"] == "blocked" and job["line"] != "\t")
    assert {member[-36:] for member in store["lines"]} == set(blocked)
    assert all(job["line"] in store["lanes"] for job in blocked.values()), "a job waits for a free lock"


def _check_shares(store):
    def members(prefix):
        return {(share, id) for share, ids in store.family(prefix).items() for id in ids if "\t" not in id}

    on_their_way = store.having(lambda job: job.get("in_window"))
    assert members("share:window:") == {(job["share"], id) for id, job in on_their_way.items()}
    assert all(job["state"] in ("unsent", "queued") for job in on_their_way.values())
    waiting = store.having(lambda job: job.get("line") == "\t")
    assert members("share:waiting:") == {(job["share"], id) for id, job in waiting.items()}
    assert all(job["state"] in ("blocked", "deferred") for job in waiting.values())
    assert set(store.family("share:waiting:")) <= set(store["shares"]), "no beat will look at a share"
    assert set(store.family("limit:waiting:")) <= set(store["limits"]), "no beat will look at a limit"


def _check_permits(store, sizes):
    stored = {
        (semaphore, member)
        for semaphore, permits in store.family("limit:permits:").items()
        for member, until in permits.items()
        if until == math.inf
    }
    holders = store.having(lambda job: job.get("permits"))
    assert stored == {(permit[0], permit[1]) for job in holders.values() for permit in job["permits"]}
    for job in holders.values():
        assert job["state"] in ("unsent", "queued", "running") or "stopping" in job, f"{job} leaks a permit"
    for semaphore, held in Counter(semaphore for semaphore, _ in stored).items():
        assert semaphore.endswith("\trate") or held <= sizes[semaphore.partition("\t")[0]]
    for job in store.having(lambda job: job["state"] == "running" and "share" in job).values():
        needed = {*job["share"].split("\t")[2].split(",")} - {""} | ({""} if "agent" in job else set())
        held = {permit[0].partition("\t")[0] for permit in job.get("permits", ())}
        assert needed & sizes.keys() <= held, f"{job} runs without a permit"


def _check_parents(store):
    unrecorded = Counter(
        member.partition("\t")[0] for members in store.family("share:waiting:").values() for member in members
    )
    for id, parent in store.having(lambda job: "open" in job).items():
        states = [job["state"] for job in store.jobs.values() if job.get("parent") == id]
        ended = Counter(state for state in states if state not in UNFINISHED)
        assert parent.get("pending", 0) == unrecorded[id]
        assert dict(parent["children"]) == ended
        assert parent["open"] == len(states) - ended.total() + unrecorded[id]
        assert parent["state"] != "fanned" or parent["open"], f"{id} was not settled"
