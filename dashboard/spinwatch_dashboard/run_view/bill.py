"""Where one run's money went: the split, how its context grew, and what cost most to carry."""

from collections.abc import Iterator

import altair as alt
import streamlit as st

from spinwatch_dashboard import bills, charts, url, words
from spinwatch_dashboard.run_view.steps import arguments
from spinwatch_dashboard.run_view.story import Story, message_link, turn_link
from spinwatch_dashboard.ui import Content, aside, is_saving, join, legend, section, show, tag
from spinwatch_queries import bill, units
from spinwatch_queries.reads.bill import context_of
from spinwatch_queries.span import Span

LISTED, IN_BRIEF, MOST_POINTS = 10, 3, 400
_STACK: list[bill.Part] = ["head", "tools", "system", "user", "assistant", "tool_result", "unexplained"]


def draw(story: Story) -> None:
    run = story.summary
    if not run.bill:
        return
    section("The bill", "tokens count once for each call that carried them", at="bill")
    entries = [(name, [line]) for name, line in bill.folded(run.bill, LISTED)]
    bills.draw_table("Part", entries, bill.added("output", run.bill), run.cost_is_lower_bound)
    if len(story.run.calls) < 2:
        return
    if is_saving():
        _dearest(story)
        return
    left, right = st.columns([3, 2], gap="large")
    with left:
        _growth(context_of(story.reader.store, run.run_id))
    with right:
        _dearest(story)


def in_brief(story: Story) -> Content:
    """Name the dearest parts in a sentence."""
    titled = bill.folded(story.summary.bill, LISTED)
    lines = [line for _, line in titled]
    parts = []
    for (name, line), share in zip(titled[:IN_BRIEF], filter(None, bill.shares(lines)), strict=False):
        note = f" ({bill.HEAD_HOLDS})" if line.part == "head" else None
        parts.append([name[0].lower() + name[1:], note, " ", tag("b", words.percent(share))])
    measure = "money" if lines[0].usd else "model's time" if lines[0].seconds else "tokens"
    whole = tag("a", "See the bill", href="#bill" if is_saving() else url.here(at="bill"))
    return tag("p", tag("b", f"Where the {measure} went: "), join(parts, ", "), ". ", whole)


def _dearest(story: Story) -> None:
    steps = list(_steps_of(story))
    rows = []
    # Arguments are the conversation's text, which a saved file may have to leave out.
    previews = {} if is_saving() else story.reader.previews(list(filter(None, steps)))
    for item, step in zip(story.summary.dearest, steps, strict=True):
        amount = bills.amount_of(bill.BillLine(item.part, item.name, item.tokens, item.usd, True, item.seconds))
        name = message_link(bill.describe(item), step.span_id) if step else turn_link(bill.describe(item), item.turn)
        asked = tag("div.line.muted.small", arguments(story, previews[step.span_id])) if step and previews else None
        when = aside(f"Turn {item.turn:,}", f"carried for {units.count(item.turns, 'turn')}")
        rows.append(tag("div", tag("div.spread", name, amount), asked, when))
    if rows:
        section("Dearest to carry")
        show(tag("div.ranking", rows))


def _steps_of(story: Story) -> Iterator[Span | None]:
    """Find the tool call behind each item. Of one turn's results of a tool, the longest is the dearest."""
    taken: set[str] = set()
    for item in story.summary.dearest:
        is_result = item.part == "tool_result" and 0 < item.turn <= len(story.run.turns)
        asked = story.run.turns[item.turn - 1].steps if is_result else []
        left = [step for step in asked if step.subject == item.name and step.span_id not in taken]
        if step := max(left, key=lambda step: step.result_chars or 0, default=None):
            taken.add(step.span_id)
        yield step


def _growth(context: list[list[int]]) -> None:
    known = [(turn, sizes) for turn, sizes in enumerate(context, 1) if sizes]
    if len(known) < 2:
        return
    step = -(-len(known) // MOST_POINTS)
    points = [max(known[start : start + step], key=lambda point: sum(point[1])) for start in range(0, len(known), step)]
    amounts = {turn: dict(zip(map(bills.colour, bill.PROMPT_PARTS), sizes, strict=True)) for turn, sizes in points}
    titles = {bills.colour(part): bill.TITLES[part] for part in _STACK}
    titles = {colour: title for colour, title in titles.items() if any(own[colour] for own in amounts.values())}
    x = alt.X("turn:Q", title=None).scale(nice=False, zero=False).axis(format=",d", tickMinStep=1, grid=False)
    y = alt.Y("amount:Q", title=None).axis(labelExpr=charts.TOKENS.axis_label, tickCount=4)
    areas = charts.stacked(amounts, titles, "{:,}".format, "turn").mark_area(interpolate="step")
    chart = areas.encode(x, y, tooltip=charts.tooltip(turn="Turn", part="Part", text="Tokens")).properties(height=300)
    with st.container(gap="xsmall"):
        section("Context by turn", "prompt tokens")
        show(legend(titles))
        st.altair_chart(chart, alt="The size of the prompt on each turn, by part")
