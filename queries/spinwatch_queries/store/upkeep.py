"""Housekeeping: what still needs analysis, what has expired, and which indexes are missing."""

import time
from collections.abc import Callable, Iterator

from spinwatch_queries import sql_files
from spinwatch_queries.span import Span
from spinwatch_queries.store import SPAN_TABLES, Store, cluster

RANGE_ROWS = 10_000


def stale_runs(store: Store, within_seconds: float | None = None) -> list[str]:
    since_us = 0 if within_seconds is None else _microseconds_ago(within_seconds)
    stale = store.column(sql_files.load(__package__, "stale_runs"), {"since_us": since_us})
    if not store.is_replicated():
        return stale
    lag = 2 * cluster.REPLICA_LAG_SECONDS  # with a margin for the insert itself, and for clocks
    times = {"since_us": since_us, "settled_us": _microseconds_ago(lag), "lag_us": lag * 10**6}
    return list({*stale, *store.column(sql_files.load(__package__, "hastily_analysed_runs"), times)})


def all_runs(store: Store) -> list[str]:
    return store.column("SELECT DISTINCT run_id FROM span_rows ORDER BY run_id")


def run_ranges(store: Store, table: str) -> list[tuple[str, str]]:
    """Cut a table that is sorted by run into pieces that fit in memory."""
    query = sql_files.load(__package__, "run_ranges")
    return store.ordered_rows(tuple[str, str], query, {"table": table, "rows": RANGE_ROWS})


def priced_spans(store: Store) -> Iterator[list[Span]]:
    query = """
        SELECT * FROM span_rows FINAL
        WHERE run_id BETWEEN {first:String} AND {last:String} AND kind IN ('llm', 'agent')
    """
    for first, last in run_ranges(store, "span_rows"):
        yield store.rows(Span, query, {"first": first, "last": last})


def expired_runs(store: Store, days: float) -> list[str]:
    """Age counts from a run's last arrival, not from its own clock, so an import of old runs gets its full time."""
    return store.column(sql_files.load(__package__, "expired_runs"), {"before_us": _microseconds_ago(days * 86_400)})


def index(store: Store, is_stopping: Callable[[], bool] = bool, quiet_seconds: int = 30) -> None:
    """Build the indexes that an embedded store's inserts left out, where no merge has."""
    parameters = {"tables": list(SPAN_TABLES), "quiet_seconds": quiet_seconds}
    for row in store.rows(dict, sql_files.load(__package__, "unindexed"), parameters):
        if is_stopping() or not (store.disk and store.disk.lets_parts_grow()):
            return
        store.command(f"OPTIMIZE TABLE {row['table']} PARTITION ID '{row['partition_id']}' FINAL")


def largest_part(store: Store) -> int:
    return int(store.column("SELECT max(bytes_on_disk) FROM system.parts WHERE active")[0])


def sorting_keys(store: Store) -> dict[str, list[str]]:
    """Return the columns that each table is sorted by."""
    query = "SELECT name, sorting_key FROM system.tables WHERE database = currentDatabase() AND match(engine, 'Tree$')"
    keys = store.ordered_rows(tuple[str, str], query)
    return {name.removesuffix(cluster.LOCAL_SUFFIX): key.split(", ") for name, key in keys}


def _microseconds_ago(seconds: float) -> int:
    return int(max(0, time.time() - seconds) * 1e6)
