import re
import time
from contextlib import closing

import pytest

from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.span import Span, Text
from spinwatch_queries.store import Store, cluster, deleting, upkeep
from spinwatch_queries.store.migrate import VERSIONS_TABLE, migrate, migrations

SINGLE_NODE = [VERSIONS_TABLE, *(statement for script in migrations().values() for statement in script)]


def parsed(engine):
    return [
        engine.column("SELECT formatQuerySingleLine({sql:String})", {"sql": clustered})[0]
        for statement in SINGLE_NODE
        for clustered in cluster.statements(statement, "main", "spinwatch")
    ]


def test_the_engine_parses_every_statement_and_each_runs_on_the_whole_cluster(engine):
    statements = parsed(engine)
    assert len(statements) > len(SINGLE_NODE)
    assert all(" ON CLUSTER main " in statement for statement in statements)
    assert not any("= ReplacingMergeTree" in statement for statement in statements)


@pytest.mark.parametrize("table", ["span_rows", "texts", "run_rows"])
def test_a_runs_rows_share_one_replicated_shard(engine, table):
    statements = parsed(engine)
    [local] = [s for s in statements if s.startswith(f"CREATE TABLE IF NOT EXISTS {table}_local ")]
    [front] = [s for s in statements if s.startswith(f"CREATE TABLE IF NOT EXISTS {table} ")]
    assert f"ReplicatedReplacingMergeTree('/clickhouse/tables/{{shard}}/spinwatch/{table}', '{{replica}}'" in local
    assert f"Distributed('main', 'spinwatch', '{table}_local', cityHash64(run_id))" in front


def test_version_columns_survive_and_small_tables_are_on_every_node(engine):
    statements = "\n".join(parsed(engine))
    assert "/span_rows', '{replica}', received_us)" in statements
    assert "('/clickhouse/tables/all/spinwatch/schema_versions', '{shard}-{replica}')" in statements


def test_a_migration_with_no_cluster_form_is_refused_not_run_on_one_node():
    with pytest.raises(NotImplementedError):
        cluster.statements("RENAME TABLE texts TO content", "main", "spinwatch")


def test_a_new_column_reaches_the_shards_before_the_table_in_front_of_them():
    change = "ADD COLUMN IF NOT EXISTS note String"
    assert cluster.statements(f"ALTER TABLE texts {change}", "main", "spinwatch") == [
        f"ALTER TABLE texts_local ON CLUSTER 'main' {change}",
        f"ALTER TABLE texts ON CLUSTER 'main' {change}",
    ]


class OneNode(Store):
    """Executes a cluster's statements with what needs Keeper or another node taken out."""

    def __init__(self, connect):
        super().__init__(connect, "main")
        self.sent = []

    def command(self, statement, parameters=None):
        self.sent.append(statement)
        statement = statement.replace(" ON CLUSTER 'main'", "")
        statement = re.sub(r"Replicated(\w+)\('[^']*', '[^']*'(?:, )?", r"\1(", statement)
        super().command(
            re.sub(r"Distributed\('main', ('\w+'), '(\w+)', .*\)", r"Merge(\1, '^\2$')", statement), parameters
        )


def columns(store):
    query = "SELECT table, groupArray((name, type)) AS all FROM system.columns WHERE database = currentDatabase()"
    return {row["table"]: row["all"] for row in store.rows(dict, f"{query} GROUP BY table")}


def test_the_statements_build_the_same_schema_and_a_delete_goes_to_the_shards(store):
    single = columns(store)
    for table in single:
        store.command(f"DROP TABLE {table} SYNC")
    with closing(OneNode(store.connect)) as node:
        migrate(node)
        by_run = [table for table, key in upkeep.sorting_keys(node).items() if key[0] == "run_id"]
        assert columns(node) == single | {f"{table}_local": single[table] for table in by_run}
        node.sent.clear()
        deleting.remove_runs(node, ["a"])
    deleted = [re.match(r"ALTER TABLE (\w+) ON CLUSTER 'main' DELETE", statement)[1] for statement in node.sent]
    assert {f"{table}_local" for table in by_run} <= set(deleted) and not set(by_run) & set(deleted)


def test_a_start_on_a_current_schema_sends_nothing_that_waits_for_every_node(store):
    with closing(OneNode(store.connect)) as node:
        migrate(node)
    assert node.sent == []


def test_a_deleted_text_can_be_stored_again_in_a_table_that_deduplicates(store):
    store.command("ALTER TABLE texts MODIFY SETTING non_replicated_deduplication_window = 100")
    store.insert("texts", [Text("a", "u1", "Hello")])
    deleting.remove_runs(store, ["a"])
    store.insert("texts", [Text("a", "u1", "Hello")])
    assert store.column("SELECT text FROM texts") == ["Hello"]


def test_a_run_analysed_on_a_lagging_replica_is_analysed_once_more(store, monkeypatch):
    now = time.time()

    def arrive(span_id, seconds_ago):
        received_us = int((now - seconds_ago) * 1e6)
        span = Span(run_id="a", span_id=span_id, start_ns=1, end_ns=2, kind="llm", received_us=received_us)
        store.insert("span_rows", [span])

    arrive("2", 1)
    analyse_runs(store, ["a"], AnalysisSettings())
    arrive("1", 2)  # stored first, but on another replica
    store.cluster = "main"
    assert upkeep.stale_runs(store, 900) == []
    monkeypatch.setattr(time, "time", lambda: now + 300)
    monkeypatch.setattr(time, "time_ns", lambda: int((now + 300) * 1e9))
    assert upkeep.stale_runs(store, 900) == ["a"]
    analyse_runs(store, ["a"], AnalysisSettings())
    assert (upkeep.stale_runs(store, 900), store.column("SELECT llm_calls FROM runs")) == ([], [2])


def test_the_engine_knows_every_setting_for_a_cluster(engine):
    known = engine.column("SELECT name FROM system.settings WHERE NOT is_obsolete")
    assert set(cluster.SETTINGS) <= set(known)
