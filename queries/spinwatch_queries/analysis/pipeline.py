"""Read a batch of runs, analyse them, and write their summaries."""

import time
from collections.abc import Collection

from spinwatch.core.prices import Prices
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.analysis.summarise import summarise_each
from spinwatch_queries.collecting import gc_paused
from spinwatch_queries.run.live_runs import LiveRuns
from spinwatch_queries.run.loader import load_affected
from spinwatch_queries.store import Store


@gc_paused()
def analyse_runs(
    store: Store,
    run_ids: Collection[str],
    settings: AnalysisSettings,
    prices: Prices | None = None,
    live: LiveRuns | None = None,
) -> int:
    """Write the summaries of these runs and of those that they affect, and return how many spans those have."""
    analysed_us = time.time_ns() // 1000
    runs = load_affected(store, run_ids, live).values()
    for run in runs:
        _ = run.turns  # Linking all the runs in one go is quicker than between other work.
    store.insert("run_rows", summarise_each(runs, settings, prices, store, analysed_us))
    return sum([len(run.spans) for run in runs])
