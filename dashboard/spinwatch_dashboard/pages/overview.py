"""What was spent, where it went and what to change first; then the waste and its causes."""

import polars as pl
import streamlit as st

from spinwatch_dashboard import blind_spots, clock, finding_lists, money, proofs, savings, timeline, url, words
from spinwatch_dashboard.filters import open_view
from spinwatch_dashboard.markup import show, tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.widgets import aside, heading, link, section, stats, table
from spinwatch_queries import units
from spinwatch_queries.reads import pages, runs, waste
from spinwatch_queries.reads.scope import ANY_FINDING

MEASURES = {"runs": "Runs", "time": "Time", "spend": "Spend", "tokens": "Tokens"}


def overview() -> None:
    if not (view := open_view("Overview", live=True)):
        return
    period = timeline.period_for(min(one.first_ns for one in view.agents), max(one.last_ns for one in view.agents))
    most_fixes = url.number("fixes", finding_lists.MOST_FIXES, finding_lists.LISTED)
    slice_seconds = min(period.seconds, timeline.QUARTER_HOUR)
    read = pages.overview(view.store, view.scope, slice_seconds, most_fixes + 1, priced=view.priced)
    trend = read.trend
    total, flagged = int(trend["runs"].sum()), int(trend["flagged_runs"].sum())
    with view.title:
        if flagged:
            heading(f"{flagged:,} of {units.count(total, 'run')} {'needs' if flagged == 1 else 'need'} attention")
        elif trend["wasteful_runs"].sum():
            heading(f"Nothing needs attention in {units.count(total, 'run')}")
        else:
            heading(f"No waste found in {units.count(total, 'run')}")
    cost = waste.known_sum(trend["cost"])
    spent = words.amount(units.usd, cost, partial=trend["cost_partial"].any(), estimated=trend["cost_estimated"].any())
    stats(("Total spend", spent, None), *words.waste_stats(waste.total(trend.filter(pl.col("wasteful_runs") > 0))))
    money.draw(read.parts, read.dearest, partial=trend["cost_partial"].any())
    best_changes = st.container()
    if flagged:
        _worst_runs(read.worst, flagged)
        section("Fixes", "a fix can save less than was wasted, and two findings can share the same waste")
        finding_lists.fixes(view, read.fixes, most_fixes)
    else:
        show(link("Browse the runs", url.to("runs")))
    blind_spots.draw(view, read.blind)
    if total:
        _trend(timeline.by_period(trend, period), period)
    with best_changes:  # last, since a replay takes longer than the rest of the page
        proofs.draw(view)
        savings.top_three(view)


def _worst_runs(worst: list[runs.RunLine], flagged: int) -> None:
    section("Worst runs", "doubtful answers first, then by waste, with a minute counted as $0.10")
    rows = (
        [
            [
                words.run_link(tag("b", words.run_name(run)), run.run_id),
                tag("span.badges", map(words.kind_badge, run.kinds)),
                tag("div", run.verdict),
                aside(
                    words.run_origin(run),
                    clock.when(run.start_ns),
                    units.count(run.llm_calls, "turn"),
                    ", ".join(run.models[:2]),
                ),
            ],
            *words.waste_cells(run),
        ]
        for run in worst
    )
    table(["Run", *finding_lists.WASTE_HEADERS], rows, numeric=range(1, 4))
    if flagged > len(worst):
        address = url.to("runs", finding=ANY_FINDING, sort="waste")
        show(link(f"All {flagged:,} runs that need attention", address))


def _trend(periods: pl.DataFrame, period: timeline.Period) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        section("Trend", f"per {period.name}")
        measure = url.switch("Measure", "trend", MEASURES, "runs")
    if measure == "runs":
        counts = periods.with_columns(waste="flagged_runs", useful=pl.col("runs") - pl.col("flagged_runs"))
        timeline.stacked_bars(counts, period, {"waste": "Need attention", "useful": "Nothing found"}, timeline.RUNS)
        return
    column, label, unit = {
        "time": (pl.col("seconds") / 60, "Wasted minutes", timeline.MINUTES),
        "spend": (pl.col("usd"), "Wasted spend", timeline.DOLLARS),
        "tokens": (pl.col("tokens"), "Wasted tokens", timeline.TOKENS),
    }[measure]
    timeline.stacked_bars(periods.with_columns(waste=column), period, {"waste": label}, unit)


PAGE = Page("Overview", "", "space_dashboard", 10, overview)
