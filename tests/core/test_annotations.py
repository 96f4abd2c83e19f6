"""Annotations whose names are imported for type checkers alone."""

import sys

import pytest

from routines import InvalidInput

SOURCE = """
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from routines import Job as Unknown

@rt.step("load")
def load(job: {name}, items: list[{name}], *, size: int) -> {name}: ...

@rt.system("tick", every="daily", per_agent=True)
async def tick(job: {name}) -> {name}: ...

@rt.backlog("warm")
def warm(job: {name}, item: {name}): ...

@rt.source("tenants", of="agents")
def tenants() -> {name}:
    return []

@rt.on_boot
def boot() -> {name}: ...
"""


def test_every_decorator_takes_them_and_a_steps_parameters_are_still_checked(project):
    rt = project.write(SOURCE.format(name="Unknown" if sys.version_info >= (3, 14) else '"Unknown"')).rt

    assert rt.flows.save("good", steps=[{"use": "load", "size": 3}])
    with pytest.raises(InvalidInput, match="size: input should be a valid integer"):
        rt.flows.save("bad", steps=[{"use": "load", "size": "many"}])
