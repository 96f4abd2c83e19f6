"""Waiting on a condition instead of sleeping."""

import time


def wait_until(condition, timeout=30, *, what=None, interval=0.05):
    """Return the first true value of `condition()`, or fail after `timeout` seconds."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or condition}; the last value was {value!r}")
        time.sleep(interval)
    return value
