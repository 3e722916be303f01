"""The disk under an embedded store: writing stops before it is full, and a reserve keeps deleting possible.

A delete copies each part before it drops the old one. The room for that is held in a file, because free space can be
taken by any other program.
"""

import os
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from spinwatch_queries.errors import DiskFull

MB = 10**6
RESERVE_FILE = "reserve"
SMALLEST_RESERVE = 8 * MB
ROOMY = 10_000 * MB  # With this much to spare, the reserve stays at its smallest.
ROOM_TO_GROW = 2_000 * MB
BOOKKEEPING = 2 * MB  # The engine asks for 1 MiB before any write.
HEADROOM_SHARE, SMALLEST_HEADROOM, LARGEST_HEADROOM = 0.05, 4 * MB, 256 * MB
_COPY_MARGIN = 1.2  # The engine wants 1.1.
_BLOCK = 2**20


class Disk:
    def __init__(self, folder: Path) -> None:
        self.largest_part: Callable[[], int] = lambda: 0
        self.inspect_parts: Callable[[], None] = lambda: None
        self.repairs = 0  # how often a damaged part was replaced by its sources
        self._folder = folder
        self._reserve = folder / RESERVE_FILE
        self._wanted = SMALLEST_RESERVE
        self._tended_at = float("-inf")
        self._refused_bytes = 0
        self._lock = threading.Lock()  # held while the reserve is resized or lent

    def require_room_for_spans(self, size: int | None = None) -> None:
        """Spans stop first, so those stored can still be analysed. With no size, the last refused write is meant."""
        if time.monotonic() - self._tended_at > 1:
            self.tend()
        share = int(shutil.disk_usage(self._folder).total * HEADROOM_SHARE)
        headroom = min(max(share, SMALLEST_HEADROOM), LARGEST_HEADROOM)
        self._refused_bytes = self._refused_bytes if size is None else size
        self.require_room(self._refused_bytes, headroom)
        self._refused_bytes = 0

    def require_room(self, size: int, headroom: int = BOOKKEEPING) -> None:
        """Rows pass through a temp file, so they count twice. What the reserve lacks is not free."""
        self._require(2 * size + headroom + max(self._wanted - self._held(), 0), "to store more")

    def require_room_for_bookkeeping(self) -> None:
        """The engine does not survive a full disk while it writes its own small files."""
        self._require(BOOKKEEPING, "to change the store")

    def require_written(self) -> None:
        """The engine reports no failed write, so one that ended on a full disk must not be acknowledged."""
        self._require(BOOKKEEPING // 4, "to be sure of the last write")

    def require_room_to_delete(self) -> None:
        self._require(self._copy_bytes() + BOOKKEEPING, "to delete, which first copies what it keeps")

    def is_short(self) -> bool:
        return self._free() < self._wanted + LARGEST_HEADROOM

    def lets_parts_grow(self) -> bool:
        """A part grows when it is indexed late, and on a tight disk could outgrow the reserve."""
        return self._free() > self._wanted + ROOM_TO_GROW

    def is_roomy(self) -> bool:
        return self._free() > ROOMY

    def tend(self) -> None:
        """Bring the reserve to the size that the store needs now, as far as the disk allows."""
        if self._lock.acquire(blocking=False):
            try:
                self._tended_at = time.monotonic()
                needed, available = self._copy_bytes() + SMALLEST_RESERVE, self._free() + self._held()
                self._wanted = needed if available < needed + ROOMY else SMALLEST_RESERVE
                self._resize(min(self._wanted, max(available - BOOKKEEPING, self._held())))
            finally:
                self._lock.release()

    @contextmanager
    def spending_reserve(self) -> Iterator[None]:
        try:
            with self._lock:
                self._reserve.unlink(missing_ok=True)
                yield
        finally:
            self.tend()

    @contextmanager
    def spending_reserve_if_full(self) -> Iterator[None]:
        spend = self._free() < SMALLEST_RESERVE and not self._lock.locked()  # If locked, it is lent already.
        with self.spending_reserve() if spend else nullcontext():
            yield
        self.tend()

    def _copy_bytes(self) -> int:
        return int(self.largest_part() * _COPY_MARGIN)

    def _free(self) -> int:
        return shutil.disk_usage(self._folder).free

    def _held(self) -> int:
        try:
            return self._reserve.stat().st_size
        except FileNotFoundError:
            return 0

    def _require(self, size: int, purpose: str) -> None:
        if (lacking := size - self._free()) > 0:
            raise DiskFull(f"The store's disk is too full {purpose}. Free at least {-(-lacking // MB):,} MB on it.")

    def _resize(self, size: int) -> None:
        with suppress(OSError), self._reserve.open("ab", buffering=0) as file:  # A short reserve stops the writes.
            if file.tell() > size:
                file.truncate(size)
            elif file.tell() < size:
                block = os.urandom(_BLOCK)  # Zeros would take no room on a file system that compresses.
                while lacking := size - file.tell():
                    file.write(block[:lacking])
