"""Findings across runs, grouped by fix, by cause or by run. Kinds can overlap, so their waste does not add up."""

from collections.abc import Collection

import msgspec

from spinwatch_queries.reads.scope import ReadScope, query
from spinwatch_queries.reads.waste import Waste
from spinwatch_queries.store import Store
from spinwatch_queries.summary import WRONG_ANSWERS

MOST_CAUSES = 100


class Group(Waste):
    key: str
    findings: int
    runs: int
    last_ns: int
    worst_run_id: str
    weight: float  # what the groups are ranked by
    beyond_control: bool


class InRun(Waste):
    """Findings of one run added up, with the sentence and the turn of the largest."""

    key: str
    run_id: str
    start_ns: int
    agent: str
    version: str
    title: str
    project: str
    findings: int
    kind: str
    summary: str
    fix: str
    first_turn: int


def by_cause(store: Store, scope: ReadScope, kind: str) -> list[Group]:
    """Here and below, the most wasteful group comes first, and what the reader cannot change comes last."""
    text = query("finding_groups", key="cause", condition="kind = {kind:String}")
    return store.rows(Group, text, scope.bind(kind=kind, limit=MOST_CAUSES, wrong_answers=[]))


def by_guard(store: Store, scope: ReadScope) -> dict[str, Group]:
    """Add up each guard's spirals. One in which several guards rejected counts whole for each."""
    text = query("finding_groups", key="arrayJoin(subjects)", condition="kind = 'rejection_spiral'")
    return {group.key: group for group in store.rows(Group, text, scope.bind(limit=2**31, wrong_answers=[]))}


def by_fix(store: Store, scope: ReadScope, limit: int) -> list[tuple[Group, InRun]]:
    groups = store.rows(
        Group,
        query("finding_groups", key="fingerprint", condition="true"),
        scope.bind(limit=limit, wrong_answers=WRONG_ANSWERS),
    )
    examples = _in_runs(store, [group.worst_run_id for group in groups], "fingerprint")
    # Here and below, a late span can withdraw a finding between the two queries.
    return [(group, example) for group in groups if (example := examples.get((group.worst_run_id, group.key)))]


def worst_runs(store: Store, scope: ReadScope, kind: str, limit: int = 5) -> list[InRun]:
    run_ids = store.column(query("worst_of_kind"), scope.bind(kind=kind, limit=limit))
    found = _in_runs(store, run_ids, "kind")
    return [found[run_id, kind] for run_id in run_ids if (run_id, kind) in found]


def _in_runs(store: Store, run_ids: list[str], key: str) -> dict[tuple[str, str], InRun]:
    rows = store.rows(InRun, query("findings_in_runs", key=key), {"run_ids": run_ids})
    return {(row.run_id, row.key): row for row in rows}


TOLD = 3
_SENTENCES = "SELECT run_id, blind_spots, blind_kinds FROM run_rows FINAL WHERE run_id IN {run_ids:Array(String)}"


class BlindAgent(msgspec.Struct):
    agent: str
    runs: int  # with a blind spot for one of the kinds
    unchecked_runs: int  # those in which one could not be looked for at all
    example_run_id: str
    sentences: list[str] = []  # of that run, each with its remedy


def blind_agents(store: Store, scope: ReadScope, kinds: Collection[str]) -> list[BlindAgent]:
    """List the agents with such blind spots, the blindest first. Only the first TOLD get their sentences."""
    agents = store.rows(BlindAgent, query("blind_groups"), scope.bind(kinds=list(kinds)))
    examples = {agent.example_run_id: agent for agent in agents[:TOLD]}
    for run in store.rows(dict, _SENTENCES, {"run_ids": list(examples)}) if examples else ():
        spots = zip(run["blind_spots"], run["blind_kinds"], strict=True)
        examples[run["run_id"]].sentences = [spot for spot, about in spots if set(about) & set(kinds)]
    return agents
