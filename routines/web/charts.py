"""Lays figures out as stacked bars, in a box 100 units high."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from routines.api.stats import Activity, Lateness
from routines.diagnostics.forecast import Forecast
from routines.web.rendering import compact, number, seconds, tone

_THINNEST = 1.5  # One failure among a million runs stays visible.
_STACKED = ("good", "plain", "warn", "bad")


@dataclass(frozen=True)
class Bar:
    start: datetime
    end: datetime
    note: str
    parts: list[tuple[str, float]]  # A tone and an amount, from the bottom up.


@dataclass(frozen=True)
class Chart:
    bars: Sequence[Bar]
    top: float
    format: Callable[[float], str]

    def boxes(self, bar: Bar) -> list[tuple[str, float, float]]:
        """Return each part's tone, top edge and height."""
        boxes, edge = [], 100.0
        for name, amount in bar.parts:
            if amount:
                height = max(amount / self.top * 100, _THINNEST)
                edge = max(edge - height, 0)
                boxes.append((name, round(edge, 2), round(height, 2)))
        return boxes


def runs_chart(activity: Activity) -> Chart:
    bars = []
    for period in activity.periods:
        counts = period.jobs.items()
        parts = [(name, float(sum(n for state, n in counts if tone(state) == name))) for name in _STACKED]
        note = ", ".join(f"{number(count)} {state}" for state, count in counts)
        bars.append(Bar(period.start, period.end, note or "no jobs", parts))
    return _chart(bars, compact, least=2)


def lateness_chart(activity: Activity) -> Chart:
    bars = [
        Bar(p.start, p.end, _lateness_note(p.lateness), [("busy", p.lateness.mean or 0)])
        for p in activity.periods
    ]
    return _chart(bars, seconds, least=0.01)


def load_chart(forecast: Forecast) -> Chart:
    about = "about " if forecast.examined < forecast.routines else ""
    bars = [
        Bar(h.start, h.start + timedelta(hours=1), f"{about}{number(h.slots)} slots", [("wait", h.slots)])
        for h in forecast.hours
    ]
    return _chart(bars, compact, least=2)


def _lateness_note(lateness: Lateness) -> str:
    if lateness.mean is None:
        return "no scheduled job started"
    most = "over 5% later than 5 min" if lateness.p95 is None else f"95% within {seconds(lateness.p95)}"
    return f"mean {seconds(lateness.mean)}, {most}"


def _chart(bars: Sequence[Bar], format: Callable[[float], str], *, least: float) -> Chart:
    """The top of the scale is a round number whose half is round too."""
    highest = max(least, *(sum(amount for _, amount in bar.parts) for bar in bars))
    unit = 10.0 ** math.floor(math.log10(highest))
    steps = (2, 4, 6, 8, 10) if unit == 1 else (1, 1.2, 1.6, 2, 3, 4, 6, 8, 10)
    return Chart(bars, next(step * unit for step in steps if step * unit >= highest * 0.9999), format)
