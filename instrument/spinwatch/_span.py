"""A span while it is recorded. It becomes an OpenTelemetry span in the export thread, off the agent's path."""

import os
from typing import Any

import msgspec

from spinwatch import _attributes as attr
from spinwatch._privacy import NOTE_LIMIT, scrub, sends_content


def new_id(size: int) -> str:
    # Not `random`: drawing from it would change a seeded agent's numbers, and repeat after a fork.
    return os.urandom(size).hex()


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

    def fail(self, error_type: str, message: str = "") -> None:
        self.attributes[attr.ERROR_TYPE] = error_type
        self.error = scrub(message, NOTE_LIMIT) if message and sends_content() else error_type

    def fail_with(self, error: BaseException | None) -> None:
        """A generator that was left early has not failed, and neither has `sys.exit(0)`."""
        orderly = isinstance(error, GeneratorExit) or (isinstance(error, SystemExit) and not error.code)
        if error is not None and not orderly:
            self.fail(type(error).__name__, str(error))

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes to send."""
        return 500 + sum([len(value) for value in self.attributes.values() if type(value) is str])
