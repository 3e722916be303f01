"""Every span of a run on one time axis, children under their parents."""

from collections import defaultdict
from collections.abc import Sequence

from spinwatch_dashboard import firings
from spinwatch_dashboard.run_view.story import Story, show_page, span_link
from spinwatch_dashboard.ui import Content, tag
from spinwatch_queries import units
from spinwatch_queries.span import Span

PAGE_SIZE = 60
DEEPEST_INDENT = 8
TICKS = 4


def draw(story: Story, turn: int) -> None:
    rows = nest(story.run.spans)
    chosen = story.run.calls[turn - 1].span_id if turn else ""
    focus = next((place for place, (span, _) in enumerate(rows) if span.span_id == chosen), 0)
    show_page(story, [span for span, _ in rows], PAGE_SIZE, focus, lambda page: _page(story, rows[page], chosen))


def _page(story: Story, listed: list[tuple[Span, int]], chosen: str) -> Content:
    # On a long run the axis covers only this page, and parents are cut to fit it.
    parents = {span.parent_id for span in story.run.spans}
    whole = len(listed) == len(story.run.spans)
    timed = [span for span, _ in listed if whole or span.span_id not in parents] or [listed[0][0]]
    start_ns = min(span.start_ns for span in timed)
    length_ns = max(max(span.end_ns for span in timed) - start_ns, 1)
    offsets = (start_ns - story.summary.start_ns + length_ns * tick / TICKS for tick in range(TICKS + 1))
    axis = tag("div.axis", (tag("span", _offset(offset / 1e9, length_ns / 1e9)) for offset in offsets))
    lines = (_line(story, span, min(depth, DEEPEST_INDENT), start_ns, length_ns, chosen) for span, depth in listed)
    return tag("div.waterfall.small", tag("div.muted", tag("span"), axis, tag("span")), lines)


def nest(spans: Sequence[Span]) -> list[tuple[Span, int]]:
    """List each span once with its depth, even if its parent never arrived or the parents form a circle."""
    ids = {span.span_id for span in spans}
    children = defaultdict(list)
    for span in spans:
        children[span.parent_id].append(span)
    rows: dict[str, tuple[Span, int]] = {}
    for root in sorted(spans, key=lambda span: span.parent_id in ids):
        pending = [(root, 0)]
        while pending:
            span, depth = pending.pop()
            if span.span_id not in rows:
                rows[span.span_id] = span, depth
                pending.extend((child, depth + 1) for child in reversed(children[span.span_id]))
    return list(rows.values())


def title(story: Story, span: Span) -> str:
    turn = story.run.turn(span)
    if turn and story.run.calls[turn - 1].span_id == span.span_id:
        return f"Turn {turn:,} · {span.model or span.name}"
    if span.kind == "guard":
        return f"{span.subject} · {firings.VERDICTS.get(span.verdict, 'no verdict').lower()}"
    return (span.subject or span.name or "Unnamed span") + (" · failed" if span.error else "")


def _offset(seconds: float, length: float) -> str:
    """Write the time as a stopwatch shows it, unless the axis is too short for that."""
    if length < TICKS:
        return f"{seconds:,.3f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"


def _colour(story: Story, span: Span) -> str:
    if span.span_id in story.rereads:
        return "cache_reread"
    if span.span_id in story.stalls:
        return "no_progress"
    if span.kind == "guard" and span.verdict == "reject":
        return "rejection_spiral"
    return "waste" if span.error else {"llm": "new", "tool": "other"}.get(span.kind, "cached")


def _line(story: Story, span: Span, depth: int, start_ns: int, length_ns: int, chosen: str) -> Content:
    left, right = (min(max((moment - start_ns) / length_ns, 0), 1) for moment in (span.start_ns, span.end_ns))
    place = f"left: {left:.3%}; width: {max(right - left, 0):.3%}; background: var(--{_colour(story, span)})"
    name = tag("span.line", span_link(title(story, span), span), style=f"padding-left: {depth * 0.8}rem")
    cells = name, tag("span.track", tag("span", style=place)), tag("span.muted.number", units.seconds(span.seconds))
    return tag("div.chosen" if span.span_id == chosen else "div", cells)
