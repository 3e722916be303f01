"""A query's result as lines, points or bars."""

from typing import Any

import altair as alt
import polars as pl
import streamlit as st

from spinwatch_dashboard.theme import COLOURS
from spinwatch_dashboard.ui import empty, legend, show, tag
from spinwatch_dashboard.url import numbered
from spinwatch_queries.user_sql.reader import Result, as_text
from spinwatch_queries.user_sql.views import Column

MAX_BARS, LABEL_CHARS = 40, 80
SERIES_COLOURS = ("new", "waste", "no_progress", "rejection_spiral", "written", "cache_reread")


def show_chart(result: Result) -> None:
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
    if x in labels and len(records) > MAX_BARS:
        records = records[:MAX_BARS]
        show(tag("p.muted.small", f"The first {MAX_BARS} rows."))
    # Vega reads dots and brackets in a field's name as a path, so the fields get names of our own.
    values = {
        "x": _bar_names(records, x, columns) if x in labels else [row[x] for row in records],
        "y": [float(row[y]) for row in records],
        "series": [as_text(row[series])[:LABEL_CHARS] if series else "" for row in records],
    }
    frame = _coloured(pl.DataFrame(values, strict=False), with_legend=bool(series))
    st.altair_chart(_chart(frame, columns[x], y, series), width="stretch")


def _bar_names(records: list[dict[str, Any]], along: str, columns: dict[str, Column]) -> list[str]:
    """Give each row a name of its own, from other columns or else a number. Rates must never add up in one bar."""
    names = [as_text(row[along])[:LABEL_CHARS] for row in records]
    for column in columns.values():
        if not column.is_number:
            extras = [as_text(row[column.name])[:LABEL_CHARS] for row in records]
            if len(set(zip(names, extras, strict=True))) > len(set(names)):
                names = [" · ".join(filter(None, pair)) for pair in zip(names, extras, strict=True)]
    return numbered(names)


def _coloured(frame: pl.DataFrame, with_legend: bool) -> pl.DataFrame:
    """The largest series get a colour each. The rest share grey, since a colour used twice would mislead."""
    sizes = frame.group_by("series").agg(pl.col("y").abs().sum()).sort("y", "series", descending=[True, False])
    named = dict(zip(SERIES_COLOURS, sizes["series"], strict=False))
    if with_legend:
        labels = {colour: name or "(empty)" for colour, name in named.items()}
        others = len(sizes) - len(named)
        show(legend(labels | ({"other": f"{others:,} more"} if others else {})))
    colours = {name: COLOURS[colour] for colour, name in named.items()}
    return frame.with_columns(colour=pl.col("series").replace_strict(colours, default=COLOURS["other"]))


def _chart(frame: pl.DataFrame, along: Column, y: str, series: str | None) -> Any:
    # The colon keeps a column named "image" or "title" from meaning something to Vega's tooltip.
    tooltip = [alt.Tooltip("x:N", title=f"{along.name}:"), alt.Tooltip("y:Q", title=f"{y}:", format=",.6~r")]
    tooltip += [alt.Tooltip("series:N", title=f"{series}:")] if series else []
    chart = alt.Chart(frame).encode(tooltip=tooltip, color=alt.Color("colour:N", scale=None), detail="series:N")
    if along.is_time:
        days = alt.Axis(tickCount="day", format="%-d %b", labelOverlap=True)
        axis = alt.Axis() if "Time" in along.base_type else days
        time = alt.X("x:T", title=along.name, scale=alt.Scale(type="utc", padding=16), axis=axis)
        is_line = not frame.select("x", "series").is_duplicated().any()  # a line has one value at each time
        marks = chart.mark_line(point=True) if is_line else chart.mark_circle(size=60)
        return marks.encode(x=time, y=alt.Y("y:Q", title=y))
    if along.is_number:
        return chart.mark_circle(size=60).encode(x=alt.X("x:Q", title=along.name), y=alt.Y("y:Q", title=y))
    names = alt.Y("x:N", title=None, sort=None, axis=alt.Axis(labelLimit=70 if along.name == "run_id" else 280))
    return chart.mark_bar().encode(y=names, x=alt.X("y:Q", title=y, stack=None)).properties(height=alt.Step(28))
