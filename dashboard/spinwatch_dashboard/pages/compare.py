"""Did the fix work: two versions of an agent, or two runs."""

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, comparison, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.markup import tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.widgets import empty
from spinwatch_queries import units
from spinwatch_queries.reads import compare, runs
from spinwatch_queries.reads.scope import Scope

OFFERED_RUNS = 100
MODES = {"versions": "Versions", "runs": "Runs"}


def show_comparison() -> None:
    if not (view := open_view("Compare", "Did the change work?")):
        return
    versioned = next((entry.agent for entry in view.agents if entry.versions > 1 and entry.agent), None)
    with (controls := st.container(horizontal=True, vertical_alignment="center")):
        mode = url.switch("Compare", "mode", MODES, "versions" if versioned else "runs", resets=["a", "b"])
    if mode == "runs":
        _runs(view, controls)
    elif versioned:
        _versions(view, Scope(view.scope.since_ns, versioned), controls)
    else:
        call = tag("code", 'spinwatch.run("research", version="v2")')
        empty("No two versions to compare", "Name each version of an agent, as in ", call, ", or compare two runs.")


def _versions(view: View, scope: Scope, controls: DeltaGenerator) -> None:
    sides = {side.key: side for side in compare.versions(view.store, scope)}
    labels = {key: f"{words.agent(scope.agent, key)} · {units.count(side.runs, 'run')}" for key, side in sides.items()}
    before, after = pair = _choose_pair(controls, labels, list(sides)[-2:])
    found = compare.affected(view.store, scope, "version", pair)
    comparison.draw(sides[before], sides[after], found, pair, words.agent(scope.agent, after))


def _runs(view: View, controls: DeltaGenerator) -> None:
    latest = runs.page(view.store, view.scope, runs.Selection(), OFFERED_RUNS).lines
    offered = {run.run_id: run for run in [*latest, *runs.lines(view.store, [url.get("a"), url.get("b")])]}
    if len(offered) < 2:
        empty("Nothing to compare with", "It takes two runs.")
        return
    newest, *earlier = offered.values()
    first = offered.get(url.get("a")) or max(earlier, key=lambda run: run.agent == newest.agent)
    likeliest = max(
        (run for run in offered.values() if run is not first),
        key=lambda run: (run.agent == first.agent, run.version != first.version, run.start_ns),
    )
    labels = {
        key: f"{words.agent(run.agent, run.version)} · {clock.when(run.start_ns)}" for key, run in offered.items()
    }
    before, after = pair = _choose_pair(controls, labels, [first.run_id, likeliest.run_id])
    sides = {side.key: side for side in compare.runs(view.store, pair)}
    headers = [words.run_link("First run", before), words.run_link("Second run", after)]
    found = compare.affected(view.store, Scope(), "run_id", pair)
    comparison.draw(sides[before], sides[after], found, headers, "The second run")


def _choose_pair(controls: DeltaGenerator, labels: dict[str, str], defaults: list[str]) -> list[str]:
    with controls:
        before = url.select("Before", "a", labels, defaults[0], width="stretch")
        st.markdown(":material/arrow_forward:", width="content")
        return [before, url.select("After", "b", labels, defaults[-1], width="stretch")]


PAGE = Page("Compare", "compare", "compare_arrows", 12, show_comparison)
