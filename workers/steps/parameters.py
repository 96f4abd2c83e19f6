"""Types of the HTTP steps' parameters, checked when a flow is saved."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from ..http_client import parse_url

FRAMING_HEADERS = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding"}


def _check_url(text: str) -> str:
    parse_url(text)
    return text


def _check_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
            raise ValueError("a header's name may hold only letters, digits, '-' and '_'")
        if name.lower() in FRAMING_HEADERS:
            raise ValueError(f"{name} is set by the step")
        if not (value.isascii() and value.isprintable()) or value != value.strip():
            raise ValueError(f"{name} must be printable ASCII with no space at either end")
    return headers


Url = Annotated[str, Field(max_length=4096), AfterValidator(_check_url)]
Headers = Annotated[dict[str, str], AfterValidator(_check_headers)]
Timeout = Annotated[float, Field(gt=0, le=300)]
