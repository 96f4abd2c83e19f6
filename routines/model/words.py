"""Times and counts in English."""

from collections.abc import Iterable, Mapping

from routines.schedule.values import in_words, to_datetime

_MOST_NAMED = 3


def span(milliseconds: float) -> str:
    """Return a length to the precision that a person wants, such as "2 hours 5 minutes"."""
    length = max(milliseconds, 0)
    if length < 1000:
        return f"{length:.0f} ms"
    steps = ((86_400_000, 3_600_000), (600_000, 60_000), (10_000, 1000), (0, 100))
    unit = next(unit for least, unit in steps if length >= least)
    return in_words(round(length / unit) * unit)


def clock(moment: int) -> str:
    return f"{to_datetime(moment):%Y-%m-%d %H:%M:%S} UTC"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def some(items: Iterable[str], total: int | None = None, separator: str = ", ") -> str:
    """Name the first few, and count the rest."""
    every = list(items)
    named = every[:_MOST_NAMED]
    rest = (total or len(every)) - len(named)
    return separator.join(named) + (f" and {rest:,} more" if rest > 0 else "")
