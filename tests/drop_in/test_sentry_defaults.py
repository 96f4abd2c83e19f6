"""Jobs run in an app that has called `sentry_sdk.init()`."""

SHOP = """
if os.environ.get("SENTRY"):
    import sentry_sdk

    class Nowhere(sentry_sdk.Transport):
        def capture_envelope(self, envelope): ...

    sentry_sdk.init("http://key@127.0.0.1/1", transport=Nowhere)

@app.task(name="report")
def report():
    record(what="entry")

@rt.system("digest", every=0.2)
def digest(job):
    record(what="system")

app.conf.beat_schedule = {"report": {"task": "report", "schedule": 0.2}}
"""


def test_entries_and_system_schedules_run_under_sentry(project):
    project.write(SHOP)
    project.beat(env={"SENTRY": "1"}, wait=False)
    project.worker(env={"SENTRY": "1"})

    assert project.wait_for_records(what="entry")
    assert project.wait_for_records(what="system")
    assert not project.rt.jobs.list(state="failed").items
