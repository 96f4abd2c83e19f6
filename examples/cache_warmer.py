"""Keeps a site's page cache warm: each hour the sitemap's pages join a backlog, which is fetched gently.

SITE=https://www.example.com routines -A examples.cache_warmer up
"""

import os
from xml.etree import ElementTree

import httpx
from celery import Celery

from routines import Job, PermanentError, RetryAfter, Routines

app = Celery("cache_warmer")
rt = Routines(app)
site = httpx.Client(base_url=os.environ.get("SITE", "http://localhost:8000"), timeout=10)


@rt.system("sitemap", every="hourly")
def read_sitemap(job: Job) -> None:
    sitemap = ElementTree.fromstring(site.get("/sitemap.xml").raise_for_status().content)
    urls = (httpx.URL((entry.text or "").strip()) for entry in sitemap.iterfind("{*}url/{*}loc"))
    # Only the paths are kept, so a sitemap cannot send the warmer to another host.
    rt.backlogs.push("pages", ["/" + url.raw_path.decode().lstrip("/") for url in urls])


def is_under_load() -> bool:
    return os.getloadavg()[0] > (os.cpu_count() or 1)


@rt.backlog("pages", batch=20, rest="5s", dedupe=True, busy=is_under_load, busy_delay="1m")
def warm(job: Job, path: str) -> None:
    response = site.get(path)
    if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
        raise RetryAfter(60, "the site asked for a rest")
    if response.is_client_error:
        raise PermanentError(f"{path} answered {response.status_code}")
    if response.is_server_error:
        response.raise_for_status()
