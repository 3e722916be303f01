"""One run: the verdict and the fix first, then the evidence."""

from collections import Counter
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, context, savings, url
from spinwatch_dashboard.live import reload_on_change
from spinwatch_dashboard.markup import show, tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.run_view import (
    bill,
    conversation,
    saved,
    span_detail,
    steps,
    turn_chart,
    turn_detail,
    verdict,
    waterfall,
)
from spinwatch_dashboard.run_view.story import Story, load, turn_range
from spinwatch_dashboard.widgets import aside, empty, link, section
from spinwatch_queries import units
from spinwatch_queries.reads.run import RunReader, analysed_at
from spinwatch_queries.reads.runs import find_run

TURNS_SHOWN, FINDINGS_SHOWN = 100, 20
RECENT_SECONDS = 1800
VIEWS = {
    "steps": ("Tool calls", steps),
    "waterfall": ("Waterfall", waterfall),
    "conversation": ("Conversation", conversation),
}


def show_run() -> None:
    store, run_id = context.current().store, url.get("id").strip()
    browse = link("Browse the runs", url.to("runs"))
    if not run_id:
        empty("No run chosen", browse)
        return
    seen = analysed_at(store, run_id)
    # A model can think for many minutes, so a run that has gone quiet is still watched, only less often.
    recent = not seen or clock.now_ns() / 1e9 - seen / 1e6 < RECENT_SECONDS
    story = load(RunReader(store, find_run(store, run_id))) if seen else None
    reload_on_change(
        lambda: (analysed_at(store, run_id), story and story.is_live),
        (seen, story and story.is_live),
        every_seconds=2 if recent else 20,
    )
    if not story or not story.run.spans:
        advice = [
            "No run has the id ",
            tag("code", run_id[:64]),
            ". If it has only just started, it will appear here. ",
        ]
        empty("Run not found", advice, browse)
        return
    span = story.run.by_id.get(url.one_of("span", story.run.by_id, ""))
    cause = url.one_of("cause", {finding.cause for finding in story.summary.findings}, "")
    turn = url.number("turn", len(story.run.calls), (span and story.run.turn(span)) or story.first_of_interest(cause))
    with st.container():  # What a live run adds here then leaves the list below it as it is.
        best_changes = _summary(story, turn)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        section("Step by step", at="steps")
        labels = {name: label for name, (label, _) in VIEWS.items()}
        view = url.switch("View", "view", labels, "steps" if story.run.steps else "conversation")
    url.pin(view=view, turn=span and turn)  # Closing a span's drawer then leaves its turn chosen.
    VIEWS[view][1].draw(story, turn)
    if span:
        span_detail.draw(story, span)
    if not story.is_live:
        with best_changes:  # last, since a replay takes longer than the rest of the page
            savings.top_three_of_run(story.summary)


def _summary(story: Story, turn: int) -> DeltaGenerator:
    """Draw all that lies above the list of steps, and return the place for the plan."""
    with st.container(horizontal=True, vertical_alignment="top"):
        verdict.draw_head(story)
        _offer_file(story)
    verdict.draw_verdict(story, None if story.is_live else savings.of_the_fix(story.summary))
    best_changes = None if story.summary.fix else st.container(key="best_changes")  # a fix is answer enough up here
    if turn:
        _turns(story, turn)
    verdict.draw_findings(story, url.number("findings", default=FINDINGS_SHOWN))
    bill.draw(story)
    return best_changes or st.container(key="best_changes")


def _offer_file(story: Story) -> None:
    with st.popover("Save as HTML", icon=":material/download:", type="tertiary"):
        show(aside("One file with the verdict, chart, findings and bill, to send to a colleague."))
        for label, with_text in (("Without the conversation", False), ("With the conversation", True)):
            st.download_button(
                label,
                partial(saved.as_html, story.reader, story.analysis, with_text=with_text),
                f"run-{story.summary.run_id[:8]}{'-with-text' * with_text}.html",
                "text/html",
                type="secondary" if with_text else "primary",
                width="stretch",
                on_click="ignore",
            )


def _turns(story: Story, turn: int) -> None:
    count = len(story.run.calls)
    stretches = [range(first, min(first + TURNS_SHOWN, count + 1)) for first in range(1, count + 1, TURNS_SHOWN)]
    shown = stretches[(turn - 1) // TURNS_SHOWN]
    with st.container(horizontal=True, vertical_alignment="bottom"):
        section("Turns", "the prompt tokens of each; click a bar for its details")
        if len(stretches) > 1:
            _choose_stretch(story, stretches, shown)
    turn_chart.draw(story, shown, turn)
    turn_detail.draw(story, turn)


def _choose_stretch(story: Story, stretches: list[range], shown: range) -> None:
    findings = Counter((finding.first_turn - 1) // TURNS_SHOWN for finding in story.summary.findings)
    labels = {
        stretch.start: turn_range(stretch.start, stretch[-1])
        + (f" · {units.count(findings[place], 'finding')}" if findings[place] else "")
        for place, stretch in enumerate(stretches)
    }
    st.selectbox(
        "Turns shown",
        list(labels),
        format_func=labels.__getitem__,
        label_visibility="collapsed",
        width=270,
        **url.bind("turn", shown.start, "span"),
    )


PAGE = Page("Run", "run", "timeline", None, show_run)
