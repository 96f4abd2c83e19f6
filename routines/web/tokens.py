"""The two tokens, the browser sessions signed with them, and the limit on guessing."""

import hmac
import secrets
import time
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, unquote

from starlette.exceptions import HTTPException

from routines.errors import InvalidInput

SESSION_SECONDS = 7 * 86_400
MOST_GUESSES = 30
_MOST_CLIENTS = 10_000
# Counted apart, so that wrong tokens end no session, and stale cookies keep nobody from signing in.
_Guesser = tuple[Literal["token", "cookie"], str]


@dataclass(frozen=True)
class Viewer:
    """Who is asking: whether they may change things, and the name to record changes under."""

    can_write: bool
    name: str = ""


def new_token() -> str:
    return secrets.token_urlsafe(24)


class Tokens:
    def __init__(self, token: str | None, read_token: str | None) -> None:
        read_token = read_token and read_token.strip()
        if token and token == read_token:
            raise InvalidInput("ROUTINES_WEB_READ_TOKEN: must differ from ROUTINES_WEB_TOKEN")
        given = {True: token, False: read_token}
        self._keys = {can_write: text.encode() for can_write, text in given.items() if text}
        if not all(key.isascii() and key.decode().isprintable() for key in self._keys.values()):
            raise InvalidInput("ROUTINES_WEB_TOKEN: tokens must be printable ASCII, to fit in a header")
        self._minute = 0
        self._guesses: dict[_Guesser, set[int]] = {}
        self._sessions: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._keys)

    def check_token(self, token: str, client: str, name: str = "") -> Viewer | None:
        self._limit_guesses(("token", client))
        return self._match(token.strip(), self._keys, ("token", client), name)

    def new_session(self, viewer: Viewer) -> str:
        """Return a cookie's value. It does not hold the token, and a new token ends it."""
        payload = f"{int(time.time()) + SESSION_SECONDS}:{quote(viewer.name, safe='')}"
        session = f"{payload}:{_signature(self._keys[viewer.can_write], payload).decode()}"
        self._remember(session)
        return session

    def check_session(self, session: str, client: str) -> Viewer | None:
        # A cookie signed with a guessed token is a guess too. One that has been accepted before is not.
        if session not in self._sessions:
            self._limit_guesses(("cookie", client))
        payload, _, signature = session.rpartition(":")
        expiry, _, name = payload.partition(":")
        expected = {can_write: _signature(key, payload) for can_write, key in self._keys.items()}
        viewer = self._match(signature, expected, ("cookie", client), unquote(name))
        if viewer:
            self._remember(session)
        return viewer if viewer and int(expiry) > time.time() else None

    def _remember(self, session: str) -> None:
        if len(self._sessions) > _MOST_CLIENTS:
            self._sessions.clear()
        self._sessions.add(session)

    def _limit_guesses(self, guesser: _Guesser) -> None:
        if (minute := int(time.monotonic() // 60)) != self._minute or len(self._guesses) > _MOST_CLIENTS:
            self._minute, self._guesses = minute, {}
        if len(self._guesses.get(guesser, ())) >= MOST_GUESSES:
            raise HTTPException(
                429, f"{guesser[0]}: too many wrong ones; wait a minute", {"Retry-After": "60"}
            )

    def _match(self, given: str, expected: dict[bool, bytes], guesser: _Guesser, name: str) -> Viewer | None:
        for can_write, secret in expected.items():
            if hmac.compare_digest(given.encode(), secret):
                return Viewer(can_write, name)
        # Each wrong token counts once, so a scraper with a stale one shuts nobody out.
        self._guesses.setdefault(guesser, set()).add(hash(given))
        return None


def _signature(key: bytes, payload: str) -> bytes:
    return hmac.new(key, payload.encode(), "sha256").hexdigest().encode()
