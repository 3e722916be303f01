"""Keeps `run_rows` in step with the spans, on one background thread."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Self

from spinwatch.core.prices import Prices
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.errors import StoreUnavailable
from spinwatch_queries.run.live_runs import LiveRuns
from spinwatch_queries.store import Store

BATCH_RUNS, MOST_BATCH_RUNS = 50, 2000
BATCH_SPANS = 25_000  # up to here a batch of short runs grows, since each batch reads most blocks of a burst
ROUND_RUNS = 20_000  # a backlog is sorted in rounds: neighbouring ids share the blocks that must be read
# A batch has a fixed cost, and a long live run adds to it, so the longer one took, the more is gathered for
# the next.
SHORTEST_GATHER_SECONDS, LONGEST_GATHER_SECONDS, GATHER_PER_WORK = 0.5, 2.5, 4
LONGEST_GIVE_WAY_SECONDS = 30.0
RETRY_SECONDS = 2.0
TIDY_SECONDS = 60.0

log = logging.getLogger(__name__)


class Analyser:
    """The queue is only in memory: after a crash, `upkeep.stale_runs` finds what it held."""

    def __init__(self, store: Store, settings: AnalysisSettings, prices: Prices | None = None) -> None:
        self._store, self._settings, self._prices = store, settings, prices
        self._batch_runs = BATCH_RUNS  # It follows the size of the latest runs.
        self._changed = threading.Condition()
        self._waiting: dict[str, float] = {}  # run id to when it was first touched, oldest first
        self._working: dict[str, float] = {}
        self._asked = float("-inf")  # when someone last began to wait for the analysis
        self._stopping = False
        self._outage: StoreUnavailable | None = None
        self._thread = threading.Thread(target=self._work, name="analyser", daemon=True)
        self.failed_runs = 0
        self.live: LiveRuns | None = LiveRuns()
        # Late analysis catches up, but a sender that is kept waiting drops spans.
        self.gives_way: Callable[[], bool] = lambda: False

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._thread.join()

    def touch(self, run_ids: Iterable[str]) -> None:
        with self._changed:
            now = time.monotonic()
            for run_id in run_ids:
                self._waiting.setdefault(run_id, now)
            self._changed.notify_all()

    def settle(self, run_ids: Iterable[str] = ()) -> None:
        """Wait until these runs, and every run touched so far, have been analysed."""
        self.touch(run_ids)
        with self._changed:
            self._asked = asked = time.monotonic()
            self._outage = None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._stopping or self._outage or self._oldest_touch() > asked)
            if self._outage:
                raise self._outage

    @property
    def lag_seconds(self) -> float:
        with self._changed:
            return max(0.0, time.monotonic() - self._oldest_touch())

    def _oldest_touch(self) -> float:
        return next(iter((self._working or self._waiting).values()), float("inf"))

    def _is_hurried(self) -> bool:
        return self._stopping or self._oldest_touch() <= self._asked

    def _work(self) -> None:
        worked = 0.0
        while self._take_round(min(max(GATHER_PER_WORK * worked, SHORTEST_GATHER_SECONDS), LONGEST_GATHER_SECONDS)):
            outage, start = None, time.monotonic()
            try:
                self._analyse_round(sorted(self._working))
            except StoreUnavailable as error:
                outage = error
            worked = time.monotonic() - start
            with self._changed:
                if outage:
                    self._waiting = self._working | self._waiting | self._working  # back at the front, as old as before
                self._working, self._outage = {}, outage
                self._changed.notify_all()
                if outage:
                    self._changed.wait_for(lambda: self._stopping, RETRY_SECONDS)

    def _take_round(self, gather_seconds: float) -> bool:
        with self._changed:
            while not self._changed.wait_for(lambda: self._waiting or self._stopping, TIDY_SECONDS):
                if self.live:
                    self.live.forget_idle()
            left = self._oldest_touch() + gather_seconds - time.monotonic()
            self._changed.wait_for(self._is_hurried, min(left, gather_seconds))
            self._give_way()
            self._working = {run_id: self._waiting.pop(run_id) for run_id in list(islice(self._waiting, ROUND_RUNS))}
            return not self._stopping

    def _give_way(self) -> None:
        with self._changed:
            while self.gives_way() and self.lag_seconds < LONGEST_GIVE_WAY_SECONDS:
                if self._changed.wait_for(self._is_hurried, SHORTEST_GATHER_SECONDS):
                    break

    def _analyse_round(self, run_ids: list[str]) -> None:
        while run_ids:
            self._give_way()
            if self._stopping:
                return
            batch, run_ids = run_ids[: self._batch_runs], run_ids[self._batch_runs :]
            fitting = BATCH_SPANS * len(batch) // max(self._analyse(batch), 1)
            self._batch_runs = min(max(fitting, BATCH_RUNS), MOST_BATCH_RUNS)

    def _analyse(self, run_ids: list[str]) -> int:
        """Return how many spans were analysed. A batch that fails is halved, so one odd run holds up no other."""
        try:
            return analyse_runs(self._store, run_ids, self._settings, self._prices, self.live)
        except StoreUnavailable:
            raise
        except Exception:
            if len(run_ids) == 1:
                self.failed_runs += 1
                log.exception("Could not analyse run %s; its spans are kept", run_ids[0])
                return 0
            return self._analyse(run_ids[: len(run_ids) // 2]) + self._analyse(run_ids[len(run_ids) // 2 :])
