"""How a routine's slots are treated. A change of policy never moves the grid.

A field is declared once, by its line below. `Policy`, the keyword arguments, files, `beat_schedule` entries
and the HTTP models all follow from it. The fields' order and defaults are part of the store's format.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal, TypedDict, get_args

import orjson

from routines.schedule.monitors import monitor_slug, ping_url
from routines.schedule.values import (
    Duration,
    Moment,
    choice,
    duration,
    flag,
    limit_names,
    moment,
    whole_number,
)

MissedPolicy = Literal["latest", "all", "skip"]
"""Which slots run when a beat finds several behind it."""
OverlapPolicy = Literal["skip", "allow", "buffer", "replace"]
"""What a slot does when the routine's last job has not ended."""
ASYNC_PACK = 100  # The default for async jobs.


class Field:
    """A field's stored default, and the function that reads what users write, with its limits."""

    def __init__(self, default: object, read: Callable[..., object], **limits: Any) -> None:
        self.default, self.read, self.limits = default, read, limits


class SlotPolicy(TypedDict, total=False):
    """The policy that every kind of routine takes."""

    missed: Annotated[MissedPolicy | None, Field("latest", choice, choices=get_args(MissedPolicy))]
    missed_window: Annotated[Duration | None, Field(None, duration, least=1000)]
    missed_limit: Annotated[int | None, Field(100, whole_number, least=1, most=1000)]
    overlap: Annotated[OverlapPolicy | None, Field("skip", choice, choices=get_args(OverlapPolicy))]
    end: Annotated[Moment | None, Field(None, moment)]
    max_runs: Annotated[int | None, Field(None, whole_number, least=1, most=10**9)]
    jitter: Annotated[Duration | None, Field(0, duration)]
    pause_after: Annotated[int | None, Field(None, whole_number, least=1, most=10**6)]
    ping_url: Annotated[str | None, Field(None, ping_url)]
    sentry_monitor: Annotated[str | None, Field(None, monitor_slug)]
    deadline: Annotated[Duration | None, Field(None, duration, least=1000)]


class RetryPolicy(TypedDict, total=False):
    """The policy of jobs that the library itself retries and times."""

    attempts: Annotated[int | None, Field(3, whole_number, least=1, most=1000)]
    retry_delay: Annotated[Duration | None, Field(5_000, duration)]
    timeout: Annotated[Duration | None, Field(3_600_000, duration, least=100)]
    pack: Annotated[int | None, Field(1, whole_number, least=1, most=1000)]


class LimitPolicy(TypedDict, total=False):
    """The policy of all routines but entries of `beat_schedule`, which go straight to the broker."""

    limits: Annotated[Sequence[str] | None, Field((), limit_names)]


POLICY_FIELDS: dict[str, Field] = {
    "enabled": Field(True, flag),
    **{name: get_args(hint)[1] for name, hint in SlotPolicy.__annotations__.items()},
    **{name: get_args(hint)[1] for name, hint in RetryPolicy.__annotations__.items()},
    **{name: get_args(hint)[1] for name, hint in LimitPolicy.__annotations__.items()},
}
_Defaults: Any = type("Defaults", (), {name: field.default for name, field in POLICY_FIELDS.items()})


class Policy(_Defaults):  # type: ignore[misc]
    """Has each field as an attribute, with times and durations in milliseconds. Unknown fields are left out.

    `text` is what differs from the defaults, as it is stored.
    """

    def __init__(self, **given: Any) -> None:
        for name, field in POLICY_FIELDS.items():
            if name in given and given[name] != field.default:
                setattr(self, name, given[name])
        self.text = orjson.dumps(vars(self)).decode()

    def bound(self, slot: int | None) -> int | None:
        """Return the slot, or None if the routine is disabled or has ended by then."""
        if slot is None or not self.enabled or (self.end is not None and slot > self.end):
            return None
        return slot


@lru_cache(maxsize=8192)
def read_policy(text: str) -> Policy:
    """Read a stored policy. Raises ValueError or TypeError if it is damaged."""
    policy = Policy(**orjson.loads(text))
    for name, value in orjson.loads(policy.text).items():
        field = POLICY_FIELDS[name]
        if field.read not in (duration, moment):
            field.read(name, value, **field.limits)
        elif not isinstance(value, int):
            raise ValueError(f"not a policy: {text}")
    return policy
