"""The parts of the pages that need no browser."""

import csv
import io
from datetime import UTC, datetime
from html.parser import HTMLParser
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spinwatch_dashboard import charts, clock, words
from spinwatch_dashboard.pages import compare
from spinwatch_dashboard.run_view import diff, steps, waterfall
from spinwatch_dashboard.text import unescaped
from spinwatch_dashboard.ui import tag
from spinwatch_queries import spreadsheet, units
from spinwatch_queries.reads.run import Argument, StepPreview
from spinwatch_queries.span import Span
from spinwatch_queries.what_if import words as said
from spinwatch_queries.what_if.changes import Changes, Result

quick = settings(derandomize=True, max_examples=150, deadline=None)


class Parsed(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(str(markup))
        self.close()

    def handle_starttag(self, name, attributes):
        self.tags.append((name, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def span(span_id, **fields):
    return Span(run_id="r", span_id=str(span_id), start_ns=0, end_ns=1, kind="tool", **fields)


@quick
@given(st.lists(st.sampled_from(["<img src=x>", "</p>", '"', "'", "&amp;", "{0}", "%s", " a", "<!--"])).map("".join))
def test_any_text_stays_text_in_content_and_attributes(text):
    parsed = Parsed(tag("p.note", [text, None, (part for part in [text])], title=text))
    assert (parsed.tags, parsed.text) == ([("p", {"class": "note", "title": text})], text * 2)


@quick
@given(st.text("ab \n.é"), st.text("ab \n.é"))
def test_a_diff_holds_both_texts_whole(old, new):
    found = list(diff.pieces(old, new))
    assert "".join(text for change, text in found if change != "ins") == old
    assert "".join(text for change, text in found if change != "del") == new


def test_a_diff_shows_a_small_change_in_a_long_prompt_and_a_change_of_white_space():
    rules = "Keep to the rules. " * 5000
    markup = diff.render(f"{rules}It is 10:41. {rules}", f"{rules}It is 10:42. {rules}")
    assert "<del>41</del><ins>42</ins>" in markup and "unchanged characters" in markup and len(markup) < 800
    assert "<ins>·↵\n</ins>" in diff.render("Be brief.", "Be brief. \n")


@quick
@given(st.lists(st.integers(0, 9), max_size=8))
def test_the_waterfall_lists_each_span_once_whatever_its_parent(parents):
    spans = [span(number, parent_id=str(parent)) for number, parent in enumerate(parents)]
    rows = waterfall.nest(spans)
    assert sorted(row.span_id for row, _ in rows) == [row.span_id for row in spans]
    for place, (row, depth) in enumerate(rows):
        assert not depth or (row.parent_id, depth - 1) in [(above.span_id, level) for above, level in rows[:place]]


def test_repeats_collapse_and_a_stall_stays_whole():
    calls = [span(number, subject=name) for number, name in enumerate("aaabbabac")]
    groups = steps.collapse(calls, dict.fromkeys("567", "a stall"))
    assert ["".join(step.subject for step in group) for group in groups] == ["aaa", "b", "b", "aba", "c"]


def preview(result, result_hash, hashes):
    return StepPreview("", True, [Argument(name, "", value) for name, value in hashes.items()], result, result_hash)


@pytest.mark.parametrize(
    ("outline", "expected"),
    [
        (lambda n: preview("r", 1, {"q": 1, "page": n}), "only page changed, same result"),
        (lambda n: preview("r", n, {"q": 1}), "same arguments, 3 different results"),
        (lambda n: preview("", 0, {"": n}), "different arguments"),
        (lambda n: StepPreview(), ""),
    ],
)
def test_a_repeat_is_described_only_as_far_as_it_was_recorded(outline, expected):
    calls = [span(number, subject="search") for number in range(3)]
    assert Parsed(steps.describe(calls, [outline(number) for number in range(3)])).text == expected


def test_a_saving_and_a_new_cost_that_do_not_add_up_say_why():
    amounts = {"cost_usd": 10.0, "would_cost_usd": 5.0, "saving_usd": 7.0}
    notes = said.caveats(Result(changes=Changes(model="gpt-5-mini"), runs=2, runs_changed=2, **amounts))
    assert "The calls that have no price now would cost a further ≈ $2.00." in notes


def test_doubt_is_marked():
    def shown(value, **doubts):
        return Parsed(words.amount(units.usd, value, **doubts)).text

    assert [shown(None), shown(0, partial=True), shown(0)] == ["unknown", "unknown", "$0.00"]
    assert [shown(2, partial=True), shown(2, estimated=True)] == ["≥$2.00", "≈$2.00"]
    pairs = [(10, 1), (1, 3), (0, 1), (0, 0), (None, 1)]
    assert [compare.change(*pair) for pair in pairs] == ["↓ 90%", "↑ 3.0 times", "↑ from none", "same", ""]


def test_days_are_cut_in_the_viewers_time_zone(monkeypatch):
    monkeypatch.setattr(clock, "zone", lambda: ZoneInfo("Asia/Kathmandu"))
    times = [int(datetime(2026, 3, 1, 18, minute, tzinfo=UTC).timestamp()) * 10**9 for minute in (0, 15, 30)]
    days = charts.by_period(pl.DataFrame({"time_ns": times, "cost": [None, 1.0, 2.0]}), charts.DAY)
    assert days.rows() == [(datetime(2026, 3, 1), None), (datetime(2026, 3, 2), 3.0)]


def test_csv_cells_cannot_be_formulas():
    cells = ["=1+1", " @SUM(A1)", "-2", "+x", "\t=1", 'a,"b"\n=c', "plain"]
    text = spreadsheet.to_csv(pl.DataFrame({"text": cells, "number": [-1] * len(cells)}))
    _, *rows = csv.reader(io.StringIO(text))
    assert rows == [[cell, "-1"] for cell in [*(f"'{cell}" for cell in cells[:5]), *cells[5:]]]


@pytest.mark.parametrize(
    ("logged", "shown"),
    [
        ("<command-name>/clear</command-name>\n  <command-message>clear</command-message>", "/clear"),
        ("<bash-stdout>On main</bash-stdout><bash-stderr>Dirty</bash-stderr>", "On main\nDirty"),
        ("<tool_use_error>No such file.</tool_use_error>", "No such file."),
        ("Why is <command-name>/x</command-name> logged?", None),
        ("<b>Bold</b>", None),
        ("<bash-input>cut short", None),
    ],
)
def test_only_a_commands_own_tags_are_taken_off(logged, shown):
    assert unescaped(logged) == (shown or logged)
