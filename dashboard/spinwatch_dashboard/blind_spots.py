"""What could not be checked, beside the result that it qualifies."""

from collections.abc import Collection

from msgspec.structs import replace

from spinwatch_dashboard import words
from spinwatch_dashboard.filters import View
from spinwatch_dashboard.markup import tag
from spinwatch_dashboard.widgets import aside, empty, notice
from spinwatch_queries import units
from spinwatch_queries.reads import findings
from spinwatch_queries.reads.findings import TOLD, BlindAgent
from spinwatch_queries.reads.waste import Waste


def find(view: View, *kinds: str) -> list[BlindAgent]:
    return findings.blind_agents(view.store, view.scope, kinds)


def qualified(waste: Waste, agents: Collection[BlindAgent]) -> Waste:
    """With runs that could not be checked at all, a sum is a lower bound, and a sum of nothing is unknown."""
    if not any(agent.unchecked_runs for agent in agents):
        return waste
    return replace(waste, usd_partial=True, seconds_partial=True, tokens=waste.tokens or None)


def nothing_found(view: View, agents: Collection[BlindAgent], all_clear: str) -> None:
    """Draw the empty state, which claims no more than was checked."""
    checked = view.runs - sum(agent.unchecked_runs for agent in agents)
    if not agents:
        empty(all_clear, f"None found in {units.count(view.runs, 'run')}.")
    elif checked > 0:
        empty("None found where it could be checked", f"That is {checked:,} of {units.count(view.runs, 'run')}.")
    else:
        empty("No run could be checked")


def draw(view: View, agents: list[BlindAgent]) -> None:
    if not agents:
        return
    lines = (
        aside(
            [words.run_link(words.agent(agent.agent), agent.example_run_id), f", {units.count(agent.runs, 'run')}"],
            words.with_code(" ".join(agent.sentences)),
        )
        for agent in agents[:TOLD]
    )
    others = aside(f"and {units.count(len(agents) - TOLD, 'other agent')}") if len(agents) > TOLD else None
    blind = sum(agent.runs for agent in agents)
    summary = tag("summary", tag("b", f"{blind:,} of {units.count(view.runs, 'run')} could not be fully checked."))
    unfolded = "" if any(agent.unchecked_runs for agent in agents) else None
    notice(tag("details", summary, lines, others, id="blind", open=unfolded))
