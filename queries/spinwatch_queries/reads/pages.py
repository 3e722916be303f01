"""What the heaviest pages read. The engine merges a table's parts on one core, so their queries go side by side."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import polars as pl

from spinwatch_queries.bill import BillLine
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.reads import bill, findings, guards, runs, spend, waste
from spinwatch_queries.reads.scope import ANY_FINDING, ReadScope, Selection
from spinwatch_queries.store import Store
from spinwatch_queries.summary import COST, SPIRAL

READERS = 3
DEAREST_RUNS, WORST_RUNS = 4, 3


class Overview(NamedTuple):
    trend: pl.DataFrame
    parts: list[BillLine]
    dearest: list[runs.RunLine]
    worst: list[runs.RunLine]
    fixes: list[tuple[findings.Group, findings.InRun]]
    blind: list[findings.BlindAgent]


class Guards(NamedTuple):
    health: list[guards.Health]
    endings: list[findings.Group]
    worst: list[findings.InRun]
    spirals: dict[str, findings.Group]  # by guard
    marks: dict[tuple[str, bool], guards.Precision]
    enforced: guards.Listing | None
    shadowed: guards.Listing | None


def overview(store: Store, scope: ReadScope, slice_seconds: int, most_fixes: int, *, priced: bool) -> Overview:
    with ThreadPoolExecutor(READERS) as pool:  # Here and below, the slowest query goes first.
        fixes = pool.submit(findings.by_fix, store, scope, most_fixes)
        parts = pool.submit(bill.by_part, store, scope, priced=priced)
        worst = pool.submit(runs.top, store, scope, Selection(finding=ANY_FINDING, sort="waste"), WORST_RUNS)
        trend = pool.submit(waste.trend, store, scope, slice_seconds)
        blind = pool.submit(findings.blind_agents, store, scope, [COST, *KINDS])
        dearest = pool.submit(runs.top, store, scope, Selection(sort="cost"), DEAREST_RUNS)
    return Overview(trend.result(), parts.result(), dearest.result(), worst.result(), fixes.result(), blind.result())


def of_guards(
    store: Store, scope: ReadScope, enforced: tuple[str, int] = ("", 1), shadowed: tuple[str, int] = ("", 1)
) -> Guards:
    """Each list of firings is chosen by a guard and a page."""
    with ThreadPoolExecutor(READERS - 1) as pool:  # This thread reads too, since its queries depend on each other.
        worst = pool.submit(findings.worst_runs, store, scope, SPIRAL)
        spirals = pool.submit(findings.spirals, store, scope)
        marks = pool.submit(guards.precision, store, scope)
        health = guards.health(store, scope)
        listed = guards.listing(store, scope, health, *enforced, shadow=False)
        shadows = guards.listing(store, scope, health, *shadowed, shadow=True)
    endings, by_guard = spirals.result()
    return Guards(health, endings, worst.result(), by_guard, marks.result(), listed, shadows)


def of_spend(store: Store, scope: ReadScope, *, priced: bool) -> tuple[list[pl.DataFrame], bill.Bills]:
    with ThreadPoolExecutor(READERS) as pool:
        bills = pool.submit(bill.across_runs, store, scope, priced=priced)
        totals = pool.submit(spend.totals, store, scope)
    return totals.result(), bills.result()
