"""Medians as a Markdown table, and the ratios as a chart."""

import math
from html import escape
from typing import NamedTuple

from .stage import OURS


class Row(NamedTuple):
    title: str
    unit: str
    medians: dict[str, float]

    @property
    def best_peer(self):
        """Return the best peer's name, and how many times better than it this project is."""
        ours, peers = self.medians[OURS], {name: n for name, n in self.medians.items() if name != OURS}
        if not peers or not ours or self.unit.startswith("% of the"):
            return None
        ratios = {name: ours / value if "/s" in self.unit else value / ours for name, value in peers.items()}
        return min(ratios.items(), key=lambda item: item[1])

    def __str__(self):
        peers = "; ".join(f"{name} {figure(n)}" for name, n in self.medians.items() if name != OURS)
        ratio = f"{self.best_peer[1]:.1f}x" if self.best_peer else ""
        return f"| {self.title} | {self.unit} | {figure(self.medians[OURS])} | {peers} | {ratio} |"


HEADER = f"| Work | Unit | {OURS} | Peers | Against the best |\n|---|---|--:|---|--:|"


def figure(value):
    return f"{float(f'{value:.3g}'):,g}"


def chart(rows):
    """Return an SVG of the rates' ratios. The dashed line is the best peer."""
    bars = [
        (f"{row.title} ({row.unit})", *row.best_peer) for row in rows if "/s" in row.unit and row.best_peer
    ]
    left, width, step = 370, 330, 26
    scale = width / math.ceil(max(ratio for _, _, ratio in bars))
    height = step * len(bars) + 50
    shapes = [
        f'<text x="10" y="22" font-weight="bold">Rate of {OURS}, as a multiple of the best peer\'s</text>'
    ]
    for position, (title, peer, ratio) in enumerate(bars):
        y = 38 + position * step
        shapes += [
            f'<text x="{left - 8}" y="{y + 14}" text-anchor="end">{escape(title)}</text>',
            f'<rect x="{left}" y="{y}" width="{ratio * scale:.0f}" height="18" fill="#2f6fde"/>',
            f'<text x="{left + ratio * scale + 6:.0f}" y="{y + 14}">{ratio:.1f}x {peer}</text>',
        ]
    shapes.append(f'<path d="M{left + scale:.0f} 34V{height - 14}" stroke="#111" stroke-dasharray="3"/>')
    frame = f'viewBox="0 0 880 {height}" font-family="sans-serif" font-size="13"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>\n"])
