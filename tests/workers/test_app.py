"""The ready-made app and its steps on the real library."""

import ast
import json
import ssl
from pathlib import Path

import pytest

import routines
import routines_workers
from routines import InvalidInput
from routines_workers.celery_app import make_celery
from routines_workers.steps import add_steps
from tests.harness import wait_until
from tests.harness.up import Up

FLOWS = """
[[agents]]
id = "ada"

[[flows]]
id = "news"
agent = "ada"
every = "1s"
steps = [
    {{ use = "fetch", url = "{site}/feed" }},
    {{ use = "save", path = "news/items.jsonl" }},
    {{ use = "webhook", url = "{site}/hook" }},
]

[[flows]]
id = "unlisted"
every = "1s"
steps = [{{ use = "fetch", url = "{other_site}/?token=hunter2" }}]
"""


def test_a_flows_file_passes_each_item_on_once(tmp_path, redis_server, site, other_site):
    answers = [(503, {"Retry-After": "1"}, "")]
    site.pages = {"/feed": '[{"id": 1}]', "/hook": lambda _: answers.pop() if answers else ""}
    (tmp_path / "flows.toml").write_text(FLOWS.format(site=site.url, other_site=other_site.url))
    env = {"ROUTINES_URL": redis_server.url, "ROUTINES_ALLOW_HOSTS": f"wiki.test, {site.host}"}

    def posts():
        return [request for request in site.requests if request.path == "/hook"]

    with Up(tmp_path, "--no-web", "--concurrency", "2", env=env) as up:
        wait_until(posts, 60)
        site.pages["/feed"] = '[{"id": 2}, {"id": 1}]'
        wait_until(lambda: len(posts()) == 3)
        wait_until(lambda: "not a public address" in up.cli("jobs", "list", "--json").stdout)
        assert up.terminate(60) == 0

    assert [json.loads(post.body)["items"] for post in posts()] == [[{"id": 1}], [{"id": 1}], [{"id": 2}]]
    refused, repeated, later = (post.headers["Idempotency-Key"] for post in posts())
    assert refused == repeated != later
    assert (tmp_path / "data/news/items.jsonl").read_text() == '{"id":1}\n{"id":2}\n'
    assert other_site.connections == 0
    assert "hunter2" not in up.logs()
    assert not (tmp_path / ".routines/appendonlydir").exists()


@pytest.mark.parametrize(
    ("step", "field"),
    [
        ({"use": "fetch"}, "url"),
        ({"use": "fetch", "url": "ftp://ada:hunter2@feed.test/"}, "url"),
        ({"use": "fetch", "url": "http://feed.test:99999/"}, "url"),
        ({"use": "fetch", "url": "http://feed.test/", "timeout": 0}, "timeout"),
        ({"use": "webhook", "url": "http://feed.test/", "headers": {"X-Key": "hunter2\r\nX: y"}}, "headers"),
        ({"use": "webhook", "url": "http://feed.test/", "headers": {"Host": "other.test"}}, "headers"),
        ({"use": "save", "path": "../out.jsonl"}, "path"),
        ({"use": "save", "path": "/out.jsonl"}, "path"),
        ({"use": "save", "path": ""}, "path"),
    ],
)
def test_a_bad_parameter_is_refused_when_the_flow_is_saved(project, step, field):
    add_steps(project.rt)
    with pytest.raises(InvalidInput, match=field) as caught:
        project.rt.flows.save("news", steps=[step])
    assert "hunter2" not in str(caught.value)


def test_the_broker_checks_certificates_as_the_store_does(monkeypatch):
    monkeypatch.setenv("ROUTINES_URL", "rediss://redis.test/0")
    assert make_celery("shop").connection_for_write().ssl == {"ssl_cert_reqs": ssl.CERT_REQUIRED}


def test_the_ready_made_app_imports_public_names_alone():
    imported = set()
    for path in Path(routines_workers.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {module + alias.name for alias in node.names}
    ours = {name for name in imported if name.startswith(("routines.", "routines_beat"))}
    assert "routines.Routines" in ours
    assert ours - {f"routines.{name}" for name in routines.__all__} == {
        "routines.dev.private_redis_url",
        "routines.dev.state_folder",
    }
