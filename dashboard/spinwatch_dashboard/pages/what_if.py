"""Price a change before making it."""

from typing import Any

import streamlit as st

from spinwatch_dashboard import savings, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.ui import Content, aside, empty, link, section, show, stats, table, tag, with_code
from spinwatch_queries import units
from spinwatch_queries.reads import runs
from spinwatch_queries.what_if import words as said
from spinwatch_queries.what_if.changes import NO_CHANGE, OPTIONS, Changes, Option, Result, Stop

MOST_SPANS, LISTED_STOPS, WIDTH = 100_000, 20, 210
# Each kind of number has a step, a format and a unit.
NUMBERS: dict[str, Any] = {"TOKENS": (500, "%d", " (tokens)"), "N": (1, "%d", ""), "USD": (0.25, "%g", " ($)")}
LIFETIMES = {"": "As recorded", "5m": "5 minutes", "1h": "1 hour"}
ENDINGS = {"succeeded": "Succeeded", "answered": "Answered, unchecked", "failed": "Failed", "unknown": "Unknown"}


def draw() -> None:
    if not (view := open_view("What if", "Replay the recorded runs under a change, and price the result")):
        return
    with st.container(border=True, horizontal=True, vertical_alignment="bottom", key="changes"):
        ticks_last = sorted(OPTIONS, key=lambda name: not OPTIONS[name].metavar)
        changes = Changes(**{name: _control(name, OPTIONS[name]) for name in ticks_last})
    found = savings.replayed(view, MOST_SPANS, changes)
    if not found.plan.total.runs:
        empty("No model calls", f"None in {units.count(view.runs, 'run')}.")
        return
    if changes != NO_CHANGE:
        _result(view, found.plan.total)
    elif found.plan.ranked():
        savings.draw_plan(found.plan, "the best value of each change that you can make; each row is that change alone")
    else:
        empty("Nothing to recommend", said.NO_PLAN)
    whole = with_code(" `spinwatch what-if` replays them all.") if found.runs_left_out else None
    show(aside([f"This is a replay of {found.extent}. {said.ASSUMPTION}", whole]))


def _control(name: str, option: Option) -> Any:
    if not option.metavar:
        return st.checkbox(option.label, **url.bind(name, url.one_of(name, ("True", "False")) == "True"))
    if name == "cache_ttl":
        return url.select(option.label, name, LIFETIMES, width=WIDTH, label_visibility="visible") or None
    if name == "model":
        st.text_input(option.label, placeholder="As recorded", width=WIDTH, **url.bind(name, url.get(name)))
        return url.get(name).strip() or None
    step, shown, unit = NUMBERS[option.metavar]
    kind = type(step)
    least = kind(option.least)
    most = kind(10**9)
    value = url.parsed(name, lambda text: kind(text) if least <= kind(text) <= most else None)
    bound = url.bind(name, value)
    st.number_input(option.label + unit, least, most, None, step, shown, placeholder="Not set", width=WIDTH, **bound)
    return value


def _result(view: View, result: Result) -> None:
    dearer = (result.saving_usd or result.saving_seconds or result.saving_tokens) < 0
    tone = "" if dearer or result.runs_stopped or (result.saving_low_usd or 0) < 0 else ".healthy"
    caveats = (tag("p", note) for note in said.caveats(result))
    show(tag(f"div.verdict{tone}", tag("p.sentence", said.effect(result)), caveats))
    partial, high = result.cost_is_lower_bound, result.would_cost_high_usd
    at_most = f"{units.usd(high, partial, True)} with what is fetched again" if high != result.would_cost_usd else None
    stats(
        ("Cost as recorded", words.cost(result), None),
        ("Would cost", words.usd(result.would_cost_usd, partial, estimated=True), at_most),
        ("Extra" if dearer else "Saving", savings.saving(result) if result.runs_changed else "None", None),
        ("Runs stopped", f"{result.runs_stopped:,}", f"of {result.runs:,}"),
    )
    if stops := {stop.run_id: stop for stop in result.stopped[:LISTED_STOPS]}:
        section("Runs that it would have stopped", "those that ended well first")
        rows = (_stop_row(run, stops[run.run_id]) for run in runs.lines(view.store, list(stops)))
        table(["Run", "Brake", "How it really ended", "Before turn", "Not spent"], rows, numeric=[3, 4])
    if result.runs_stopped > LISTED_STOPS:
        show(aside(f"The first {LISTED_STOPS} are listed; the totals count them all."))
    show(link("Clear, and show the plan", "what-if"))


def _stop_row(run: runs.RunLine, stop: Stop) -> list[Content]:
    when = f"{stop.turn:,} of {stop.turns:,}"
    not_spent = words.usd(stop.saving_usd, estimated=True)
    return [words.run_cell(run, turn=stop.turn), stop.brake, ENDINGS[stop.ending], when, not_spent]
