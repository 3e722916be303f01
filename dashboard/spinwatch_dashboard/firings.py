"""A guard's firing, with the user's mark on it."""

import streamlit as st

from spinwatch_dashboard import context
from spinwatch_dashboard.ui import Content, badge, show, tag
from spinwatch_queries.reads.guards import Firing
from spinwatch_queries.span import Span
from spinwatch_queries.store.marks import Mark, marks_of, set_mark

VERDICTS = {"pass": "Passed", "reject": "Rejected", "modify": "Edited", "error": "Crashed"}
VERDICTS |= {"shadow_pass": "Would pass", "shadow_reject": "Would reject", "released": "Objected, but let it out"}
MARKABLE = {"reject", "modify", "released", "shadow_reject"}
MOST_LISTED = 10
_ICONS: dict[Mark, str] = {"right": ":material/check:", "wrong": ":material/close:"}


def offer_marks(guards: list[Span], place: str = "") -> None:
    """Draw those of a run's guard spans that objected or edited, each with its mark."""
    fired = [guard for guard in guards if guard.verdict in MARKABLE][:MOST_LISTED]
    marks = marks_of(context.current.store, [fired[0].run_id]) if fired else {}
    for guard in fired:
        markable(sentence(guard), guard, marks.get((guard.run_id, guard.span_id), ""), place)


def markable(description: Content, firing: Span | Firing, mark: Mark, place: str = "") -> None:
    """Buttons keep no value of their own, so only a click on this firing can change its mark."""
    key = f"firing_{firing.run_id}_{firing.span_id}{place}"
    marked = context.current.store, firing.run_id, firing.span_id, firing.subject
    with st.container(horizontal=True, vertical_alignment="center", wrap=False, gap="xsmall", key=key):
        show(description)
        for choice, icon in _ICONS.items():
            st.button(
                choice.capitalize(),
                icon=icon,
                type="primary" if choice == mark else "secondary",
                key=f"{choice}_{key}",
                on_click=set_mark,
                args=(*marked, "" if choice == mark else choice),
            )


def sentence(guard: Span) -> Content:
    colour = "other" if guard.verdict.endswith("pass") else "rejection_spiral"
    detail = guard.reason or guard.error
    said = [": ", tag("bdi", detail)] if detail else None
    return [badge(VERDICTS.get(guard.verdict, "No verdict"), colour), tag("b", guard.subject), said]
