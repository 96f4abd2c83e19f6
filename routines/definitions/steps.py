"""A step's function, and the check of the parameters that a flow gives it."""

import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, get_type_hints

from routines.errors import InvalidInput, suggestion


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Python 3.14 would evaluate every annotation, even one whose name is imported for checkers alone."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


class Step:
    def __init__(self, name: str, function: Callable[..., Any], *, is_each: bool = False) -> None:
        self.name = name
        self.is_each = is_each
        self.function = function
        self.is_async = is_async(function)
        after_items = list(signature_of(function).parameters.values())[2:]
        self._takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in after_items)
        self.parameters = {p.name: p for p in after_items if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}

    def unknown(self, names: Iterable[str]) -> list[str]:
        return [] if self._takes_any else [name for name in names if name not in self.parameters]

    def arguments(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Check the parameters against the signature, and convert them to their annotated types."""
        for name in self.unknown(given):
            hint = suggestion(str(name), self.parameters)
            raise InvalidInput(f"{name!r:.52}: not a parameter of the step {self.name!r}{hint}")
        for name, parameter in self.parameters.items():
            if name not in given and parameter.default is parameter.empty:
                raise InvalidInput(f"{name}: the step {self.name!r} needs this parameter")
        return {name: self._convert(name, value) for name, value in given.items()}

    def _convert(self, name: str, value: object) -> Any:
        if name not in self._validators:
            return value
        try:
            return self._validators[name](value)
        except ValueError as error:
            # pydantic's own message quotes the value, which may be a secret.
            problem = error.errors()[0]["msg"].removeprefix("Value error, ")  # type: ignore[attr-defined]
            raise InvalidInput(
                f"{name}: {problem[0].lower()}{problem[1:]}, for the step {self.name!r}"
            ) from None

    @cached_property
    def _validators(self) -> dict[str, Callable[[object], Any]]:
        annotations = {
            name: p.annotation for name, p in self.parameters.items() if p.annotation is not p.empty
        }
        if not annotations:
            return {}
        from pydantic import TypeAdapter  # It is slow to import, and most commands never get here.

        # Only the parameters' own annotations are resolved: `job: Job` may be imported for checkers alone.
        holder = type("Parameters", (), {"__annotations__": annotations})
        scope = getattr(inspect.unwrap(self.function), "__globals__", {})
        hints = get_type_hints(holder, scope, include_extras=True)
        return {name: TypeAdapter(hint).validate_python for name, hint in hints.items()}
