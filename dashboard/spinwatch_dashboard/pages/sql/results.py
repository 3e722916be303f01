"""A query's result as a table, a chart and a download."""

import math

import altair as alt
import polars as pl
import streamlit as st

from spinwatch_dashboard import spreadsheet, url
from spinwatch_dashboard.markup import Content, show, tag
from spinwatch_dashboard.widgets import empty, link, notice, section, table
from spinwatch_queries import units
from spinwatch_queries.user_sql.reader import MAX_ROWS, Result, as_text
from spinwatch_queries.user_sql.views import Column

PAGE_ROWS = 50
CELL_CHARS = 300
MAX_BARS = 40


@st.fragment  # so that paging and charting do not run the query again
def show_result(query: str, result: Result) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        section(units.count(len(result.rows), "row"), link("Alert on this query", url.to("alerts", query=query)))
        st.download_button(
            "CSV", lambda: _csv(result), "spinwatch.csv", "text/csv", icon=":material/download:", on_click="ignore"
        )
    if result.truncated:
        notice(f"The result was cut at {MAX_ROWS:,} rows. Filter or group it to see the rest.", tone="warn")
    if not result.rows:
        empty("No rows", "The query ran, and nothing matched.")
        return
    table_tab, chart_tab = st.tabs(["Table", "Chart"])
    with table_tab:
        _show_table(query, result)
    with chart_tab:
        _show_chart(result)


def _show_table(query: str, result: Result) -> None:
    place = st.container()
    pages = math.ceil(len(result.rows) / PAGE_ROWS)
    page = st.pagination(pages, key=f"rows:{query}") if pages > 1 else 1
    with place:
        table(
            [column.name for column in result.columns],
            (list(map(_cell, result.columns, row)) for row in result.rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS]),
            numeric=[index for index, column in enumerate(result.columns) if column.is_number],
        )


def _cell(column: Column, value: object) -> Content:
    text = as_text(value)
    if value is None:
        return tag("span.muted", text)
    if column.name == "run_id" and text:
        return link(text[:8], url.to("run", id=text))
    if len(text) <= 40:
        return tag("span", text, style="white-space: nowrap")
    return tag("div", text if len(text) <= CELL_CHARS else f"{text[:CELL_CHARS]}…", style="min-width: 18rem")


def _csv(result: Result) -> str:
    values = {
        column.name: [
            row[index] if row[index] is None or column.is_number else as_text(row[index]) for row in result.rows
        ]
        for index, column in enumerate(result.columns)
    }
    return spreadsheet.to_csv(pl.DataFrame(values, strict=False))


def _show_chart(result: Result) -> None:
    columns = {column.name: column for column in result.columns}
    numbers = [name for name, column in columns.items() if column.is_number]
    if not numbers or len(columns) < 2:
        empty("Nothing to chart", "A chart needs a column of numbers, and another to plot it against.")
        return
    labels = [name for name, column in columns.items() if not (column.is_number or column.is_time)]
    with st.container(horizontal=True):
        x = st.selectbox("Along", list(columns), width=200)
        y = st.selectbox("Value", sorted(numbers, key=lambda name: name == x), width=200)
        others = [name for name in labels if name != x]
        one_line_each = 0 if others and columns[x].is_time else None
        series = st.selectbox("Colour by", others, index=one_line_each, placeholder="Nothing", width=200)
    records = [row for row in result.records() if row[x] is not None and row[y] is not None]
    if not records:
        empty("Nothing to chart", f"Every value of {y} is unknown.")
        return
    # Vega reads dots and brackets in a field's name as a path, so the fields get names of our own.
    frame = pl.DataFrame(
        {
            "x": [row[x] if columns[x].is_number else as_text(row[x])[:80] for row in records],
            "y": [float(row[y]) for row in records],
            "series": [as_text(row[series])[:80] if series else "" for row in records],
        },
        strict=False,
    )
    if x in labels and frame["x"].n_unique() > MAX_BARS:
        frame = frame.filter(pl.col("x").is_in(frame["x"].unique(maintain_order=True).head(MAX_BARS).to_list()))
        show(tag("p.muted.small", f"The first {MAX_BARS} values of {x}."))
    st.altair_chart(_chart(frame, columns[x], y, series), width="stretch")


def _chart(frame: pl.DataFrame, along: Column, y: str, series: str | None) -> alt.Chart:
    # The colon keeps a column named "image" or "title" from meaning something to Vega's tooltip.
    tooltip = [alt.Tooltip("x:N", title=f"{along.name}:"), alt.Tooltip("y:Q", title=f"{y}:", format=",.6~r")]
    chart = alt.Chart(frame).encode(tooltip=tooltip)
    if series:
        chart = chart.encode(color=alt.Color("series:N", title=series, legend=alt.Legend(orient="top")))
    if along.is_time:
        days = alt.Axis(tickCount="day", format="%-d %b", labelOverlap=True)
        axis = alt.Axis() if "Time" in along.base_type else days
        time = alt.X("x:T", title=along.name, scale=alt.Scale(type="utc", padding=16), axis=axis)
        return chart.mark_line(point=True).encode(x=time, y=alt.Y("y:Q", title=y))  # type: ignore[no-any-return]
    if along.is_number:
        return chart.mark_circle(size=60).encode(x=alt.X("x:Q", title=along.name), y=alt.Y("y:Q", title=y))  # type: ignore[no-any-return]
    names = alt.Y("x:N", title=None, sort=None, axis=alt.Axis(labelLimit=70 if along.name == "run_id" else 280))
    return chart.mark_bar().encode(y=names, x=alt.X("y:Q", title=y)).properties(height=alt.Step(28))  # type: ignore[no-any-return]
