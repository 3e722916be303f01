"""The selected turn, with the edit that broke its cache and what the guards said, and the selected span."""

from collections.abc import Iterator

import streamlit as st

from spinwatch_dashboard import clock, firings, url, words
from spinwatch_dashboard.run_view import diff, waterfall
from spinwatch_dashboard.run_view.conversation import ROLES
from spinwatch_dashboard.run_view.steps import arguments
from spinwatch_dashboard.run_view.story import Story, message_link, span_link, turn_link
from spinwatch_dashboard.text import readable
from spinwatch_dashboard.ui import Content, aside, badge, join, show, tag
from spinwatch_queries import units
from spinwatch_queries.reads.run import role
from spinwatch_queries.span import Span
from spinwatch_queries.summary import Finding

MOST_LISTED = 10
SHOWN_BY_THEIR_EVIDENCE = {"cache_reread", "rejection_spiral"}


def draw_turn(story: Story, turn: int) -> None:
    call = story.run.calls[turn - 1]
    links = (
        span_link("Details", call),
        message_link("In the conversation", call.span_id),
        turn_link("← Previous", turn - 1) if turn > 1 else None,
        turn_link("Next →", turn + 1) if turn < len(story.run.calls) else None,
    )
    title = tag("div.inline", tag("h2", f"Turn {turn:,}"), _facts(call))
    during = [finding for finding in story.summary.findings if finding.first_turn <= turn <= finding.last_turn]
    told = [finding for finding in during if finding.kind not in SHOWN_BY_THEIR_EVIDENCE]
    guards = story.run.turn_of[call.span_id].guards + [one for one in story.run.shadows if story.run.turn(one) == turn]
    with st.container(border=True, gap="xsmall"):
        show(
            tag("div.spread", title, tag("span.small", join(links, " · ")), id="turn"),
            call.error and tag("p", badge("Failed", "waste"), call.error),
            (tag("p", words.kind_badge(finding.kind), finding.summary) for finding in told),
            _cache_break(story, reread) if (reread := story.rereads.get(call.span_id)) else None,
            _tool_calls(story, call),
        )
        firings.offer_marks(guards)
        crashed = [tag("p", firings.sentence(guard)) for guard in guards if guard.verdict == "error"]
        passed = ", ".join(dict.fromkeys(guard.subject for guard in guards if guard.verdict == "pass"))
        if crashed or passed:
            show(crashed, passed and aside(f"Passed: {passed}"))


@st.dialog("Span", width="medium", position="right", on_dismiss=lambda: url.update(span=None))
def draw_span(story: Story, span: Span) -> None:
    content = story.reader.content([span])[span.span_id]
    asked, answered = ("Arguments", "Result") if span.kind == "tool" else ("Input", "Output")
    parts = {"Error": span.error, asked: content.input, answered: content.output} | story.reader.as_sent(span.span_id)
    show(
        tag("h2", waterfall.title(story, span)),
        aside(f"{clock.local(span.start_ns):%H:%M:%S}", units.seconds(span.seconds), span.agent, span.span_id),
        _facts(span) if span.kind == "llm" else None,
        tag("p", firings.sentence(span)) if span.kind == "guard" and span.verdict not in firings.MARKABLE else None,
    )
    firings.offer_marks([span], "in_drawer")
    given = {name: text for name, text in parts.items() if text not in ("", "{}", "[]")}
    show([tag("p.label", name.capitalize()), tag("pre", readable(text))] for name, text in given.items())


def _facts(call: Span) -> Content:
    cached = "cache use unknown" if call.cache_read_tokens is None else f"{units.tokens(call.cache_read_tokens)} cached"
    doubt = call.usage_partial and not call.usage_estimated, call.usage_estimated
    read = words.tokens(call.input_tokens, *doubt)
    wrote = words.tokens(call.output_tokens, *doubt)
    has_usage = call.input_tokens is not None or call.output_tokens is not None
    usage = [read, f" in ({cached}), ", wrote, " out"] if has_usage else "no usage reported"
    cost = ["cost unknown"] if call.cost_usd is None else [words.cost(call), call.why_lower_bound or call.why_estimate]
    return aside(call.model, usage, units.seconds(call.seconds), *cost)


def _tool_calls(story: Story, call: Span) -> Iterator[Content]:
    steps = story.run.turn_of[call.span_id].steps
    previews = story.reader.previews(steps[:MOST_LISTED])
    for step in steps[:MOST_LISTED]:
        result = "failed" if step.error else step.result_chars and f"{step.result_chars:,} characters back"
        asked = tag("span.line", span_link(step.subject, step), " ", arguments(story, previews[step.span_id]))
        yield tag("p.spread.small.muted", asked, tag("span", result or None))
    if len(steps) > MOST_LISTED:
        yield aside(f"and {units.count(len(steps) - MOST_LISTED, 'more tool call')}")


def _cache_break(story: Story, finding: Finding) -> Iterator[Content]:
    yield tag("p", words.kind_badge(finding.kind), finding.summary)
    earlier = story.run.by_id.get(finding.earlier_span_id)
    since: Content
    if finding.earlier_run_id not in ("", story.summary.run_id):
        since = words.run_link("an earlier run", finding.earlier_run_id, span=finding.earlier_span_id)
    else:
        since = turn_link(f"turn {story.run.turn(earlier)}", story.run.turn(earlier)) if earlier else None
    if segments := [segment for segment in (finding.old_segment, finding.new_segment) if segment]:
        part = ROLES.get(role(segments[-1]), "Message")
        yield tag("p.small.muted", f"{part}: what changed", [" since ", since] if since else None)
        yield _change(story, finding, segments)
    elif since:
        yield tag("p.small.muted", "Those tokens were last read in ", since, ".")
    if rejection := story.run.by_id.get(finding.rejection_span_id):
        reason = [": ", tag("bdi", rejection.reason)] if rejection.reason else "."
        yield tag("p.small.muted", "It followed ", span_link(f"a rejection by {rejection.subject}", rejection), reason)


def _change(story: Story, finding: Finding, segments: list[str]) -> Content:
    texts = story.reader.texts(segments, finding.earlier_run_id)
    if not all(segment in texts for segment in segments):
        return tag("pre.muted", "The text was not recorded. Its hash shows that it changed.")
    old, new = texts.get(finding.old_segment, ""), texts.get(finding.new_segment, "")
    if old == new:
        why = "the change is in formatting, or in a part that was cut or masked"
        return tag("pre.muted", f"The recorded texts are equal: {why}.")
    return diff.render(old, new)
