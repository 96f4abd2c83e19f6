"""Lua scripts, each joined with the shared pieces that it names in `--@include` lines."""

import re
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

_FOLDER = files(__package__) / "lua"
_INCLUDE = re.compile(r"^--@include (.+)$", re.MULTILINE)


class Script(NamedTuple):
    source: str
    sha: str


@cache
def script(name: str) -> Script:
    pieces: dict[str, str] = {}

    def include_for(text: str) -> None:
        for piece in " ".join(_INCLUDE.findall(text)).split():
            if piece not in pieces:
                shared = (_FOLDER / "shared" / f"{piece}.lua").read_text()
                include_for(shared)
                pieces[piece] = shared

    body = (_FOLDER / f"{name}.lua").read_text()
    include_for(f"--@include base\n{body}")
    source = f"{''.join(pieces.values())}return close((function()\n{body}end)())\n"
    return Script(source, sha1(source.encode(), usedforsecurity=False).hexdigest())
