"""Builds a Lua script from its file, the shared pieces that it includes, and the model's constants."""

import re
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
_COMMENT = re.compile(r"--(?<!\S--).*")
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
    paths: list[str]
    may_end_jobs: bool

    @property
    def origins(self) -> list[str]:
        """The file and line that each of its lines came from."""
        lines = [f"{path}:{n}" for path in self.paths for n in range(1, _read(path).count("\n") + 1)]
        return [*lines, lines[-1]]

    def locate(self, message: str) -> str:
        """Put files and lines in place of the positions in a message of Redis's."""
        return _POSITION.sub(lambda found: self.origins[int(found[1]) - 1], message)


class _Part(NamedTuple):
    """A function, or the text between two."""

    text: str
    words: frozenset[str]
    name: str | None = None


@cache
def lua_source(name: str) -> LuaSource:
    paths: dict[str, None] = {}

    def include(path: str) -> None:
        if path not in paths:
            for piece in " ".join(_INCLUDE.findall(_read(path))).split():
                include(f"{piece}.lua" if "/" in piece else f"shared/{piece}.lua")
            paths[path] = None

    for path in ("shared/transaction.lua", "shared/base.lua", f"{name}.lua"):
        include(path)
    used = _words_in_use([part for path in paths for part in _parts(path)])
    pieces, later = list[str](), set[str]()
    for position, path in reversed(list(enumerate(paths))):
        # A function that the script never calls is blanked, as making it would cost time at every call.
        kept = [
            part if not part.name or part.name in used else _part("\n" * part.text.count("\n"))
            for part in _parts(path)
        ]
        text = "".join(part.text for part in kept)
        pieces.insert(0, _scoped(path, text, later) if 2 <= position < len(paths) - 1 else text)
        later.update(*(part.words for part in kept))
    transaction, base, *shared, body = pieces
    # Lua finds the names that a function uses by going through all locals of its scope, so keep that short.
    text = f"{transaction}{base}return (function() {''.join(shared)}return run(function() {body} end) end)()"
    sha = sha1(text.encode(), usedforsecurity=False).hexdigest()
    settings = frozenset(re.findall(r"\bsettings\.(\w+)", text))
    return LuaSource(text, sha, settings, list(paths), "emit('ended'" in text)


@cache
def _read(path: str) -> str:
    return (_FOLDER / path).read_text()


@cache
def _parts(path: str) -> list[_Part]:
    """Scripts share most of their files, so a process takes each apart once."""
    text, parts, position = _COMMENT.sub("", _read(path)), [], 0
    for function in _FUNCTION.finditer(text):
        parts += [_part(text[position : function.start()]), _part(function[0], function[1])]
        position = function.end()
    return [*parts, _part(text[position:])]


def _part(text: str, name: str | None = None) -> _Part:
    return _Part(_CONSTANT.sub(_constant, text), frozenset(_WORD.findall(text)), name)


def _words_in_use(parts: list[_Part]) -> set[str]:
    """Return the words outside functions, those of the functions that they name, and so on."""
    used = {"run"}
    while reached := [part for part in parts if not part.name or part.name in used]:
        parts = [part for part in parts if part.name and part.name not in used]
        used.update(*(part.words for part in reached))
    return used


def _scoped(path: str, text: str, later: set[str]) -> str:
    """Give a piece a scope of its own, from which only the names that later ones use come out.

    Lua allows 200 names in one scope. A gate gives out its table alone.
    """
    if path.startswith("gates/"):
        return f"local {Path(path).stem}_gate = (function() {text}end)() "
    exported: list[str] = []

    def export(declaration: re.Match[str]) -> str:
        names = declaration["names"].split(", ")
        if later.isdisjoint(names):
            return declaration[0]
        exported.extend(names)
        return declaration[0].removeprefix("local ") if declaration["rest"] else ""

    text = _DECLARATION.sub(export, text)
    return (f"local {', '.join(exported)} " if exported else "") + f"do {text}end "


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
