"""Turn the single-node schema into a cluster's.

A table sorted by run becomes replicated `NAME_local` tables behind a Distributed `NAME`, sharded by run, so FINAL on
each shard is enough. The other tables are small, and every node holds a replica.
"""

import re

LOCAL_SUFFIX = "_local"
REPLICA_LAG_SECONDS = 60  # A replica that is further behind is not read.
SETTINGS = {
    "distributed_foreground_insert": 1,  # Otherwise a span would be acknowledged while still in a queue.
    "fallback_to_stale_replicas_for_distributed_queries": 0,
    "max_replica_delay_for_distributed_queries": REPLICA_LAG_SECONDS,
    "prefer_global_in_and_join": 1,
}

_TABLE = re.compile(r"CREATE TABLE IF NOT EXISTS (\w+)(.*)ENGINE = ReplacingMergeTree(?:\(([^)]*)\))?(.*)", re.DOTALL)
_VIEW = re.compile(r"CREATE OR REPLACE VIEW \w+")
_ALTER = re.compile(
    r"ALTER TABLE (\w+)(\s+(?:((?:ADD|MODIFY) COLUMN)|(?:ADD|DROP|MATERIALIZE) INDEX|UPDATE|DELETE)\s.*)", re.DOTALL
)
_SHARDED = ("span_rows", "texts", "run_rows", "guard_marks", "receipts", "replays")  # the tables sorted by run


def on_cluster(cluster: str) -> str:
    return f" ON CLUSTER '{cluster}'" if cluster else ""


def statements(statement: str, cluster: str, database: str) -> list[str]:
    if not cluster:
        return [statement]
    if view := _VIEW.search(statement):
        return [view[0] + on_cluster(cluster) + statement[view.end() :]]
    if alter := _ALTER.search(statement):
        name, change, of_columns = alter.groups()
        names = [name + LOCAL_SUFFIX * (name in _SHARDED)]
        if of_columns and name in _SHARDED:  # The table in front has columns too, but no parts.
            names.append(name)
        return [f"ALTER TABLE {each}{on_cluster(cluster)}{change}" for each in names]
    if not (table := _TABLE.search(statement)):
        raise NotImplementedError(f"This migration has no cluster form: {statement}")
    name, columns, version, rest = table.groups()
    version = f", {version}" if version else ""
    create = "CREATE TABLE IF NOT EXISTS"
    if name not in _SHARDED:
        replica = f"'/clickhouse/tables/all/{database}/{name}', '{{shard}}-{{replica}}'{version}"
        return [f"{create} {name}{on_cluster(cluster)}{columns}ENGINE = ReplicatedReplacingMergeTree({replica}){rest}"]
    replica = f"'/clickhouse/tables/{{shard}}/{database}/{name}', '{{replica}}'{version}"
    return [
        f"{create} {name}{LOCAL_SUFFIX}{on_cluster(cluster)}{columns}"
        f"ENGINE = ReplicatedReplacingMergeTree({replica}){rest}",
        f"{create} {name}{on_cluster(cluster)} AS `{database}`.{name}{LOCAL_SUFFIX} "
        f"ENGINE = Distributed('{cluster}', '{database}', '{name}{LOCAL_SUFFIX}', cityHash64(run_id))",
    ]
