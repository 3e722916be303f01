"""Find runs: one by its id, or a list that the database filters, sorts and pages."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import msgspec

from spinwatch_queries.errors import UserError
from spinwatch_queries.reads.scope import ALL, ReadScope, Selection, query
from spinwatch_queries.reads.waste import Waste
from spinwatch_queries.store import Store
from spinwatch_queries.summary import RunSummary

if TYPE_CHECKING:  # Commands use this module, and polars takes a quarter of a second to load.
    import polars as pl

_SUMMARY = "* EXCEPT (context, replayable)"


class Extent(msgspec.Struct):
    run_id: str
    start_ns: int
    end_ns: int


class RunLine(Waste):
    run_id: str
    start_ns: int
    end_ns: int
    agent: str
    version: str
    title: str
    project: str
    models: list[str]
    llm_calls: int
    tool_calls: int
    cost_usd: float | None
    cost_is_lower_bound: bool
    cost_is_estimate: bool
    verdict: str
    stopped_by: str
    kinds: list[str]
    blind_spots: list[str]


class RunPage(msgspec.Struct):
    lines: list[RunLine]
    matches: int  # on all pages; 0 when this one is past the end
    counted_all: bool = True


class Choices(msgspec.Struct):
    model_names: list[str]
    versions: list[str]
    projects: list[str]


def choices(store: Store, scope: ReadScope) -> Choices:
    return store.rows(Choices, query("run_choices"), scope.bind())[0]


def page(store: Store, scope: ReadScope, selection: Selection, limit: int, offset: int = 0) -> RunPage:
    """Rank on a few narrow columns, then read the sentences of the winners alone."""
    ranked = store.rows(dict, *selection.query("run_id, count() OVER () AS matches", scope, limit, offset))
    return RunPage(lines(store, [row["run_id"] for row in ranked]), ranked[0]["matches"] if ranked else 0)


def top(store: Store, scope: ReadScope, selection: Selection, limit: int) -> list[RunLine]:
    """Return the first lines of a `page`, without the cost of counting the matches."""
    return lines(store, [run.run_id for run in leading(store, scope, selection, limit)])


def leading(store: Store, scope: ReadScope, selection: Selection, limit: int) -> list[Extent]:
    return store.rows(Extent, *selection.query("run_id, start_ns, end_ns", scope, limit))


def lines(store: Store, run_ids: Sequence[str]) -> list[RunLine]:
    found = store.rows(RunLine, query("run_lines"), {"run_ids": list(run_ids)})
    return sorted(found, key=lambda line: run_ids.index(line.run_id))


def export(store: Store, scope: ReadScope, selection: Selection) -> "pl.DataFrame":
    return store.frame(*selection.query(query("export_columns"), scope))


class SpendGaps(msgspec.Struct):
    unpriced_models: list[str]
    calls_without_usage: int


def spend_gaps(store: Store) -> SpendGaps:
    """Only the runs that arrived in the last week count."""
    text = """
        SELECT arraySort(groupUniqArrayArray(10)(runs.unpriced_models)) AS unpriced_models,
               sum(runs.calls_without_usage) AS calls_without_usage
        FROM runs WHERE received_at > now() - INTERVAL 7 DAY
    """
    return store.rows(SpendGaps, text)[0]


def latest_runs(
    store: Store, limit: int | None, scope: ReadScope | None = None, selection: Selection | None = None
) -> list[RunSummary]:
    selected = (selection or Selection()).query(_SUMMARY, scope or ReadScope(), min(limit or ALL, ALL))
    return store.rows(RunSummary, *selected)


def find_run(store: Store, id_prefix: str) -> RunSummary:
    run_id = find_run_id(store, id_prefix)
    text = f"SELECT {_SUMMARY} FROM run_rows FINAL WHERE run_id = {{id:String}}"
    if not (found := store.rows(RunSummary, text, {"id": run_id})):
        raise UserError(f"Trace {run_id} has no model call, tool call or guard of its own, so it is not a run.")
    return found[0]


def find_run_id(store: Store, id_prefix: str) -> str:
    """This reads without FINAL, so it also finds the traces that the lists hide."""
    text = "SELECT DISTINCT run_id FROM run_rows WHERE startsWith(run_id, {prefix:String}) LIMIT 2"
    found: list[str] = store.column(text, {"prefix": id_prefix.lower()}) if id_prefix.isalnum() else []
    if not found:
        raise UserError(f"No run has the id {id_prefix!r}. `spinwatch runs` lists them.")
    if len(found) > 1:
        raise UserError(f"Several runs have an id that starts with {id_prefix!r}. Give more of it.")
    return found[0]
