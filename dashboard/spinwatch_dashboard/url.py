"""Filters and selections live in the address, and only there, so every view can be linked to and gone back to.

Controls, links and the polls of a live page all meet at the address, so they are kept in step here.
"""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import urlencode

import streamlit as st
from streamlit.runtime.scriptrunner import get_script_run_ctx

from spinwatch_queries.errors import StoreUnavailable

CARRIED = ("time", "agent", "tag", "user", "outcome")  # these filters follow the reader from page to page
Value = TypeVar("Value")


def begin(path: str) -> dict[str, str]:
    """Call this before drawing a page. The result fills with the parameters that the page could not use."""
    ignored: dict[str, str] = {}
    st.session_state.update(path=path, ignored=ignored, drawn=st.query_params.to_dict())
    return ignored


def get(name: str) -> str:
    return st.query_params.get(name, "")


def parsed(name: str, parse: Callable[[str], Value | None]) -> Value | None:
    """Read a parameter. If `parse` gives None or fails, the page says that the value was ignored."""
    if text := get(name):
        with suppress(ValueError, OverflowError):
            if (value := parse(text)) is not None:
                return value
        st.session_state["ignored"][name] = text
    return None


def one_of(name: str, options: Container[str], default: str = "") -> str:
    return parsed(name, lambda text: text if text in options else None) or default


def number(name: str, default: int = 1, highest: int = 10**9 - 1) -> int:
    return parsed(name, lambda text: int(text) if text.isdecimal() and 1 <= int(text) <= highest else None) or default


def to(path: str, /, **parameters: object) -> str:
    """Return the address of a page under the current filters. None removes a parameter."""
    query = urlencode(_given({name: get(name) for name in CARRIED} | parameters))
    return f"/{path}?{query}" if query else f"/{path}"


def here(**changes: object) -> str:
    return to(st.session_state["path"], **_changed(changes))


def update(**changes: object) -> None:
    """Change the address in one step of the browser's history."""
    st.query_params.from_dict(_given(_changed(changes)))


def pin(**defaults: object) -> None:
    """Write defaults that depend on the data into the address, so that new data does not change what it shows."""
    if missing := {name: str(value) for name, value in defaults.items() if value and not get(name)}:
        st.query_params.update(missing)
        st.session_state["drawn"] = st.query_params.to_dict()


def reload_on_change(ask: Callable[[], object], seen: object, every_seconds: float) -> None:
    """Redraw the page once `ask` no longer answers `seen`. A store that is down answers None."""
    drawing = True  # Under steady ingest, asking while drawing would redraw for ever.

    @st.fragment(run_every=every_seconds)
    def poll() -> None:
        # The browser may have sent this poll before it heard of the last change to the address.
        if drawing or st.query_params.to_dict() != st.session_state["drawn"]:
            return
        try:
            answer = ask()
        except StoreUnavailable:
            answer = None
        if answer != seen:
            st.rerun()

    with st.sidebar:
        poll()
    drawing = False


def bind(name: str, value: object, *resets: str) -> dict[str, Any]:
    """Return the arguments of a widget that shows `value` and sets the parameter `name`. A fragment cannot use it.

    Streamlit's own binding would forbid `update` and `pin`, and drop an unknown value without a word.

    Until the browser hears of a change, its requests carry the old values, which would look like the reader changing
    them back. So a widget that the address changed gets a new key, and neither an old key nor a poll sets anything.
    """
    state = st.session_state
    generations = state.setdefault("generations", Counter())
    generations[name] += state.get(f"url_{name}_{generations[name]}", value) != value
    generation = generations[name]
    state[key := f"url_{name}_{generation}"] = value

    def store() -> None:
        if (script := get_script_run_ctx()) and script.fragment_ids_this_run:
            state[key] = value  # a poll can bring a click's value first, and the click must still count as a change
        elif generation == generations[name]:
            update(**dict.fromkeys(["page", *resets]) | {name: state[key]})

    return {"key": key, "on_change": store}


def dropdown(label: str, labels: Mapping[Any, str], **options: Any) -> None:
    """Offer values by their labels, which Streamlit shows as plain text."""
    shown = dict(zip(labels, numbered(labels.values()), strict=True))  # The browser reports a choice by its label.
    st.selectbox(label, list(labels), format_func=shown.__getitem__, **{"label_visibility": "collapsed", **options})


def select(
    label: str, name: str, labels: Mapping[str, str], default: str = "", resets: Sequence[str] = (), **options: Any
) -> str:
    value = one_of(name, labels, default)
    dropdown(label, labels, **options, **bind(name, value, *resets))
    return value


def switch(label: str, name: str, labels: Mapping[str, str], default: str, resets: Sequence[str] = ()) -> str:
    """Draw a row of buttons. Their labels are Markdown, so they must be our own words."""
    value = one_of(name, labels, default)
    bound = bind(name, value, *resets)
    st.segmented_control(
        label, list(labels), format_func=labels.__getitem__, required=True, label_visibility="collapsed", **bound
    )
    return value


def numbered(labels: Iterable[str]) -> list[str]:
    """Tell equal labels apart by a number."""
    seen: Counter[str] = Counter()
    distinct = []
    for label in labels:
        seen[label] += 1
        distinct.append(f"{label} ({seen[label]})" if seen[label] > 1 else label)
    return distinct


def _changed(changes: Mapping[str, object]) -> dict[str, object]:
    """`at` names the element that a page opens at, and holds for that arrival alone."""
    return {**st.query_params.to_dict(), "at": None, **changes}


def _given(parameters: Mapping[str, object]) -> dict[str, str]:
    return {name: str(value) for name, value in parameters.items() if value not in (None, "")}
