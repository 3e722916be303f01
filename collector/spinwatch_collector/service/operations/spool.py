"""A wrapped command's spans go to the collector while one runs, and otherwise to a file until the end.

The store is opened only at the end, so other commands can use it meanwhile. What a killed `wrap` leaves in its file is
stored by the next one.
"""

import fcntl
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from spinwatch.core.span import new_id
from spinwatch_collector.inputs.otlp.decode import decode_json
from spinwatch_collector.inputs.raw_span import RawSpan
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.importing import Stored, store_spans
from spinwatch_collector.service.remote import ANSWER_SECONDS, NoAnswer, Remote
from spinwatch_queries.data_folder import make_private
from spinwatch_queries.errors import UserError

FOLDER = "unsent"  # in the data folder
BATCH_BYTES = 8 * 2**20


class Spool:
    def __init__(self, data_folder: Path, find_collector: Callable[[], Remote | None]) -> None:
        self._find_collector = find_collector
        self._hurried = False
        self._silence: NoAnswer | None = None
        self.path = data_folder / FOLDER / f"{new_id(8)}.jsonl"
        try:
            make_private(data_folder)
            self.path.parent.mkdir(mode=0o700, exist_ok=True)
            self._file = self.path.open("ab")
        except OSError as error:
            raise UserError(f"Cannot use {data_folder} as the data folder: {error.strerror}.") from None
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError), self._file:  # the outbox has reported a full disk
            if not os.fstat(self._file.fileno()).st_size:
                self.path.unlink(missing_ok=True)

    def hurry(self) -> None:
        """The user is waiting now, so a collector that does not answer is not asked again."""
        self._hurried = True

    def collector(self) -> Remote | None:
        if self._silence:
            raise self._silence
        try:
            return self._find_collector()
        except NoAnswer as error:
            self._silence = error if self._hurried else None
            raise

    def deliver(self, request: bytes) -> None:
        with suppress(UserError, OSError):
            if collector := self.collector():
                collector.send_spans(request, ANSWER_SECONDS)
                return
        self._file.write(b"\n" + request)  # the break comes first, in case the last write was cut
        self._file.flush()

    def store(self, call: Caller) -> set[str]:
        return store_unsent(self.path.parents[1], lambda spans: call(store_spans, raw=spans))


def store_unsent(data_folder: Path, store: Callable[[list[RawSpan]], Stored]) -> set[str]:
    """Store and remove every file that is no longer written to. Return the runs that changed."""
    changed: set[str] = set()
    for path in (data_folder / FOLDER).glob("*.jsonl"):
        with suppress(BlockingIOError, FileNotFoundError), path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.fstat(file.fileno()).st_size:
                continue  # its `wrap` may be about to lock it
            while lines := file.readlines(BATCH_BYTES):
                spans = []
                for line in lines:
                    with suppress(UserError):  # a write that a kill cut short
                        spans += decode_json(line).spans
                changed |= store(spans).changed_runs
            path.unlink(missing_ok=True)
    return changed
