"""Medians as a Markdown table."""

from typing import NamedTuple

from .stage import OURS


class Row(NamedTuple):
    title: str
    unit: str
    medians: dict[str, float]

    @property
    def ratio(self):
        """How many times better than the best peer this project is."""
        ours, peers = self.medians[OURS], [n for name, n in self.medians.items() if name != OURS]
        if not peers or not ours or self.unit.startswith("% of the"):
            return None
        return min(ours / value if "/s" in self.unit else value / ours for value in peers)

    def __str__(self):
        peers = "; ".join(f"{name} {figure(n)}" for name, n in self.medians.items() if name != OURS)
        ratio = "" if self.ratio is None else f"{self.ratio:.1f}x"
        return f"| {self.title} | {self.unit} | {figure(self.medians[OURS])} | {peers} | {ratio} |"


HEADER = f"| Work | Unit | {OURS} | Peers | Against the best |\n|---|---|--:|---|--:|"


def figure(value):
    return f"{float(f'{value:.3g}'):,g}"
