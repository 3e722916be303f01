"""Tokens and dollars across runs, and what they achieved. Rows by time cover a quarter of an hour each."""

from collections.abc import Sequence
from typing import Literal

import msgspec
import polars as pl

from spinwatch_queries.reads.scope import SCOPE, ReadScope, query
from spinwatch_queries.store import Store

_OUTCOME_KEYS = {
    "agent": "agent",
    "version": "trim(concat(agent, ' ', version))",
    "tag": "arrayJoin(emptyArrayToSingle(tags))",  # A run counts under each of its tags.
    "user": "user_id",
    "outcome": "outcome",
}


class Outcomes(msgspec.Struct):
    key: str
    runs: int
    cost: float | None
    cost_partial: bool
    cost_estimated: bool
    successes: int
    judged: int  # the runs that have an outcome
    judged_cost: float | None
    judged_cost_partial: bool
    judged_cost_estimated: bool

    @property
    def success_rate(self) -> float | None:
        return self.successes / self.judged if self.judged else None

    @property
    def cost_per_success(self) -> float | None:
        """The failed runs were paid for too."""
        return self.judged_cost / self.successes if self.successes and self.judged_cost is not None else None


def totals(store: Store, scope: ReadScope) -> list[pl.DataFrame]:
    """Return the totals by time, by model and by agent, each with the dearest first."""
    return _grouped(store, "spend", ["time_ns", "model", "agent"], scope.bind(), runs=SCOPE)


def by_label(store: Store, scope: ReadScope, label: Literal["repository", "user_id"]) -> pl.DataFrame:
    return _grouped(store, "spend", [label], scope.bind(), runs=SCOPE)[0]


def of_runs(store: Store, run_ids: Sequence[str]) -> pl.DataFrame:
    return _grouped(store, "spend", ["run_id"], {"run_ids": run_ids}, runs="run_id IN {run_ids:Array(String)}")[0]


def cache_use(store: Store, scope: ReadScope) -> list[pl.DataFrame]:
    """Return the cache's use by time and by agent."""
    return _grouped(store, "cache_use", ["time_ns", "agent"], scope.bind())


def outcomes(store: Store, scope: ReadScope, by: str, limit: int) -> list[Outcomes]:
    """The dearest group comes first."""
    return store.rows(Outcomes, query("outcomes", key=_OUTCOME_KEYS[by]), scope.bind(limit=limit))


def add_up(frame: pl.DataFrame, *keys: str) -> pl.DataFrame:
    """Sum the rows by `keys`. What no row knows stays unknown."""
    sums = [
        pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()).alias(name)
        for name, kind in frame.schema.items()
        if kind.is_numeric() and name not in keys
    ]
    return frame.group_by(keys, maintain_order=True).agg(sums) if keys else frame.select(sums)


def _grouped(
    store: Store, name: str, keys: list[str], parameters: dict[str, object], **clauses: str
) -> list[pl.DataFrame]:
    """Return one frame for each key, from one pass over the runs."""
    text = query(
        name,
        keys=", ".join([*keys, *(f"grouping({key}) = 0 AS by_{key}" for key in keys)]),
        sets=", ".join(f"({key})" for key in keys),
        **clauses,
    )
    frame = store.frame(text, parameters)
    return [frame.filter(pl.col(f"by_{key}") == 1).select(key, pl.exclude(*keys, "^by_.*$")) for key in keys]
