import pytest

from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.reads import runs, search
from spinwatch_queries.reads.runs import find_run
from spinwatch_queries.reads.scope import ReadScope, Selection
from spinwatch_queries.span import Said, Span, Text
from spinwatch_queries.store import deleting

DAY = 86_400 * 10**9


def span(run_id, number, kind="tool", **fields):
    return Span(run_id=run_id, span_id=f"s{number}", start_ns=number * DAY, end_ns=number * DAY, kind=kind, **fields)


def stored(store, *spans):
    store.insert("span_rows", spans)
    analyse_runs(store, {spans[0].run_id}, AnalysisSettings())
    return runs.lines(store, [spans[0].run_id])


def test_the_first_match_is_in_what_was_said_and_else_in_a_prompt_or_another_span(store):
    listed = stored(
        store,
        span("otters", 1, "agent", input="otter vole heron"),
        span("otters", 2, "other", name=Said.SYSTEM, input="otter"),
        span("otters", 3, output='{"seen": "an\\nOtter"}'),
        span("otters", 4, output="otter"),
    )
    store.insert("texts", [Text("otters", "U1", "otter vole")])
    found = [search.first_matches(store, listed, word)["otters"] for word in ("otter", "vole", "heron")]
    assert [(match.id, match.in_conversation) for match in found] == [("s3", True), ("U1", True), ("s1", False)]
    assert search.all_matches(store, find_run(store, "otters"), "vole otter") == {"s1", "U1"}


def test_text_that_was_replaced_or_deleted_is_never_quoted(store):
    listed = stored(store, span("kept", 1, output="pin 4711", received_us=1), span("kept", 2, output="weasel"))
    store.command("SYSTEM STOP MERGES span_rows")
    store.insert("span_rows", [span("kept", 1, output="pin [masked]", received_us=2)])
    assert search.first_matches(store, listed, "4711") == {}
    assert "pin [masked]" in search.first_matches(store, listed, "pin")["kept"].parts
    store.command("SYSTEM START MERGES span_rows")
    deleting.delete(store, ["kept"])
    assert search.first_matches(store, listed, "weasel") == {}


def test_a_common_word_lists_the_same_runs_without_counting_them_all(store, monkeypatch):
    for number in range(1, 9):
        stored(store, span(f"herd{number}", number, agent="herd", output="goat" if number > 2 else "goat yak"))

    def page(words, offset):
        found = search.page(store, ReadScope(agent="herd"), Selection(search=words), 2, offset)
        return [line.run_id for line in found.lines], found.matches, found.counted_all

    monkeypatch.setattr(search, "COMMON_ROWS", 0)
    monkeypatch.setattr(search, "MOST_LEADING", 3)
    assert page("goat", 0) == (["herd8", "herd7"], 3, False)
    assert page("goat", 4) == (["herd4", "herd3"], 7, False)
    assert page("yak", 0) == (["herd2", "herd1"], 2, True)


@pytest.mark.parametrize(
    ("words", "text", "marked"),
    [
        ("cat", "concat Cat cats cat_food", ["Cat", "cat"]),
        ("rm -rf", "rm -rf, then rf", ["rm -rf", "rf"]),
        ("CAFÉ", "café cafés", ["café"]),
        ("退款", "请退款给我", ["退款"]),
        ("(.*", "anything (.*", []),
    ],
)
def test_words_are_marked_as_the_index_splits_them(words, text, marked):
    assert search.any_word(words).findall(text) == marked
