"""Simulated time: the real clock plus an offset, which slow work moves forward instead of waiting."""

from time import time_ns

_offset_ns = 0


def now_ns() -> int:
    return time_ns() + _offset_ns


def rewind_to(hours_ago: float) -> None:
    global _offset_ns
    _offset_ns = -int(hours_ago * 3600e9)


def spend(seconds: float) -> None:
    global _offset_ns
    _offset_ns += int(seconds * 1e9)
