"""The example on PostgreSQL, which restarts under a running beat."""

import pytest

from tests.harness import PostgresServer, wait_until
from tests.saas.site import deployed

# Each kind of function that a beat calls, using the ORM. Django keeps their connections for 10 minutes.
IN_THE_BEAT = """
from celery.beat import BeatLazyFunc
from celery.schedules import schedule
from routines import signals

def note(name):
    TaskRun.objects.create(name=name)
    return name

class FromTheDatabase(schedule):
    def is_due(self, last_run_at):
        note("custom schedule")
        return super().is_due(last_run_at)

rt.app.add_periodic_task(FromTheDatabase(0.5), count_tenants.s(), name="custom")
rt.app.add_periodic_task(0.5, mail_report.s(BeatLazyFunc(note, "lazy argument")), name="lazy")
rt.on_boot(lambda: note("boot hook"))
signals.health_changed.connect(lambda **_: note("receiver"), weak=False)
signals.data_lost.connect(lambda **_: note("receiver"), weak=False)
"""


@pytest.fixture
def site(tmp_path):
    with PostgresServer(tmp_path) as postgres, deployed(tmp_path, postgres=postgres) as site:
        with (tmp_path / "tenants/tasks.py").open("a") as tasks:
            tasks.write(IN_THE_BEAT)
        site.beat()
        site.worker()
        yield site


def wait_for_notes(site, *names):
    def missing():
        return set(names) - {name for (name,) in site.sql("SELECT name FROM tenants_taskrun")}

    wait_until(lambda: not missing(), 60, what=f"notes of {names}", interval=0.2)


def problems(site):
    return " ".join(str(check) for check in site.rt.health().checks if check.name == "callbacks")


@pytest.mark.slow
def test_a_beats_functions_recover_from_a_restart_and_health_fails_meanwhile(site):
    site.wait_for_job("system-billing", agent="ada")
    wait_for_notes(site, "custom schedule", "lazy argument", "boot hook")

    site.postgres.kill()
    wait_until(lambda: "billing" in problems(site), 60, interval=0.2)
    assert not site.rt.health().ok
    site.postgres.start()
    site.sql("DELETE FROM tenants_taskrun")
    site.sql("INSERT INTO tenants_switch VALUES ('billing', false)")

    wait_until(lambda: site.rt.require("system-billing").status == "disabled")
    wait_for_notes(site, "custom schedule", "lazy argument")
    wait_until(lambda: "failed" not in problems(site), 60, interval=0.2)

    site.postgres.restart()
    site.redis.client.flushall()  # The beat calls its boot hooks again, and announces the loss.
    wait_for_notes(site, "boot hook", "receiver")
    site.wait_for_job("flow-orders-ada")
