"""Stretches of tool calls that brought nothing new, across runs."""

from spinwatch_dashboard import finding_lists, words
from spinwatch_dashboard.filters import open_view
from spinwatch_dashboard.pages import Page
from spinwatch_dashboard.widgets import empty, section, stats
from spinwatch_queries import units
from spinwatch_queries.reads import findings

KIND = "no_progress"


def progress() -> None:
    if not (view := open_view("Progress", "Where agents kept calling tools and learned nothing new")):
        return
    causes = findings.by_cause(view.store, view.scope, KIND)
    if not causes:
        empty("No stalls", f"None found in {units.count(view.runs, 'run')}.")
        return
    stats(
        ("Stalls", f"{sum(group.findings for group in causes):,}", None),
        *words.waste_stats(finding_lists.total(causes)),
    )
    section("How they stalled")
    finding_lists.causes("Pattern", KIND, causes)
    finding_lists.worst_runs(view, KIND, "stall")


PAGE = Page("Progress", "progress", "conversion_path", 22, progress)
