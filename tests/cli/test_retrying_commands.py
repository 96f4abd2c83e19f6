"""`jobs retry-failed`, `rerun`, and `run` with items."""

from routines.testing.clock import Clock


def test_failures_are_counted_before_they_are_retried(cli, redis_server):
    with Clock(cli.rt, redis_server.url) as clock:
        cli.rt.agents.save_many(["ada", "bob"])
        parent = cli.rt.run("system-digest")
        clock.advance(60)
        assert "Would retry 1 run." in cli("jobs", "retry", parent, "--dry-run")
        assert "This retries 1 run. Go on?" in cli("jobs", "retry-failed", input="n\n", code=1)
        assert cli.rt.jobs.require(parent).retried_as is None
        assert "Retried 1 run." in cli("jobs", "retry-failed", "--yes")
        clock.advance(60)
        again = cli.rt.jobs.require(parent).retried_as
        assert cli.json("jobs", "rerun", parent)["rerun_of"] == again


def test_a_flow_is_run_with_items_and_a_key(cli, redis_server, tmp_path):
    with Clock(cli.rt, redis_server.url) as clock:
        given = []
        cli.rt.step("take")(lambda job, items: given.append(items))
        cli.rt.flows.save("orders", steps=["take"])
        (tmp_path / "items.jsonl").write_text('{"id": 8}\n')
        for _ in range(2):
            cli("flows", "run", "orders", "--items", '[{"id": 7}]', "--key", "7")
        cli("run", "flow-orders", "--items-file", tmp_path / "items.jsonl")
        clock.advance()
        assert given == [[{"id": 7}], [{"id": 8}]]


def test_commands_take_an_id_as_pages_and_logs_show_it(cli, redis_server):
    with Clock(cli.rt, redis_server.url):
        cli.rt.agents.save("ada")
        id = cli.rt.run("system-digest")
        assert cli.json("jobs", "show", id[:8])["id"] == id
        assert cli.json("jobs", "cancel", f"job={id}") == {"cancelled": [id]}
        assert cli.json("jobs", "retry", id[:8])["retry_of"] == id
        assert [job["id"] for job in cli.json("jobs", "list", "--by", "end", "--since", "2020-01-01")] == [id]
