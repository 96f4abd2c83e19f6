"""Estimates the memory of large keys from samples. Many a managed Redis refuses MEMORY USAGE."""

from collections.abc import Sequence
from statistics import fmean

from routines.store.link import Link

_SAMPLES = 100
_ROUNDING = 1.1  # The allocator's, of each string.
# Bytes for each entry beyond its strings.
_IN_HASH, _IN_SORTED_SET = 45, 90


def hash_bytes(link: Link, key: str) -> float:
    count, fields = link.send(link.command("HLEN", key), link.command("HRANDFIELD", key, _SAMPLES))
    values = link.send(*(link.command("HSTRLEN", key, field) for field in fields))
    return _total(count, [len(field) + value for field, value in zip(fields, values, strict=True)], _IN_HASH)


def sorted_set_bytes(link: Link, key: str) -> float:
    count, members = link.send(link.command("ZCARD", key), link.command("ZRANDMEMBER", key, _SAMPLES))
    return _total(count, list(map(len, members)), _IN_SORTED_SET)


def _total(count: int, lengths: Sequence[int], overhead: int) -> float:
    return count * (fmean(lengths) * _ROUNDING + overhead) if lengths else 0
