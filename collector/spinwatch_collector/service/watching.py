"""Keep the store up to date with folders of sessions."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path

from spinwatch_collector.inputs.files.following import FolderFollower
from spinwatch_collector.inputs.files.source import Observer, Source
from spinwatch_collector.service.operations.importing import receipts_for, row_batches, store_rows
from spinwatch_collector.service.services import Services

LOOK_SECONDS = 2.0
LOOKING_SHARE = 0.02  # of one core: a folder of very many files is looked at less often
RETRY_SECONDS = 30

log = logging.getLogger(__name__)


class Watcher(Observer):
    def __init__(self, services: Services, folders: Sequence[Path]) -> None:
        self._services, self._follower = services, FolderFollower(folders, self)
        self._warned: set[Path] = set()
        self._failing = False
        self.stopping = threading.Event()

    def look(self) -> float:
        """Store what is new, and give the seconds to wait before the next look."""
        started = time.thread_time()
        if not (changed := self._follower.changed()):
            return max(LOOK_SECONDS, (time.thread_time() - started) / LOOKING_SHARE)
        # Files share batches, except after a failure: one file must not keep the others from being stored.
        groups, self._failing = [[source] for source in changed] if self._failing else [changed], False
        for sources in groups:
            try:
                self._store(sources)
            except Exception as error:
                what = repr(str(sources[0].path)) if len(sources) == 1 else "what is new"
                log.warning("Could not store %s, and will try again: %s", what, error)
                self._failing = True
                for source in sources:
                    self._follower.forget(source)
        return RETRY_SECONDS if self._failing else LOOK_SECONDS

    def run(self) -> None:
        pause = 0.0
        while not self.stopping.wait(pause):
            try:
                pause = self.look()
            except Exception as error:
                log.warning("Watching failed and will be retried: %s", error)
                pause = RETRY_SECONDS

    def damage(self, path: Path, line: int | None, reason: str) -> None:
        if path not in self._warned:
            self._warned.add(path)
            part = f"line {line} of " if line else ""
            log.warning("Could not read %s%r: %r. `spinwatch check` lists any other damage.", part, str(path), reason)

    def _store(self, sources: list[Source]) -> None:
        changed: set[str] = set()
        read = self._follower.read(sources, partial(receipts_for, self._services))
        try:
            for rows, receipts in row_batches(takewhile(lambda _: not self.stopping.is_set(), read)):
                changed |= store_rows(self._services, rows, receipts).changed_runs
                unfinished = {row.span.run_id for row in rows[-1:]}  # It would be analysed again with every batch.
                self._services.analyser.touch(changed - unfinished)
                changed &= unfinished
        finally:
            self._services.analyser.touch(changed)


@contextmanager
def watching(services: Services, folders: Sequence[Path]) -> Iterator[None]:
    watcher = Watcher(services, folders)
    thread = threading.Thread(target=watcher.run, name="spinwatch-watch")
    thread.start()
    try:
        yield
    finally:
        watcher.stopping.set()
        thread.join()
