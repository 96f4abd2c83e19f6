"""The manual's SQLAlchemy sources, on a real database."""

from tests.core.shop import at
from tests.test_docs import examples


def test_the_store_follows_commits_and_bulk_updates(rt, clock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = {"rt": rt, "__name__": __name__}
    exec(examples("sources.md")[0], page)
    page["Base"].metadata.create_all(page["engine"])

    with page["Session"].begin() as session:
        session.add(page["Tenant"](id=7, is_active=True))
        session.add(page["Report"](id=1, tenant_id=7, cron="0 9 * * *", tz="Europe/Berlin"))
    clock.advance()
    assert (rt.get("report-1").agent, rt.get("report-1").next_run) == ("7", at("08:00"))

    with page["engine"].begin() as connection:
        connection.exec_driver_sql("UPDATE reports SET tz = 'UTC'")
    clock.advance("1m")
    assert rt.get("report-1").next_run == at("09:00")
    page["engine"].dispose()
