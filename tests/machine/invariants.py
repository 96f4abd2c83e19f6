"""What must hold of the store between any two scripts."""

import json
import math
import re
from collections import Counter

import pytest

from tests.core.shop import PREFIX

UNFINISHED = ("unsent", "queued", "running", "waiting", "deferred", "blocked", "fanned")
# Those that are left only while some job is unfinished.
WORKING_KEYS = (
    *("waiting", "resources", "rota:", "headway", "window", "busy:", "charges:"),
    *("locks", "agent_lists:", "agent_page", "stopping", "enqueued"),
)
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


def _record(text):
    """The first release, on which the machine also runs, has no short records."""
    if text.startswith("["):
        from routines.model.stored_job import from_later

        return from_later(json.loads(text))
    return json.loads(text)


class Snapshot(dict):
    """The store's keys at one moment. A missing one reads as empty."""

    def __init__(self, client):
        for key, (type, values) in json.loads(client.eval(_READ_ALL, 0)).items():
            if type in ("hash", "zset"):
                read = float if type == "zset" else str
                values = dict(zip(values[::2], map(read, values[1::2]), strict=True))
            self[key.removeprefix(PREFIX)] = set(values) if type == "set" else values
        self.jobs = {id: _record(text) for id, text in self["jobs"].items()}

    def __missing__(self, key):
        return {}

    def family(self, prefix):
        return {key.removeprefix(prefix): value for key, value in self.items() if key.startswith(prefix)}

    def having(self, test):
        return {id: job for id, job in self.jobs.items() if test(job)}


def check_store(store, sizes):
    """`sizes` holds how many may run at once under each limit, with the agent limit's name empty."""
    _check_indexes(store)
    _check_enqueued(store)
    _check_locks(store)
    _check_waiting(store)
    _check_windows(store)
    _check_permits(store, sizes)
    _check_parents(store)
    _check_results(store)


def _is_under_way(job):
    return job["state"] in UNFINISHED or "stopping" in job


def _check_indexes(store):
    indexed = [(id, key.split(":")[0]) for key, ids in store.family("jobs:").items() for id in ids]
    assert sorted(indexed) == sorted((id, job["state"]) for id, job in store.jobs.items())
    later = store.having(lambda job: "is_later" in job)
    assert sorted(m[-36:] for m in store["history"] if m[0] != "a") == sorted(
        store.jobs.keys() - later.keys()
    )
    assert sorted(m[-36:] for m in store["history"] if m[0] == "a") == sorted(
        store.having(lambda j: "agent" in j)
    )
    assert all(store["later"][job["routine"]] <= job["slot"] for job in later.values()), "no beat will look"
    assert set(store["progress"]) <= set(store.having(_is_under_way))
    assert set(store["timers"]) == set(store["routines"])
    assert set(store["stopping"]) == set(store.having(lambda job: "stopping" in job))
    places = [id for part in ("ready", "leased", "dead") for id in store[f"backlog:{part}:warm"]]
    assert sorted(places) == sorted(store["backlog:items:warm"]), "an item is not in one list"


def _check_enqueued(store):
    counts = Counter()
    for job in store.jobs.values():
        is_enqueued = job.get("trigger") == "enqueue" or "is_revived" in job
        if is_enqueued and job["state"] in UNFINISHED and "parent" not in job:
            counts.update(["*", f"r:{job['routine']}", *([f"a:{job['agent']}"] if "agent" in job else [])])
    assert {field: int(count) for field, count in store["enqueued"].items()} == counts
    assert set(store["calls"]) == set(store.having(lambda job: job.get("call") is True))


def _holders(store, gate):
    holders = store.having(lambda job: gate in job.get("holds", ()))
    assert all(map(_is_under_way, holders.values())), f"an ended job holds something of {gate}"
    return {id: job["holds"][gate] for id, job in holders.items()}


def _check_locks(store):
    assert sorted(store["locks"].values()) == sorted(_holders(store, "overlap"))


def _check_waiting(store):
    for job in store.jobs.values():
        gate = job.get("waits_for", "").partition("\t")[0]
        wanted = {"waiting": ["time"], "fanned": ["children"], "deferred": ["limits", "turn"]}
        wanted["blocked"] = ["pause", "overlap", "limits", "turn"]
        assert gate in wanted.get(job["state"], [""]), f"{job} does not say what it waits for"
    listed = store.having(lambda job: job["state"] in ("blocked", "deferred"))
    assert set(store["waiting"]) == {job["waits_for"] + id for id, job in listed.items()}
    rotas, lists = store.family("rota:"), {member.partition("\n")[0] for member in store["waiting"]}
    assert lists <= set().union(*rotas.values()), "a wait list will get no turn"
    assert set(rotas) <= set(store["resources"]), "no beat will serve a resource"
    assert set(store["headway"]) == {name for name in lists if name.startswith("turn\t")}


def _check_windows(store):
    places = _holders(store, "turn")
    sent = {id: place for id, place in places.items() if "work" in place}
    windows = store.family("window:")
    assert {(queue, id) for queue in windows for id in windows[queue]} == {
        (place["queue"], id) for id, place in sent.items()
    }
    assert all(store.jobs[id]["state"] in ("unsent", "queued") for id in sent)
    for queue, ids in windows.items():
        for sum_name in ("work", "messages"):
            total = sum(sent[id][sum_name] for id in ids)
            assert json.loads(store["windows"][queue])[sum_name] == pytest.approx(total, abs=1e-6)
    running = Counter(
        (place["queue"], store.jobs[id].get("pack", id)) for id, place in places.items() if id not in sent
    )
    busy = store.family("busy:")
    assert {(queue, process): int(n) for queue in busy for process, n in busy[queue].items()} == running


def _check_permits(store, sizes):
    permits = {
        (key, id)
        for key, held in store.family("limit:permits:").items()
        for id in held
        if held[id] == math.inf
    }
    holders = _holders(store, "limits")
    held = {(semaphore, id) for id, semaphores in holders.items() for semaphore in semaphores}
    assert {(key, id) for key, id in permits if not key.endswith("\trate")} == held
    assert {(key.removesuffix("\trate"), id) for key, id in permits} == held
    for job in map(store.jobs.get, holders):
        is_on_its_way = job["state"] in ("unsent", "queued", "running") or "stopping" in job
        assert is_on_its_way or job["waits_for"].startswith("turn\t"), f"{job} leaks a permit"
    for semaphore, count in Counter(semaphore for semaphore, _ in held).items():
        assert count <= sizes[semaphore.partition("\t")[0]]
    for id, job in store.having(lambda job: job["state"] == "running" and "agent" in job).items():
        assert "" not in sizes or f"\t{job['agent']}" in holders.get(id, ()), f"{job} runs without a permit"


def _check_parents(store):
    lists = {id: list(map(json.loads, found.values())) for id, found in store.family("agent_lists:").items()}
    digests = Counter(
        d for found in lists.values() for each in found for d in re.findall(".{16}", each["pages"])
    )
    assert {digest: int(users) for digest, users in store["agent_page_users"].items()} == digests
    assert set(store["agent_pages"]) == set(digests)
    for id, parent in store.having(lambda job: "open" in job).items():
        children = [job for job in store.jobs.values() if job.get("parent") == id]
        ended = Counter(job["state"] for job in children if job["state"] not in UNFINISHED)
        own = (
            e for e in lists.get(id, ()) if e.get("token") == parent["listed_by"] and "is_replaced" not in e
        )
        unmade = sum(each.get("left", 0) for each in own)
        assert parent.get("unmade", 0) == unmade
        assert dict(parent["children"]) == ended + Counter(cancelled=parent.get("dropped", 0))
        assert parent["open"] == len(children) - ended.total() + unmade
        assert parent.get("paused", 0) == sum("pause" in job.get("holds", ()) for job in children)
        assert parent["state"] != "fanned" or parent["open"], f"{id} was not settled"


def _check_results(store):
    checkpoints = {*store["progress"], *store["kept"]}
    assert set(store.family("results:")) == {
        job["results"] for id, job in store.having(lambda job: "results" in job).items() if id in checkpoints
    }
    kept = sum(len(text) + store.jobs[id].get("kept_results", 0) for id, text in store["kept"].items())
    assert int(store["meta"].get("kept_bytes", 0)) == kept
