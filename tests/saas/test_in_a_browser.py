"""The example under gunicorn on PostgreSQL, as its staff see it in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.harness import PostgresServer, wait_until
from tests.saas.site import deployed
from tests.web.browsers import chromium_page

STAFF = "from django.contrib.auth.models import User; User.objects.create_superuser('ann', password='pw')"


def log_in(page):
    page.get_by_label("Username").fill("ann")
    page.get_by_label("Password").fill("pw")
    page.get_by_role("button", name="Log in").click()


@pytest.mark.slow
def test_staff_log_in_steer_a_routine_and_see_an_edit_of_the_admin_at_once(tmp_path):
    expect.set_options(timeout=30_000)
    with PostgresServer(tmp_path) as postgres, deployed(tmp_path, postgres=postgres) as site:
        site.shell(STAFF)
        for process in [site.beat(), site.worker(), site.web("gunicorn")]:
            process.wait_ready()
        site.wait_for_job("report-ada")
        with chromium_page(base_url=site.url, timezone_id="Europe/Berlin") as page:
            problems = []
            page.on("pageerror", lambda error: problems.append(error))
            page.on("response", lambda r: r.status < 400 or "favicon" in r.url or problems.append(r.url))

            page.goto("/routines/routines/report-ada")
            log_in(page)
            expect(page).to_have_url(f"{site.url}/routines/routines/report-ada")

            # Logging in again replaces the CSRF token under the page that is open.
            other = page.context.new_page()
            other.goto("/admin/")
            other.get_by_role("button", name="Log out").click()
            expect(page.locator("#offline")).to_contain_text("You are signed out")
            other.goto("/admin/")
            log_in(other)
            other.get_by_role("link", name="Dashboard").click()
            expect(other).to_have_url(f"{site.url}/routines/")
            other.close()
            expect(page.locator("#offline")).to_be_hidden()
            problems.clear()  # Its live updates were refused meanwhile.

            page.get_by_role("button", name="Pause").first.click()
            page.get_by_label("Note").fill("For the audit")
            page.keyboard.press("Enter")
            pause = wait_until(lambda: site.rt.require("report-ada").pause)
            assert pause.by == "ann (dashboard@127.0.0.1)"

            page.goto("/admin/tenants/report/add/")
            page.get_by_label("Tenant:").select_option("ada")
            page.locator("#id_start_0").fill("2100-01-04")
            page.locator("#id_start_1").fill("09:00")
            page.get_by_label("Rrule").fill("FREQ=OFTEN")
            page.get_by_role("button", name="Save", exact=True).click()
            expect(page.locator(".errorlist")).to_contain_text("rrule: FREQ")
            page.get_by_label("Rrule").fill("FREQ=YEARLY")
            page.get_by_role("button", name="Save", exact=True).click()
            expect(page.locator(".success")).to_be_visible()
            page.goto("/routines/routines/custom-report-1")
            assert "2100" in page.locator("main").inner_text()
            assert problems == []
