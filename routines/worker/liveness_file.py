"""The sign of life that `routines.probe` reads."""

import time
from pathlib import Path

from routines.model.settings import Settings
from routines.signals import logger


class LivenessFile:
    """Does nothing unless the `liveness_file` setting names a file."""

    def __init__(self, settings: Settings) -> None:
        self._path = Path(settings.liveness_file).absolute() if settings.liveness_file else None
        self._interval = settings.heartbeat / 2
        self._next_touch = 0.0
        self._is_failing = False

    def touch(self) -> None:
        """Never raises: the work matters more than the probe, which will fail and say why."""
        if self._path is None or time.monotonic() < self._next_touch:
            return
        self._next_touch = time.monotonic() + self._interval
        try:
            self._path.touch()
        except OSError as error:
            if not self._is_failing:
                logger.error("The liveness file cannot be written, so the probe will fail: %s", error)
            self._is_failing = True
        else:
            self._is_failing = False
