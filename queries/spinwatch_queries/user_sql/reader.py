"""Run user SQL on a read-only client of its own."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from clickhouse_connect.driver import Client
from clickhouse_connect.driver.exceptions import DatabaseError

from spinwatch_queries import sql_files, units
from spinwatch_queries.store import Store
from spinwatch_queries.user_sql import guard, syntax
from spinwatch_queries.user_sql.functions import Function, Functions
from spinwatch_queries.user_sql.mistakes import QueryError, explain
from spinwatch_queries.user_sql.views import Column

MAX_SECONDS = 10
MAX_MEMORY_MB = 1000
MAX_RESULT_MB = 100
MAX_ROWS = 10_000
MAX_QUERY_CHARS = 20_000

_TOO_LARGE = "The result is too large"
_FORMAT = "SELECT formatQuerySingleLine(unhex({hex:String}))"
_functions: dict[str | None, Functions] = {}  # by engine version: listing them takes 100 ms


class Result(msgspec.Struct):
    columns: list[Column]
    rows: list[list[Any]]
    truncated: bool  # There were more rows than the limit.
    grouped_by: frozenset[str] = frozenset()
    totals: list[Any] | None = None  # the row that WITH TOTALS adds

    def with_totals(self) -> list[list[Any]]:
        """Return the rows and then their totals, where the engine's zeros in the grouped columns give way to a word."""
        if not self.totals:
            return self.rows
        words = iter(["Total"])
        cells = zip(self.columns, self.totals, strict=True)
        keys = [self.is_grouped(column) and (column.is_time or not value) for column, value in cells]
        return [
            *self.rows,
            [next(words, "") if is_key else value for is_key, value in zip(keys, self.totals, strict=True)],
        ]

    def is_grouped(self, column: Column) -> bool:
        return column.name in self.grouped_by or column.name.partition("(")[0] in self.grouped_by

    def records(self) -> list[dict[str, Any]]:
        names = [column.name for column in self.columns]
        return [dict(zip(names, row, strict=True)) for row in self.rows]


def as_text(value: object) -> str:
    """Write a value of a result for people to read."""
    if value is None:
        return units.UNKNOWN
    if isinstance(value, float):
        return f"{value:.10g}"
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def run(store: Store, query: str, max_rows: int = MAX_ROWS) -> Result:
    with closing(Reader(store)) as reader:
        return reader.fetch(reader.check(query), max_rows)


@dataclass(frozen=True)
class Checked:
    written: str  # Errors are explained in terms of this.
    canonical: str  # the only text that may be run
    grouped_by: frozenset[str] = frozenset()
    reads_clock: bool = False

    def over(self, views: Mapping[str, str]) -> "Checked":
        """Return the same query, reading these selections of ours in place of the views."""
        named = ", ".join(f"{view} AS ({selection})" for view, selection in views.items())
        return replace(self, canonical=f"WITH {named} SELECT * FROM ({self.canonical})")


class Reader:
    """A reader has read-only clients of its own, so the store's pool keeps its settings."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._restricted = Store(lambda: _restricted(store.connect()))

    def close(self) -> None:
        self._restricted.close()

    def check(self, query: str) -> Checked:
        if len(query) > MAX_QUERY_CHARS:
            raise QueryError(f"The query is longer than {MAX_QUERY_CHARS:,} characters.")
        with self._client(query) as client:
            formatted = client.raw_query(_FORMAT, {"hex": query.encode(errors="replace").hex()}, fmt="RawBLOB")
            # Bytes that are no UTF-8 can only stand in quotes, where the engine reads these escapes back.
            canonical = formatted.decode(errors="backslashreplace")
            guard.check_text(canonical)
            explained = client.raw_query(f"EXPLAIN AST {canonical}", fmt="TSVRaw").decode(errors="replace")
            [names] = self._store.rows(guard.Names, sql_files.load(__package__, "names"))
            tree, functions = syntax.parse(explained), self._functions(client.server_version)
            guard.Guard(canonical, tree, functions, names).check()
        return Checked(query, canonical, syntax.grouped_by(tree, functions), syntax.reads_clock(tree))

    def fetch(self, query: Checked, max_rows: int) -> Result:
        # The engine's own limit counts a constant once, however many rows repeat it.
        limited = (
            f"SELECT * FROM (SELECT * FROM ({query.canonical}) LIMIT {max_rows + 1}) "
            f"QUALIFY NOT throwIf(sum(byteSize(*)) OVER () > {MAX_RESULT_MB * 10**6}, '{_TOO_LARGE}')"
        )
        with self._client(query.written) as client:
            reply = msgspec.json.decode(client.raw_query(limited, fmt="JSONCompact"))
        columns, rows = [Column(**column) for column in reply["meta"]], reply["data"]
        return Result(columns, rows[:max_rows], len(rows) > max_rows, query.grouped_by, reply.get("totals"))

    @contextmanager
    def _client(self, query: str) -> Iterator[Client]:
        try:
            with self._restricted.client() as client:
                yield client
        except DatabaseError as error:
            raise (_limit_passed(str(error)) or explain(str(error), query).located(query)) from None
        except QueryError as error:
            raise error.located(query) from None

    def _functions(self, version: str | None) -> Functions:
        if version not in _functions:
            _functions[version] = Functions(self._store.rows(Function, sql_files.load(__package__, "functions")))
        return _functions[version]


def _restricted(client: Client) -> Client:
    for name, value in {
        "session_timezone": "UTC",
        "union_default_mode": "DISTINCT",  # these three as in standard SQL
        "join_use_nulls": 1,
        "joined_subquery_requires_alias": 0,
        "max_execution_time": MAX_SECONDS,
        "max_memory_usage": MAX_MEMORY_MB * 10**6,
        "max_result_bytes": MAX_RESULT_MB * 10**6,
        "readonly": 1,  # last, because it forbids further settings
    }.items():
        client.set_client_setting(name, value)
    return client


def _limit_passed(engine_message: str) -> QueryError | None:
    limits = {
        "TIMEOUT_EXCEEDED|TOO_SLOW": f"The query passed the limit of {MAX_SECONDS} s. Filter by time or by run_id.",
        "MEMORY_LIMIT_EXCEEDED": f"The query passed the limit of {MAX_MEMORY_MB:,} MB of memory. Filter or group more.",
        "TOO_MANY_ROWS_OR_BYTES": f"The result passed the limit of {MAX_RESULT_MB} MB. Select fewer columns or rows.",
        "TOO_DEEP_\\w+|TOO_BIG_AST": "The query is nested too deeply.",
    }
    engine_message = engine_message.replace(f"Exception: {_TOO_LARGE}", "(TOO_MANY_ROWS_OR_BYTES)")
    passed = [message for codes, message in limits.items() if re.search(rf"\(({codes})\)", engine_message)]
    return QueryError(passed[0]) if passed else None
