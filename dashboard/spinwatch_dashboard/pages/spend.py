"""Where tokens and dollars went, and what they bought."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from spinwatch_dashboard import bills, charts, ui, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.ui import Content, aside, legend, link, section, section_row, show, show_more, table, tag
from spinwatch_queries import bill, missing_prices, units
from spinwatch_queries.reads import pages, runs, spend
from spinwatch_queries.reads.bill import Bills
from spinwatch_queries.reads.scope import Selection

LISTED, LISTED_ROWS, MOST_GROUPS = 15, 31, 5000
BILL_BY = {"part": "Part", "tool": "Tool", "server": "MCP server"}
BREAKDOWN_BY = {name: name.capitalize() for name in ("agent", "model", "project", "user", "day", "month", "run")}
WORTH_BY = {name: name.capitalize() for name in ("version", "agent", "tag", "user", "outcome")}
TOKEN_KINDS = {"cached": "Read from cache", "written": "Written to cache", "new": "Uncached input", "output": "Output"}
NO_LINES = {
    "tool": "No prompt in these runs is known to hold a tool's definition or result.",
    "server": "No tool in these runs has a name of the form mcp__SERVER__TOOL.",
}

Row = Mapping[str, Any]


def draw() -> None:
    if not (view := open_view("Spend", "Where tokens and dollars went")):
        return
    (over_time, models, agents), billed = pages.of_spend(view.store, view.scope, priced=view.priced)
    if models.is_empty():
        ui.empty("No model calls", f"None in {units.count(view.runs, 'run')}.")
        return
    total = spend.add_up(models).row(0, named=True)
    share = words.percent((total["wasted_cost"] or 0) / total["cost"]) if total["cost"] else None
    ui.stats(
        ("Total spend", _cost(total, "cost"), units.count(total["calls"], "model call")),
        ("Wasted spend", _cost(total, "wasted_cost"), share and f"{share} of the known spend"),
        ("Tokens", _tokens(total), f"{units.tokens(total['wasted'])} wasted" if total["wasted"] else None),
    )
    _name_gaps(models, total)
    if billed.by_part:
        _bill(billed, lower_bound=total["lower_bound_costs"] > 0, unpriced=view.priced and total["unpriced_calls"] > 0)
    _over_time(over_time, view.priced)
    with section_row("Breakdown"):
        by = url.switch("Group by", "by", BREAKDOWN_BY, "agent")
    _breakdown(view, by, _named_rows(view, by, {"agent": agents, "model": models}.get(by, over_time)))
    if any(entry.tag_names or entry.users or entry.outcomes for entry in view.agents):
        _worth(view)


def _cost(row: Row, column: str) -> Content:
    estimated = row["estimated_costs"] > 0 or (column != "cost" and row["estimated_rows"] > 0)
    return words.usd(row[column], row["lower_bound_costs"] > 0, estimated)


def _tokens(row: Row) -> Content:
    uncounted = bool(row["calls_without_usage"] or row["partial_rows"])
    return words.tokens(units.total([row["prompt"], row["output"]]), uncounted)


def _name_gaps(models: pl.DataFrame, total: Row) -> None:
    sentences: list[Content] = []
    if unpriced := {row["model"]: row["unpriced_calls"] for row in models.to_dicts() if row["unpriced_calls"]}:
        names = (f"{model or 'an unnamed model'} ({units.count(calls, 'call')})" for model, calls in unpriced.items())
        sentences.append(f"No price is known for {', '.join(names)}. ")
    if total["calls_without_usage"]:
        sentences.append(f"{units.count(total['calls_without_usage'], 'call')} reported no usage.")
    if lines := missing_prices.lines_to_add(unpriced):
        sentences += [tag("p", ui.with_code(missing_prices.STEP)), tag("pre", lines)]
    if sentences:
        ui.warning(tag("b", "Some spend is unknown. "), sentences)


def _bill(billed: Bills, *, lower_bound: bool, unpriced: bool) -> None:
    whole = bill.added("output", [group.total for group in billed.by_part])

    def draw_list(header: str, parameter: str, entries: list[bills.Entry]) -> None:
        limit = url.number(parameter, LISTED)
        bills.draw_table(header, entries[:limit], whole, lower_bound)
        show_more(parameter, limit, len(entries))

    note = "tokens count once for each call that carried them" + "; calls with no price add no spend" * unpriced
    with section_row("The bill", note):
        by = url.switch("Split the bill by", "bill", BILL_BY, "part")
    if by == "part":
        draw_list("Part", "lines", [(bill.TITLES[group.total.part], [group.total]) for group in billed.by_part])
    elif groups := billed.by_tool if by == "tool" else billed.by_server:
        show(legend({bills.colour("tool_result"): "Results", bills.colour("tools"): "Definitions"}))
        draw_list(BILL_BY[by], "lines", [(group.name or "Unnamed tools", [*group.parts.values()]) for group in groups])
    else:
        show(aside(NO_LINES[by]))
    if billed.unused:
        unused = bill.added("tools", [line for _, line in billed.unused])
        amount = units.usd(unused.usd) if unused.usd else f"{units.tokens(unused.tokens)} tokens"
        drop = link("What if they were dropped?", "what-if", drop_unused_tools=True)
        section("Tools that were never called", [f"their definitions took about {amount}. ", drop])
        draw_list("Tool", "unused", [([line.name, aside(words.agent(agent))], [line]) for agent, line in billed.unused])


def _over_time(over_time: pl.DataFrame, priced: bool) -> None:
    period = charts.period_of(over_time)
    unit = charts.DOLLARS if priced else charts.TOKENS
    whole = pl.col("cost") if priced else pl.col("prompt") + pl.col("output").fill_null(0)
    wasted = pl.col("wasted_cost" if priced else "wasted").fill_null(0)
    periods = charts.by_period(over_time, period).with_columns(useful=whole - wasted, waste=wasted)
    section("Spend over time" if priced else "Tokens over time", f"per {period.name}")
    charts.over_time(periods, period, {"waste": "Wasted", "useful": "The rest"}, unit)


def _named_rows(view: View, by: str, frame: pl.DataFrame) -> list[tuple[Content, Row]]:
    """`frame` has the totals by agent, by model or by time. Those of the other groups are read here."""
    if by == "run":
        lines = runs.top(view.store, view.scope, Selection(sort="cost"), LISTED_ROWS + 1)
        rows = {row["run_id"]: row for row in spend.of_runs(view.store, [run.run_id for run in lines]).to_dicts()}
        return [(words.run_cell(run), rows[run.run_id]) for run in lines if run.run_id in rows]
    if by in ("day", "month"):
        period, pattern = (charts.DAY, "%a %-d %b %Y") if by == "day" else (charts.MONTH, "%B %Y")
        frame = charts.by_period(frame, period).reverse()
        return list(zip(frame["period"].dt.strftime(pattern), frame.to_dicts(), strict=True))
    if by in ("project", "user"):
        frame = spend.by_label(view.store, view.scope, "repository" if by == "project" else "user_id")
    names = (link(name, "runs", sort="cost", **{by: name}) if name else f"Unnamed {by}" for name in frame.to_series())
    return list(zip(names, frame.to_dicts(), strict=True))


def _breakdown(view: View, by: str, named: list[tuple[Content, Row]]) -> None:
    def cells(name: Content, row: Row) -> list[Content]:
        title = "\n".join(f"{label}: {units.tokens(row[kind])}" for kind, label in TOKEN_KINDS.items())
        split = ui.bar({kind: row[kind] for kind in TOKEN_KINDS}, most, title)
        wasted = _cost(row, "wasted_cost") if row["wasted"] or row["wasted_cost"] else None
        return [name, split, _tokens(row), _cost(row, "cost"), wasted]

    limit = LISTED_ROWS if by == "run" else url.number("rows", LISTED_ROWS)
    most = max(((row["prompt"] or 0) + (row["output"] or 0) for _, row in named[:limit]), default=0)
    show(legend(TOKEN_KINDS))
    headers = [BREAKDOWN_BY[by], "Tokens by kind", "Tokens", "Spend", "Wasted"]
    table(headers, (cells(*each) for each in named[:limit]), numeric=range(2, 5))
    if by != "run":
        show_more("rows", limit, len(named))
    elif len(named) > limit:
        show(link(f"All {view.runs:,} runs by cost", "runs", sort="cost"))


def _worth(view: View) -> None:
    with section_row("Was it worth it?"):
        by = url.switch("Group outcomes by", "worth", WORTH_BY, "version")
    limit = url.number("groups", LISTED, MOST_GROUPS)
    groups = spend.outcomes(view.store, view.scope, by, limit + 1)
    headers = [WORTH_BY[by], "Runs", "Spend", "Success rate", "Per successful run"]
    table(headers, (_worth_row(by, group) for group in groups[:limit]), numeric=range(1, 5))
    show_more("groups", limit, len(groups), MOST_GROUPS)
    if not any(group.judged for group in groups):
        show(aside(ui.with_code('To see success rates, record a check with `run.verify("tests pass", ok)`.')))


def _worth_row(by: str, group: spend.Outcomes) -> list[Content]:
    name = words.OUTCOMES.get(group.key, group.key) if by == "outcome" else group.key
    linked = name if by == "version" else link(name, "runs", sort="cost", **{by: group.key})
    successes = aside(f"{group.successes:,} of {group.judged:,}") if group.judged else None
    per_success = words.usd(group.cost_per_success, group.judged_cost_partial, group.judged_cost_estimated)
    return [
        linked if group.key else tag("span.muted", f"No {by}"),
        f"{group.runs:,}",
        words.usd(group.cost, group.cost_partial, group.cost_estimated),
        [words.amount(words.percent, group.success_rate), successes],
        tag("span.muted", "none succeeded") if group.judged and not group.successes else per_success,
    ]
