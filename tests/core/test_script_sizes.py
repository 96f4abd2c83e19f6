"""No script does more work as queues, workers and agents grow in number."""

from collections import defaultdict

import pytest

from tests.core.shop import at
from tests.core.test_waiting_work import add_worker


def most_commands(shop, client, *, queues, workers, agents):
    """Go through a fan-out that overlaps its last, and return the most commands that each script ran."""
    rt, clock, store, most = shop.rt, shop.clock, shop.rt.store, defaultdict(int)
    run, names = store.link.run, [f"queue-{n}" for n in range(queues)]

    def counted(name, *args):
        before = client.info("stats")["total_commands_processed"]
        result = run(name, *args)
        most[name] = max(most[name], client.info("stats")["total_commands_processed"] - before)
        return result

    def route(name, args, kwargs, options, **_):
        return {"queue": names[int(kwargs["agent"]) % queues] if "agent" in kwargs else "parents"}

    def look():
        for number in range(workers):
            add_worker(rt, *names, processes=1, name=f"worker-{number}")
        store.roster.beat_heartbeat("beat", {}, None)
        store.upkeep.watch(backlogs={})
        store.upkeep.job_gap_and_queues()
        list(clock._reviewer.review_waiting())

    shop.app.conf.task_routes = [route]
    shop.app.amqp.flush_routes()
    vars(shop.app.amqp).pop("router", None)
    rt.limit("vendor", running=2000)
    rt.system("digest", every="1m", start=at("01:00"), per_agent=True, limits=["vendor"])(shop.note)
    store.link.run = counted
    rt.agents.save_many(range(agents))
    shop.hourly(agent="0", every="30s", overlap="allow")
    for minute in ("01:00", "01:01"):
        clock.advance_to(at(minute), workers=False)
        look()
        clock._reviewer.count_readers()
        waiting = clock._worker._waiting
        waiting.sort(key=lambda row: "dispatch" not in row[2].headers["task"])
        waiting[0] = (at("00:00"), *waiting[0][1:])
        for _ in range(20):
            clock._worker.run_one()
        clock.advance("10s", workers=False)
        store.roster.renew(store.history.ids_in("queued", 0, 200)[0], "worker-0")
        look()
    rt.pause_all()
    rt.resume_all()
    clock.advance(workers=False)
    assert rt.jobs.counts()["fanned"] == 2
    return most


@pytest.mark.parametrize(
    "sizes",
    [
        {"queues": 600, "workers": 10, "agents": 9000},
        pytest.param({"queues": 1000, "workers": 50, "agents": 100_000}, marks=pytest.mark.slow),
    ],
    ids=["large", "largest"],
)
def test_no_script_grows(make_shop, store, sizes):
    small = most_commands(make_shop(routines_namespace="small"), store, queues=300, workers=2, agents=3000)
    large = most_commands(make_shop(routines_namespace="large"), store, **sizes)
    print({name: (small[name], count) for name, count in large.items()})
    assert {"claim", "due", "list_agents", "make_children", "renew", "review", "watch"} <= large.keys()
    if (per_queue := sizes["agents"] // sizes["queues"]) >= 100:  # Its page fills, at a command an agent.
        large["list_agents"] -= per_queue
    assert {name: count for name, count in large.items() if count > 1.25 * small[name] + 20} == {}
