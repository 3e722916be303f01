"""Filters and selections live in the address, and only there, so every view can be linked to and gone back to."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from math import ceil
from typing import Literal, TypeVar
from urllib.parse import urlencode

import streamlit as st

CARRIED = ("time", "agent")  # these filters follow the reader from page to page

Item = TypeVar("Item")


def begin(path: str) -> dict[str, str]:
    """Call before drawing a page. The result fills with the parameters that the page could not use."""
    ignored: dict[str, str] = {}
    st.session_state.update(path=path, ignored=ignored)
    return ignored


def get(name: str) -> str:
    return st.query_params.get(name, "")


def to(path: str, /, **parameters: object) -> str:
    """The address of a page under the current time and agent filters. None removes a parameter."""
    values = {name: get(name) for name in CARRIED} | parameters
    query = urlencode({name: value for name, value in values.items() if value not in (None, "")})
    return f"/{path}?{query}" if query else f"/{path}"


def here(**changes: object) -> str:
    """The current address with some parameters changed."""
    return to(st.session_state["path"], **st.query_params.to_dict() | changes)


def update(**changes: object) -> None:
    """Change the address in one step of the browser's history."""
    values = st.query_params.to_dict() | changes
    st.query_params.from_dict({name: str(value) for name, value in values.items() if value not in (None, "")})


def one_of(name: str, options: Container[str], default: str) -> str:
    value = get(name)
    if value and value in options:
        return value
    if value:
        _ignore(name)
    return default


def number(name: str, highest: int = 10**9, default: int = 1) -> int:
    value = get(name)
    if value.isdecimal() and len(value) < 10 and 1 <= int(value) <= highest:
        return int(value)
    if value:
        _ignore(name)
    return default


def select(
    label: str, name: str, options: Mapping[str, str], default: str = "", width: int | Literal["stretch"] = 180
) -> str:
    """A drop-down of values and their labels. Streamlit shows these labels as plain text."""
    key = _follow(name, value := one_of(name, options, default))
    st.selectbox(
        label,
        list(options),
        format_func=_distinct(options).__getitem__,
        key=key,
        on_change=_store,
        args=(name, key),
        label_visibility="collapsed",
        width=width,
    )
    return value


def switch(label: str, name: str, options: Mapping[str, str], default: str, resets: Sequence[str] = ()) -> str:
    """A row of buttons. Their labels are Markdown, so they must be our own words."""
    key = _follow(name, value := one_of(name, options, default))
    st.segmented_control(
        label,
        list(options),
        format_func=options.__getitem__,
        required=True,
        key=key,
        on_change=_store,
        args=(name, key, *resets),
        label_visibility="collapsed",
    )
    return value


def search(label: str, name: str) -> str:
    key = _follow(name, get(name))
    st.text_input(
        label,
        placeholder=label,
        icon=":material/search:",
        key=key,
        on_change=_store,
        args=(name, key),
        label_visibility="collapsed",
    )
    return get(name).strip()


def paged(items: Sequence[Item], size: int, focus: int = 0) -> tuple[Sequence[Item], Callable[[], None]]:
    """The items on the chosen page, by default the one with `items[focus]`, and a function to draw the pager."""
    pages = ceil(len(items) / size)
    page = number("page", max(pages, 1), focus // size + 1)
    return items[(page - 1) * size : page * size], partial(pager, pages, page)


def pager(pages: int, current: int) -> None:
    """Sets the `page` parameter, which any other control resets."""
    if pages > 1:
        key = _follow("page", current)
        st.pagination(pages, key=key, on_change=_store, args=("page", key))


def _distinct(options: Mapping[str, str]) -> dict[str, str]:
    """The browser reports a choice by its label, so equal labels get a number."""
    seen: Counter[str] = Counter()
    labels = {}
    for value, label in options.items():
        seen[label] += 1
        labels[value] = f"{label} ({seen[label]})" if seen[label] > 1 else label
    return labels


def _follow(name: str, value: object) -> str:
    key = f"url_{name}"
    st.session_state[key] = value
    return key


def _store(name: str, key: str, *resets: str) -> None:
    update(**dict.fromkeys(["page", *resets]) | {name: st.session_state[key]})


def _ignore(name: str) -> None:
    st.session_state["ignored"][name] = get(name)
