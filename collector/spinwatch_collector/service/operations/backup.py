"""Save the store as a zip archive, and add such an archive to a store."""

import zipfile
from typing import IO

import msgspec

from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.upkeep import reanalyse_runs
from spinwatch_collector.service.services import Services
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys import ledger
from spinwatch_queries.store import backup as backups
from spinwatch_queries.store.deleting import admit_backup
from spinwatch_queries.store.migrate import require_known_schema, schema_version

MANIFEST = "spinwatch-backup.json"


class Manifest(msgspec.Struct):
    schema: int
    pieces: list[backups.Piece]
    keys: list[ledger.SavedKey] = []


def plan_backup(services: Services) -> Manifest:
    manifest = Manifest(schema_version(services.store), backups.pieces(services.store))
    if (services.folder / ledger.FILE).exists():
        with ledger.open_ledger(services.folder) as keys:
            manifest.keys = keys.saved()
    return manifest


def read_piece(services: Services, piece: backups.Piece) -> bytes:
    return backups.read(services.store, piece)


def restore_rows(services: Services, schema: int, table: str, lines: bytes) -> None:
    require_known_schema(schema, "backup")
    backups.write(services.store, table, admit_backup(services.store, table, lines), schema)


def restore_keys(services: Services, schema: int, saved: list[ledger.SavedKey]) -> None:
    require_known_schema(schema, "backup")
    with ledger.open_ledger(services.folder) as keys:
        keys.restore(saved)


def save(call: Caller, output: IO[bytes]) -> None:
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        manifest = call(plan_backup)
        for number, piece in enumerate(manifest.pieces):
            archive.writestr(_entry(number, piece), call(read_piece, piece=piece))
        # A mistyped --data must not replace a backup.
        if not (manifest.keys or any(entry.file_size for entry in archive.infolist())):
            raise UserError("The store is empty, so there is nothing to back up.")
        archive.writestr(MANIFEST, msgspec.json.encode(manifest))


def read_manifest(archive: zipfile.ZipFile) -> Manifest:
    """Check the whole archive first, so that a damaged one changes nothing."""
    if MANIFEST not in archive.namelist() or archive.testzip():
        raise zipfile.BadZipFile
    return msgspec.json.decode(archive.read(MANIFEST), type=Manifest)


def restore(call: Caller, archive: zipfile.ZipFile, manifest: Manifest) -> int:
    """Return how many runs the store then holds."""
    _restore_pieces(call, archive, manifest, of_runs=True)
    runs = call(reanalyse_runs)
    # Alerts come last: a collector would resolve those whose runs are missing, and then notify again.
    _restore_pieces(call, archive, manifest, of_runs=False)
    if manifest.keys:
        call(restore_keys, schema=manifest.schema, saved=manifest.keys)
    return runs


def _restore_pieces(call: Caller, archive: zipfile.ZipFile, manifest: Manifest, *, of_runs: bool) -> None:
    for number, piece in enumerate(manifest.pieces):
        if bool(piece.runs) == of_runs:
            with archive.open(_entry(number, piece)) as entry:
                while lines := entry.read(backups.PIECE_BYTES) + entry.readline():
                    call(restore_rows, schema=manifest.schema, table=piece.table, lines=lines)


def _entry(number: int, piece: backups.Piece) -> str:
    return f"{piece.table}/{number}.jsonl"
