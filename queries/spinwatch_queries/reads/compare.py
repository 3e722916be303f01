"""Two runs or two versions of an agent, each as the average of its runs."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from spinwatch_queries.reads.scope import Scope, query
from spinwatch_queries.store import Store

Key = Literal["version", "run_id"]


class Side(msgspec.Struct):
    key: str
    runs: int
    cost: float | None
    cost_partial: bool
    seconds: float
    turns: float
    steps: float
    rejected: float
    prompt_tokens: float | None
    hit_rate: float | None
    avoidable_usd: float | None
    avoidable_tokens: float | None
    avoidable_seconds: float | None
    estimated: bool


class Affected(msgspec.Struct):
    """How many runs of a side have findings of one kind and cause."""

    key: str
    kind: str
    cause: str
    runs: int
    findings: int
    latest_run_id: str


def versions(store: Store, scope: Scope) -> list[Side]:
    """In order of first appearance."""
    return store.rows(Side, query("compare_sides", key="version", keys="version != ''"), scope.bind())


def runs(store: Store, run_ids: Sequence[str]) -> list[Side]:
    text = query("compare_sides", key="run_id", keys="run_id IN {keys:Array(String)}")
    return store.rows(Side, text, Scope().bind(keys=list(run_ids)))


def affected(store: Store, scope: Scope, key: Key, keys: Sequence[str]) -> list[Affected]:
    return store.rows(Affected, query("compare_findings", key=key), scope.bind(keys=list(keys)))
