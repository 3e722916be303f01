import pytest

from spinwatch_queries.reads import findings, guards
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.store.marks import marks_of, set_mark
from tests.queries.reads.made_up import DAY, analyse, call, guard, store_run


def health(store, **scope):
    return {entry.name: entry for entry in guards.health(store, ReadScope(**scope))}


def precision(store, **scope):
    return {key: (marks.right, marks.marked) for key, marks in guards.precision(store, ReadScope(**scope)).items()}


def test_health_adds_up_over_runs(store):
    edits = [
        guard("trim", "modify", before_hash="a", after_hash="b"),
        guard("pad", "modify", before_hash="b", after_hash="a"),
    ]
    store_run(store, "edits", edits, 6 * DAY)
    found = health(store)
    quote = found["quote"]
    assert (quote.runs, quote.checks, quote.rejections, quote.errors, quote.retries) == (2, 6, 4, 1, 4)
    assert quote.rejection_rate == 0.8  # the crash reached no verdict
    assert (quote.retry_usd, quote.retry_seconds) == (None, pytest.approx(1021))
    assert (found["pii"].checks, found["pii"].idle_runs, found["pii"].rejection_rate) == (0, 1, None)
    assert (found["pad"].undoes, found["trim"].undoes) == (["trim"], [])


def test_firings_are_paged_across_runs(store):
    everything = [("fixed", "0001"), ("local", "0001"), ("local", "0003"), ("local", "0005")]
    for limit, offset in [(9, 0), (2, 0), (2, 1), (2, 2), (1, 3), (2, 4)]:
        found = guards.firings(store, ReadScope(), "quote", limit, offset)
        assert [(firing.run_id, firing.span_id) for firing in found] == everything[offset : offset + limit]


def test_the_latest_marks_give_precision_and_outlive_a_rebuild(store):
    for span_id, mark in [("0001", "wrong"), ("0001", "right"), ("0003", "wrong"), ("0005", "right"), ("0005", "")]:
        set_mark(store, "local", span_id, "quote", mark)
    set_mark(store, "fixed", "0001", "quote", "right")
    store.command("TRUNCATE TABLE run_rows")
    analyse(store, "local", "fixed")
    assert marks_of(store, ["fixed"]) == {("fixed", "0001"): "right"}
    assert precision(store) == precision(store, agent="research") == {("quote", False): (2, 3)}

    store_run(store, "other", [guard("quote")], 6 * DAY, agent="support")
    assert precision(store, agent="support") == {}


def test_a_spiral_counts_once_for_its_ending_and_once_for_each_of_its_guards(store):
    rejected = [step for name in ("quote", "accepted", "quote", "accepted") for step in (call(), guard(name))]
    store_run(store, "two", [*rejected, call(), guard("quote", "pass"), guard("accepted", "pass")], 6 * DAY)
    endings, by_guard = findings.spirals(store, ReadScope())
    assert [(ending.key, ending.findings) for ending in endings] == [("accepted", 2)]
    assert {name: group.findings for name, group in by_guard.items()} == {"quote": 2, "accepted": 1}
