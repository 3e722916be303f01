"""Long runs that were analysed lately, kept in memory so that one more step reads and judges only its own rows.

The store stays the truth. A kept run is used only while its rows add up to the store's checksum, and is otherwise read
whole: after a delete, a restore or new prices, or when another collector's insert lands late.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from operator import attrgetter

from spinwatch_queries import sql_files
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.reading import read_spans, select_spans
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store

LEAST_SPANS = 300  # A shorter run is read whole in the time that its checksum would take.
MOST_BYTES = 256_000_000
IDLE_SECONDS = 900
_SPAN_BYTES = 4500  # what a span and its analysis take, besides its prompt and its reply
_SEGMENT_BYTES = 8

_arrival = attrgetter("received_us")


@dataclass
class _Kept:
    spans: dict[str, Span]
    latest_us: int = 0
    size: int = 0
    used_at: float = 0.0
    analysed: RecordedRun | None = None

    @property
    def checksum(self) -> tuple[int, int]:
        """Every new version of a row arrives later, so the sum of the arrivals changes with it."""
        return len(self.spans), sum(map(_arrival, self.spans.values())) % 2**64


class LiveRuns:
    """Only one thread may use it."""

    def __init__(self) -> None:
        self._runs: dict[str, _Kept] = {}  # the least recently used first

    def read(self, store: Store, run_ids: Collection[str]) -> list[Span]:
        """Read as `read_spans` does. The spans of a kept run are the same objects each time, so do not change them."""
        self.forget_idle()
        kept = {run_id: self._runs.pop(run_id) for run_id in run_ids if run_id in self._runs}
        kept = _caught_up(store, kept) if kept else {}
        by_run = grouped(read_spans(store, [run_id for run_id in run_ids if run_id not in kept]), attrgetter("run_id"))
        for run_id in [run_id for run_id, own in by_run.items() if len(own) >= LEAST_SPANS]:
            kept[run_id] = _Kept({span.span_id: span for span in sorted(by_run.pop(run_id), key=_arrival)})
        spans = [span for own in by_run.values() for span in own]
        for run in kept.values():
            run.latest_us, run.used_at = max(map(_arrival, run.spans.values())), time.monotonic()
            spans += run.spans.values()
        self._runs |= kept
        return spans

    def resume(self, spans_by_run: Mapping[str, list[Span]]) -> dict[str, RecordedRun]:
        """Build the runs of the spans that were just read. Those that are kept go on from their last analysis."""
        runs = {}
        for run_id, spans in spans_by_run.items():
            kept = self._runs.pop(run_id, None)
            run = runs[run_id] = RecordedRun(spans, kept.analysed if kept else None)
            if kept:
                run.outlines = kept.analysed.outlines if kept.analysed else {}
                kept.analysed = run
                for span in [span for span in kept.spans.values() if span.segments]:  # Its prompt is held in less room.
                    span.segments, span.segment_changes = "", span.prompt_digest
                kept.size = sum([_SPAN_BYTES + len(span.output) for span in spans]) + _SEGMENT_BYTES * run.prompts.held
                if kept.size <= MOST_BYTES:
                    self._runs[run_id] = kept
        while sum([kept.size for kept in self._runs.values()]) > MOST_BYTES:
            del self._runs[next(iter(self._runs))]
        return runs

    def forget_idle(self) -> None:
        since = time.monotonic() - IDLE_SECONDS
        self._runs = {run_id: run for run_id, run in self._runs.items() if run.used_at > since}


def _caught_up(store: Store, kept: dict[str, _Kept]) -> dict[str, _Kept]:
    """Add their new rows to the kept runs, and return those that then equal the store."""
    changed = set()
    for span in sorted(select_spans(store, "new_spans", _marks(kept)), key=_arrival):
        run = kept[span.run_id]
        old = run.spans.pop(span.span_id, None)
        if old and (old.segments or old.segment_changes):  # Other prompts may have been built on it.
            changed.add(span.run_id)
        run.spans[span.span_id], run.latest_us = span, span.received_us
    rows = store.rows(dict, sql_files.load(__package__, "checksums"), _marks(kept))
    stored = {row["run_id"]: (row["spans"], row["arrivals"]) for row in rows if row["run_id"] not in changed}
    return {run_id: run for run_id, run in kept.items() if stored.get(run_id) == run.checksum}


def _marks(kept: dict[str, _Kept]) -> dict[str, object]:
    latest = [run.latest_us for run in kept.values()]
    return {"run_ids": list(kept), "latest_us": latest, "since_us": min(latest)}
