"""The sides of a comparison: two versions, two runs, or the runs before and after a moment."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from spinwatch_queries.comparison.side import Run, Side
from spinwatch_queries.reads.scope import ReadScope, query
from spinwatch_queries.store import Store

MOST_RUNS = 5000  # A side is its latest runs, up to this many.


def versions(store: Store, scope: ReadScope) -> dict[str, int]:
    """Count each version's runs. They stand in the order in which they first ran, also if that was before the scope."""
    return dict(store.ordered_rows(tuple[str, int], query("versions"), scope.bind()))


def of_versions(store: Store, scope: ReadScope, names: Sequence[str]) -> list[Side]:
    return _sides(store, scope, [("version = {key:String}", name) for name in names])


def of_runs(store: Store, run_ids: Sequence[str]) -> list[Side]:
    return _sides(store, ReadScope(), [("run_id = {key:String}", run_id) for run_id in run_ids])


def around(store: Store, scope: ReadScope, at_ns: int) -> list[Side]:
    return _sides(store, scope, [("start_ns < {key:Int64}", at_ns), ("start_ns >= {key:Int64}", at_ns)])


def _sides(store: Store, scope: ReadScope, conditions: Sequence[tuple[str, object]]) -> list[Side]:
    def side(condition: str, key: object) -> Side:
        return Side(store.rows(Run, query("compared_runs", condition=condition), scope.bind(key=key, limit=MOST_RUNS)))

    with ThreadPoolExecutor() as pool:
        return list(pool.map(side, *zip(*conditions, strict=True)))
