"""How much of the prompts the cache served, and why it missed."""

from typing import Any

import polars as pl

from spinwatch_dashboard import charts, finding_lists, url, words
from spinwatch_dashboard.filters import open_view
from spinwatch_dashboard.ui import Content, aside, bar, legend, section, show_more, stats, table
from spinwatch_queries.reads import findings, spend

KIND = "cache_reread"
LISTED = 8
PARTS = {"cached": "Cached", "new": "Not cached"}


def draw() -> None:
    if not (view := open_view("Cache", "Prompt tokens that the model had to read again, and why")):
        return
    over_time, agents = spend.cache_use(view.store, view.scope)
    causes = findings.by_cause(view.store, view.scope, KIND)
    blind = findings.blind_agents(view.store, view.scope, [KIND])
    total = spend.add_up(over_time).row(0, named=True)
    stats(("Hit rate", _hit_rate(total), None), *finding_lists.waste_stats(causes, blind))
    finding_lists.not_checked(view, blind)
    if causes:
        section("Misses by cause", "each opens its worst run")
        finding_lists.draw_causes(KIND, "Cause", "re-read", causes, findings.worst_runs(view.store, view.scope, KIND))
    else:
        finding_lists.nothing_found(view, blind, "No cache re-reads")
    if total["reported"]:
        limit = url.number("agents", LISTED)
        listed = agents.sort("prompt", "agent", descending=[True, False], nulls_last=True).head(limit)
        section("Hit rate by agent", "those that read most come first" if len(agents) > limit else None)
        table(["Agent", legend(PARTS), "Hit rate", "Prompt tokens"], map(_row, listed.to_dicts()), numeric=[2, 3])
        show_more("agents", limit, len(agents))
        period = charts.period_of(over_time)
        section("Prompt tokens", f"per {period.name}, from calls that report their cache use")
        periods = charts.by_period(over_time, period).with_columns(new=pl.col("reported") - pl.col("cached"))
        charts.over_time(periods, period, PARTS, charts.TOKENS)


def _hit_rate(use: dict[str, Any]) -> Content:
    return words.amount(words.percent, (use["cached"] or 0) / use["reported"] if use["reported"] else None)


def _row(use: dict[str, Any]) -> list[Content]:
    cached = use["cached"] or 0
    whole = use["reported"]
    split = bar({"cached": cached, "new": whole - cached}, whole) if whole else aside("Its calls report no cache use")
    return [words.agent(use["agent"]), split, _hit_rate(use), words.tokens(use["prompt"])]
