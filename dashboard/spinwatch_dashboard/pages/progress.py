"""Stretches of steps that brought nothing new, across runs."""

from spinwatch_dashboard import finding_lists
from spinwatch_dashboard.filters import open_view
from spinwatch_dashboard.ui import section, stats
from spinwatch_queries.reads import findings

KIND = "no_progress"


def draw() -> None:
    if not (view := open_view("Progress", "Where agents went round in circles and learned nothing new")):
        return
    causes = findings.by_cause(view.store, view.scope, KIND)
    blind = findings.blind_agents(view.store, view.scope, [KIND])
    if not causes:
        finding_lists.not_checked(view, blind)
        finding_lists.nothing_found(view, blind, "No stalls")
        return
    stats(("Stalls", f"{sum(group.findings for group in causes):,}", None), *finding_lists.waste_stats(causes, blind))
    finding_lists.not_checked(view, blind)
    section("How they stalled")
    finding_lists.draw_causes(KIND, "Pattern", "stall", causes, findings.worst_runs(view.store, view.scope, KIND))
