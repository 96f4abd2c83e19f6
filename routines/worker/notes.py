"""What an attempt adds to its job's details. It is saved with the outcome, and each second until then."""

import logging
import os
import threading
from collections import defaultdict, deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

from routines.errors import RoutinesError
from routines.model.batches import batched
from routines.model.excerpts import excerpt, format_error, traceback_text, value_text
from routines.model.masking import mask, mask_data, secrets_in
from routines.store import Store
from routines.store.jobs import Noted

if TYPE_CHECKING:
    from routines.worker.attempt import Attempt

_SAVE_EVERY = 1.0  # Seconds.
_MOST_LINES, _LONGEST_LINE, _LARGEST_LOG = 100, 2000, 8000  # The last two in bytes.
_LONGEST_RAW_LINE = 16_000
_SAVED_TOGETHER = 50


class Notes:
    """An attempt has none until it has something to note."""

    def __init__(self, attempt: "Attempt") -> None:
        self._attempt = attempt
        self._texts: dict[str, str] = {}
        self._step: str | None = None
        self._lines: deque[tuple[int, str, str, str, object]] = deque(maxlen=_MOST_LINES)
        self._logged = 0
        self._is_line_open = False  # The last line was printed, and no newline has ended it.

    def keep_arguments(self, arguments: object) -> None:
        self._keep("arguments", arguments, mask)
        _saver.add(self._attempt)

    def keep_result(self, result: object) -> None:
        self._keep("result", result, mask_data)

    def keep_traceback(self, error: BaseException | str) -> None:
        self._texts["traceback"] = traceback_text(error, secrets_in(self._attempt.parameters))

    def keep_step(self, name: str | None) -> None:
        self._step = name
        _saver.add(self._attempt)

    def keep_line(self, record: logging.LogRecord, *, is_printed: bool = False) -> None:
        """Masking waits until the line is saved, as most lines of a talkative job never are."""
        text = record.getMessage()
        if is_printed and self._is_line_open:
            text = self._lines.pop()[3] + text
            self._logged -= 1
        self._is_line_open = is_printed
        if record.exc_info and record.exc_info[1]:
            text += "\n" + format_error(record.exc_info[1])
        if len(text) > _LONGEST_RAW_LINE:
            text = text[: _LONGEST_RAW_LINE // 2] + text[-_LONGEST_RAW_LINE // 2 :]
        moment = self._attempt.now()
        self._lines.append((moment, record.levelname, record.name, text, self._attempt.parameters))
        self._logged += 1
        _saver.add(self._attempt)

    def end_printed_line(self) -> None:
        self._is_line_open = False

    def noted(self) -> Noted:
        """Return all that there is so far."""
        noted: dict[str, Any] = dict(self._texts)
        if self._step:
            noted["step"] = self._step
        if self._lines:
            noted.update(log=self._tail(), logged=self._logged)
        return cast(Noted, noted)

    def close(self) -> Noted | None:
        _saver.discard(self._attempt)
        return self.noted() or None

    def _keep(self, name: str, value: object, hide: Any) -> None:
        with suppress(Exception):  # Another thread may be changing it, which must not fail the job.
            self._texts[name] = value_text(value, hide, secrets_in(self._attempt.parameters))

    def _tail(self) -> list[tuple[int, str, str, str]]:
        tail, room = [], _LARGEST_LOG
        secrets: dict[int, list[str]] = {}  # A pass has other parameters for each item.
        for moment, level, logger, text, parameters in reversed(self._lines.copy()):
            if id(parameters) not in secrets:
                secrets[id(parameters)] = secrets_in(parameters)
            message = excerpt(text, _LONGEST_LINE, secrets[id(parameters)])
            line = moment, excerpt(level, 20), excerpt(str(logger), 100), message
            room -= len("".join(line[1:]).encode())
            if room < 0:
                break
            tail.append(line)
        return tail[::-1]


class _Saver:
    """Saves running attempts' notes on a thread, so that no call to `logging` waits for the store."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._unsaved: set[Attempt] = set()
        self._is_set = threading.Lock()

    def add(self, attempt: "Attempt") -> None:
        self._unsaved.add(attempt)
        if self._is_set.acquire(blocking=False):
            timer = threading.Timer(_SAVE_EVERY, self._run)
            timer.daemon = True
            timer.start()

    def discard(self, attempt: "Attempt") -> None:
        self._unsaved.discard(attempt)

    def _run(self) -> None:
        try:
            self._save()
        finally:
            self._is_set.release()
        for attempt in list(self._unsaved)[:1]:  # It came during the save.
            self.add(attempt)

    def _save(self) -> None:
        by_store: defaultdict[Store, list[Attempt]] = defaultdict(list)
        for attempt in list(self._unsaved):
            self._unsaved.discard(attempt)
            if not attempt.outcome:
                by_store[attempt.store].append(attempt)
        for store, attempts in by_store.items():
            with suppress(RoutinesError):  # They go with the outcome anyway.
                for some in batched(attempts, _SAVED_TOGETHER):
                    store.jobs.save_notes([(a.id, a.token, a.note().noted()) for a in some])


_saver = _Saver()
os.register_at_fork(after_in_child=_saver.reset)
