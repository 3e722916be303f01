"""The engine leaves files cut short when the disk fills under it. Here they are cut by hand."""

import os
from pathlib import Path

import pytest

from spinwatch_queries.errors import DiskFull
from spinwatch_queries.span import Span
from spinwatch_queries.store import deleting, repair
from spinwatch_queries.store.disk import Disk
from tests.harness import REAL_CLICKHOUSE

pytestmark = pytest.mark.skipif(bool(REAL_CLICKHOUSE), reason="a server reports a failed write")


@pytest.fixture
def inspector(store, tmp_path):
    store.disk = Disk(tmp_path)
    store.command("ALTER TABLE span_rows MODIFY SETTING old_parts_lifetime = 600")  # the machine may be slow
    for run in "abc":
        store.insert(
            "span_rows", [Span(run_id=run, span_id="1", start_ns=1, end_ns=2, kind="llm", output="some words")]
        )
    return repair.Inspector(store, store.disk)


def cut(store, name):
    query = (
        "SELECT path FROM system.parts WHERE database = currentDatabase() AND table = 'span_rows' AND active AND rows"
    )
    for folder in store.column(query):
        os.truncate(Path(folder, name), 0)


def runs(store):
    return store.column("SELECT run_id FROM span_rows FINAL WHERE output = 'some words' ORDER BY run_id")


@pytest.mark.parametrize("name", ["data.bin", "skp_idx_by_unescaped_word.dct.idx", "checksums.txt"])
def test_a_merge_that_was_cut_short_is_undone(store, inspector, name):
    store.command("OPTIMIZE TABLE span_rows FINAL")
    cut(store, name)
    inspector.inspect()
    assert (runs(store), store.disk.repairs) == (["a", "b", "c"], 1)
    deleting.remove_runs(store, ["b"])
    inspector.inspect()
    assert (runs(store), store.disk.repairs) == (["a", "c"], 1)


def test_a_delete_that_was_cut_short_is_undone_and_says_so(store, inspector):
    store.command("OPTIMIZE TABLE span_rows FINAL")

    def fill_the_disk_under_it():
        if "b" not in store.column("SELECT run_id FROM span_rows"):
            cut(store, "data.bin")
        inspector.inspect()

    store.disk.inspect_parts = fill_the_disk_under_it
    with pytest.raises(DiskFull, match="undone"):
        deleting.remove_runs(store, ["b"])
    assert runs(store) == ["a", "b", "c"]


@pytest.mark.parametrize("name", ["data.bin", "data.cmrk4"])
def test_a_read_that_comes_before_the_repair_does_not_fail(store, inspector, name):
    store.command("OPTIMIZE TABLE span_rows FINAL")
    cut(store, name)
    store.disk.inspect_parts = inspector.inspect
    assert runs(store) == ["a", "b", "c"]


def test_a_delete_that_comes_before_the_repair_works(store, inspector):
    store.command("OPTIMIZE TABLE span_rows FINAL")
    cut(store, "data.bin")
    store.disk.inspect_parts = inspector.inspect
    deleting.remove_runs(store, ["b"])
    assert runs(store) == ["a", "c"]
