"""reanalyze, reprice, delete, retention, backup and restore."""

import json
import time
import zipfile
from contextlib import nullcontext

import pytest

from spinwatch_collector.cli.commands import backup as backup_commands
from spinwatch_collector.inputs.normalise.spans import normalise
from spinwatch_collector.inputs.otlp.decode import decode_json
from spinwatch_collector.inputs.pricing import Prices
from spinwatch_collector.service.access import StoreOptions
from spinwatch_collector.service.analyser import Analyser
from spinwatch_collector.service.config import Config
from spinwatch_collector.service.operations.backup import restore_rows
from spinwatch_collector.service.operations.upkeep import reanalyse_runs, reprice_calls
from spinwatch_collector.service.remote import Remote
from spinwatch_collector.service.services import Services
from spinwatch_queries.alerts import saved_rules
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.errors import UserError
from spinwatch_queries.store import backup, deleting, marks, upkeep
from tests.harness import Server, spinwatch, wait_for
from tests.samples import run_id, send, spiral

DAY = 86_400


def add(store, request, received_days_ago=0):
    spans, texts = normalise(decode_json(json.dumps(request).encode()).spans, Prices())
    for span in spans:
        span.received_us = int((time.time() - received_days_ago * DAY) * 1e6)
    store.insert("span_rows", spans)
    store.insert("texts", texts)


def perform(store, operation, settings=None, **arguments):
    config = Config(**(settings or {}))
    with Analyser(store, config.analysis) as analyser:
        return operation(Services(store, config, analyser), **arguments)


def contents(store):
    return sorted(line for piece in backup.pieces(store) for line in backup.read(store, piece).splitlines())


def test_reanalysis_applies_new_thresholds_and_keeps_marks(store):
    add(store, spiral())
    marks.set_mark(store, run_id(1), "3", "quote", "wrong")
    assert perform(store, reanalyse_runs) == 1
    assert store.column("SELECT kind FROM findings") == ["rejection_spiral"]
    perform(store, reanalyse_runs, {"analysis": {"spiral_attempts": 4}})
    assert store.column("SELECT kind FROM findings") == []
    assert marks.marks_of(store, [run_id(1)]) == {(run_id(1), "3"): "wrong"}


def test_repricing_changes_only_what_the_prices_change(store):
    add(store, spiral(1, model="house-model"))
    add(store, spiral(2))
    perform(store, reanalyse_runs)
    costs = "SELECT round(cost_usd, 6) FROM runs ORDER BY run_id"
    assert store.column(costs) == [None, 0.0105]
    prices = {"prices": [{"model": "house-model", "input": 1, "output": 10}]}
    assert perform(store, reprice_calls, prices) == 3
    assert store.column(costs) == [0.006, 0.0105]
    assert perform(store, reprice_calls, prices) == 0
    assert perform(store, reprice_calls) == 3
    assert store.column(costs) == [None, 0.0105]


def test_age_counts_from_a_runs_last_arrival(store):
    add(store, spiral(1, start=time.time() - 400 * DAY))  # an old run, imported today
    add(store, spiral(2), received_days_ago=31)
    add(store, spiral(3), received_days_ago=31)
    add(store, spiral(3), received_days_ago=29)
    assert upkeep.expired_runs(store, 30) == [run_id(2)]


def test_retention_finishes_a_delete_that_was_interrupted(store):
    add(store, spiral(), received_days_ago=31)
    perform(store, reanalyse_runs)
    store.command("TRUNCATE TABLE span_rows")
    deleting.remove_runs(store, upkeep.expired_runs(store, 30))
    assert contents(store) == store.column("SELECT run_id FROM runs") == []


def test_the_collector_applies_retention_and_says_so(tmp_path):
    with Server(tmp_path, "--no-dashboard") as server:
        send(server.otlp_url, spiral())
    with Server(tmp_path, "--no-dashboard", env={"SPINWATCH_RETENTION_DAYS": 1e-9}) as server:
        server.wait_for_output("Retention deleted 1 run")
        wait_for(lambda: server.runs() == [])


def test_pieces_cover_every_row_once(store, monkeypatch):
    for number in range(1, 8):
        add(store, spiral(number))
    whole = contents(store)
    monkeypatch.setattr(upkeep, "RANGE_ROWS", 10)
    assert len([piece for piece in backup.pieces(store) if piece.table == "span_rows"]) > 3
    assert contents(store) == whole and len(whole) == 7 * 8


def test_a_backup_restores_runs_rules_and_marks_into_another_store(store, tmp_path):
    add(store, spiral())
    marks.set_mark(store, run_id(1), "3", "quote", "wrong")
    saved_rules.create(store, [], Rule(name="dear", query="SELECT run_id FROM runs WHERE cost_usd > 5"))
    first, second = tmp_path / "first.zip", tmp_path / "second.zip"
    with Server(tmp_path / "live", "--no-dashboard", env={"SPINWATCH_EVALUATE_ALERTS": "false"}) as server:
        for piece in backup.pieces(store):
            rows = backup.read(store, piece)
            Remote(server.otlp_url, Config())(restore_rows, schema=1, table=piece.table, lines=rows)
        assert spinwatch("backup", first, "--url", server.otlp_url).returncode == 0
    for _ in range(2):
        assert "holds 1 run" in spinwatch("restore", first, "--data", tmp_path / "restored").stdout
    assert spinwatch("backup", second, "--data", tmp_path / "restored").returncode == 0
    with zipfile.ZipFile(second) as archive:
        rows = [line for name in archive.namelist() if "/" in name for line in archive.read(name).splitlines()]
    assert sorted(rows) == contents(store)
    assert b'"dear"' in b"".join(rows) and b'"wrong"' in b"".join(rows)


@pytest.fixture
def calls(store, monkeypatch):
    """Points backup and restore at `store`, and lists each operation that they ask for, or its table."""
    asked = []

    def call(operation, **arguments):
        asked.append(arguments.get("table", operation.__name__))
        return perform(store, operation, **arguments)

    monkeypatch.setattr(StoreOptions, "connect", lambda options: nullcontext(call))
    return asked


def test_an_empty_store_does_not_replace_an_earlier_backup(calls, tmp_path):
    file = tmp_path / "nightly.zip"
    file.write_bytes(b"earlier")
    with pytest.raises(UserError, match="store is empty"):
        backup_commands.backup(StoreOptions(), file)
    assert file.read_bytes() == b"earlier"


def test_rules_are_restored_once_their_runs_are_analysed(store, calls, tmp_path):
    add(store, spiral())
    saved_rules.create(store, [], Rule(name="spiral", preset="spiral"))
    backup_commands.backup(StoreOptions(), tmp_path / "backup.zip")
    backup_commands.restore(StoreOptions(), tmp_path / "backup.zip")
    assert calls.index("span_rows") < calls.index("reanalyse_runs") < calls.index("alert_rules")


def test_a_backup_from_a_newer_release_or_of_another_table_is_refused(store):
    with pytest.raises(UserError, match="backup was written by a newer spinwatch"):
        perform(store, restore_rows, schema=9999, table="texts", lines=b"{}")
    with pytest.raises(UserError, match="not a table that a backup holds"):
        perform(store, restore_rows, schema=1, table="schema_versions", lines=b'{"version": 9}')


def test_a_file_that_is_no_backup_is_named(tmp_path):
    (tmp_path / "notes.zip").write_text("not a zip")
    for name, message in [("notes.zip", "not a spinwatch backup"), ("missing.zip", "No such file")]:
        [line] = spinwatch("restore", tmp_path / name, "--data", tmp_path / "data").stderr.splitlines()
        assert message in line
