"""The example's billing, watched by a monitor, by Sentry and by a receiver."""

import pytest

from tests.harness import wait_until
from tests.harness.monitor_server import MonitorServer
from tests.saas.site import deployed

RECEIVER = """
from routines.signals import job_ended

@job_ended.connect
def note_end(job, **_):
    TaskRun.objects.create(name=f"ended {job.id} {job.state}")

rt.flows.save("unwanted", steps=["ship"], queue="nobody")
"""


@pytest.mark.slow
def test_a_tenant_without_a_card_is_noticed_everywhere(tmp_path):
    with MonitorServer() as monitor:
        env = {"SAAS_PING_URL": f"http://{monitor.host}/hush", "ROUTINES_PING_HOSTS": monitor.host}
        with deployed(tmp_path, env=env | {"SAAS_PERIOD": 3}) as site:
            with (tmp_path / "tenants/tasks.py").open("a") as tasks:
                tasks.write(RECEIVER)
            site.sql("UPDATE tenants_tenant SET has_card = (slug <> 'ada')")
            processes = site.beat(), site.worker()
            job = site.wait_for_job("system-billing", "partial")

            wait_until(lambda: f"/hush/fail?rid={job.id}" in monitor.targets)
            assert [t.partition("?")[0] for t in monitor.targets if job.id in t] == [
                "/hush/start",
                "/hush/fail",
            ]

            def check_ins():
                own = (
                    c for c in site.sentry.received("check_in") if c["check_in_id"] == job.id.replace("-", "")
                )
                return [(c["monitor_slug"], c["status"]) for c in own]

            wait_until(lambda: check_ins() == [("billing", "in_progress"), ("billing", "error")])
            wait_until(lambda: "ada failed system-billing" in str(site.rt.health()), 60, interval=0.5)

            unwanted = site.rt.run("flow-unwanted")
            site.shell(
                f"from saas import rt; rt.jobs.cancel({unwanted!r})"
            )  # It has imported no task module.
            notes = [name for (name,) in site.sql("SELECT name FROM tenants_taskrun")]
            assert notes.count(f"ended {job.id} partial") == notes.count(f"ended {unwanted} cancelled") == 1

            shown = [site.cli("show", "system-billing"), *(process.logs() for process in processes)]
            assert "hush" not in str([shown, [item.get_bytes() for item in site.sentry.items]])
