"""Undo what a full disk does to an embedded store.

chDB reports no failed write. So a merge or a delete that meets a full disk ends with a part whose files are cut short,
and the engine removes the parts that it was made from a few seconds later (see engine.xml). Those are rescued in time.
"""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from clickhouse_connect.driver.exceptions import DatabaseError

from spinwatch_queries import sql_files
from spinwatch_queries.errors import DiskFull
from spinwatch_queries.store import Store
from spinwatch_queries.store.disk import Disk

WATCH_SECONDS = 1.0

log = logging.getLogger(__name__)


class _Part(msgspec.Struct):
    table: str
    name: str
    path: str
    bytes_on_disk: int
    active: bool
    partition_id: str
    min_block_number: int
    max_block_number: int

    def replaces(self, old: "_Part") -> bool:
        within = self.min_block_number <= old.min_block_number and old.max_block_number <= self.max_block_number
        return within and not old.active and (old.table, old.partition_id) == (self.table, self.partition_id)


def drop_unwritten_deletes(engine: Path) -> None:
    """A full disk cuts a delete's record short, and the engine then refuses to start. The record holds no rows."""
    for record in engine.glob("store/*/*/mutation_*.txt"):
        if not re.search(rb"^commands: .*\n", record.read_bytes(), re.MULTILINE):
            record.unlink()


class Inspector:
    """The inspector looks at each new part once."""

    def __init__(self, store: Store, disk: Disk) -> None:
        self._store, self._disk = store, disk
        self._whole: set[str] = set()
        self._seen: set[tuple[str, ...]] = set()  # each part's folder, with its table's
        self._unfinished = True  # The last process may have stopped in the middle of a repair.
        self._lock = threading.Lock()

    @contextmanager
    def watching(self, engine: Path) -> Iterator[None]:
        stopping = threading.Event()
        thread = threading.Thread(target=self._watch, args=(engine, stopping), name="spinwatch-parts", daemon=True)
        self._inspect_or_log()
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()
            with self._store.client() as client:
                client.command("SYSTEM STOP MERGES")
            self._inspect_or_log()

    def inspect(self) -> None:
        """Repair the damaged parts. Raise DiskFull while a repair waits for room."""
        with self._lock:
            parts = self._store.rows(_Part, sql_files.load(__package__, "parts"))
            active = [part for part in parts if part.active]
            damaged = [part for part in active if part.path not in self._whole and self._is_damaged(part)]
            self._whole = {part.path for part in active if part not in damaged}
            for part in damaged:
                for source in filter(part.replaces, parts):
                    with suppress(FileNotFoundError):  # A rename needs no room.
                        Path(source.path).rename(Path(source.path).parent / "detached" / source.name)
            if damaged or self._unfinished:
                self._unfinished = True
                self._disk.repairs += bool(damaged)
                self._restore(damaged)
                self._unfinished = False
            self._seen = {tuple(part.path.split("/")[-3:-1]) for part in parts}

    def _restore(self, damaged: list[_Part]) -> None:
        """Rows that come back twice replace each other."""
        statements = [f"ALTER TABLE {part.table} DROP PART '{part.name}'" for part in damaged]
        for part in self._store.rows(dict, sql_files.load(__package__, "rescued_parts")):
            statements.append(f"ALTER TABLE {part['table']} ATTACH PART '{part['name']}'")
        if statements:
            with self._disk.spending_reserve_if_full():
                for statement in statements:
                    self._store.command(statement)
            log.warning("The disk filled during a write. The store has been put back as it was before.")

    def _is_damaged(self, part: _Part) -> bool:
        """The engine's own check reads the whole part, so it only confirms a suspicion."""
        try:
            sizes = {file.name: file.stat().st_size for file in Path(part.path).iterdir()}
        except FileNotFoundError:  # It was merged away meanwhile.
            return False
        notes = [size for name, size in sizes.items() if name.endswith(".txt") and name != "count.txt"]
        if sum(sizes.values()) - sum(notes) >= part.bytes_on_disk and all(size % 512 for size in notes):
            return False  # A disk cuts a file at the end of a block.
        check = f"CHECK TABLE {part.table} PART '{part.name}' SETTINGS check_query_single_value_result = 0"
        with self._store.client() as client:
            return any(line.split(b"\t")[1] == b"0" for line in client.raw_query(check).splitlines())

    def _watch(self, engine: Path, stopping: threading.Event) -> None:
        """Listing the folders takes far less work than asking the engine, and mostly shows no new part."""
        while not stopping.wait(WATCH_SECONDS):
            with suppress(FileNotFoundError):  # A table was dropped meanwhile.
                new = {path.parts[-2:] for path in engine.glob("store/*/*/*_*_*_*")} - self._seen
                if new or self._unfinished:
                    self._inspect_or_log()

    def _inspect_or_log(self) -> None:
        try:
            self.inspect()
        except DiskFull:
            pass  # /healthz says so, and so does every write.
        except (DatabaseError, OSError) as error:
            log.warning("The store's parts could not be checked: %s", error)
