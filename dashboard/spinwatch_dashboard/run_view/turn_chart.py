"""One numbered bar per turn, with guard markers, shaded stalls and the running total."""

from itertools import accumulate
from typing import Any

import altair as alt
import polars as pl
import streamlit as st

from spinwatch_dashboard import charts, url
from spinwatch_dashboard.run_view.story import Story
from spinwatch_dashboard.theme import COLOURS
from spinwatch_dashboard.ui import legend, show, tag
from spinwatch_queries import units

FEWEST_SLOTS, MOST_LABELS = 12, 32
ALT = "Prompt tokens of each turn: cached, new and re-read"
PARTS = {"cached": "Cached", "new": "New", "other": "Cache not reported", "cache_reread": "Re-read"}
MARKERS = {"reject": ("▼", "Rejected"), "error": ("✕", "Guard crashed"), "modify": ("◆", "Edited by a guard")}
MARKERS["released"] = "▽", "Released unverified"
TOOLTIP = {"turn": "Turn", "prompt": "Prompt", "from_cache": "Cached", "reread": "Re-read", "time": "Time"}

Row = dict[str, Any]


def draw(story: Story, turns: range, selected: int) -> None:
    rows = _rows(story, turns)
    total_title = _total_title(story)
    tallest = max(row["height"] for row in rows)
    x = _turn_axis(turns)
    axis = alt.Axis(labelExpr=charts.TOKENS.axis_label, tickCount=4, labels=tallest > 0, grid=tallest > 0, title=None)
    scale = alt.Scale(domain=[0, tallest * 1.12 or 1], nice=False)
    bars = charts.stacked({row["turn"]: row["parts"] for row in rows}, PARTS, units.tokens, "turn")
    each_turn = alt.Chart(pl.DataFrame(rows, [name for name in rows[0] if name != "parts"])).encode(x)
    on_top = each_turn.encode(alt.Y("height:Q", axis=axis, scale=scale))
    heights = alt.layer(
        bars.mark_bar(width=alt.RelativeBandSize(0.72)).encode(x, alt.Y("amount:Q", axis=axis, scale=scale)),
        on_top.mark_text(color=COLOURS["rejection_spiral"], dy=-9, fontSize=17).encode(text="marker:N"),
        on_top.transform_filter("datum.unmeasured && !datum.marker").mark_text(text="?", color=COLOURS["other"], dy=-9),
    )
    targets = each_turn.mark_rect(color="transparent", cursor="pointer")
    pick = alt.selection_point("pick", fields=["turn"], toggle=False)
    chart = alt.layer(
        each_turn.transform_filter("datum.stalled").mark_rect(color=COLOURS["no_progress"], opacity=0.18),
        each_turn.transform_filter(alt.datum.turn == selected).mark_rect(color=COLOURS["other"], opacity=0.22),
        heights,
        _running_total(each_turn, bool(story.summary.cost_usd), highest=rows[-1]["total"]),
        targets.encode(tooltip=charts.tooltip(**TOOLTIP, so_far=total_title)).add_params(pick),
        height=250 if tallest else 130,
    )
    key = f"turns_{story.summary.run_id}_{selected}"

    def choose() -> None:
        for point in st.session_state[key].selection.get("pick") or ():
            url.update(turn=int(point["turn"]), span=None, page=None)

    with st.container(gap="xsmall"):
        _legend(rows, f"{total_title} (right axis)")
        st.altair_chart(chart.resolve_scale(y="independent"), key=key, on_select=choose, alt=ALT)


def draw_still(story: Story) -> None:
    """Draw all the turns as plain SVG, since the live chart needs a megabyte of script."""
    rows = _rows(story, range(1, len(story.run.calls) + 1))
    slots, tallest, last = max(len(rows), FEWEST_SLOTS), max(row["height"] for row in rows), rows[-1]
    scale = 100 / (tallest or 1)

    def at(turn: int) -> str:
        return f"left: {(turn - 0.5) / slots:.2%}"

    paths = dict.fromkeys(["stalled", *PARTS], "")
    signs = []
    for place, row in enumerate(rows):
        paths["stalled"] += f"M{place} 0h1v100h-1z" * row["stalled"]
        base = 100.0
        for part, tokens in row["parts"].items():
            paths[part] += f"M{place}.14 {base:.2f}h.72V{(base := base - tokens * scale):.2f}h-.72z"
        if row["marker"] or row["unmeasured"]:
            position = f"{at(row['turn'])}; bottom: {row['height'] * scale:.1f}%"
            signs.append(tag("span.marker", row["marker"] or "?", style=position))
    line = " ".join(f"{row['turn'] - 0.5},{100 - 100 * row['total'] / (last['total'] or 1):.2f}" for row in rows)
    shapes = [tag("path", d=path, style=f"fill: var(--{part})") for part, path in paths.items() if path]
    frame = {"viewBox": f"0 0 {slots} 100", "preserveAspectRatio": "none", "role": "img", "aria-label": ALT}
    step = next(size * 10**power for power in range(9) for size in (1, 2, 5) if size * 10**power * 12 >= slots)
    ticks = (tag("span", f"{turn:,}", style=at(turn)) for turn in range(step, len(rows) + 1, step))
    tops = tag("span", f"{units.tokens(tallest)} tokens" * bool(tallest)), tag("span", last["so_far"])
    area = tag("div.area", tag("svg", shapes, tag("polyline", points=line), **frame), signs)
    _legend(rows, _total_title(story))
    show(tag("div.plot", tag("div.spread", tops), area, tag("div.ticks", ticks)))


def _total_title(story: Story) -> str:
    return "Spend so far" if story.summary.cost_usd else "Model time so far"


def _rows(story: Story, turns: range) -> list[Row]:
    priced = story.summary.cost_usd
    marks = (story.summary.cost_is_lower_bound, story.summary.cost_is_estimate)
    totals = list(accumulate((call.cost_usd or 0.0) if priced else call.seconds for call in story.run.calls))
    stalled = {story.run.turn(span) for span in (*story.run.steps, *story.run.calls) if span.span_id in story.stalls}

    def row(turn: int) -> Row:
        call = story.run.calls[turn - 1]
        total = totals[turn - 1]
        finding = story.rereads.get(call.span_id)
        prompt = call.input_tokens or 0
        cached = call.cache_read_tokens or 0
        reread = (finding and finding.wasted_tokens) or 0
        rest = "other" if call.cache_read_tokens is None else "new"
        parts = {"cached": cached, rest: prompt - cached - reread, "cache_reread": reread}
        verdicts = {guard.verdict for guard in story.run.turn_of[call.span_id].guards}
        return {
            "turn": turn,
            "height": prompt,
            "parts": {part: tokens for part, tokens in parts.items() if tokens > 0},
            "marker": next((sign for verdict, (sign, _) in MARKERS.items() if verdict in verdicts), ""),
            "unmeasured": call.input_tokens is None,
            "stalled": turn in stalled,
            "total": total,
            "prompt": units.tokens(call.input_tokens),
            "from_cache": units.tokens(call.cache_read_tokens),
            "reread": units.tokens(reread or None) if finding else "none",
            "time": units.seconds(call.seconds),
            "so_far": units.usd(total, *marks) if priced else units.seconds(total),
        }

    return list(map(row, turns))


def _turn_axis(turns: range) -> alt.X:
    slots = range(turns.start, turns.start + max(len(turns), FEWEST_SLOTS))
    labelled = [turn for turn in turns if len(turns) <= MOST_LABELS or turn % (5 if turns.stop <= 101 else 10) == 0]
    axis = alt.Axis(values=labelled, labelAngle=0, labelOverlap="parity", labelSeparation=6)
    return alt.X("turn:O", title=None, axis=axis, scale=alt.Scale(domain=list(slots), paddingInner=0, paddingOuter=0))


def _running_total(each_turn: alt.Chart, priced: bool, highest: float) -> Any:
    if priced:
        divisor, label = 1, f"format(datum.value, '$,.{2 if highest >= 0.04 else 4}f')"
    else:
        divisor, name = (60, "min") if highest > 180 else (1, "s")
        label = f"format(datum.value, ',~r') + ' {name}'"
    y = alt.Y("scaled:Q", title=None).axis(labelExpr=label, orient="right", tickCount=4, grid=False)
    line = each_turn.mark_line(color="currentColor", opacity=0.7, strokeWidth=1.5)
    return line.transform_calculate(scaled=alt.datum.total / divisor).encode(y)


def _legend(rows: list[Row], total_title: str) -> None:
    colours = {part: label for part, label in PARTS.items() if any(part in row["parts"] for row in rows)}
    if any(row["stalled"] for row in rows):
        colours["stalled"] = "No progress"
    markers = {row["marker"] for row in rows}
    signs = [tag("span", tag("span.marker", sign), label) for sign, label in MARKERS.values() if sign in markers]
    if any(row["unmeasured"] for row in rows):
        signs.append(tag("span", "? Tokens not reported"))
    show(tag("span.legend", legend(colours) if colours else None, signs, tag("span.key.line", total_title)))
