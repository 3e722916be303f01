"""Did the fix work: two versions of an agent, or two runs."""

from collections.abc import Callable
from typing import NamedTuple

import streamlit as st

from spinwatch_dashboard import clock, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.markup import Content, join, show, tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.widgets import aside, badge, bar, empty, legend, section, table
from spinwatch_queries import units
from spinwatch_queries.reads import compare, runs
from spinwatch_queries.reads.compare import Affected, Side
from spinwatch_queries.reads.scope import Scope

OFFERED_RUNS = 200
NOTICEABLE = 0.005


def _plain(value: float | None) -> str:
    return f"{value:,.1f}".removesuffix(".0")


class Measure(NamedTuple):
    label: str
    field: str
    unit: Callable[[float | None], str]


MEASURES = [
    Measure("Duration", "seconds", units.seconds),
    Measure("Cost", "cost", units.usd),
    Measure("Prompt tokens", "prompt_tokens", units.tokens),
    Measure("Cache hit rate", "hit_rate", words.percent),
    Measure("Turns", "turns", _plain),
    Measure("Tool calls", "steps", _plain),
    Measure("Rejections", "rejected", _plain),
    Measure("Avoidable time", "avoidable_seconds", units.seconds),
    Measure("Avoidable spend", "avoidable_usd", units.usd),
    Measure("Avoidable tokens", "avoidable_tokens", units.tokens),
]


def show_comparison() -> None:
    if not (view := open_view("Compare", "Did the change work?")):
        return
    versioned = [entry.agent for entry in view.agents if entry.versions > 1]
    controls = st.container(horizontal=True, vertical_alignment="center")
    with controls:
        mode = url.switch(
            "Compare",
            "mode",
            {"versions": "Versions", "runs": "Runs"},
            "versions" if versioned else "runs",
            resets=["a", "b"],
        )
    if mode == "versions" and not versioned:
        call = tag("code", 'spinwatch.run("research", version="v2")')
        empty("No agent has two versions here", "Name each version, as in ", call, ", or compare two runs.")
        return
    with controls:
        scope = Scope(view.scope.since_ns, versioned[0]) if mode == "versions" else Scope()
        sides = _choose_versions(view, scope) if mode == "versions" else _choose_runs(view)
    if len(sides) < 2:
        empty("Nothing to compare with", "It takes two runs.")
        return
    before, after = sides
    names = (
        [words.agent(scope.agent, side.key) for side in sides]
        if mode == "versions"
        else ["The first run", "The second run"]
    )
    found = compare.affected(view.store, scope, "version" if mode == "versions" else "run_id", [before.key, after.key])
    problems = {
        (entry.kind, entry.cause): {
            side.key: side for side in found if (side.kind, side.cause) == (entry.kind, entry.cause)
        }
        for entry in found
    }
    _verdict(names, before, after, list(problems.values()))
    headers = [
        side.key if mode == "versions" else words.run_link(name, side.key)
        for side, name in zip(sides, ("Before", "After"), strict=True)
    ]
    if problems:
        section("Findings")
        rows = (_problem_row(kind, cause, by_side, before, after) for (kind, cause), by_side in problems.items())
        table(["Finding", *headers, "Change"], rows, numeric=range(1, 4))
    averaged = "the average run of each version"
    section("Cost and time", averaged if mode == "versions" else None)
    table(
        ["", legend({"other": "Before", "new": "After"}), *headers, "Change"],
        filter(None, (_measure_row(measure, before, after) for measure in MEASURES)),
        numeric=range(2, 5),
    )


def _choose_versions(view: View, scope: Scope) -> list[Side]:
    versions = {side.key: side for side in compare.versions(view.store, scope)}
    labels = {
        key: f"{words.agent(scope.agent, key)} · {units.count(side.runs, 'run')}" for key, side in versions.items()
    }
    return [versions[key] for key in _choose_pair(labels, list(versions)[-2:])]


def _choose_runs(view: View) -> list[Side]:
    named = runs.lines(view.store, [url.get("a"), url.get("b")])
    latest = runs.page(view.store, view.scope, runs.Selection(), OFFERED_RUNS).lines
    offered = {run.run_id: run for run in [*latest, *named]}
    first = offered.get(url.get("a")) or latest[min(1, len(latest) - 1)]
    others = [run for run in offered.values() if run is not first and run.run_id != first.run_id]
    if not others:
        return []
    second = max(others, key=lambda run: (run.agent == first.agent, run.version != first.version, run.start_ns))
    labels = {
        run.run_id: f"{words.agent(run.agent, run.version)} · {clock.when(run.start_ns)} · {run.run_id[:6]}"
        for run in offered.values()
    }
    pair = _choose_pair(labels, [first.run_id, second.run_id])
    sides = {side.key: side for side in compare.runs(view.store, pair)}
    return [sides[run_id] for run_id in pair if run_id in sides]


def _choose_pair(labels: dict[str, str], defaults: list[str]) -> list[str]:
    before = url.select("Before", "a", labels, defaults[0], width="stretch")
    st.markdown(":material/arrow_forward:", width="content")
    return [before, url.select("After", "b", labels, defaults[-1], width="stretch")]


def _verdict(names: list[str], before: Side, after: Side, problems: list[dict[str, Affected]]) -> None:
    gone = sum(after.key not in sides for sides in problems)
    new = sum(before.key not in sides for sides in problems)
    if not problems:
        headline = "Neither has findings."
    elif gone == len(problems):
        headline = f"{names[1]} has none of the findings of {names[0].replace('The first', 'the first')}."
    else:
        counts = {"gone": gone, "still there": len(problems) - gone - new, "new": new}
        headline = (
            "Kinds of finding: " + ", ".join(f"{count} {state}" for state, count in counts.items() if count) + "."
        )
    changes = [
        [f"{measure.label} went from ", _amount(measure, before), " to ", _amount(measure, after), "."]
        for measure in MEASURES[:2]
        if getattr(before, measure.field) and getattr(after, measure.field) is not None
    ]
    show(
        tag(
            "div.verdict" if gone < len(problems) else "div.verdict.healthy",
            tag("p.sentence", headline),
            tag("p", join(changes, " ")),
        )
    )


def _problem_row(kind: str, cause: str, by_side: dict[str, Affected], before: Side, after: Side) -> list[Content]:
    def cell(side: Side) -> Content:
        if not (found := by_side.get(side.key)):
            return tag("span.muted", "none")
        text = units.count(found.findings, "time") if side.runs == 1 else f"{found.runs:,} of {side.runs:,} runs"
        return words.run_link(text, found.latest_run_id)

    state = (
        badge("Gone", "new")
        if after.key not in by_side
        else badge("New" if before.key not in by_side else "Still there", "waste")
    )
    return [[words.kind_badge(kind), words.cause(cause)], cell(before), cell(after), state]


def _amount(measure: Measure, side: Side) -> Content:
    partial = side.cost_partial and measure.unit is units.usd and bool(getattr(side, measure.field))
    estimated = side.estimated and measure.field.startswith("avoidable")
    return words.amount(measure.unit, getattr(side, measure.field), partial=partial, estimated=estimated)


def _measure_row(measure: Measure, before: Side, after: Side) -> list[Content]:
    old, new = getattr(before, measure.field), getattr(after, measure.field)
    if not old and not new and measure.field != "cost":
        return []
    most = max(old or 0, new or 0)
    bars = tag("div.pair", bar({"other": old}, most), bar({"new": new}, most))
    return [
        measure.label,
        bars,
        _amount(measure, before),
        _amount(measure, after),
        change(old, new, points=measure.field == "hit_rate"),
    ]


def change(old: float | None, new: float | None, *, points: bool = False) -> Content:
    if old is None or new is None:
        return aside(units.UNKNOWN)
    if abs(new - old) <= NOTICEABLE * (1 if points else old):
        return aside("same")
    arrow = "↑" if new > old else "↓"
    if points:
        return f"{arrow} {abs(new - old) * 100:.0f} points"
    return (
        f"{arrow} {words.percent(abs(new - old) / old) if new < 2 * old else f'{new / old:,.1f} times'}"
        if old
        else "↑ from none"
    )


PAGE = Page("Compare", "compare", "compare_arrows", 12, show_comparison)
