"""One reading of a source: its rows, masked and with damage marked, and then its receipts."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice
from pathlib import Path

import msgspec
from xxhash import xxh3_128_hexdigest

from spinwatch.core.attributes import TRANSCRIPT_SCOPE
from spinwatch.core.progress import records
from spinwatch.core.segments import HASH_VERSION
from spinwatch_collector.inputs.files.conversation import RowQueue
from spinwatch_collector.inputs.files.source import File, Observer, Source, Unreadable
from spinwatch_collector.inputs.normalise.rows import Row
from spinwatch_collector.inputs.privacy import conceal, keeps_content

JOURNAL = "-wal"  # SQLite writes here first.
DAMAGED = "part of its file is damaged"
MASKED_TOGETHER = 128  # Masking costs less for many rows at once.


class Receipt(msgspec.Struct):
    """A receipt says that a run's rows from one source are stored, so the source is not read until it changes."""

    run_id: str
    source: str  # a digest of its path
    stamp: str  # see `stamp_of`
    runs: int  # how many the source holds
    spans: int
    is_session: bool  # It is a transcript with a reply of the provider's.


def stamp_of(source: Source) -> str:
    """Digest all that a source's rows depend on: its files as they stand, the readers, and the content setting."""
    state: list[object] = [_edition(), keeps_content()]
    for path in (*source.paths, Path(f"{source.path}{JOURNAL}")):
        with suppress(OSError):
            if (status := path.stat()).st_size:
                state += path.absolute(), status.st_size, status.st_mtime_ns
    return xxh3_128_hexdigest(ascii(state).encode())


@cache
def _edition() -> object:
    code = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return xxh3_128_hexdigest(code), HASH_VERSION, records.VERSION


class _DamageMarks:
    """Damage may hide a call of any run that is next to it or around it, whose cost is then a lower bound.

    The mark is on one of the run's own spans, so reading a mended file takes it away.
    """

    def __init__(self) -> None:
        self._latest: Row | None = None
        self._place, self._damage_place = 0, -1  # of the next row, and of the row after the latest damage
        self._first_places: dict[str, int] = {}  # by run
        self._marked: dict[str, str] = {}  # by run: the span that bears the mark

    def added_to(self, rows: Iterator[Row | None]) -> Iterator[Row]:
        held = None
        for row in rows:
            if not row:
                self._damage_place, held = self._place, self._latest and self._mark(self._latest)
                continue
            if held:
                yield held
            if self._first_places.setdefault(row.span.run_id, self._place) <= self._damage_place:
                self._mark(row)
            held = self._latest = row
            self._place += 1
        if held:
            yield held

    def _mark(self, row: Row) -> Row:
        if self._marked.setdefault(row.span.run_id, row.span.span_id) == row.span.span_id:
            row.span.uncounted = DAMAGED
        return row


class Reading:
    """Each pass gives the rows of what was written since the last one."""

    def __init__(self, source: Source, observer: Observer, *, growing: bool = False) -> None:
        self.source, self._queue = source, RowQueue()
        self._main = File(source.path, observer, self._queue, growing)
        self.files = {source.path: self._main}
        self._read = source.reader(self._main) if isinstance(source.reader, type) else source.reader
        self._stamp, self._spans, self._sessions = stamp_of(source), Counter[str](), set[str]()
        self._marks = _DamageMarks()

    def can_go_on(self, source: Source) -> bool:
        return all(path in source.paths and file.can_go_on() for path, file in self.files.items())

    def rows(self) -> Iterator[Row]:
        """The rows are masked, and not yet priced."""
        name, with_content = os.fsencode(self.source.path).decode(errors="replace"), keeps_content()
        if not self._main.offset:  # A document is read whole each time, and may have been mended.
            self._marks = _DamageMarks()
        read = self._marks.added_to(self._as_read())
        while rows := list(islice(read, MASKED_TOGETHER)):
            for span, _ in rows:
                span.source = name
                self._spans[span.run_id] += 1
                if span.response_id and span.scope == TRANSCRIPT_SCOPE:
                    self._sessions.add(span.run_id)
            conceal([row.span for row in rows], [text for row in rows for text in row.texts], with_content)
            yield from rows

    def receipts(self) -> list[Receipt]:
        """The receipts are for the first pass. If a file could not be read to its end, their stamp matches nothing."""
        source = xxh3_128_hexdigest(os.fsencode(self.source.path.absolute()))
        stamp = "" if any(file.cut_short for file in self.files.values()) else self._stamp
        runs = self._spans
        return [Receipt(run, source, stamp, len(runs), spans, run in self._sessions) for run, spans in runs.items()]

    def _as_read(self) -> Iterator[Row | None]:
        """None stands for damage."""
        for path in self.source.companions:
            self.files.setdefault(path, File(path, self._main.observer, self._queue, self._main.growing))
        try:
            for row in self._read(*map(self.files.get, self.source.paths)) or ():
                if self._queue.waiting:
                    yield from self._queue.drain()
                if row:
                    yield row
        except Unreadable as error:
            self._main.give_up(error)
        self._queue.pause()
        if not isinstance(self.source.reader, type):  # A function starts afresh, so these calls would be stale.
            self._queue.unfinished.clear()
        yield from self._queue.drain()
