"""Finds the public names, and writes docs/reference/reference.md from their signatures and docstrings."""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, is_typeddict

from celery import Celery
from celery.utils.dispatch import Signal

import routines.public
import routines.web

PAGE = Path(__file__).parents[1] / "docs/reference/reference.md"
HEAD = """\
# Reference

Every public name, made from the docstrings by `scripts/reference`. Do not edit this page by hand.

Names come from `routines` unless a module is given, and `rt` is a `Routines`. Any call may raise
`InvalidInput`, which names the argument, and any that reads or writes the store may raise
`StoreUnavailable`. In records, times are aware datetimes in UTC and durations are seconds.
"""
WIDTH = 110
PARTS = ("agents", "flows", "jobs", "backlogs", "stats")
ELSEWHERE = {
    "routines.signals": [name for name, value in vars(routines.signals).items() if isinstance(value, Signal)],
    "routines.testing": ["routines_clock", "routines_redis"],
    "routines.testing.clock": ["Clock"],
    "routines.testing.server": ["scratch_redis", "ScratchRedis"],
    "routines.web": routines.web.__all__,
    "routines.dev": ["private_redis_url", "state_folder"],
    "routines_workers.steps": ["add_steps"],
}


class Entry(NamedTuple):
    name: str
    level: int
    code: str
    doc: str | None


def entries() -> Iterator[Entry]:
    rt = routines.Routines(Celery(set_as_current=False))
    yield from _definition(routines.public, "Routines", "Routines", owner="rt")
    for part in PARTS:
        kind = type(getattr(rt, part))
        yield Entry(f"rt.{part}", 2, "", kind.__doc__ and inspect.cleandoc(kind.__doc__))
        yield from _members(kind, f"rt.{part}")
    for name in sorted(set(routines.__all__) - {"Routines", "signals"}, key=str.lower):
        yield from _definition(routines.public, name, name)
    for path, names in ELSEWHERE.items():
        module = import_module(path)
        for name in names:
            yield from _definition(module, name, f"{path}.{name}")


def page() -> str:
    parts = [HEAD.rstrip()]
    for name, level, code, doc in entries():
        parts += [f"{'#' * level} `{name}`", code and f"```py\n{code}\n```", doc]
    return "\n\n".join(filter(None, parts)) + "\n"


def _definition(module, name: str, title: str, owner: str | None = None) -> Iterator[Entry]:
    """Read a name's definition from the source, following imports, so that aliases keep their names."""
    source = inspect.getsource(module)
    tree = ast.parse(source)
    for node, following in pairwise([*tree.body, None]):
        if isinstance(node, ast.FunctionDef) and node.name == name:
            yield Entry(title, 2, _signature(node), ast.get_docstring(node))
        elif isinstance(node, ast.ClassDef) and node.name == name:
            yield Entry(title, 2, _class_head(getattr(module, name), node, source), ast.get_docstring(node))
            yield from _members(getattr(module, name), owner or name)
        elif isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == name:
            doc = inspect.cleandoc(following.value.value) if isinstance(following, ast.Expr) else None
            yield Entry(title, 2, ast.get_source_segment(source, node), doc)
        else:
            continue
        return
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    home = next(node for node in imports if name in [alias.name for alias in node.names])
    path = "." * home.level + home.module
    yield from _definition(import_module(path, module.__package__), name, title, owner)


def _members(kind: type, owner: str) -> Iterator[Entry]:
    """Yield the methods and properties. Class methods build records from the store's, and are not public."""
    for base in kind.__mro__:
        for name, member in vars(base).items():
            function = getattr(member, "fget", None) or getattr(member, "func", member)
            if inspect.isfunction(function) and function.__module__.startswith("routines") and name[0] != "_":
                (node,) = ast.parse(textwrap.dedent(inspect.getsource(function))).body
                code = _signature(node) if function is member else f"{name}: {ast.unparse(node.returns)}"
                yield Entry(f"{owner}.{name}", 3, code, ast.get_docstring(node))


def _signature(node: ast.FunctionDef, name: str | None = None) -> str:
    arguments = re.sub(r"^self(, )?", "", ast.unparse(node.args)).replace("builtins.", "")
    returns = "" if name else f" -> {ast.unparse(node.returns)}".replace("builtins.", "")
    arguments = re.sub(r"(?<=\S)=", " = ", arguments)
    if len(line := f"{name or node.name}({arguments}){returns}") <= WIDTH:
        return line
    lines = re.split(r", (?=\*|\w+:)", arguments)
    return "\n".join([f"{name or node.name}(", *(f"    {line}," for line in lines), f"){returns}"])


def _class_head(kind: type, node: ast.ClassDef, source: str) -> str:
    """Return how the class is called if users make it, and otherwise its fields with their comments."""
    methods = {item.name: item for item in node.body if isinstance(item, ast.FunctionDef)}
    if "__init__" in methods and kind is not routines.Job:
        return _signature(methods["__init__"], node.name)
    lines = source.splitlines()
    start = node.body[0].end_lineno if ast.get_docstring(node) else node.lineno
    fields = [item for item in node.body if isinstance(item, ast.AnnAssign | ast.Assign)]
    body = [line for line in lines[start : fields[-1].end_lineno] if line] if fields else []
    if is_typeddict(kind):
        own = {field.target.id for field in fields}
        inherited = ", ".join(name for name in kind.__annotations__ if name not in own)
        body += textwrap.wrap(
            inherited, WIDTH, initial_indent="    # Inherited: ", subsequent_indent="    # "
        )
    return "\n".join([lines[node.lineno - 1] if body else lines[node.lineno - 1][:-1], *body])


if __name__ == "__main__":
    PAGE.write_text(page())
