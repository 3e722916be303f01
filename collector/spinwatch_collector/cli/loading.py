"""The command's side of an import: read the sources and hand their spans over in bounded batches."""

from collections import Counter, deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from spinwatch_collector.cli import terminal
from spinwatch_collector.inputs.batches import batches
from spinwatch_collector.inputs.files.reading import Reading, Receipt, stamp_of
from spinwatch_collector.inputs.files.source import Observer, Source
from spinwatch_collector.inputs.files.survey import survey
from spinwatch_collector.inputs.normalise.rows import Row
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.importing import (
    analysed_runs,
    receipts_for,
    row_batches,
    store_rows,
)
from spinwatch_queries import units
from spinwatch_queries.errors import UserError
from spinwatch_queries.summary import RunSummary

ANALYSIS_SPANS = 10_000  # runs that are analysed together are in memory together
LISTED_DAMAGE = 3


@dataclass
class Tally:
    files: int = 0
    unchanged_files: int = 0  # those of them that an earlier import stored as they are
    skipped_files: int = 0
    damaged: int = 0  # lines, spans or whole files that were left out
    spans: int = 0
    new_spans: int = 0
    updated_spans: int = 0
    counted_elsewhere: int = 0  # sessions whose every call is in another run


class _Damage:
    """A few cases are each named, and many are one line."""

    def __init__(self, noun: str) -> None:
        self._noun, self._by_file, self._first = noun, Counter[Path](), list[str]()

    def add(self, path: Path, text: str) -> None:
        self._by_file[path] += 1
        self._first = [*self._first, text][:LISTED_DAMAGE]

    def said(self) -> list[str]:
        if (count := self._by_file.total()) <= LISTED_DAMAGE:
            return self._first
        files = units.count(len(self._by_file), "file")
        return [f"{units.count(count, self._noun)} in {files}, such as {self._first[0]}"]


@dataclass
class Loading(Observer):
    """The files are looked at on construction, so that a wrong path is refused before a store is opened."""

    paths: Sequence[Path]
    tally: Tally = field(default_factory=Tally)

    def __post_init__(self) -> None:
        self._progress = terminal.progress()
        # Damaged lines are kept apart from files and parts of files, so that a flood of them hides no unreadable file.
        self._lines, self._parts = _Damage("damaged line"), _Damage("unreadable part")
        self._first_damage = ""  # of the source being read
        self._run_sizes: Counter[str] = Counter()
        self._changed_runs: set[str] = set()
        self._sessions: set[str] = set()  # the runs of transcripts with a model call
        try:
            found = survey(self.paths, self)
        except UserError:
            self._warn()
            raise
        self._sources = found.sources
        files = [path for source in found.sources for path in source.paths]
        self.tally.files, self.tally.skipped_files = len(files), found.skipped
        self._task = self._progress.add_task("Reading", total=sum(path.stat().st_size for path in files))

    def into(self, call: Caller) -> Iterator[RunSummary]:
        """Store the spans, warn of damage, and then give every run that the files hold."""
        self._store_spans(call, by_hand=True)
        self._warn()
        yield from self._analysed(call, self._run_sizes)

    def store(self, call: Caller) -> None:
        """Store and analyse what is new, but no run that was deleted. Damage is only counted."""
        self._store_spans(call, by_hand=False)
        deque(self._analysed(call, self._changed_runs), maxlen=0)

    def _store_spans(self, call: Caller, *, by_hand: bool) -> None:
        """The engine stores one batch while the next is read. Ctrl+C lets that batch finish."""

        def store(rows: list[Row], receipts: list[Receipt]) -> None:
            stored = call(store_rows, rows=rows, receipts=receipts, by_hand=by_hand)
            self.tally.new_spans += stored.new
            self.tally.updated_spans += stored.updated
            self._changed_runs |= stored.changed_runs

        with self._progress, ThreadPoolExecutor(1) as thread:
            storing = thread.submit(lambda: None)
            for batch in row_batches(self._read_what_changed(call)):
                storing.result()
                storing = thread.submit(store, *batch)
            storing.result()

    def _analysed(self, call: Caller, run_ids: Collection[str]) -> Iterator[RunSummary]:
        self._progress.reset(self._task, total=len(run_ids), description="Analysing")
        with self._progress:
            for some in batches(run_ids, self._run_sizes.__getitem__, ANALYSIS_SPANS):
                runs = call(analysed_runs, run_ids=some, changed=list(self._changed_runs.intersection(some)))
                self.tally.counted_elsewhere += len(self._sessions.intersection(some) - {run.run_id for run in runs})
                yield from runs
                self._progress.advance(self._task, len(some))

    def advance(self, disk_bytes: int) -> None:
        self._progress.advance(self._task, disk_bytes)

    def damage(self, path: Path, line: int | None, reason: str) -> None:
        self.tally.damaged += 1
        text = f"{path}:{line}: {reason}" if line else f"{path}: {reason}"
        self._first_damage = self._first_damage or text
        (self._lines if line else self._parts).add(path, text)

    def _read_what_changed(self, call: Caller) -> Iterator[Row | Receipt]:
        stamps = [stamp_of(source) for source in self._sources]
        known = call(receipts_for, stamps=stamps)
        self._count(known)
        unchanged = {receipt.stamp for receipt in known}
        for source, stamp in zip(self._sources, stamps, strict=True):
            if stamp in unchanged:
                self.tally.unchanged_files += len(source.paths)
                self.advance(sum(path.stat().st_size for path in source.paths))
            else:
                yield from self._read(source)

    def _count(self, receipts: list[Receipt]) -> None:
        for receipt in receipts:
            self.tally.spans += receipt.spans
            self._run_sizes[receipt.run_id] += receipt.spans
            if receipt.is_session:
                self._sessions.add(receipt.run_id)

    def _read(self, source: Source) -> Iterator[Row | Receipt]:
        self._first_damage = ""
        yield from (reading := Reading(source, self)).rows()
        self._count(receipts := reading.receipts())
        yield from receipts
        if self._first_damage and not receipts and source.path in self.paths:
            raise UserError(f"Cannot read {self._first_damage}")

    def _warn(self) -> None:
        for text in (*self._lines.said(), *self._parts.said()):
            terminal.warn(f"skipped {text}")
