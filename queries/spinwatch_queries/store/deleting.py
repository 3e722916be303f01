"""Remove rows from the store, and keep what a user deleted from coming back.

A run that a user deletes leaves the disk, and stays deleted until it is imported or restored by hand. Its id is noted
in `deleted_runs`, and every way in leaves out the spans of such a run. Retention only calls `remove_runs`.
"""

import hashlib
import logging
import shutil
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import nullcontext
from pathlib import Path

import msgspec

from spinwatch.core.attributes import TRANSCRIPT_SCOPE
from spinwatch_queries import sql_files
from spinwatch_queries.errors import DiskFull, StoreUnavailable, UserError
from spinwatch_queries.store import SPAN_TABLES, Store, cluster
from spinwatch_queries.store.disk import Disk

CLEARING_SECONDS = 60
DELETE_BATCH = 20_000  # A cluster keeps each statement in Keeper, which holds 1 MB in a node.
POLL_SECONDS = 0.05
OLD_PARTS_SECONDS = 10
_MERGES = "SELECT 1 FROM system.merges"
_OLD_PARTS = "SELECT 1 FROM system.parts WHERE database = currentDatabase() AND _state IN ('Outdated', 'Deleting')"

log = logging.getLogger(__name__)


class _Row(msgspec.Struct):
    run_id: str = ""
    id: str = ""  # what `deleted_runs` calls it


def delete(store: Store, run_ids: Collection[str], alert_ids: Collection[str] = ()) -> None:
    """Return once an embedded store's files hold nothing of these runs and alerts."""
    store.may_hold_deleted_runs = True
    with store.disk.spending_reserve() if store.disk else nullcontext():
        if new := list(set(run_ids) - deleted_among(store, run_ids)):
            store.command(sql_files.load(__package__, "note_deleted"), {"ids": new, "transcript": TRANSCRIPT_SCOPE})
    _delete_runs(store, list(run_ids))
    _remove_rows(store, ["alert_rows"], "alert_id", list(alert_ids))
    _clear_disk(store)
    if finish(store):
        _clear_disk(store)


def finish(store: Store) -> bool:
    """Delete what an interrupted delete left, or a write that was under way added. Say whether there was any."""
    query = "SELECT DISTINCT run_id FROM {table:Identifier} WHERE run_id IN (SELECT id FROM deleted_runs)"
    tables = [name.removesuffix(cluster.LOCAL_SUFFIX) for name in _tables_with_runs(store)]
    left = {run_id for table in tables for run_id in store.column(query, {"table": table})}
    _delete_runs(store, list(left))
    return bool(left)


def _delete_runs(store: Store, run_ids: list[str]) -> None:
    if run_ids:
        forget_replays(store)  # These go first: once the runs are gone, nothing shows that a delete is unfinished.
        remove_runs(store, run_ids)


def forget_replays(store: Store) -> None:
    """A kept result of a what-if sums many runs, and may name their tools."""
    _remove_rows(store, ["replays"], "run_id", store.column("SELECT DISTINCT run_id FROM replays"))


def deleted_among(store: Store, run_ids: Collection[str]) -> set[str]:
    if not store.may_hold_deleted_runs:  # Every write asks, and the smallest query takes 5 ms.
        return set()
    return set(store.column("SELECT id FROM deleted_runs WHERE id IN {ids:Array(String)}", {"ids": list(run_ids)}))


def runs_in(lines: bytes) -> list[str]:
    """Return the run of each encoded row."""
    return [row.run_id or row.id for row in msgspec.json.Decoder(_Row).decode_lines(lines)]


def without_runs(lines: bytes, run_ids: Collection[str]) -> bytes:
    """Leave these runs out of encoded rows."""
    if not run_ids:
        return lines
    rows = zip(lines.splitlines(keepends=True), runs_in(lines), strict=True)
    return b"".join(line for line, run_id in rows if run_id not in run_ids)


def admit(store: Store, run_ids: Collection[str]) -> None:
    """Let deleted runs be stored again."""
    if deleted := deleted_among(store, run_ids):
        _drop_amounts(store, deleted)
        _remove_rows(store, ["deleted_runs"], "id", list(deleted))


def admit_backup(store: Store, table: str, lines: bytes) -> bytes:
    """Return the rows to restore. A backup brings its runs back, but deletes none that the store holds."""
    if table in SPAN_TABLES:
        admit(store, set(runs_in(lines)))
    elif table == "deleted_runs":
        store.may_hold_deleted_runs = True
        held = _stored(store, runs_in(lines))
        _drop_amounts(store, held)
        return without_runs(lines, set(held))
    return lines


def _drop_amounts(store: Store, run_ids: Collection[str]) -> None:
    """The amounts that were kept of an erased run would count twice beside the run itself."""
    remove_runs(store, _stored(store, list(map(nameless_id, run_ids))))


def _stored(store: Store, run_ids: list[str]) -> list[str]:
    return store.column("SELECT DISTINCT run_id FROM span_rows WHERE run_id IN {ids:Array(String)}", {"ids": run_ids})


def nameless_id(run_id: str) -> str:
    """Return the id of the run that keeps the amounts of this one, once it is erased."""
    return hashlib.sha256(f"erased {run_id}".encode()).hexdigest()[:32]


def _clear_disk(store: Store) -> None:
    """Wait until the engine has removed the parts that a delete replaced. A server does that in its own time."""
    if not store.disk:
        return
    # Nothing can read a damaged part that the engine set aside, so there is no telling which runs it holds.
    for part in store.column(
        "SELECT path FROM system.detached_parts WHERE database = currentDatabase() AND reason != ''"
    ):
        shutil.rmtree(part)
        log.warning("Removed %s, a damaged part of the store that may have held the deleted text.", part)
    folders = store.column("SELECT arrayJoin(data_paths) FROM system.tables WHERE database = currentDatabase()")
    parts = {part for folder in folders for part in Path(folder).glob("*_*_*_*") if not part.name.startswith("tmp_")}
    parts -= set(map(Path, store.column("SELECT path FROM system.parts WHERE active")))
    leaving = [*parts, *(part.with_name(f"delete_tmp_{part.name}") for part in parts)]  # Each is renamed first.
    if not _wait_until(lambda: not any(part.exists() for part in leaving), CLEARING_SECONDS):
        raise UserError("The rows are deleted, but a query still reads their old files. These go when it ends.")


def _tables_with_runs(store: Store) -> list[str]:
    return store.column(sql_files.load(__package__, "tables_with_runs"))


def remove_runs(store: Store, run_ids: Sequence[str]) -> None:
    """Remove these runs from every table. Unlike `delete`, this lets them be stored again."""
    _remove_rows(store, _tables_with_runs(store), "run_id", run_ids)


def _remove_rows(store: Store, tables: list[str], column: str, ids: Sequence[str]) -> None:
    """Rewrite the parts that hold the rows, where a lightweight delete would only hide their content."""
    if not ids:
        return
    with store.disk.spending_reserve() if store.disk else nullcontext():
        for start in range(0, len(ids), DELETE_BATCH):
            for table in tables:
                _remove(store, table, column, list(ids[start : start + DELETE_BATCH]))
        if store.disk and store.disk.is_short():  # The room of the old parts is needed to fill the reserve again.
            _wait_until(lambda: not store.column(_OLD_PARTS), OLD_PARTS_SECONDS)


def _remove(store: Store, table: str, column: str, ids: list[str]) -> None:
    statement = f"ALTER TABLE {table}{cluster.on_cluster(store.cluster)} DELETE WHERE {column} IN {{ids:Array(String)}}"
    if not store.disk:
        store.command(f"{statement} SETTINGS mutations_sync = 2", {"ids": ids})
        return
    # The engine's own wait has no end when the room for its copies is gone.
    _wait_for_room(store, store.disk)
    store.disk.inspect_parts()  # A merge may have met the full disk a moment ago, and its part must not be copied.
    repairs = store.disk.repairs
    store.command(statement, {"ids": ids})
    pending = "SELECT latest_fail_reason FROM system.mutations WHERE database = currentDatabase() AND NOT is_done"
    while reasons := store.column(pending):
        if any(reasons):
            raise StoreUnavailable(f"The delete failed, and the store will try it again: {max(reasons):.300}")
        _wait_for_room(store, store.disk)
        time.sleep(POLL_SECONDS)
    store.disk.inspect_parts()
    if store.disk.repairs != repairs:
        raise DiskFull("The store's disk filled during the delete, which was undone. Free some room and repeat it.")


def _wait_for_room(store: Store, disk: Disk) -> None:
    """Copies under way and the parts that they replace take room, but give it back."""
    deadline = time.monotonic() + OLD_PARTS_SECONDS
    while True:
        was_lent = store.column(_MERGES) or store.column(_OLD_PARTS)
        try:
            return disk.require_room_to_delete()
        except DiskFull:
            if store.column(_MERGES):  # A merge can begin at any moment, so this is asked after the room is measured.
                return None
            if not (was_lent or store.column(_OLD_PARTS)) or time.monotonic() > deadline:
                raise
        time.sleep(POLL_SECONDS)


def _wait_until(is_done: Callable[[], bool], seconds: float) -> bool:
    """A part stays for as long as a query reads it, so this gives up."""
    deadline = time.monotonic() + seconds
    while not (done := is_done()) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    return done
