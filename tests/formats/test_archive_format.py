"""An archive of format 1 must open in every later release. The dump beside this is never made again."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tests.core.shop import Shop, at, hours
from tests.harness.archives import archive_on, move_to_archive


def test_an_archive_of_format_1_is_read_and_added_to(routines_clock, tmp_path):
    with closing(sqlite3.connect(tmp_path / "archive.db")) as database:
        database.executescript(Path(__file__).with_name("archive-1.sql").read_text())
    shop = Shop(routines_clock, start=at("02:30"))
    rt = shop.rt
    with archive_on(rt, f"sqlite:///{tmp_path}/archive.db"):
        (fan_out,) = rt.jobs.list(routine="system-invoice")
        paid, failed = (rt.jobs.require(job.id) for job in rt.jobs.list(parent=fan_out.id))
        assert (fan_out.state, fan_out.children) == ("partial", {"succeeded": 1, "failed": 1})
        assert (paid.agent, paid.details.result) == ("ada", '{"total": 42}')
        assert (failed.error, failed.details.attempts[0].log[0].message) == (
            "PermanentError: no card",
            "Billing bob",
        )
        assert [waiver.note for waiver in rt.store.archive.waivers("system-invoice")] == ["By hand"]

        shop.hourly(start=at("03:00"))
        shop.clock.advance("1h")
        move_to_archive(rt, shop.clock)
        assert [job.slot for job in rt.jobs.list(routine="flow-news")] == hours(3, 2, 1)
