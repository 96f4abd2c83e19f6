"""The dashboard, with jobs that only the archive has, and while that is away."""

from tests.harness.archives import archive_on, move_to_archive
from tests.web.reading import words


def test_pages_read_on_into_the_archive_and_work_without_it(rt, clock, client, tmp_path):
    (folder := tmp_path / "archive").mkdir()
    rt.agents.save_many(["ada", "bob"])
    with archive_on(rt, f"sqlite:///{folder}/archive.db"):
        clock.advance("2h")
        move_to_archive(rt, clock)
        failed = rt.jobs.list(state="failed")[0]
        for path in (f"/jobs/{failed.id}", f"/jobs/{failed.parent}", "/jobs?state=open", "/agents/bob"):
            assert "the mailbox is full" in words(client, path), path
        assert failed.parent in client.get("/routines/system-digest").text
        assert failed.id in client.get("/api/jobs/export?agent=bob").text

        clock.advance("1h")
        rt.store.archive.database.close()
        folder.rename(tmp_path / "elsewhere")
        latest = clock.jobs(state="partial")[0]
        for path in ("/", "/agents/bob", "/routines/system-digest", f"/jobs/{latest.id}"):
            assert client.get(path).status_code == 200, path
        assert "the archive is away" in words(client, "/jobs")
        for path in (f"/api/jobs/{failed.id}", "/api/jobs/export"):
            assert "is unavailable" in client.get(path).json()["detail"], path
