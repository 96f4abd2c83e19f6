"""The steps called directly. test_app.py runs them under a real beat and worker."""

import hashlib
import json
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

import pytest

from routines import PermanentError
from routines_workers.address_filter import AddressFilter
from routines_workers.http_client import HttpClient
from routines_workers.steps.fetch import MAX_ITEM_BYTES, MAX_ITEMS, MAX_TOTAL_BYTES, Fetch
from routines_workers.steps.save import Save
from routines_workers.steps.webhook import Webhook

http = HttpClient(AddressFilter(["127.0.0.1"]))
fetch, webhook = Fetch(http).run, Webhook(http).run

RSS = """<?xml version="1.0" encoding="iso-8859-1"?><rss version="2.0"><channel><item>
<guid isPermaLink="false">1</guid><title>Café</title><link>#one</link>
<pubDate>Tue, 01 Dec 2026 10:00:00 +0100</pubDate></item></channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><entry><id>urn:1</id><title>Café</title>
<link href="#one"/><updated>2026-12-01T09:00:00Z</updated></entry></feed>"""


@dataclass
class Job:
    id: str = "job-1"
    routine: str = "flow-news"
    flow: str = "news"
    agent: str = "ada"
    step: int = 1
    seen: set = field(default_factory=set)

    def unseen(self, items, key):
        fresh = [item for item in items if key(item) not in self.seen]
        self.seen.update(map(key, fresh))
        return fresh


@pytest.mark.parametrize("body", [RSS.encode("latin-1"), ATOM, "\ufeff" + ATOM])
def test_rss_and_atom_give_the_same_fields(site, body):
    site.pages["/feed"] = body
    [item] = fetch(Job(), [], url=f"http://ada:secret@{site.host}/feed?token=secret")
    assert (item["title"], item["link"]) == ("Café", f"{site.url}/feed#one")
    assert item["published"] == "2026-12-01T09:00:00Z"


def rss(*items, channel=""):
    entries = "".join(f"<item>{item}</item>" for item in items)
    return f'<rss version="2.0"><channel {channel}>{entries}</channel></rss>'


def post(guid, link):
    return f"<guid>{guid}</guid><link>{link}</link>"


@pytest.mark.parametrize("channel", ["", 'xml:base="/blog/"'])
def test_a_guid_is_kept_as_written_wherever_the_feed_moves(site, channel):
    site.pages = dict.fromkeys(["/token-1/rss", "/token-2/rss"], rss("<guid>1001</guid>", channel=channel))
    job = Job()
    site.pages["/"] = (302, {"Location": "/token-1/rss"}, "")
    [item] = fetch(job, [], url=site.url)
    assert item["id"] == "1001"
    assert "token" not in json.dumps(item)
    site.pages["/"] = (302, {"Location": "/token-2/rss"}, "")
    assert fetch(job, [], url=site.url) == []


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("2020/1/10 14:33:00", "2020-01-10T14:33:00Z"),
        ("2020-1-10 9:05", "2020-01-10T09:05:00Z"),
        ("2020.01.10 14:33:00 +0800", "2020-01-10T06:33:00Z"),
        ("2020-01-10 14:33:00 GMT", "2020-01-10T14:33:00Z"),
        ("2020-01-10T14:33:00.123-05:00", "2020-01-10T19:33:00Z"),
        ("20200110T143300Z", "2020-01-10T14:33:00Z"),
        ("2020/1/2 at noon", None),
        ("2020/2/30", None),
        ("1578666780", None),
        ("soon", None),
    ],
)
def test_a_date_is_right_or_null(site, written, read):
    site.pages["/"] = rss(f"<pubDate>{written}</pubDate>")
    assert fetch(Job(), [], url=site.url)[0]["published"] == read


@pytest.mark.parametrize("runs", [["ab", "ab", "b"], ["a", "ab", "b", "bc"], ["a", "ba", "cb", "c"]])
def test_posts_that_share_a_guid_come_once_each(site, runs):
    job, items = Job(), []
    for names in runs:
        site.pages["/"] = rss(*(post("same", f"https://a.invalid/{name}") for name in names))
        items = fetch(job, items, url=site.url)
    assert [item["link"][-1] for item in items] == sorted(set("".join(runs)))


def test_a_post_whose_link_changes_is_not_new(site):
    job = Job()
    for link, count in (("/draft", 1), ("/final", 0)):
        site.pages["/"] = rss(post("1", link))
        assert len(fetch(job, [], url=site.url)) == count


def test_what_the_first_release_marked_as_seen_stays_seen(site):
    site.pages["/"] = rss(post("1002", "/new"), post("1001", "/old"), post("urn:x", "/older"))
    marked = [json.dumps([site.url, id]).encode() for id in (f"{site.url}/1001", "urn:x")]
    job = Job(seen={hashlib.sha256(text).hexdigest() for text in marked})
    assert [item["id"] for item in fetch(job, [], url=site.url)] == ["1002"]


@pytest.mark.parametrize(
    ("body", "params", "items"),
    [
        ('\ufeff\r\n [1, "two", 1]', {}, [1, "two"]),
        ('{"items": [{"id": 0, "v": 1}, {"id": 0, "v": 2}]}', {}, [{"id": 0, "v": 1}]),
        ('{"a": {"b": [1]}}', {"items_at": "a.b"}, [1]),
        ('{"price": 3}', {"items_at": "."}, [{"price": 3}]),
        ('[{"sku": 1, "v": 1}, {"sku": 1, "v": 2}]', {"key": "sku"}, [{"sku": 1, "v": 1}]),
        ('{"items": null}', {}, []),
    ],
)
def test_json_items(site, body, params, items):
    site.pages["/"] = body
    assert fetch(Job(), [], url=site.url, **params) == items


@pytest.mark.parametrize(
    ("body", "params", "message"),
    [
        ("<html><body>Sign in</body></html>", {}, "not RSS, Atom or JSON"),
        ("", {}, "not RSS, Atom or JSON"),
        ("[1,", {}, "invalid JSON"),
        ("[NaN]", {}, "invalid JSON"),
        pytest.param("[" * 100_000, {}, "invalid JSON", id="deep"),
        pytest.param(json.dumps([0] * (MAX_ITEMS + 1)), {}, "the limit is 10,000", id="long"),
        ('{"data": []}', {}, r"items_at: .*\['data'\]"),
        ("[{}]", {"key": "sku"}, "key: an item has no 'sku'"),
    ],
)
def test_a_document_that_cannot_be_read_fails_for_good(site, body, params, message):
    site.pages["/"] = body
    with pytest.raises(PermanentError, match=message):
        fetch(Job(), [], url=site.url, **params)


def test_a_body_that_names_a_file_is_not_opened(site, tmp_path):
    (tmp_path / "local.xml").write_text(ATOM)
    site.pages["/"] = str(tmp_path / "local.xml")
    with pytest.raises(PermanentError, match="not RSS"):
        fetch(Job(), [], url=site.url)


def test_two_sources_with_the_same_ids_both_count(site):
    site.pages = {"/a": '[{"id": 1}]', "/b": '[{"id": 1}]'}
    job = Job()
    assert len(fetch(job, fetch(job, [], url=f"{site.url}/a"), url=f"{site.url}/b")) == 2


def test_what_does_not_fit_in_one_run_comes_in_the_next(site):
    items = [{"id": number, "text": "x" * 100_000} for number in range(50)]
    site.pages["/"] = json.dumps(items)
    job = Job()
    first, second, third = (fetch(job, [], url=site.url) for _ in range(3))
    assert second
    assert (first + second, third) == (items, [])
    assert len(json.dumps(first, separators=(",", ":"))) <= MAX_TOTAL_BYTES


def test_an_oversized_item_is_reported_and_holds_up_no_other(site, caplog):
    site.pages["/"] = json.dumps(["x" * MAX_ITEM_BYTES, "small"])
    assert fetch(Job(), [], url=site.url) == ["small"]
    assert "left out 1 items" in caplog.text


def test_the_idempotency_key_is_the_same_for_one_step_of_one_job_only(site):
    site.pages["/"] = ""
    for job in (Job(), Job(), Job(step=2), Job(id="job-2")):
        assert webhook(job, [1], url=site.url, headers={"X-Key": "k"}) == [1]
    keys = [request.headers["Idempotency-Key"] for request in site.requests]
    assert keys[0] == keys[1]
    assert len(set(keys)) == 3
    assert site.requests[0].headers["X-Key"] == "k"
    assert json.loads(site.requests[0].body) == {"job": "job-1", "flow": "news", "agent": "ada", "items": [1]}


def test_save_and_webhook_take_all_that_can_pass_between_steps(site, tmp_path):
    site.pages = {"/feed": '[18446744073709551616, "cut \\ud83d"]', "/hook": ""}
    items = fetch(Job(), [date(2030, 1, 1), Decimal("1.10")], url=f"{site.url}/feed")
    webhook(Job(), Save(tmp_path).run(Job(), items, path="out.jsonl"), url=f"{site.url}/hook")
    saved = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]
    assert saved == json.loads(site.requests[1].body)["items"] == ["2030-01-01", "1.10", 2**64, "cut \ud83d"]


def test_save_appends_whole_lines_after_a_torn_one(tmp_path):
    (tmp_path / "out.jsonl").write_text('1\n{"torn')
    Save(tmp_path).run(Job(), ["a\nb", {"c": "é"}], path="out.jsonl")
    assert (tmp_path / "out.jsonl").read_text() == '1\n{"torn\n"a\\nb"\n{"c":"é"}\n'


@pytest.mark.parametrize("path", ["../out.jsonl", "link/out.jsonl", "link.jsonl"])
def test_save_stays_inside_the_data_folder(tmp_path, path):
    data = tmp_path / "data"
    data.mkdir()
    (data / "link").symlink_to(tmp_path)
    (data / "link.jsonl").symlink_to(tmp_path / "out.jsonl")
    with pytest.raises(PermanentError, match="outside the data folder"):
        Save(data).run(Job(), [1], path=path)
    assert list(tmp_path.iterdir()) == [data]
