"""Templates, and the words and colours that they give to values."""

import json
import re
from datetime import datetime
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse

from routines.model import names
from routines.schedule.values import in_words
from routines.web.paths import this_url, url

_TONES = {
    "good": ("succeeded", "active", "ok"),
    "bad": ("failed", "lost", "rejected", "refused", "invalid", "failure", "denied"),
    "warn": ("partial", "expired", "degraded", "paused", "advice", "missed"),
    "busy": ("running", "fanned"),
    "wait": ("unsent", "queued", "waiting", "deferred", "blocked"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) UTC")
_COMMAND = re.compile(r"`([^`]+)`")


def tone(word: str) -> str:
    return _TONE_OF.get(word, "plain")


def number(value: float) -> str:
    return f"{value:,.0f}"


def compact(value: float) -> str:
    size, unit = (1e6, "M") if value >= 999_500 else (1e3, "k") if value >= 1000 else (1, "")
    return f"{float(f'{value / size:.3g}'):g}{unit}"


def seconds(value: float) -> str:
    if value < 60:
        return f"{value * 1000:.0f} ms" if value < 1 else f"{value:.3g} s"
    return f"{value / 60:.3g} min" if value < 3600 else f"{value / 3600:.3g} h"


def between(start: datetime | None, end: datetime | None) -> str:
    return seconds(max((end - start).total_seconds(), 0)) if start and end else ""


def _prose(text: str) -> Markup:
    """Escape the library's sentences, then mark up their times and commands."""
    marked = _MOMENT.sub(r'<time datetime="\1T\2Z" data-style="full">\g<0></time>', str(escape(text)))
    return Markup(_COMMAND.sub(r"<code>\1</code>", marked))


def _as_json(value: object, indent: int | None = 2) -> str:
    return json.dumps(value, indent=indent, ensure_ascii=False, default=str)


@pass_context
def _owner_url(context: Context, routine: str) -> str:
    """A backlog's passes are jobs too, and name the backlog where others name a routine."""
    name = routine.removeprefix(names.BACKLOG)
    return url(context["request"], "routines" if name == routine else "backlogs", name)


_templates = Environment(
    loader=PackageLoader("routines.web"),
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    tone=tone,
    number=number,
    compact=compact,
    seconds=seconds,
    prose=_prose,
    json=_as_json,
    in_words=lambda length: in_words(round(length * 1000)),
    owner_url=_owner_url,
)
_templates.globals.update(between=between, names=names)


def compile_templates() -> None:
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(request: Request, template: str, /, *, status: int = 200, **values: Any) -> HTMLResponse:
    text = _templates.get_template(template).render(
        request=request,
        viewer=getattr(request.state, "viewer", None),
        url=partial(url, request),
        this_url=partial(this_url, request),
        status=status,
        **values,
    )
    return HTMLResponse(text, status)
