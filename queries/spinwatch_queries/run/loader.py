"""The one way from stored spans to runs, for the analysis, the what-if and the run page alike."""

from collections.abc import Collection, Mapping
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from spinwatch_queries import sql_files
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.copies import Key, find_copies, may_be_copy
from spinwatch_queries.run.live_runs import LiveRuns
from spinwatch_queries.run.reading import read_outlines, read_spans
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store

SESSION_REACH = 3  # A conversation is looked for in this many of the session's previous runs,
SESSION_GAP_NS = 24 * 3600 * 10**9  # and this far back, which no cache outlasts.


class _Place(msgspec.Struct, frozen=True, order=True):
    """A run's place in its session."""

    session_id: str
    start_ns: int
    run_id: str


def load_runs(store: Store, run_ids: Collection[str]) -> dict[str, RecordedRun]:
    """Load these runs, each with its session's earlier runs and the outlines of its prompts."""
    runs = assemble(store, read_spans(store, run_ids))
    previous = {id_: earlier for id_, earlier in _previous_runs(store, runs).items() if id_ in runs}
    return _with_context(store, runs, previous, None)


def load_affected(store: Store, run_ids: Collection[str], live: LiveRuns | None = None) -> dict[str, RecordedRun]:
    """Load these runs and those that they change: the runs that repeat their calls, or come next in a session."""
    spans = _read(store, run_ids, live)
    copies = find_copies(store, spans)
    if others := {run_id for run_id, _ in copies}.difference(run_ids):
        spans += _read(store, others, live)
        copies = find_copies(store, spans)
    runs = assemble(store, spans, live, copies)
    return _with_context(store, runs, _previous_runs(store, runs), live)


def assemble(
    store: Store, spans: list[Span], live: LiveRuns | None = None, copies: set[Key] | None = None
) -> dict[str, RecordedRun]:
    """Build runs from all their spans. A call or step that counts in another run stays, as a span of no kind."""
    if copies is None:
        copies = find_copies(store, list(filter(may_be_copy, spans)))
    if copies:
        spans = [replace(span, kind="other") if (span.run_id, span.span_id) in copies else span for span in spans]
    by_run = grouped(spans, attrgetter("run_id"))
    return live.resume(by_run) if live else {run_id: RecordedRun(own) for run_id, own in by_run.items()}


def _read(store: Store, run_ids: Collection[str], live: LiveRuns | None) -> list[Span]:
    return live.read(store, run_ids) if live else read_spans(store, run_ids)


def _with_context(
    store: Store, runs: dict[str, RecordedRun], previous: Mapping[str, list[str]], live: LiveRuns | None
) -> dict[str, RecordedRun]:
    missing = {*previous, *(run_id for earlier in previous.values() for run_id in earlier)} - runs.keys()
    known = runs | assemble(store, _read(store, missing, live), live)
    for run_id in previous.keys() & known.keys():
        runs[run_id] = known[run_id]
        runs[run_id].earlier_runs = [known[id_] for id_ in previous[run_id] if id_ in known]
    whole = read_outlines(store, [id_ for id_, run in known.items() if run.prompts.of and not run.outlines])
    for run_id, run in known.items():
        if not run.outlines:
            run.outlines = whole[run_id]
        elif lacking := run.prompts.segments - run.outlines.keys():  # A live run has most of its own already.
            run.outlines |= read_outlines(store, [run_id], lacking)[run_id]
    own = {run_id: run.outlines for run_id, run in known.items()}
    for run_id, run in runs.items():
        for earlier in previous.get(run_id, ()):
            run.outlines = own.get(earlier, {}) | run.outlines
    return runs


def _previous_runs(store: Store, runs: Mapping[str, RecordedRun]) -> dict[str, list[str]]:
    """Find the runs just before each of these in its session, and before each run that closely follows one."""
    touched = [_Place(run.session_id, run.start_ns, id_) for id_, run in runs.items() if run.session_id]
    if not touched:
        return {}
    starts = [place.start_ns for place in touched]
    around = {
        "session_ids": list({place.session_id for place in touched}),
        "start_ns": min(starts) - SESSION_GAP_NS,
        "end_ns": min(max(starts) + SESSION_GAP_NS, 2**63 - 1),
    }
    stored = store.rows(_Place, sql_files.load(__package__, "session_runs"), around)
    places = [place for place in stored if place.run_id not in runs]
    places += [place for place in touched if runs[place.run_id].calls]
    previous = {}
    for session in grouped(sorted(places), attrgetter("session_id")).values():
        for index, place in enumerate(session):
            nearby = session[max(0, index - SESSION_REACH) : index]
            before = [earlier.run_id for earlier in nearby if place.start_ns - earlier.start_ns <= SESSION_GAP_NS]
            if place.run_id in runs or any(run_id in runs for run_id in before):
                previous[place.run_id] = before
    return previous
