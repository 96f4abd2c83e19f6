"""`?credential_provider=package.module.Class` in a Redis URL, for passwords that change."""

from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlencode

import redis
from kombu.utils.imports import symbol_by_name

from routines.errors import InvalidInput

_OPTION = "credential_provider"


def split_provider(url: str) -> tuple[str, str | None]:
    """Return the URL without the option, which kombu 5.5 refuses, and the option's value."""
    base, _, text = url.partition("?")
    query = dict(parse_qsl(text))
    if name := query.pop(_OPTION, None):
        return f"{base}?{urlencode(query)}".removesuffix("?"), name
    return url, None


class NamedProvider(redis.CredentialProvider):
    """The user's provider. Its failures count as a store that cannot be reached, which callers outlast."""

    def __init__(self, setting: str, name: str) -> None:
        try:
            self._class = symbol_by_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InvalidInput(f"{setting}: {_OPTION} {name!r} cannot be imported: {error}") from None
        if not callable(self._class):
            raise InvalidInput(f"{setting}: {_OPTION} {name!r} is not a subclass of redis.CredentialProvider")
        self._name = name

    @cached_property
    def _provider(self) -> Any:
        return self._class()

    def get_credentials(self) -> Any:
        try:
            return self._provider.get_credentials()
        except Exception as error:
            # The message may hold a token.
            raise redis.ConnectionError(f"{_OPTION} {self._name} raised {type(error).__name__}") from None
