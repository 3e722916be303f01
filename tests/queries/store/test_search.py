import json

import pytest

from spinwatch_queries.reads import scope
from spinwatch_queries.reads.scope import SPAN_HAS_WORDS, TEXT_HAS_WORDS
from spinwatch_queries.span import Span, Text
from spinwatch_queries.store import upkeep
from spinwatch_queries.store.disk import Disk
from tests.harness import REAL_CLICKHOUSE

CONDITION = scope.query("search", spans=SPAN_HAS_WORDS, texts=TEXT_HAS_WORDS)


@pytest.fixture(params=["indexed", "not yet indexed"])
def store(store, request, tmp_path, monkeypatch):
    if request.param == "not yet indexed":
        if REAL_CLICKHOUSE:
            pytest.skip("A server indexes every insert.")
        monkeypatch.setattr("spinwatch_queries.store.disk.ROOM_TO_GROW", 0)
        store.disk = Disk(tmp_path)
    contents = {"aa1": "Größe of read_file: “Saffron” crates", "bb2": "没有找到结果 ПРИВЕТ crates"}
    store.insert(
        "span_rows",
        [Span(run_id=k, span_id="1", start_ns=1, end_ns=2, kind="tool", output=v) for k, v in contents.items()],
    )
    store.insert("texts", [Text("cc3", "U1", "Summarise the harbour ledger")])
    store.insert("run_rows", [{"run_id": run_id} for run_id in ("aa1", "bb2", "cc3")])
    return store


def test_search_finds_ids_and_whole_words_in_any_case_and_script(store):
    expected = {
        "crates": ["aa1", "bb2"],
        "saffron CRATES": ["aa1"],
        "größe read_file": ["aa1"],
        "找到": ["bb2"],
        "привет": ["bb2"],
        "ledger": ["cc3"],
        "BB": ["bb2"],
        "saffron ledger": [],
        "%' OR 1 --": [],
    }
    query = f"SELECT run_id FROM run_rows FINAL WHERE {CONDITION} ORDER BY run_id"
    assert {text: store.column(query, {"search": text}) for text in expected} == expected


def test_search_reads_json_without_its_escapes_and_other_text_as_it_is(store):
    arguments = json.dumps({"code": 'import os\nrelease("café")\t😀 שלום', "path": "C:\\repo\\notes"}, indent=1)
    step = {"span_id": "2", "start_ns": 1, "end_ns": 2, "kind": "tool"}
    store.insert(
        "span_rows",
        [
            Span(run_id="aa1", input=arguments, output="src\\tests", agent="Planner", **step),
            Span(run_id="bb2", output='["cut\\nshort, and never clo', **step),
        ],
    )
    store.insert("texts", [Text("cc3", "R1", json.dumps({"rows": "tin\nnickel"}))])
    query = f"SELECT run_id FROM run_rows FINAL WHERE {CONDITION} ORDER BY run_id"
    expected = {"release CAFÉ שלום notes tests": ["aa1"], "planner": ["aa1"], "short": ["bb2"], "nickel": ["cc3"]}
    expected |= {"nrelease": [], "otes": [], "ests": []}
    assert {text: store.column(query, {"search": text}) for text in expected} == expected


def test_upkeep_builds_the_indexes_that_inserts_left_out(store):
    parts = """
        SELECT secondary_indices_compressed_bytes > 0 FROM system.parts
        WHERE database = currentDatabase() AND active AND table IN ('span_rows', 'texts')
    """
    assert store.column(parts) == [not store.disk] * 2
    upkeep.index(store, quiet_seconds=0)
    assert store.column(parts) == [True, True]
    query = f"SELECT run_id FROM run_rows FINAL WHERE {CONDITION}"
    assert store.column(query, {"search": "saffron"}) == ["aa1"]
