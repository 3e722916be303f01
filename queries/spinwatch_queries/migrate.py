"""Bring a store's schema up to date from `migrations/NNNN_name.sql`.

Every statement must be safe to repeat: a process can die halfway, and collectors can start together.
"""

from importlib.resources import files

from spinwatch_queries.errors import UserError
from spinwatch_queries.store import Store

VERSIONS_TABLE = (
    "CREATE TABLE IF NOT EXISTS schema_versions (version UInt32) ENGINE = ReplacingMergeTree ORDER BY version"
)


def migrations() -> dict[int, list[str]]:
    scripts = sorted((files(__package__) / "migrations").iterdir(), key=lambda script: script.name)
    return {
        int(script.name[:4]): [part.strip() for part in script.read_text("utf-8").split(";\n") if part.strip()]
        for script in scripts
    }


def migrate(store: Store) -> None:
    known = migrations()
    store.command(VERSIONS_TABLE)
    [current] = store.column("SELECT max(version) FROM schema_versions")
    if current > max(known):
        raise UserError(
            f"This store was written by a newer spinwatch (schema {current}; this release knows {max(known)}). "
            "Upgrade spinwatch to open it."
        )
    for version, statements in known.items():
        if version > current:
            for statement in statements:
                store.command(statement)
            store.insert("schema_versions", [{"version": version}])
