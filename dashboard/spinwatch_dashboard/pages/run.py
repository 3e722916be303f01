"""One run: the verdict and the fix first, then the evidence."""

from collections import Counter
from functools import partial

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, context, savings, url
from spinwatch_dashboard.run_view import bill, conversation, details, saved, steps, turn_chart, verdict, waterfall
from spinwatch_dashboard.run_view.story import Story, turn_range
from spinwatch_dashboard.ui import aside, empty, link, section_row, show, tag
from spinwatch_queries import units
from spinwatch_queries.reads.run import RunReader, analysed_at
from spinwatch_queries.reads.runs import find_run

TURNS_SHOWN, FINDINGS_SHOWN = 100, 20
RECENT_SECONDS = 1800
VIEWS = {"steps": "Tool calls", "waterfall": "Waterfall", "conversation": "Conversation"}


def draw() -> None:
    store = context.current.store
    run_id = url.get("id").strip()
    browse = link("Browse the runs", "runs")
    if not run_id:
        empty("No run chosen", browse)
        return
    seen = analysed_at(store, run_id)
    summary = find_run(store, run_id) if seen else None
    story = _load(RunReader(store, summary), summary.run_id, summary.analysed_us) if summary else None
    # A model can think for many minutes, so a run that has gone quiet is still watched, only less often.
    every = 2 if not seen or clock.now_ns() / 1e9 - seen / 1e6 < RECENT_SECONDS else 20
    is_live = story and story.is_live
    url.reload_on_change(lambda: (analysed_at(store, run_id), story and story.is_live), (seen, is_live), every)
    if not story or not story.run.spans:
        later = ". If it has only just started, it will appear here. "
        empty("Run not found", "No run has the id ", tag("code", run_id[:64]), later, browse)
        return
    span = url.parsed("span", story.run.by_id.get)
    cause = url.one_of("cause", {finding.cause for finding in story.summary.findings})
    turn = url.number("turn", (span and story.run.turn(span)) or story.first_of_interest(cause), len(story.run.calls))
    with st.container():  # What a live run adds here then leaves the list below it as it is.
        best_changes = _summary(story, turn)
    with section_row("Step by step", at="steps"):
        view = url.switch("View", "view", VIEWS, "steps" if story.run.steps else "conversation")
    url.pin(view=view, turn=span and turn)  # Closing a span's drawer then leaves its turn chosen.
    {"steps": steps, "waterfall": waterfall, "conversation": conversation}[view].draw(story, turn)
    if span:
        details.draw_span(story, span)
    if not is_live:
        with best_changes:  # last, since a replay takes longer than the rest of the page
            savings.top_three_of_run(story.summary)


@st.cache_resource(max_entries=8, ttl=600, show_spinner=False)
def _load(_reader: RunReader, run_id: str, analysed_us: int) -> Story:
    return Story(_reader, _reader.structure(), context.current.analysis)


def _summary(story: Story, turn: int) -> DeltaGenerator:
    """Draw all that lies above the list of steps, and return the place for the plan."""
    with st.container(horizontal=True, vertical_alignment="top"):
        verdict.draw_head(story)
        _offer_file(story)
    verdict.draw_verdict(story, None if story.is_live else savings.of_the_fix(story.summary))
    best_changes = None if story.summary.fix else st.container(key="best_changes")  # a fix is answer enough up here
    if turn:
        _turns(story, turn)
    verdict.draw_findings(story, url.number("findings", FINDINGS_SHOWN))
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
    turns = range(1, len(story.run.calls) + 1)
    stretches = [turns[start : start + TURNS_SHOWN] for start in range(0, len(turns), TURNS_SHOWN)]
    shown = stretches[(turn - 1) // TURNS_SHOWN]
    with section_row("Turns", "the prompt tokens of each; click a bar for its details"):
        if len(stretches) > 1:
            findings = Counter((finding.first_turn - 1) // TURNS_SHOWN for finding in story.summary.findings)
            labels = {stretch.start: _label(stretch, findings[place]) for place, stretch in enumerate(stretches)}
            url.dropdown("Turns shown", labels, width=270, **url.bind("turn", shown.start, "span"))
    turn_chart.draw(story, shown, turn)
    details.draw_turn(story, turn)


def _label(turns: range, findings: int) -> str:
    return turn_range(turns[0], turns[-1]) + (f" · {units.count(findings, 'finding')}" if findings else "")
