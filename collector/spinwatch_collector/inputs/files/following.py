"""Follow folders: each look gives the rows of what was written since the last."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from spinwatch_collector.inputs.files.reading import JOURNAL, Reading, Receipt, stamp_of
from spinwatch_collector.inputs.files.source import Observer, Source
from spinwatch_collector.inputs.files.survey import arranged, files_under, recognise_in_folder
from spinwatch_collector.inputs.normalise.rows import Row

IDLE_SECONDS = 3600  # A session that goes on after this is read again from its start.
OPEN_SESSIONS = 32

State = tuple[int, int]  # size, and time of the last change


class FolderFollower:
    def __init__(self, folders: Sequence[Path], observer: Observer) -> None:
        self._done: dict[Path, State] = {}  # each file as it was when it was last read
        self._folders, self._observer = folders, observer
        self._states: dict[Path, State] = {}
        self._kinds: dict[Path, Source | None] = {}
        self._readings: dict[Path, Reading] = {}
        self._behind = False

    def changed(self) -> list[Source]:
        before, self._states = self._states, self._look()
        since_ns = time.time_ns() - IDLE_SECONDS * 10**9
        self._readings = {path: one for path, one in self._readings.items() if self._written_ns(one) >= since_ns}
        if self._states == before and not self._behind:
            return []
        # A file that was emptied is of no kind until it has been looked at again.
        followed = {path for reading in self._readings.values() for path in reading.files if self._kinds.get(path)}
        self._kinds = {
            path: self._kinds[path]
            if path in self._kinds and (state == before[path] or (path in followed and state[0] > before[path][0]))
            else recognise_in_folder(path, self._observer)
            for path, state in self._states.items()
        }
        sources = arranged(filter(None, self._kinds.values()))
        changed = [one for one in sources if any(self._done.get(path) != self._states[path] for path in one.paths)]
        self._behind = bool(changed)
        return changed

    def read(self, sources: list[Source], receipts: Callable[[list[str]], list[Receipt]]) -> Iterator[Row | Receipt]:
        """Pass over the sources that are stored as they stand, which `receipts` tells from their stamps."""
        stamps = {source.path: stamp_of(source) for source in sources if source.path not in self._readings}
        stored = {receipt.stamp for receipt in receipts([*stamps.values()])} if stamps else ()
        for source in sources:
            if stamps.get(source.path) not in stored:
                yield from self._read(source)
            self._done |= {path: self._states[path] for path in source.paths}

    def _read(self, source: Source) -> Iterator[Row | Receipt]:
        """Only a reading from the start gives receipts, so a live session does not cost one at every look."""
        earlier = self._readings.pop(source.path, None)
        reading = earlier if earlier and earlier.can_go_on(source) else Reading(source, self._observer, growing=True)
        reading.source = source  # It may have gained subagents.
        yield from reading.rows()
        yield from reading.receipts() if reading is not earlier else ()
        self._readings[source.path] = reading
        if len(self._readings) > OPEN_SESSIONS:
            del self._readings[min(self._readings, key=lambda path: self._written_ns(self._readings[path]))]

    def forget(self, source: Source) -> None:
        """The source's rows were not stored, so the next look gives all of them again."""
        self._readings.pop(source.path, None)
        self._done.pop(source.path, None)

    def _written_ns(self, reading: Reading) -> int:
        return max(self._states.get(path, (0, 0))[1] for path in reading.files)

    def _look(self) -> dict[Path, State]:
        states = {}
        for folder in self._folders:
            for path in files_under(folder, self._observer):
                with suppress(OSError):
                    status = path.stat()
                    states[path] = status.st_size, status.st_mtime_ns
        for path in [path for path in states if path.name.endswith(JOURNAL)]:
            size, changed_ns = states.pop(path)
            if size and (own := states.get(database := Path(str(path).removesuffix(JOURNAL)))):
                states[database] = own[0] + size, max(own[1], changed_ns)
        return states
