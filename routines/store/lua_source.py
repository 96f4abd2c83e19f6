"""Builds a Lua script from its file, the shared pieces that it includes, and the model's constants."""

import re
from collections import Counter
from functools import cache
from hashlib import sha1
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from routines.model import limits, names, states
from routines.model.entry import ENTRY_FIELDS
from routines.model.stored_job import LATER_FIELDS
from routines.schedule.policy import Policy

_FOLDER = files(__package__) / "lua"
_INCLUDE = re.compile(r"^--@include (.+)$", re.MULTILINE)
_CONSTANT = re.compile(r"\b([A-Z][a-z]+)\.([A-Z][A-Z_]*)\b")
_COMMENT = re.compile(r"(?<!\S)--.*")
_FUNCTION = re.compile(
    r"^(?:local function |function gate\.)(\w+)\((?:\) |.*\n(?:(?:  .*)?\n)*?)end$", re.MULTILINE
)
_DECLARATION = re.compile(r"^local (?:function )?(?P<names>\w+(?:, \w+)*)(?P<rest>\(| =)?", re.MULTILINE)
_WORD = re.compile(r"\w+")
_POSITION = re.compile(r"@?user_script: ?(\d+)")
# `State.QUEUED` in a script becomes a literal as it is built, so a misspelling is an error at once.
_CONSTANTS: dict[str, dict[str, object]] = {
    "State": dict(states.State.__members__),
    "Kind": dict(states.Kind.__members__),
    "Trigger": dict(states.Trigger.__members__),
    "States": {
        "UNFINISHED": set(states.UNFINISHED),
        "ENDED": states.ENDED,
        # As text, because a script builds its tables anew at every call. No state's name is within another's.
        "TRANSITIONS": {state: " ".join(sorted(to)) for state, to in states.TRANSITIONS.items()},
    },
    "Kinds": {
        "PLAIN": set(states.PLAIN_KINDS),
        "WHOLE_RUNS": {kind for kind, traits in states.TRAITS.items() if traits.is_whole_run},
    },
    "Entry": {name.upper(): position for position, name in enumerate(ENTRY_FIELDS, 1)},
    "Default": {"ATTEMPTS": Policy.attempts, "OVERLAP": Policy.overlap, "TIMEOUT": Policy.timeout},
    "Job": {"LATER_FIELDS": LATER_FIELDS},
    "Name": vars(names),
    "Limit": vars(limits),
}


class LuaSource(NamedTuple):
    text: str
    sha: str
    settings: frozenset[str]  # Those that it reads, as `settings.<name>`.
    origins: list[str]  # The file and line that each of its lines came from.
    may_end_jobs: bool

    def locate(self, message: str) -> str:
        """Put files and lines in place of the positions in a message of Redis's."""
        return _POSITION.sub(lambda found: self.origins[int(found[1]) - 1], message)


@cache
def lua_source(name: str) -> LuaSource:
    pieces: dict[str, str] = {}

    def include(path: str) -> None:
        if path not in pieces:
            text = (_FOLDER / path).read_text()
            for piece in " ".join(_INCLUDE.findall(text)).split():
                include(f"{piece}.lua" if "/" in piece else f"shared/{piece}.lua")
            pieces[path] = text

    for path in ("shared/transaction.lua", "shared/base.lua", f"{name}.lua"):
        include(path)
    origins = [f"{path}:{n}" for path, text in pieces.items() for n in range(1, text.count("\n") + 1)]
    transaction, base, *shared, body = _without_unused("\0\n".join(pieces.values()), kept="run").split("\0\n")
    paths = list(pieces)[2:-1]
    scoped = (_scoped(path, shared[n], "".join([*shared[n + 1 :], body])) for n, path in enumerate(paths))
    # Lua finds the names that a function uses by going through all locals of its scope, so keep that short.
    rest = f"return (function() {''.join(scoped)}return run(function() {body} end) end)()"
    text = _CONSTANT.sub(_constant, transaction + base + rest)
    sha = sha1(text.encode(), usedforsecurity=False).hexdigest()
    settings = frozenset(re.findall(r"\bsettings\.(\w+)", text))
    return LuaSource(text, sha, settings, [*origins, origins[-1]], "emit('ended'" in text)


def _scoped(path: str, text: str, later: str) -> str:
    """Give a piece a scope of its own, from which only the names that later ones use come out.

    Lua allows 200 names in one scope. A gate gives out its table alone.
    """
    if path.startswith("gates/"):
        return f"local {Path(path).stem}_gate = (function() {text}end)() "
    used, exported = set(_WORD.findall(later)), list[str]()

    def export(declaration: re.Match[str]) -> str:
        names = declaration["names"].split(", ")
        if used.isdisjoint(names):
            return declaration[0]
        exported.extend(names)
        return declaration[0].removeprefix("local ") if declaration["rest"] else ""

    text = _DECLARATION.sub(export, text)
    return (f"local {', '.join(exported)} " if exported else "") + f"do {text}end "


def _without_unused(text: str, kept: str) -> str:
    """Blank the shared functions that a script never calls. Each would cost time."""
    text = _COMMENT.sub("", text)
    functions = list(_FUNCTION.finditer(text))
    uses = Counter([kept, *_WORD.findall(text)]) - Counter(function[1] for function in functions)
    for function in reversed(functions):  # Each is called only from below.
        own = Counter(_WORD.findall(function[0])) - Counter([function[1]])
        if uses[function[1]] == own[function[1]]:
            uses -= own
            text = text[: function.start()] + "\n" * function[0].count("\n") + text[function.end() :]
    return text


def _constant(found: re.Match[str]) -> str:
    return _literal(_CONSTANTS[found[1]][found[2]])


def _literal(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case str():
            return repr(str(value))
        case tuple():
            return "{" + ", ".join(map(_literal, value)) + "}"
        case set():
            return _literal(dict.fromkeys(sorted(value), True))
        case dict():
            return "{" + ", ".join(f"[{_literal(k)}] = {_literal(v)}" for k, v in value.items()) + "}"
    return "nil" if value is None else str(value)
