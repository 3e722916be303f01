"""Write a query over the views, and see it as a table and a chart."""

import streamlit as st
from markupsafe import Markup

from spinwatch_dashboard import context, query_editor, url
from spinwatch_dashboard.markup import show, tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.pages.sql.results import show_result
from spinwatch_dashboard.widgets import aside, heading
from spinwatch_queries.user_sql import reader, views
from spinwatch_queries.user_sql.mistakes import QueryError

EDITOR_HEIGHT = 210


def show_page() -> None:
    store, examples = context.current().store, views.examples()
    heading(
        "SQL",
        f"Read-only ClickHouse SQL, up to {reader.MAX_SECONDS} seconds and {reader.MAX_ROWS:,} rows. Times are in UTC.",
    )
    query = url.get("q") or next(iter(examples.values()))
    editor, reference = st.columns([2, 1], gap="medium")
    with editor:
        st.selectbox(
            "Examples",
            list(examples),
            index=None,
            placeholder="Start from an example",
            key="example",
            on_change=lambda: url.update(q=examples.get(st.session_state.pop("example") or "", query)),
            label_visibility="collapsed",
        )
        with st.form("sql", border=False):
            key = f"sql:{query}"  # the box follows the address
            query_editor.edit(query, key, EDITOR_HEIGHT)
            st.form_submit_button(
                "Run",
                type="primary",
                icon=":material/play_arrow:",
                on_click=lambda: url.update(q=st.session_state[key]),
            )
    with reference, st.container(height=EDITOR_HEIGHT + 105, border=True):
        show(aside("Views"), (_view(name, columns) for name, columns in views.schema(store).items()))
    try:
        show_result(query, reader.run(store, query))
    except QueryError as error:
        query_editor.show_mistake(error, query)


def _view(name: str, columns: list[views.Column]) -> Markup:
    spread = "display: flex; justify-content: space-between; gap: 0.5rem"
    lines = (
        tag("div.small", tag("span", column.name), tag("span.muted", _kind(column), title=column.type), style=spread)
        for column in columns
    )
    return tag(
        "details",
        tag("summary", tag("b", name), tag("span.muted.small", f"{len(columns)} columns")),
        tag("p.muted.small", views.VIEWS[name], style="margin: 0 0 0.35rem"),
        lines,
    )


def _kind(column: views.Column) -> str:
    if column.is_number or column.is_time:
        return "number" if column.is_number else "time"
    return {"String": "text", "Bool": "bool"}.get(column.base_type, column.base_type.lower())


PAGE = Page("SQL", "sql", "terminal", 31, show_page)
