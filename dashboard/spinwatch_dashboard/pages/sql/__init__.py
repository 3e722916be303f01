"""Write a query over the views, and see it as a table and a chart."""

import math

import polars as pl
import streamlit as st

from spinwatch_dashboard import context, query_editor, ui, url
from spinwatch_dashboard.pages.sql.chart import show_chart
from spinwatch_dashboard.ui import Content, aside, link, show, tag
from spinwatch_queries import units
from spinwatch_queries.user_sql import reader, views
from spinwatch_queries.user_sql.reader import Result, as_text
from spinwatch_queries.user_sql.views import Column

EDITOR_HEIGHT = 210
PAGE_ROWS = 50
CELL_CHARS = 300


def draw() -> None:
    store = context.current.store
    titles = {query: title for title, query in views.examples().items()}
    limits = f"up to {reader.MAX_SECONDS} seconds and {reader.MAX_ROWS:,} rows"
    ui.heading("SQL", f"Read-only ClickHouse SQL, {limits}. Times are in UTC.")
    query = url.get("q") or next(iter(titles))
    editor, reference = st.columns([2, 1], gap="medium")
    with editor:
        bound = url.bind("q", query if query in titles else None)
        url.dropdown("Examples", titles, index=None, placeholder="Start from an example", **bound)
        with st.form("sql", border=False):
            key = f"sql:{query}"  # the box follows the address
            query_editor.edit(query, EDITOR_HEIGHT, key=key)
            st.form_submit_button(
                "Run",
                type="primary",
                icon=":material/play_arrow:",
                on_click=lambda: url.update(q=st.session_state[key]),
            )
    with reference:
        listed = (_view(name, columns) for name, columns in views.schema(store).items())
        show(tag("div.card", aside("Views"), listed, style=f"max-height: {EDITOR_HEIGHT + 105}px; overflow: auto"))
    with query_editor.showing_mistakes(query):
        _show_result(query, reader.run(store, query))


def _view(name: str, columns: list[Column]) -> Content:
    about = tag("p.muted.small", views.VIEWS[name], style="margin: 0 0 0.35rem")
    lines = (tag("div.spread.small", one.name, tag("span.muted", _kind(one), title=one.type)) for one in columns)
    return tag("details", tag("summary", tag("b", name)), about, lines)


def _kind(column: Column) -> str:
    if column.is_number or column.is_time:
        return "number" if column.is_number else "time"
    return {"String": "text", "Bool": "bool"}.get(column.base_type, column.base_type.lower())


@st.fragment  # so that paging and charting do not run the query again
def _show_result(query: str, result: Result) -> None:
    with ui.section_row(units.count(len(result.rows), "row"), link("Alert on this query", "alerts", query=query)):
        ui.offer_csv("CSV", "spinwatch.csv", lambda: _for_a_file(result))
    if result.truncated:
        ui.warning(f"The result was cut at {reader.MAX_ROWS:,} rows. Filter or group it to see the rest.")
    if not result.rows:
        ui.empty("No rows", "The query ran, and nothing matched.")
        return
    table_tab, chart_tab = st.tabs(["Table", "Chart"])
    with table_tab:
        _show_table(query, result)
    with chart_tab:
        show_chart(result)


def _show_table(query: str, result: Result) -> None:
    place, rows = st.container(), result.with_totals()
    pages = math.ceil(len(rows) / PAGE_ROWS)
    page = st.pagination(pages, key=f"rows:{query}") if pages > 1 else 1
    cells = (list(map(_cell, result.columns, row)) for row in rows[(page - 1) * PAGE_ROWS : page * PAGE_ROWS])
    numeric = [index for index, column in enumerate(result.columns) if column.is_number]
    with place:
        ui.table([column.name for column in result.columns], cells, numeric, grid=True)


def _cell(column: Column, value: object) -> Content:
    text = as_text(value)
    if value is None:
        return tag("span.muted", text)
    if column.name == "run_id" and text not in ("", "Total"):
        return link(text[:8], "run", id=text)
    if len(text) <= 40:
        return tag("span.unbroken", text)
    return tag("div", text if len(text) <= CELL_CHARS else f"{text[:CELL_CHARS]}…", style="min-width: 26rem")


def _for_a_file(result: Result) -> pl.DataFrame:
    rows = result.with_totals()
    values = {}
    for index, column in enumerate(result.columns):
        cells = (row[index] for row in rows)
        values[column.name] = [cell if cell is None or column.is_number else as_text(cell) for cell in cells]
    return pl.DataFrame(values, strict=False)
