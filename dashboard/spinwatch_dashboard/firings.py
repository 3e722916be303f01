"""A guard's firing, with the user's mark on it."""

import streamlit as st

from spinwatch_dashboard import context
from spinwatch_dashboard.markup import Content, show, tag
from spinwatch_dashboard.widgets import badge
from spinwatch_queries.marks import Mark, set_mark
from spinwatch_queries.span import Span

VERDICTS = {"pass": "Passed", "reject": "Rejected", "modify": "Edited", "error": "Crashed"}
_CHOICES = {"right": ":material/check: Right", "wrong": ":material/close: Wrong"}


def markable(description: Content, run_id: str, span_id: str, guard: str, mark: Mark) -> None:
    key = f"mark_{run_id}_{span_id}"
    st.session_state[key] = mark or None

    def save() -> None:
        set_mark(context.current().store, run_id, span_id, guard, st.session_state[key] or "")

    with st.container(horizontal=True, vertical_alignment="center", wrap=False, key=f"firing_{run_id}_{span_id}"):
        show(description)
        st.segmented_control(
            "Was the guard right?",
            list(_CHOICES),
            format_func=_CHOICES.__getitem__,
            key=key,
            on_change=save,
            label_visibility="collapsed",
        )


def sentence(guard: Span) -> Content:
    colour = "other" if guard.verdict == "pass" else "rejection_spiral"
    detail = guard.reason or guard.error
    return [badge(VERDICTS.get(guard.verdict, "No verdict"), colour), tag("b", guard.subject), detail and f": {detail}"]
