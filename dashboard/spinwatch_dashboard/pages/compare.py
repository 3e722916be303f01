"""Did the fix work: two versions of an agent, its runs before and after a date, or two runs."""

from contextlib import suppress
from datetime import datetime
from itertools import combinations

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, comparison, proofs, url, words
from spinwatch_dashboard.filters import View, open_view
from spinwatch_dashboard.markup import Content, show, tag
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.widgets import aside, empty, section
from spinwatch_queries import units
from spinwatch_queries.comparison import Comparison
from spinwatch_queries.reads import compare, runs
from spinwatch_queries.reads.scope import ReadScope, Selection

OFFERED_RUNS = 100
MODES = {"versions": "Versions", "date": "Before and after a date", "runs": "Runs"}


def show_comparison() -> None:
    if not (view := open_view("Compare", "Did the change work?")):
        return
    versioned = next((entry.agent for entry in view.agents if entry.versions > 1 and entry.agent), None)
    with (controls := st.container(horizontal=True, vertical_alignment="center")):
        mode = url.switch("Compare", "mode", MODES, "versions" if versioned else "runs", resets=["a", "b", "with"])
    if mode == "date":
        _around_a_date(view, controls)
    elif mode == "runs":
        if not versioned and not url.get("mode"):
            show(aside(["Runs are compared, since ", _why_no_versions(view)]))
        _runs(view, controls)
    elif versioned:
        _versions(view, replace(view.scope, agent=versioned), controls)
    else:
        empty("No two versions to compare", "That is because ", _why_no_versions(view))


def _why_no_versions(view: View) -> Content:
    named = [entry.agent for entry in view.agents if entry.versions]
    reason = f"only one version of {words.agent(named[0])} ran" if named else "no run has a version"
    call = tag("code", 'spinwatch.run("research", version="v2")')
    return [f"{reason} in this range. Name each version, as in ", call, "."]


def _versions(view: View, scope: ReadScope, controls: DeltaGenerator) -> None:
    counts = compare.versions(view.store, scope)
    labels = {key: f"{key} · {units.count(size, 'run')} of {scope.agent}" for key, size in counts.items()}
    names = list(counts)
    after = url.one_of("b", names, names[-1])
    before = names[names.index(after) - 1] if after != names[0] else ""
    if pair := _choose_pair(controls, labels, before, after, "version"):
        old, new = compare.of_versions(view.store, scope, pair)
        comparison.draw(Comparison(old, new), pair, words.agent(scope.agent, after))


def _around_a_date(view: View, controls: DeltaGenerator) -> None:
    """The time filter does not apply, since it would cut off the earlier side."""
    agent = view.agents[0]
    scope = replace(view.scope, agent=agent.agent, since_ns=0)
    made = [entry for entry in proofs.made() if entry.agent == agent.agent]
    at_ns = made[-1].applied_ns if made else (agent.first_ns + agent.last_ns) // 2
    with suppress(ValueError, OverflowError):
        named = datetime.fromisoformat(url.get("date")).replace(tzinfo=clock.zone())
        at_ns = round(named.timestamp()) * 10**9 if 1970 < named.year < 2200 else at_ns
    url.one_of("date", [url.get("date")] * (at_ns % 10**9 == 0), "")
    with controls:
        st.date_input("Date", label_visibility="collapsed", width=180, **url.bind("date", clock.local(at_ns).date()))
    name, when = words.agent(agent.agent), clock.when(at_ns)
    before, after = compare.around(view.store, scope, at_ns)
    if not (before.runs and after.runs):
        empty("Nothing to compare with", f"{name} has runs on only one side of {when}.")
        return
    headers = [f"Before · {units.count(len(before.runs), 'run')}", f"After · {units.count(len(after.runs), 'run')}"]
    subject = f"Since {when.replace('Today', 'today')}, {name}"
    comparison.draw(Comparison(before, after, same_tasks=False), headers, subject)
    section("On like work", "the average run also changes with the tasks, so this is the fairer measure")
    show(tag("p", " ".join(proofs.around(scope, at_ns))))


def _runs(view: View, controls: DeltaGenerator) -> None:
    named = {run.run_id: run for run in runs.lines(view.store, [url.get(name) for name in ("with", "a", "b")])}
    offered = {run.run_id: run for run in runs.top(view.store, view.scope, Selection(), OFFERED_RUNS)} | named
    if len(offered) < 2:
        empty("Nothing to compare with", "It takes two runs.")
        return
    in_order = sorted(offered.values(), key=lambda run: run.start_ns)
    alike = [(old.run_id, new.run_id) for old, new in combinations(in_order, 2) if _are_alike(old, new)]
    a, b, one = (url.get(name) if url.get(name) in named else "" for name in ("a", "b", "with"))
    fitting = [pair for pair in alike if a in ("", pair[0]) and b in ("", pair[1]) and (a or b or one in ("", *pair))]
    before, after = fitting[-1] if fitting else ("", one * (one != a))
    labels = {  # the time first, since a long title is cut and two sessions can share one
        run.run_id: f"{clock.when(run.start_ns)} · {units.about(words.run_name(run), run.project)}"
        for run in reversed(in_order)
    }
    if pair := _choose_pair(controls, labels, before, after, "run"):
        headers = [words.run_link("First run", pair[0]), words.run_link("Second run", pair[1])]
        old, new = compare.of_runs(view.store, pair)
        comparison.draw(Comparison(old, new), headers, "The second run")


def _are_alike(one: runs.RunLine, other: runs.RunLine) -> bool:
    """Whether two runs are worth comparing unasked: they have the same task, or are two versions of one agent."""
    same = (one.agent, one.project, one.title) == (other.agent, other.project, other.title)
    return same and bool(one.title or (one.version != other.version and not one.project))


def _choose_pair(controls: DeltaGenerator, labels: dict[str, str], before: str, after: str, noun: str) -> list[str]:
    """Offer both choices, with these defaults. Until two different ones are made, ask for them and return nothing."""

    def choose(label: str, name: str, default: str) -> str:
        unchosen = {} if default or url.get(name) in labels else {"": f"Choose a {noun}"}
        return url.select(label, name, unchosen | labels, default, width="stretch")

    with controls:
        before = choose("Before", "a", before)
        st.markdown(":material/arrow_forward:", width="content")
        after = choose("After", "b", after)
        st.button("Swap", icon=":material/swap_horiz:", type="tertiary", on_click=lambda: url.update(a=after, b=before))
    if before and after and before != after:
        return [before, after]
    why = f"No earlier {noun} goes with this one." if after and not before else "The earlier one goes on the left."
    empty(f"Choose two {'different ' * bool(before and after)}{noun}s", why)
    return []


PAGE = Page("Compare", "compare", "compare_arrows", 12, show_comparison)
