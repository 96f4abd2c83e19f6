"""A typed method is the contract of a Lua script: its parameters are the script's `input`."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from routines.store.link import Link

Method = TypeVar("Method", bound=Callable[..., Any])

SIGNATURES: dict[str, inspect.Signature] = {}


class StorePart:
    def __init__(self, link: Link) -> None:
        self._link = link


def script(name: str) -> Callable[[Method], Method]:
    """Make a method of a `StorePart` run `lua/<name>.lua`. Lua sees None as absent."""

    def bind(method: Method) -> Method:
        signature = SIGNATURES[name] = inspect.signature(method)
        _, *parameters = signature.parameters.values()
        positions = [parameter.name for parameter in parameters]
        defaults = {p.name: p.default for p in parameters if p.default not in (p.empty, None)}
        returns = str(signature.return_annotation)

        @wraps(method)
        def run(self: StorePart, *args: Any, **kwargs: Any) -> Any:
            inputs = defaults | dict(zip(positions, args, strict=False)) | kwargs
            result = self._link.run(name, inputs, inputs.pop("meanwhile", None))
            # Lua has no None, and cannot tell an empty list from an empty dict.
            if result is False and returns.endswith("None"):
                return None
            return [] if result == {} and returns.startswith("list") else result

        return cast(Method, run)

    return bind
