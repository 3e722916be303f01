"""What was spent, where it went and what to change first; then the waste and its causes."""

import polars as pl
import streamlit as st

from spinwatch_dashboard import bills, charts, clock, finding_lists, savings, ui, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.ui import Content, aside, link, section, show, table, tag
from spinwatch_queries import units
from spinwatch_queries.reads import pages, waste
from spinwatch_queries.reads.findings import Group, InRun
from spinwatch_queries.reads.runs import RunLine
from spinwatch_queries.reads.scope import ANY_FINDING

LISTED_FIXES, MOST_FIXES = 5, 500
MEASURES = {"runs": "Runs", "time": "Time", "spend": "Spend", "tokens": "Tokens"}
TRENDS = {
    "runs": (pl.col("flagged_runs"), {"waste": "Need attention", "useful": "Nothing found"}, charts.RUNS),
    "time": (pl.col("seconds") / 60, {"waste": "Wasted minutes"}, charts.MINUTES),
    "spend": (pl.col("usd"), {"waste": "Wasted spend"}, charts.DOLLARS),
    "tokens": (pl.col("tokens"), {"waste": "Wasted tokens"}, charts.TOKENS),
}


def draw() -> None:
    if not (view := open_view("Overview", live=True)):
        return
    period = charts.period_for(min(one.first_ns for one in view.agents), max(one.last_ns for one in view.agents))
    fixes = url.number("fixes", LISTED_FIXES, MOST_FIXES)
    slice_seconds = min(period.seconds, charts.QUARTER_HOUR)
    read = pages.overview(view.store, view.scope, slice_seconds, fixes + 1, priced=view.priced)
    trend = read.trend
    wasteful = read.trend.filter(pl.col("wasteful_runs") > 0)
    runs = units.count(int(trend["runs"].sum()), "run")
    flagged = int(trend["flagged_runs"].sum())
    with view.title:
        if flagged:
            ui.heading(f"{flagged:,} of {runs} {'needs' if flagged == 1 else 'need'} attention")
        else:
            ui.heading(f"Nothing needs attention in {runs}" if len(wasteful) else f"No waste found in {runs}")
    spent = words.usd(waste.known_sum(trend["cost"]), trend["cost_partial"].any(), trend["cost_estimated"].any())
    ui.stats(("Total spend", spent, None), *words.waste_stats(waste.total(wasteful)))
    _where_it_went(read)
    best_changes = st.container()
    if flagged:
        section("Worst runs", "doubtful answers first, then by waste, with a minute counted as $0.10")
        table(["Run", *words.WASTE_HEADERS], map(_worst_row, read.worst), numeric=range(1, 4))
        if flagged > len(read.worst):
            show(link(f"All {flagged:,} runs that need attention", "runs", finding=ANY_FINDING, sort="waste"))
        section("Fixes", "a fix can save less than was wasted, and two findings can share the same waste")
        table(["Fix", *words.WASTE_HEADERS], (_fix_row(view, *fix) for fix in read.fixes[:fixes]), numeric=range(1, 4))
        ui.show_more("fixes", fixes, len(read.fixes), MOST_FIXES)
    else:
        show(link("Browse the runs", "runs"))
    finding_lists.not_checked(view, read.blind)
    if len(trend):
        _trend(charts.by_period(trend, period), period)
    with best_changes:  # last, since a replay takes longer than the rest of the page
        savings.draw_made(view)
        savings.top_three(view)


def _where_it_went(read: pages.Overview) -> None:
    left, right = st.columns(2, gap="large")
    if read.parts:
        with left:
            section("Where it went", link("The whole bill", "spend"))
            bills.draw_ranking(read.parts, read.trend["cost_partial"].any())
    if dearest := [_dear_run(run) for run in read.dearest if run.cost_usd]:
        with right:
            section("Dearest runs", link("All by cost", "runs", sort="cost"))
            show(tag("div.ranking", dearest))


def _dear_run(run: RunLine) -> Content:
    name = tag("span.line", words.run_title(run), title=words.run_name(run))
    details = words.run_details(run, units.count(run.llm_calls, "turn"))
    return tag("div", tag("div.spread", name, words.cost(run)), details)


def _worst_row(run: RunLine) -> list[Content]:
    badges = tag("span.badges", map(words.kind_badge, run.kinds))
    details = words.run_details(run, units.count(run.llm_calls, "turn"), ", ".join(run.models[:2]))
    return [[words.run_title(run), badges, tag("div", run.verdict), details], *words.waste_cells(run)]


def _fix_row(view: View, group: Group, example: InRun) -> list[Content]:
    has_versions = any(entry.agent == example.agent and entry.versions > 1 for entry in view.agents)
    details = aside(
        link(units.count(group.runs, "run"), "runs", fix=group.key, sort="waste"),
        f"last seen {clock.when(group.last_ns).replace('Today', 'today')}",
        words.run_link("Evidence", example.run_id, turn=example.first_turn or None),
        link("Compare versions", "compare", agent=example.agent) if has_versions else None,
        words.alert_link(example.kind, example),
    )
    title = words.kind_badge(example.kind), tag("b", words.agent(example.agent))
    return [[title, tag("div", ui.with_code(example.fix)), details], *words.waste_cells(group)]


def _trend(periods: pl.DataFrame, period: charts.Period) -> None:
    with ui.section_row("Trend", f"per {period.name}"):
        wasted, series, unit = TRENDS[url.switch("Measure", "trend", MEASURES, "runs")]
    periods = periods.with_columns(waste=wasted, useful=pl.col("runs") - pl.col("flagged_runs"))
    charts.over_time(periods, period, series, unit)
