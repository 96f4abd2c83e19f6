"""Templates, and the words and colours that they give to values."""

import json
import re
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse

from routines.model import names, states
from routines.model.records import AuditRecord, JobRecord
from routines.schedule.timing import DURATIONS, MOMENTS
from routines.schedule.values import in_words
from routines.web.matches import matching_values
from routines.web.paths import this_url, url

_TONES = {
    "good": ("succeeded", "active", "ok", "alive", "synced", "mended", "completed"),
    "bad": (
        "failed",
        "lost",
        "rejected",
        "refused",
        "invalid",
        "failure",
        "denied",
        "silent",
        "failing",
        "overdue",
        "unread",
    ),
    "warn": (
        "partial",
        "expired",
        "degraded",
        "paused",
        "advice",
        "missed",
        "overlapped",
        "retried",
        "interrupted",
    ),
    "busy": ("running", "fanned", "stopping"),
    "wait": ("unsent", "queued", "waiting", "deferred", "blocked"),
}
_TONE_OF = {word: tone for tone, words in _TONES.items() for word in words}
_MOMENT = re.compile(r"(\d{4}-\d\d-\d\d) (\d\d:\d\d:\d\d) UTC")
_JOB_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_JOB = re.compile(rf"(?<=\b[Jj]ob ){_JOB_ID.pattern}")
_AGENTS_OWED = re.compile(
    r'(slot of <time datetime="([^"]+)"[^>]*>[^<]*</time> has not succeeded for )([\w,]+ agents?)'
)
_COMMAND = re.compile(r"`([^`]+)`")


def tone(word: str) -> str:
    return _TONE_OF.get(word, "plain")


def standing(job: JobRecord) -> str:
    """Return the word for how a job stands now, which a late cancel or a retry may have changed."""
    if job.mended or job.completed:
        return "mended" if job.mended else "completed"
    return "retried" if job.retried_as and job.state != states.State.SUCCEEDED else job.status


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


def on_own_clock(moment: datetime, zone: str) -> str:
    local = moment.astimezone(ZoneInfo(zone))
    return f"{local:%a} {local.day} {local:%b, %H:%M} in {zone}"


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


@pass_context
def _change_url(context: Context, change: AuditRecord) -> str | None:
    """Return the page of what was changed, if that was one thing and the change left it there."""
    request, subject = context["request"], change.action.partition(" ")[0]
    kind, _, name = change.target.partition(" ")
    if change.action.endswith("deleted"):
        return None
    if subject in ("agent", "routine"):
        return url(request, f"{subject}s", change.target)
    if subject not in ("pause", "resume", "run", "retry", "rerun", "cancel", "discard", "backfill", "waive"):
        return None
    if kind in ("agent", "backlog") and name:
        return url(request, f"{kind}s", name)
    return url(request) if change.target == "everything" else _owner_url(context, change.target)


@pass_context
def _with_job_links(context: Context, text: str) -> Markup:
    link = Markup('<a href="{}">{}</a>')
    return Markup(
        _JOB_ID.sub(lambda id: link.format(url(context["request"], "jobs", id[0]), id[0]), str(escape(text)))
    )


@pass_context
def _explanation(context: Context, text: str, routine: str) -> Markup:
    """Mark up a sentence of `why`, with links to its jobs and to the agents that are owed."""
    link, to = Markup('<a href="{}">{}</a>'), partial(url, context["request"])

    def owed(found: re.Match[str]) -> str:
        until = datetime.fromisoformat(found[2]) + timedelta(seconds=1)
        target = to("missing", routine=routine, since=found[2], until=until.isoformat())
        return found[1] + str(link.format(target, found[3]))

    marked = str(_prose(text))
    if not text.startswith("It is waived"):  # Then they are not listed as missing.
        marked = _AGENTS_OWED.sub(owed, marked)
    return Markup(_JOB.sub(lambda id: link.format(to("jobs", id[0]), id[0]), marked))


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
    standing=standing,
    on_own_clock=on_own_clock,
    matching_values=matching_values,
    number=number,
    compact=compact,
    seconds=seconds,
    prose=_prose,
    explanation=_explanation,
    json=_as_json,
    in_words=lambda length: in_words(round(length * 1000)),
    iso=lambda moment, later_ms=0: (moment + timedelta(milliseconds=later_ms)).isoformat(),
    from_iso=datetime.fromisoformat,
    owner_url=_owner_url,
    change_url=_change_url,
    with_job_links=_with_job_links,
)
_templates.globals.update(between=between, names=names, states=states, durations=DURATIONS, moments=MOMENTS)


def compile_templates() -> None:
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(request: Request, template: str, /, *, status: int = 200, **values: Any) -> HTMLResponse:
    text = _templates.get_template(template).render(
        request=request,
        viewer=getattr(request.state, "viewer", None),
        is_apps_user=getattr(request.state, "is_apps_user", False),
        admin_url=request.scope.get("admin_url"),
        takes_tokens=bool(request.app.state.tokens),
        url=partial(url, request),
        this_url=partial(this_url, request),
        status=status,
        **values,
    )
    return HTMLResponse(text, status)
