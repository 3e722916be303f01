"""Where tokens and dollars went."""

from collections.abc import Mapping
from typing import Any

import polars as pl
import streamlit as st

from spinwatch_dashboard import clock, outcomes, spend_bill, timeline, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.markup import Content, show, tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.widgets import aside, bar, empty, legend, link, notice, section, show_more, stats, table
from spinwatch_queries import missing_prices, units
from spinwatch_queries.reads import pages, runs, spend
from spinwatch_queries.reads.scope import Selection

LISTED = 31
GROUPS = {
    "agent": "Agent",
    "model": "Model",
    "project": "Project",
    "user": "User",
    "day": "Day",
    "month": "Month",
    "run": "Run",
}
TOKEN_KINDS = {"cached": "Read from cache", "written": "Written to cache", "new": "Uncached input", "output": "Output"}

Row = Mapping[str, Any]


def show_spend() -> None:
    if not (view := open_view("Spend", "Where tokens and dollars went")):
        return
    (over_time, models, agents), bills = pages.of_spend(view.store, view.scope, priced=view.priced)
    if models.is_empty():
        empty("No model calls", f"None in {units.count(view.runs, 'run')}.")
        return
    total = spend.add_up(models).row(0, named=True)
    _headline(total)
    _name_gaps(models, total)
    spend_bill.draw(
        bills, lower_bound=total["lower_bound_costs"] > 0, unpriced=view.priced and bool(total["unpriced_calls"])
    )
    _over_time(over_time, priced=view.priced)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        section("Breakdown")
        group = url.switch("Group by", "by", GROUPS, "agent")
    if group == "run":
        named = _dearest_runs(view)
    elif group == "day":
        days = timeline.by_period(over_time, timeline.DAY).reverse()
        named = [(f"{row['period']:%a} {row['period'].day} {row['period']:%b %Y}", row) for row in days.to_dicts()]
    elif group == "month":
        months = timeline.by_period(over_time, timeline.MONTH).reverse()
        named = [(f"{row['period']:%B %Y}", row) for row in months.to_dicts()]
    else:
        frame = {"agent": agents, "model": models}.get(group)
        if frame is None:
            frame = spend.by_label(view.store, view.scope, "repository" if group == "project" else "user_id")
        named = [(_runs_link(group, row[frame.columns[0]]), row) for row in frame.to_dicts()]
    limit = LISTED if group == "run" else url.number("rows", default=LISTED)
    _breakdown(GROUPS[group], named[:limit])
    if len(named) > limit and group == "run":
        show(link(f"All {view.runs:,} runs by cost", url.to("runs", sort="cost")))
    elif len(named) > limit:
        show_more("rows", limit, of=len(named))
    outcomes.draw(view)


def _cost(row: Row, column: str) -> Content:
    estimated = row["estimated_costs"] > 0 or (column != "cost" and row["estimated_rows"] > 0)
    return words.amount(units.usd, row[column], partial=row["lower_bound_costs"] > 0, estimated=estimated)


def _uncounted(row: Row) -> bool:
    return bool(row["calls_without_usage"] or row["partial_rows"])


def _tokens(row: Row) -> int | None:
    return None if row["prompt"] is None and row["output"] is None else (row["prompt"] or 0) + (row["output"] or 0)


def _headline(total: Row) -> None:
    share = (
        f"{words.percent((total['wasted_cost'] or 0) / total['cost'])} of the known spend" if total["cost"] else None
    )
    tokens = words.amount(units.tokens, _tokens(total), partial=_uncounted(total))
    stats(
        ("Total spend", _cost(total, "cost"), units.count(total["calls"], "model call")),
        ("Wasted spend", _cost(total, "wasted_cost"), share),
        ("Tokens", tokens, f"{units.tokens(total['wasted'])} wasted" if total["wasted"] else None),
    )


def _name_gaps(models: pl.DataFrame, total: Row) -> None:
    sentences: list[Content] = []
    if unpriced := models.filter(pl.col("unpriced_calls") > 0).to_dicts():
        names = ", ".join(
            f"{row['model'] or 'an unnamed model'} ({units.count(row['unpriced_calls'], 'call')})" for row in unpriced
        )
        sentences.append(f"No price is known for {names}. ")
    if total["calls_without_usage"]:
        sentences.append(f"{units.count(total['calls_without_usage'], 'call')} reported no usage.")
    if lines := missing_prices.lines_to_add(row["model"] for row in unpriced):
        sentences += [tag("p", words.with_code(missing_prices.STEP)), tag("pre", lines)]
    if sentences:
        notice(tag("b", "Some spend is unknown. "), sentences, tone="warn")


def _runs_link(group: str, name: str) -> Content:
    return link(name, url.to("runs", sort="cost", **{group: name})) if name else f"Unnamed {group}"


def _dearest_runs(view: View) -> list[tuple[Content, Row]]:
    lines = runs.page(view.store, view.scope, Selection(sort="cost"), LISTED + 1).lines
    rows = {row["run_id"]: row for row in spend.of_runs(view.store, [line.run_id for line in lines]).to_dicts()}
    return [
        ([words.run_link(words.run_name(run), run.run_id), aside(words.run_origin(run), clock.when(run.start_ns))], row)
        for run in lines
        if (row := rows.get(run.run_id))
    ]


def _breakdown(header: str, listed: list[tuple[Content, Row]]) -> None:
    most = max((_tokens(row) or 0 for _, row in listed), default=0)
    rows = (
        [
            name,
            bar(
                {kind: row[kind] for kind in TOKEN_KINDS},
                most,
                "\n".join(f"{label}: {units.tokens(row[kind])}" for kind, label in TOKEN_KINDS.items()),
            ),
            words.amount(units.tokens, _tokens(row), partial=_uncounted(row)),
            _cost(row, "cost"),
            _cost(row, "wasted_cost") if row["wasted"] or row["wasted_cost"] else None,
        ]
        for name, row in listed
    )
    show(legend(TOKEN_KINDS))
    table([header, "Tokens by kind", "Tokens", "Spend", "Wasted"], rows, numeric=range(2, 5))


def _over_time(over_time: pl.DataFrame, *, priced: bool) -> None:
    period = timeline.period_of(over_time)
    whole = pl.col("cost") if priced else pl.col("prompt") + pl.col("output").fill_null(0)
    wasted = pl.col("wasted_cost" if priced else "wasted").fill_null(0)
    periods = timeline.by_period(over_time, period).with_columns(useful=whole - wasted, waste=wasted)
    section("Spend over time" if priced else "Tokens over time", f"per {period.name}")
    timeline.stacked_bars(
        periods, period, {"waste": "Wasted", "useful": "The rest"}, timeline.DOLLARS if priced else timeline.TOKENS
    )


PAGE = Page("Spend", "spend", "payments", 23, show_spend)
