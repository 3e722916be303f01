"""The one door to ClickHouse, embedded or remote: a pool of clients and typed reads and writes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from queue import Empty, LifoQueue
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.binding import format_query_value
from clickhouse_connect.driver.exceptions import DatabaseError, OperationalError

from spinwatch_queries.errors import StoreUnavailable, root_cause
from spinwatch_queries.store.disk import Disk

if TYPE_CHECKING:
    import polars as pl

Row = TypeVar("Row")
Parameters = Mapping[str, Any] | None

SETTINGS = {
    "async_insert": 0,  # a server profile could otherwise acknowledge before the write
    "deduplicate_insert": "disable",  # or a replicated table drops what is deleted and then stored again
    "do_not_merge_across_partitions_select_final": 1,
    "input_format_parallel_parsing": 0,  # other work wants the cores, and one thread takes a seventh less CPU
    "output_format_parallel_formatting": 0,
    "max_partitions_per_insert_block": 0,  # one import can span years
    "output_format_json_quote_64bit_integers": 0,
    "output_format_json_validate_utf8": 1,
    "split_intersecting_parts_ranges_into_layers_final": 0,  # random ids overlap everywhere: it only adds work
    "date_time_output_format": "iso",
}
# A server answers these when it is up, but cannot do any work just now.
OUTAGES = {
    "ALL_CONNECTION_TRIES_FAILED",
    "ALL_REPLICAS_ARE_STALE",
    "AUTHENTICATION_FAILED",
    "KEEPER_EXCEPTION",
    "NETWORK_ERROR",
    "NOT_ENOUGH_SPACE",
    "NO_ZOOKEEPER",
    "TABLE_IS_READ_ONLY",
    "TOO_MANY_PARTS",
    "TOO_MANY_SIMULTANEOUS_QUERIES",
}
# Reading a part fails with these if a full disk cut its files short.
CUT_SHORT = {"ATTEMPT_TO_READ_AFTER_EOF", "CANNOT_READ_ALL_DATA", "CORRUPTED_DATA"}
SPAN_TABLES = ("span_rows", "texts")

MOST_BOUND_CHARS = 50_000  # A server refuses a bound parameter of over 128 kB.
_PLACEHOLDER = re.compile(r"\{(\w+):([^}]+)\}")

encode_rows = msgspec.json.Encoder().encode_lines


def _bind(query: str, parameters: Parameters) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """Return the query, its parameters and its settings. Lists too long to bind are written into the query."""
    values = dict(parameters or {})
    if len(str(values)) <= MOST_BOUND_CHARS:
        return query, values, {}
    bound = {}

    def write(placeholder: re.Match[str]) -> str:
        name, type_name = placeholder.groups()
        if type_name.startswith("Array"):  # As one text, a list is parsed three times as fast.
            text = str(format_query_value(values[name])).replace("\\", "\\\\").replace("'", "\\'")
            return f"CAST('{text}', '{type_name}')"
        bound[name] = values[name]
        return placeholder[0]

    return _PLACEHOLDER.sub(write, query), bound, {"max_query_size": 2**30}


class Store:
    """Threads can share a store. Queries name their parameters as `{name:Type}`, and lists may have any length."""

    def __init__(self, connect: Callable[[], Client], cluster: str = "", disk: Disk | None = None) -> None:
        self.connect = connect
        self.cluster = cluster
        self.disk = disk  # A server looks after its own.
        self.may_hold_deleted_runs = True  # Only an embedded store, which has no other writer, can know better.
        self._idle: LifoQueue[Client] = LifoQueue()

    @contextmanager
    def client(self) -> Iterator[Client]:
        try:
            try:
                client = self._idle.get_nowait()
            except Empty:
                client = self.connect()
            try:
                yield client
            finally:
                self._idle.put(client)
        except DatabaseError as error:
            from_a_proxy = type(error) is DatabaseError and error.code is None
            if isinstance(error, OperationalError) or error.name in OUTAGES or from_a_proxy:
                raise StoreUnavailable(f"ClickHouse is unavailable: {root_cause(error)}") from error
            raise

    def rows(self, row_type: type[Row], query: str, parameters: Parameters = None) -> list[Row]:
        """Return each result row as a `row_type` (a Struct or `dict`), matched by column name."""
        return msgspec.json.Decoder(row_type).decode_lines(self.lines(query, parameters))

    def ordered_rows(self, row_type: type[Row], query: str, parameters: Parameters = None) -> list[Row]:
        """Read rows by position, into tuples or an `array_like` Struct. Names would be half the bytes of a wide row."""
        return msgspec.json.Decoder(row_type).decode_lines(self._read(query, parameters, "JSONCompactEachRow"))

    def lines(self, query: str, parameters: Parameters = None) -> bytes:
        """Return the result as JSON Lines."""
        return self._read(query, parameters, "JSONEachRow")

    def column(self, query: str, parameters: Parameters = None) -> list[Any]:
        """Return the values of a one-column result."""
        return [value for row in self.rows(dict, query, parameters) for value in row.values()]

    def frame(self, query: str, parameters: Parameters = None) -> "pl.DataFrame":
        import polars as pl  # only pages need it, and it takes a quarter of a second to load

        return pl.read_ipc_stream(self._read(query, parameters, "ArrowStream"))

    def _read(self, query: str, parameters: Parameters, form: str) -> bytes:
        bound = _bind(query, parameters)
        with self.client() as client:
            try:
                return client.raw_query(*bound, fmt=form)
            except DatabaseError as error:
                if not (self.disk and error.name in CUT_SHORT):
                    raise
                self.disk.inspect_parts()  # otherwise the repair comes up to a second later
                return client.raw_query(*bound, fmt=form)

    def command(self, statement: str, parameters: Parameters = None) -> None:
        if self.disk:
            self.disk.require_room_for_bookkeeping()
        statement, values, settings = _bind(statement, parameters)
        with self.client() as client:
            client.command(statement, values, settings=settings)

    def insert(self, table: str, rows: Sequence[object]) -> None:
        self.insert_encoded(table, encode_rows(rows))

    def insert_encoded(self, table: str, lines: bytes) -> None:
        """Insert what `encode_rows` made; several of its results may be concatenated.

        Indexes double the work, and every merge builds them anew. So the embedded store leaves them to a part's first
        merge, or to `upkeep.index`.
        """
        if not lines:
            return
        if self.disk:
            (self.disk.require_room_for_spans if table in SPAN_TABLES else self.disk.require_room)(len(lines))
        indexes_later = self.disk and table in SPAN_TABLES and self.disk.lets_parts_grow()
        with self.client() as client:
            settings = {"materialize_skip_indexes_on_insert": 0} if indexes_later else None
            client.raw_insert(table, insert_block=lines, fmt="JSONEachRow", settings=settings)
        if self.disk:
            self.disk.require_written()

    def is_replicated(self) -> bool:
        """ClickHouse Cloud and a Replicated database have replicas too, with no `cluster` set."""
        query = (
            "SELECT 1 FROM system.tables WHERE database = currentDatabase() AND match(engine, '^(Replicated|Shared)')"
        )
        return not self.disk and bool(self.cluster or self.column(query))

    def require_writable(self) -> None:
        """Raise StoreUnavailable unless spans could be stored now."""
        self.column("SELECT 1")
        if self.disk:
            self.disk.require_room_for_spans()

    def close(self) -> None:
        with suppress(Empty):
            while True:
                self._idle.get_nowait().close()
