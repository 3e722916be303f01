"""A store's rows, in pieces small enough to carry over HTTP. Summaries are left out: they are derived."""

from collections.abc import Iterator

import msgspec

from spinwatch_queries import sql_files
from spinwatch_queries.errors import UserError
from spinwatch_queries.store import Store, deleting, fingerprints, migrate, upkeep

NOT_BACKED_UP = {"run_rows", "replays", "schema_versions"}
PIECE_BYTES = 8 * 2**20


class Piece(msgspec.Struct):
    table: str
    runs: tuple[str, str] | None  # the first and last run id, or None for a table that is not sorted by run
    rows: tuple[str, str] = ("", "")  # where it starts in the first run and ends in the last


def pieces(store: Store) -> list[Piece]:
    return [
        piece
        for table, second in _tables(store).items()
        for piece in (_cut(store, table, second) if second else [Piece(table, None)])
    ]


def _cut(store: Store, table: str, second: str) -> Iterator[Piece]:
    for first, last in upkeep.run_ranges(store, table):
        parameters = {"table": table, "second": second, "first": first, "last": last, "bytes": PIECE_BYTES}
        yield from store.rows(Piece, sql_files.load(__package__, "pieces"), parameters)


def read(store: Store, piece: Piece) -> bytes:
    """Return a piece as JSON Lines, which a later schema can read by column name."""
    parameters = {"table": piece.table, "second": _require_table(store, piece.table)}
    if not piece.runs:
        return store.lines("SELECT * FROM {table:Identifier} FINAL", parameters)
    parameters |= zip(("first", "last", "first_row", "last_row"), (*piece.runs, *piece.rows), strict=True)
    return store.lines(sql_files.load(__package__, "piece_rows"), parameters)


def write(store: Store, table: str, lines: bytes, schema: int) -> None:
    """Rows keep their versions, so writing them twice, or over newer ones, changes nothing."""
    _require_table(store, table)
    store.insert_encoded(table, lines)
    migrate.update_rows(store, table, schema)
    if schema < fingerprints.SCHEMA and table in ("span_rows", "texts"):  # Either may come first.
        run_ids = deleting.runs_in(lines)
        fingerprints.convert(store, min(run_ids, default=""), max(run_ids, default=""))


def _tables(store: Store) -> dict[str, str]:
    """Return each table, with the column that orders a run's rows if it is sorted by run."""
    return {
        table: key[:2][-1] if key[0] == "run_id" else ""
        for table, key in upkeep.sorting_keys(store).items()
        if table not in NOT_BACKED_UP
    }


def _require_table(store: Store, table: str) -> str:
    if (second := _tables(store).get(table)) is None:
        raise UserError(f"{table!r} is not a table that a backup holds.")
    return second
