"""The one source of stagger, jitter, spread and deferral."""

from hashlib import blake2b


def stable_offset(seed: str, window: int) -> int:
    """Return a number from 0 up to `window` that depends on the seed alone."""
    if not window:
        return 0
    return int.from_bytes(blake2b(seed.encode(), digest_size=8).digest()) % window


def back_off(seed: str, attempt: int, first: int) -> int:
    """Return the delay after a failed attempt: doubling up to ten minutes, and up to a quarter more."""
    delay = min(first << min(attempt - 1, 30), max(first, 600_000))
    return delay + stable_offset(seed, delay // 4)
