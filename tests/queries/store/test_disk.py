import shutil
import tarfile
from types import SimpleNamespace

import pytest

from spinwatch_queries.errors import DiskFull
from spinwatch_queries.span import Span
from spinwatch_queries.store import deleting, marks
from spinwatch_queries.store.disk import MB, RESERVE_FILE, SMALLEST_RESERVE, Disk
from tests.harness import REAL_CLICKHOUSE, ROOT, spinwatch
from tests.samples import run_id

pytestmark = pytest.mark.skipif(bool(REAL_CLICKHOUSE), reason="a server has a disk of its own")


@pytest.fixture
def disk(store, tmp_path, monkeypatch):
    """A disk of 200 MB, as the store sees it. The reserve is a real file, and takes from what is free."""
    space = SimpleNamespace(others=0, held=lambda: sum(file.stat().st_size for file in tmp_path.glob(RESERVE_FILE)))
    space.leave = lambda free: setattr(space, "others", 200 * MB - space.held() - free)

    def usage(_):
        return SimpleNamespace(total=200 * MB, free=200 * MB - space.others - space.held())

    monkeypatch.setattr(shutil, "disk_usage", usage)
    store.disk = Disk(tmp_path)
    store.disk.tend()
    return space


def add(store, run, output=""):
    store.insert("span_rows", [Span(run_id=run, span_id="1", start_ns=1, end_ns=2, kind="llm", output=output)])


def test_spans_stop_before_the_disk_is_full_and_before_other_writes(store, disk):
    disk.leave(9 * MB)
    with pytest.raises(DiskFull, match="Free at least 2 MB"):
        add(store, "a")
    with pytest.raises(DiskFull):
        store.require_writable()
    marks.set_mark(store, "a", "1", "quote", "wrong")
    disk.leave(0)
    with pytest.raises(DiskFull):
        marks.set_mark(store, "a", "1", "quote", "right")
    disk.leave(11 * MB)
    store.require_writable()
    add(store, "b")
    assert store.column("SELECT run_id FROM spans") == ["b"]


def test_the_store_is_unhealthy_for_as_long_as_the_refused_write_would_not_fit(store, disk):
    disk.leave(11 * MB)
    with pytest.raises(DiskFull):
        add(store, "a", "x" * MB)
    with pytest.raises(DiskFull):
        store.require_writable()
    disk.leave(13 * MB)
    store.require_writable()


def test_a_delete_on_a_full_disk_spends_the_reserve_and_takes_it_back(store, disk):
    add(store, "a")
    add(store, "b")
    disk.leave(0)
    deleting.remove_runs(store, ["a"])
    assert store.column("SELECT run_id FROM spans") == ["b"]
    assert store.column("SELECT count() FROM system.parts WHERE database = currentDatabase() AND NOT active") == [0]
    assert disk.held() > SMALLEST_RESERVE / 2


def test_a_delete_with_no_room_for_its_copy_is_refused_before_it_starts(store, disk):
    add(store, "a")
    disk.leave(0)
    store.disk.largest_part = lambda: 20 * MB
    with pytest.raises(DiskFull, match="too full to delete"):
        deleting.remove_runs(store, ["a"])
    commands = store.column("SELECT command FROM system.mutations WHERE database = currentDatabase()")
    assert not any("DELETE" in command for command in commands)


def test_the_reserve_follows_the_largest_part_unless_the_disk_is_roomy(store, disk):
    store.disk.largest_part = lambda: 10 * MB
    store.disk.tend()
    assert disk.held() == SMALLEST_RESERVE + 12 * MB
    disk.leave(50_000 * MB)
    store.disk.tend()
    assert disk.held() == SMALLEST_RESERVE


def test_a_store_in_which_a_full_disk_cut_deletes_short_opens_whole(tmp_path):
    with tarfile.open(ROOT / "tests/frozen/schema-5/store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="tar")
    record = "format version: 1\ncreate time: 2026-01-01 00:00:00\ncommands: (DELETE WHERE run_id IN _CAST([\\'00"
    for number, marker in enumerate(tmp_path.glob("clickhouse/store/*/*/format_version.txt")):
        marker.with_name("mutation_7.txt").write_text("")
        marker.with_name("mutation_8.txt").write_text(record[: len(record) - 9 * number])
    listed = spinwatch("sql", "SELECT run_id, count() FROM spans GROUP BY run_id", "--data", tmp_path)
    assert listed.stdout.split()[-4:-2] == [run_id(1), "7"], listed.stderr


def test_merges_are_wide_on_a_roomy_disk(engine):
    """The test of a full disk fails if they are wide there too."""
    if not engine.disk.is_roomy():
        pytest.skip("this disk is tight")
    assert engine.column("SELECT value FROM system.merge_tree_settings WHERE name = 'merge_selector_base'") == ["16"]
