"""The demo: one flow, and one system schedule that runs for each active agent and fails for one."""

import os
import time
from urllib.parse import quote

import orjson

from routines import Job, PermanentError, Routines
from routines.dev import state_folder

from ..celery_app import make_celery
from ..steps import add_steps
from . import newsroom

DATA_FOLDER = state_folder() / "demo"
NEWS_FILE = "news.jsonl"
STARTED = DATA_FOLDER / "started"
MAILBOX_FULL_FOR = 15  # Seconds from the start.

# A queue of its own gives it a namespace of its own, apart from real flows and agents on the same Redis.
os.environ.pop("ROUTINES_NAMESPACE", None)
app = make_celery("routines-demo", task_default_queue="routines-demo")
rt = Routines(app)
add_steps(rt, data_folder=DATA_FOLDER, allow_hosts=[newsroom.HOST])


@rt.system("digest", every="6s", per_agent=True, deadline="1m")
def digest(job: Job) -> None:
    """Write the agent a digest of the latest headlines."""
    if job.agent == "dee" and time.time() < STARTED.stat().st_mtime + MAILBOX_FULL_FOR:
        raise PermanentError("the mailbox is full")
    news = DATA_FOLDER / NEWS_FILE
    whole_lines = news.read_bytes().split(b"\n")[:-1] if news.exists() else []
    headlines = "".join(f"- {orjson.loads(line)['title']}\n" for line in whole_lines[-5:])
    (DATA_FOLDER / f"digest-{quote(str(job.agent), safe='')}.txt").write_text(
        f"As of {job.slot}:\n{headlines}"
    )


def add_agents_and_flow() -> None:
    site = newsroom.serve()
    DATA_FOLDER.mkdir(parents=True, exist_ok=True)
    STARTED.touch()
    rt.agents.save_many(["ada", "bob", "cy"])
    rt.agents.save("dee", tz="Asia/Tokyo")
    rt.agents.save("dormant", active=False)
    steps = [
        {"use": "fetch", "url": f"{site}/feed.xml"},
        {"use": "save", "path": NEWS_FILE},
        {"use": "webhook", "url": f"{site}/hook"},
    ]
    rt.flows.save("news", every="4s", agent="ada", steps=steps)


# The site lives in the process of `routines up`, so it is there for as long as the worker is.
app.conf.before_up = add_agents_and_flow
