"""Bring a store's schema up to date from `migrations/NNNN_name.sql`.

Every statement must be safe to repeat: a process can die halfway, and collectors can start together.
"""

import logging
import time
from importlib.resources import files

from clickhouse_connect.driver.exceptions import DatabaseError

from spinwatch_queries.errors import UserError, root_cause
from spinwatch_queries.store import Store, cluster, final_schema, fingerprints, upkeep

VERSIONS_TABLE = (
    "CREATE TABLE IF NOT EXISTS schema_versions (version UInt32) ENGINE = ReplacingMergeTree ORDER BY version"
)
# A replica refuses an ALTER until it has caught up with the one before, and a wait for the replicas can time out.
NOT_YET = {"CANNOT_ASSIGN_ALTER", "UNFINISHED"}
RETRY_SECONDS, PATIENCE_SECONDS = 2.0, 600

log = logging.getLogger(__name__)


def migrations() -> dict[int, list[str]]:
    scripts = sorted((files(__package__) / "migrations").iterdir(), key=lambda script: script.name)
    return {
        int(script.name[:4]): [part.strip() for part in script.read_text("utf-8").split(";\n") if part.strip()]
        for script in scripts
    }


def migrate(store: Store) -> None:
    """A store that is up to date sees no DDL, which on a cluster would wait for every node."""
    if store.column("EXISTS TABLE schema_versions") != [1]:
        _execute(store, [VERSIONS_TABLE])
    current = schema_version(store)
    require_known_schema(current, "store")
    scripts = migrations()
    if not current:
        creates, columns = final_schema.fold(statement for script in scripts.values() for statement in script)
        if _fits(store, columns):
            scripts = {max(scripts): creates}
    for version, statements in scripts.items():
        if version > current:
            _execute(store, statements)
            if current and version == fingerprints.SCHEMA:
                for first, last in upkeep.run_ranges(store, "span_rows"):
                    fingerprints.convert(store, first, last)
            store.insert("schema_versions", [{"version": version}])


def _fits(store: Store, columns: dict[str, set[str]]) -> bool:
    """Say whether the tables that exist are final. Another release's first start may have been interrupted."""
    query = "SELECT table, groupArray(name) FROM system.columns WHERE database = currentDatabase() GROUP BY table"
    return all(columns.get(table, names) == names for table, names in store.ordered_rows(tuple[str, set[str]], query))


def update_rows(store: Store, table: str, schema: int) -> None:
    """Rows that were restored from an older schema get the updates that they missed."""
    missed = [statement for version, script in migrations().items() if version > schema for statement in script]
    _execute(store, [statement for statement in missed if f"ALTER TABLE {table} UPDATE" in statement])


def schema_version(store: Store) -> int:
    return int(store.column("SELECT max(version) FROM schema_versions")[0])


def require_known_schema(version: int, holder: str) -> None:
    if version > (known := max(migrations())):
        raise UserError(
            f"This {holder} was written by a newer spinwatch (schema {version}; this release knows {known}). "
            "Upgrade spinwatch to open it."
        )


def _execute(store: Store, statements: list[str]) -> None:
    [database] = store.column("SELECT currentDatabase()")
    for statement in statements:
        for clustered in cluster.statements(statement, store.cluster, database):
            _insist(store, clustered)


def _insist(store: Store, statement: str) -> None:
    deadline, has_told = time.monotonic() + PATIENCE_SECONDS, False
    while True:
        try:
            return store.command(statement)
        except DatabaseError as error:
            if error.name not in NOT_YET or not store.is_replicated() or time.monotonic() > deadline:
                raise
            if not has_told:
                has_told = True
                log.warning("The upgrade is waiting for ClickHouse's replicas: %s", root_cause(error))
        time.sleep(RETRY_SECONDS)
