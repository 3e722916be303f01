"""Findings across runs, and what could not be checked. Kinds can overlap, so their waste does not add up."""

from collections.abc import Collection

import msgspec

from spinwatch_queries.reads.scope import ALL, SCOPE, ReadScope, query
from spinwatch_queries.reads.waste import Waste
from spinwatch_queries.store import Store
from spinwatch_queries.summary import SPIRAL, WRONG_ANSWERS

MOST_CAUSES = 100
TOLD = 3  # Only this many of the blindest agents get their sentences.
_OF_RUN = """run_id, start_ns, agent, version, title, project,
    argMax(turn, (ifNull(wasted_usd, 0), ifNull(wasted_tokens, 0), ifNull(wasted_seconds, 0), -turn) AS size)
        AS first_turn,
    argMax(finding_kind, size) AS kind, argMax(finding_summary, size) AS summary, argMin(finding_fix, turn) AS fix"""


class Group(Waste):
    key: str
    findings: int
    runs: int
    last_ns: int
    worst_run_id: str
    weight: float  # what the groups are ranked by
    beyond_control: bool
    is_guard: bool = False  # whether the key names one


class InRun(Group, kw_only=True):
    """A group within one run has the sentence and the turn of its largest finding."""

    run_id: str
    start_ns: int
    agent: str
    version: str
    title: str
    project: str
    kind: str
    summary: str
    fix: str
    first_turn: int


class BlindAgent(msgspec.Struct):
    agent: str
    runs: int  # with a blind spot for one of the kinds
    unchecked_runs: int  # those in which one could not be looked for at all
    example_run_id: str
    sentences: list[str] = []  # of that run, each with its remedy


def by_cause(store: Store, scope: ReadScope, kind: str) -> list[Group]:
    return _groups(store, scope, "cause AS key", kind, MOST_CAUSES)


def spirals(store: Store, scope: ReadScope) -> tuple[list[Group], dict[str, Group]]:
    """Group spirals by ending and by guard, in one scan. One in which several guards rejected counts for each."""
    place = "arrayJoin(range(length(subjects) + 1))"  # Each spiral counts at 0 for its ending, and then for its guards.
    keys = f"toBool({place} > 0) AS is_guard, if(is_guard, subjects[{place}], cause) AS key"
    groups = _groups(store, scope, keys, SPIRAL, ALL)
    return [group for group in groups if not group.is_guard], {group.key: group for group in groups if group.is_guard}


def by_fix(store: Store, scope: ReadScope, limit: int) -> list[tuple[Group, InRun]]:
    groups = _groups(store, scope, "fingerprint AS key", "", limit)
    examples = _in_runs(store, [group.worst_run_id for group in groups], "fingerprint")
    # Here and below, a late span can withdraw a finding between the two queries.
    return [(group, example) for group in groups if (example := examples.get((group.worst_run_id, group.key)))]


def worst_runs(store: Store, scope: ReadScope, kind: str, limit: int = 5) -> list[InRun]:
    run_ids = store.column(query("worst_of_kind"), scope.bind(kind=kind, limit=limit))
    found = _in_runs(store, run_ids, "finding_kind")
    return [found[run_id, kind] for run_id in run_ids if (run_id, kind) in found]


def _groups(store: Store, scope: ReadScope, keys: str, kind: str, limit: int) -> list[Group]:
    """The most wasteful group comes first, and what the reader cannot change comes last."""
    condition = SCOPE + (" AND finding_kind = {kind:String}" if kind else "")
    text = query("findings", keys=keys, condition=condition)
    return store.rows(Group, text, scope.bind(kind=kind, limit=limit, wrong_answers=WRONG_ANSWERS))


def _in_runs(store: Store, run_ids: list[str], key: str) -> dict[tuple[str, str], InRun]:
    text = query("findings", keys=f"{key} AS key, {_OF_RUN}", condition="run_id IN {run_ids:Array(String)}")
    rows = store.rows(InRun, text, {"run_ids": run_ids, "limit": ALL, "wrong_answers": []})
    return {(row.run_id, row.key): row for row in rows}


def blind_agents(store: Store, scope: ReadScope, kinds: Collection[str]) -> list[BlindAgent]:
    """List the agents that have blind spots for these kinds, the blindest first."""
    agents = store.rows(BlindAgent, query("blind_groups"), scope.bind(kinds=list(kinds)))
    examples = {agent.example_run_id: agent for agent in agents[:TOLD]}
    text = "SELECT run_id, blind_spots, blind_kinds FROM run_rows FINAL WHERE run_id IN {run_ids:Array(String)}"
    for run in store.rows(dict, text, {"run_ids": list(examples)}) if examples else ():
        spots = zip(run["blind_spots"], run["blind_kinds"], strict=True)
        examples[run["run_id"]].sentences = [spot for spot, about in spots if set(about) & set(kinds)]
    return agents
