"""The import in chunks, the last step after billing and the two plans of examples/saas."""

import pytest

from tests.harness import wait_until

pytestmark = pytest.mark.slow


def test_an_import_is_loaded_in_chunks_and_totalled(site):
    site.wait_for_job("system-billing", agent="ada")  # The beat has booted, and the sources have synced.
    job = site.rt.jobs.wait(site.post("/tenants/ada/imports", rows="450").json()["job"])

    assert (job.state, job.children) == ("succeeded", {"succeeded": 5})
    assert site.sql("SELECT loaded FROM tenants_import") == [(450,)]
    assert site.sql("SELECT count(reference) FROM tenants_order") == [(450,)]
    ada, cy = map(site.rt.agents.get, ("ada", "cy"))
    assert [(a.weight, a.limits) for a in (ada, cy)] == [(3, {"imports": {"running": 4}}), (1, {})]


def test_billing_is_summed_up_once_every_tenant_is_billed(site):
    run = site.wait_for_job("system-billing", agent="ada").parent
    statement = f"SELECT billed, failed FROM tenants_billingrun WHERE job_id = '{run}'"
    assert wait_until(lambda: site.sql(statement)) == [(site.rt.jobs.get(run).children["succeeded"], 0)]
