import itertools
import threading
from functools import partial

import polars as pl
import pytest

from spinwatch_queries.comparison import Comparison
from spinwatch_queries.reads import compare, findings, pages, runs, spend, waste
from spinwatch_queries.reads.scope import ReadScope, Selection, agents
from tests.queries.reads.made_up import DAY, call, guard, store_run


def listed(store, scope=ReadScope(), limit=10, offset=0, **selection):  # noqa: B008
    return [line.run_id for line in runs.page(store, scope, Selection(**selection), limit, offset).lines]


def test_seventeen_unpriced_minutes_outrank_a_dear_healthy_run(store):
    assert listed(store, sort="waste")[:2] == ["local", "stuck"]
    assert listed(store, sort="cost")[:2] == ["dear", "stuck"]
    assert listed(store, sort="cost", ascending=True)[:2] == ["stuck", "dear"]  # unknown is not the cheapest


def test_runs_are_filtered_paged_and_exported(store):
    assert listed(store, ReadScope(3 * DAY, "research")) == ["fixed"]
    assert listed(store, model="local", version="v1") == listed(store, finding="rejection_spiral") == ["local"]
    assert listed(store, session="s1") == ["dear"]
    assert listed(store, finding="any") == ["stuck", "local"]
    assert listed(store, finding="none") == ["silent", "fixed", "dear"]
    assert listed(store, guard="pii") == listed(store, search="SAME") == ["stuck"]
    assert listed(store, model="' OR 1 --") == []
    assert listed(store, limit=2, offset=2) == ["stuck", "dear"]
    assert runs.page(store, ReadScope(), Selection(), 2).matches == 5
    exported = runs.export(store, ReadScope(agent="billing"), Selection())
    assert exported.select("run_id", "cost_usd").rows() == [("silent", None), ("dear", 40.0)]


def test_older_runs_are_counted_apart(store):
    counts = {
        entry.agent: (entry.runs, entry.older_runs, entry.versions) for entry in agents(store, ReadScope(3 * DAY))
    }
    assert counts == {"research": (1, 1, 1), "billing": (1, 1, 0), "support": (1, 0, 0)}


def test_waste_with_no_price_is_unknown_alone_and_a_lower_bound_in_a_sum(store):
    def total(scope):
        return waste.total(waste.trend(store, scope, 900).filter(pl.col("flagged_runs") > 0))

    alone, together = total(ReadScope(agent="research")), total(ReadScope())
    assert (alone.usd, alone.seconds) == (None, pytest.approx(17 * 60, abs=1))
    assert (together.usd, together.usd_partial) == (pytest.approx(0.04), True)


def test_findings_group_by_fix_across_runs_and_a_withdrawn_one_is_gone(store):
    spiral = [step for _ in range(3) for step in (call(), guard("quote"))]
    store_run(store, "again", [*spiral, call(), guard("quote", "pass")], 6 * DAY, agent="research")
    (group, example), (stall, _) = findings.by_fix(store, ReadScope(), 5)
    assert (group.runs, group.usd_partial, example.run_id, example.kind) == (2, True, "local", "rejection_spiral")
    assert listed(store, fingerprint=stall.key) == ["stuck"]
    assert [run.run_id for run in findings.worst_runs(store, ReadScope(), "rejection_spiral", 5)] == ["local", "again"]

    store_run(store, "again", [step for _ in range(3) for step in (call(), guard("quote", "pass"))], 6 * DAY)
    assert [(cause.key, cause.runs) for cause in findings.by_cause(store, ReadScope(), "rejection_spiral")] == [
        ("accepted", 1)
    ]


def test_spend_adds_up_the_same_every_way_and_names_what_is_unknown(store):
    by_time, by_model, by_agent = frames = spend.totals(store, ReadScope())
    assert [spend.add_up(frame)["cost"][0] for frame in frames] == [pytest.approx(40.05)] * 3
    assert by_model.select("model", "unpriced_calls", "calls_without_usage").rows() == [("gpt", 0, 1), ("local", 6, 0)]
    assert by_agent.select("agent", "cached", "new", "output").row(0) == ("billing", 600, 400, 100)
    assert spend.add_up(by_time.filter(pl.col("time_ns") < 2 * DAY))["cost"][0] is None
    assert spend.of_runs(store, ["stuck"])["wasted_cost"][0] == pytest.approx(0.04)


def test_the_hit_rate_counts_only_calls_that_report_their_cache(store):
    over_time, _ = spend.cache_use(store, ReadScope())
    assert spend.add_up(over_time).select("cached", "reported", "prompt").row(0) == (600, 1000, 12_000)


def test_versions_and_runs_are_compared(store):
    scope = ReadScope(agent="research")
    assert compare.versions(store, scope) == {"v1": 1, "v2": 1}
    sides = compare.of_versions(store, scope, ["v1", "v2"])
    assert [(side.mean("llm_calls"), side.wasted("wasted_usd").value) for side in sides] == [(4, None), (2, 0)]
    [spiral] = Comparison(*sides).findings
    assert (spiral.kind, spiral.names, spiral.change) == ("rejection_spiral", ("quote",), "unchecked")  # it crashes
    assert [run.run_id for run in spiral.before.affected] == ["local"]
    assert [side.hit_rate.value for side in compare.of_runs(store, ["stuck", "dear"])] == [None, 0.6]


@pytest.mark.parametrize(
    "read",
    [
        partial(pages.overview, slice_seconds=900, most_fixes=5, priced=True),
        pages.of_guards,
        partial(pages.of_spend, priced=True),
    ],
)
def test_a_heavy_page_asks_side_by_side_and_gets_an_answer_to_each(store, monkeypatch, read):
    """The first query is held until a second is asked."""
    both, asked, client = threading.Barrier(2, timeout=60), itertools.count(), store.client

    def held():
        if next(asked) < 2:
            both.wait()
        return client()

    monkeypatch.setattr(store, "client", held)
    assert len(read(store, ReadScope())[0])
