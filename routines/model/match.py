"""A question to the archive."""

from collections.abc import Collection
from typing import Literal, NamedTuple

Order = Literal["slot", "end", "agent"]


class Match(NamedTuple):
    """What is None matches every job. A span runs from its first moment up to, but not to, its second."""

    routine: str | None = None
    agent: str | None = None
    parent: str | None = None
    is_child: bool | None = None
    states: Collection[str] | None = None
    slots: tuple[int, int] | None = None
    ends: tuple[int, int] | None = None
    after_agent: str | None = None
    has_agent: bool | None = None
    created_by: int | None = None
    ids: Collection[str] | None = None
