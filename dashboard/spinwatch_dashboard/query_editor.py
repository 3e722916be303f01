"""A box to write SQL in, and its mistakes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import streamlit as st

from spinwatch_dashboard.ui import tag, warning
from spinwatch_queries.errors import StoreUnavailable, UserError
from spinwatch_queries.user_sql.mistakes import QueryError


def edit(query: str, height: int, **options: Any) -> str:
    return str(st.container(key="query").text_area("Query", query, height, label_visibility="collapsed", **options))


@contextmanager
def showing_mistakes(query: str) -> Iterator[None]:
    """Show an error, with a caret under its place in the query if it has one."""
    try:
        yield
    except StoreUnavailable:
        raise
    except UserError as error:
        pointer = None
        if isinstance(error, QueryError) and error.place:
            line, column = error.place
            text = query.split("\n")[line - 1].replace("\t", " ")
            start = max(0, column - 50)
            pointer = tag("pre", f"{text[start : start + 80]}\n{' ' * (column - 1 - start)}^")
        warning(str(error), pointer)
