"""`jobs show`, time ranges and `jobs export`."""

import csv
import json

from routines.testing.clock import Clock


def test_a_job_shows_its_attempts_and_is_found_and_exported_by_time(cli, redis_server):
    with Clock(cli.rt, redis_server.url, start="2030-01-07T00:00Z") as clock:
        cli.rt.flows.save("bad", steps=[{"use": "make", "token": "hunter22"}, "boom"])
        id = cli.rt.flows.run("bad")
        clock.advance()
        shown = cli("jobs", "show", id)
        assert all(part in shown for part in ("Attempt  1", "Step     boom", "in boom", '"token": "***"'))
        assert "\x1b" not in shown
        assert "in boom" in cli.json("jobs", "show", id)["details"]["attempts"][0]["traceback"]

        assert [job["id"] for job in cli.json("jobs", "list", "--since", "2030-01-07T00:00Z")] == [id]
        assert cli.json("jobs", "list", "--until", "1h ago") == []
        assert "since: 'soon' is not a time" in cli("jobs", "list", "--since", "soon", code=2)
        assert json.loads(cli("jobs", "export", "--routine", "flow-bad"))["id"] == id
        (row,) = csv.DictReader(cli("jobs", "export", "--format", "csv").splitlines())
        assert (row["id"], row["state"]) == (id, "failed")
        assert "flow-bda" in cli("jobs", "export", "--routine", "flow-bda", code=2)
