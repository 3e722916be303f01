"""A span while it is recorded. It is encoded in the export thread, off the agent's path."""

import os
from collections.abc import Callable
from typing import Any

import msgspec

from spinwatch.core import attributes as attr
from spinwatch.core.privacy import TEXT_LIMIT


def new_id(size: int) -> str:
    # Not `random`: drawing from it would change a seeded agent's numbers, and repeat after a fork.
    return os.urandom(size).hex()


def failure_of(error: BaseException | None) -> tuple[str, str] | None:
    """Return an error's type and message. A generator that was left early has not failed, nor has `sys.exit(0)`."""
    orderly = isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)
    return None if error is None or orderly else (type(error).__name__, str(error))


class Span(msgspec.Struct, kw_only=True):
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start_ns: int
    attributes: dict[str, Any]  # None values are left out
    end_ns: int = 0
    remote: bool = False
    error: str | None = None  # the status message of a failed span
    _describers: tuple[Callable[[], dict[str, Any]], ...] = ()
    _described_chars: int = 0

    def describe_later(self, describe: Callable[[], dict[str, Any]], chars: int) -> None:
        """Leave the making of attributes to the export thread, unless their text is too large to wait in its queue."""
        if chars > TEXT_LIMIT:
            self.attributes |= describe()
        else:
            self._describers += (describe,)
            self._described_chars += chars

    def complete(self) -> None:
        for describe in self._describers:
            self.attributes |= describe()

    def fail(self, error_type: str, message: str = "") -> None:
        self.attributes[attr.ERROR_TYPE] = error_type
        self.error = message or error_type

    def fail_with(self, error: BaseException | None) -> None:
        if failure := failure_of(error):
            self.fail(*failure)

    @property
    def size(self) -> int:
        """Estimate the bytes that it takes to send."""
        return (
            500 + self._described_chars + sum([len(value) for value in self.attributes.values() if type(value) is str])
        )
