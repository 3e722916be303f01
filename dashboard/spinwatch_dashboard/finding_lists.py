"""What the pages about one kind of finding share: its waste, its causes, its worst runs, and its blind spots."""

from collections.abc import Sequence

import msgspec
import polars as pl

from spinwatch_dashboard import words
from spinwatch_dashboard.filters import View
from spinwatch_dashboard.ui import Content, aside, bar, empty, link, notice, section, show, table, tag, with_code
from spinwatch_queries import units
from spinwatch_queries.reads import waste
from spinwatch_queries.reads.findings import TOLD, BlindAgent, Group, InRun


def waste_stats(groups: Sequence[Group], blind: Sequence[BlindAgent] = ()) -> list[tuple[str, Content, Content]]:
    """With runs that could not be checked at all, a sum is a lower bound, and a sum of nothing is unknown."""
    total = waste.total(pl.DataFrame(msgspec.to_builtins(groups), infer_schema_length=None))
    if any(agent.unchecked_runs for agent in blind):
        total = msgspec.structs.replace(total, usd_partial=True, seconds_partial=True, tokens=total.tokens or None)
    return words.waste_stats(total)


def draw_causes(kind: str, header: str, noun: str, causes: Sequence[Group], worst: Sequence[InRun]) -> None:
    """Draw the table of causes, whose first column is `header`, and then the worst runs with a `noun`."""
    most = max(group.weight for group in causes)
    rows = (_cause_row(group, bar({kind: group.weight}, most)) for group in causes)
    table([header, "", "Count", "Runs", *words.WASTE_HEADERS], rows, numeric=range(2, 7))
    section("Worst runs", "each opens at its evidence")
    table(["Run", *words.WASTE_HEADERS], map(_run_row, worst), numeric=range(1, 4))
    show(link(f"All runs with a {noun}", "runs", finding=kind, sort="waste"))


def _cause_row(group: Group, share: Content) -> list[Content]:
    cause = words.run_link(words.cause(group.key), group.worst_run_id, cause=group.key)
    name = [cause, aside("Beyond your control") if group.beyond_control else None]
    return [name, share, f"{group.findings:,}", f"{group.runs:,}", *words.waste_cells(group)]


def _run_row(run: InRun) -> list[Content]:
    title = words.run_title(run, turn=run.first_turn or None)
    sentence = tag("div", words.of_group(run.findings, run.summary))
    return [[title, sentence, words.run_details(run, words.alert_link(run.kind, run))], *words.waste_cells(run)]


def nothing_found(view: View, blind: Sequence[BlindAgent], all_clear: str) -> None:
    """Draw the empty state, which claims no more than was checked."""
    checked = view.runs - sum(agent.unchecked_runs for agent in blind)
    if not blind:
        empty(all_clear, f"None found in {units.count(view.runs, 'run')}.")
    elif checked > 0:
        empty("None found where it could be checked", f"That is {checked:,} of {units.count(view.runs, 'run')}.")
    else:
        empty("No run could be checked")


def not_checked(view: View, blind: Sequence[BlindAgent]) -> None:
    def line(agent: BlindAgent) -> Content:
        name = words.run_link(words.agent(agent.agent), agent.example_run_id)
        return aside([name, f", {units.count(agent.runs, 'run')}"], with_code(" ".join(agent.sentences)))

    if runs := sum(agent.runs for agent in blind):
        summary = tag("summary", tag("b", f"{runs:,} of {units.count(view.runs, 'run')} could not be fully checked."))
        others = aside(f"and {units.count(len(blind) - TOLD, 'other agent')}") if len(blind) > TOLD else None
        unfolded = "" if any(agent.unchecked_runs for agent in blind) else None
        notice(tag("details", summary, map(line, blind[:TOLD]), others, id="blind", open=unfolded))
