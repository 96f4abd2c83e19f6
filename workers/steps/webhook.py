"""The step that posts a flow's items."""

import uuid
from dataclasses import dataclass
from typing import Any

from routines import Job

from ..http_client import HttpClient
from .encoding import to_json
from .parameters import Headers, Timeout, Url


@dataclass(frozen=True)
class Webhook:
    http: HttpClient

    def run(
        self,
        job: Job,
        items: list[Any],
        *,
        url: Url,
        headers: Headers | None = None,
        timeout: Timeout = 30,
    ) -> list[Any]:
        """POST the items as JSON, with an Idempotency-Key that every attempt of this job repeats."""
        body = to_json({"job": job.id, "flow": job.flow, "agent": job.agent, "items": items})
        key = uuid.uuid5(uuid.NAMESPACE_URL, f"{url} {job.id} {job.step}")
        all_headers = {"content-type": "application/json", "idempotency-key": str(key)}
        all_headers |= {name.lower(): value for name, value in (headers or {}).items()}
        self.http.post(url, all_headers, body, timeout)
        return items
