"""A limit's numbers as users write them, and as the store keeps them."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, TypedDict

import orjson

from routines.errors import InvalidInput
from routines.model.checks import check_fields
from routines.model.routes import Limit
from routines.model.words import counted, span
from routines.schedule import values

_LEAST_WEIGHT, _MOST_WEIGHT = 0.01, 1000
_UNITS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


class LimitSpec(TypedDict, total=False):
    """Numbers that outrank a limit's own, as `rt.limit` takes them. One that is left out stays."""

    running: int | None
    rate: str | None


class Plan(NamedTuple):
    """An agent's share of the workers' time, and its own numbers for per-agent limits."""

    weight: float
    limits: dict[str, LimitSpec]

    @classmethod
    def read(cls, weight: str | None, limits: Mapping[str, Any] | None) -> "Plan":
        specs = {name: written_numbers(numbers) for name, numbers in (limits or {}).items()}
        return cls(orjson.loads(weight or "1"), specs)


def weight_text(weight: object) -> str:
    """The usual weight is not stored."""
    if isinstance(weight, bool) or not (
        isinstance(weight, Real) and _LEAST_WEIGHT <= float(weight) <= _MOST_WEIGHT
    ):
        raise InvalidInput(f"weight: must be a number from {_LEAST_WEIGHT} to {_MOST_WEIGHT:,}")
    return "" if weight == 1 else f"{float(weight):g}"


def read_numbers(spec: object) -> Limit:
    fields, numbers = check_fields(spec, LimitSpec.__annotations__, "limit"), Limit()
    if fields.get("running") is not None:
        numbers["running"] = values.whole_number("running", fields["running"], 1, 1_000_000)
    if fields.get("rate") is not None:
        numbers["starts"], numbers["period"] = values.rate("rate", fields["rate"])
    if not numbers:
        raise InvalidInput("running: give running, rate or both")
    return numbers


def written_numbers(numbers: Limit) -> LimitSpec:
    spec = LimitSpec(running=numbers["running"]) if "running" in numbers else LimitSpec()
    if "starts" in numbers:
        unit = next(unit for unit, length in _UNITS.items() if numbers["period"] % length == 0)
        count = numbers["period"] // _UNITS[unit]
        spec["rate"] = f"{numbers['starts']}/{count if count > 1 else ''}{unit}"
    return spec


def numbers_in_words(limit: Limit) -> str:
    parts = [f"{limit['running']:,} at once"] if "running" in limit else []
    if "starts" in limit:
        parts.append(f"{counted(limit['starts'], 'start')} in {span(limit['period'])}")
    return " and ".join(parts) + (", for each agent" if limit.get("per_agent") else "")
