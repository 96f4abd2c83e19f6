"""`routines enqueue`, and the other commands on its jobs."""


def test_enqueue_move_explain_and_pause(cli):
    given = ("enqueue", "shop.report", "--args", "[42]", "--agent", "ada", "--key", "user-42")
    job = cli.json(*given, "--delay", "3d")
    moved = cli.json(*given, "--at", "2100-01-01T09:00Z", "--replace")
    assert (moved["id"], moved["state"], moved["slot"][:13]) == (job["id"], "waiting", "2100-01-01T09")
    cli.rt.agents.save("ada")
    assert job["id"] in cli("agents", "show", "ada")
    assert "user-42" in cli("jobs", "show", job["id"])
    assert "It is enqueued for" in cli("why", "task:shop.report")
    assert "Paused" in cli("pause", "task:shop.report")
    assert "Resumed" in cli("resume", "task:shop.report")
    assert "may not run" in cli("enqueue", "os.system", code=2)

    cli.rt.flows.save("orders", steps=["make"])
    run = cli.json("flows", "run", "orders", "--agent", "cy", "--delay", "1h")
    assert (run["agent"], run["trigger"], run["state"]) == ("cy", "enqueue", "waiting")
