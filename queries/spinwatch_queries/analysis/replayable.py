"""What a what-if needs of a run. The analysis writes it into the run's summary, as JSON."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from spinwatch.core.prices import Prices
from spinwatch.core.progress.signs import INSTRUCTOR
from spinwatch_queries.analysis.outcome import SUCCESS, outcome_of
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns.compactions import Compaction, compactions_in
from spinwatch_queries.turns.progress import progress_of
from spinwatch_queries.turns.record import Recorded, Terms, rows_of
from spinwatch_queries.turns.turn import Turn

# How a run really ended: by its end-state checks, or else by its last reply
Ending = Literal["succeeded", "answered", "failed", "unknown"]
RESULTS, CACHE_COUNTS, TOKEN_COUNTS = "the tools' results", "cache counts", "token counts"


class Replayable(msgspec.Struct, array_like=True):
    rows: list[Recorded]
    compactions: list[Compaction]
    rejections_ns: list[int]
    exempt_tools: tuple[str, ...]
    refused_at: list[int]  # the index of the turn that a patience of 1 would refuse, then one of 2, and so on
    ending: Ending
    lacking: list[str]
    may_have_tools: bool


class _StoredRow(Recorded):
    terms: Terms | None  # type: ignore[assignment]  # They are left out where they are those of the row before.


class _Stored(Replayable):
    rows: list[_StoredRow]  # type: ignore[assignment]


_encode, _decode = msgspec.json.Encoder().encode, msgspec.json.Decoder(_Stored, strict=False).decode


def write(run: RecordedRun, prices: Prices, exempt_tools: Sequence[str] = ()) -> str:
    if not run.calls:
        return ""
    rows, terms = [], None
    for row in rows_of(run, prices):
        rows.append(msgspec.structs.replace(row, terms=None) if row.terms == terms else row)
        terms = row.terms
    rejections = [guard.end_ns for guard in run.guards if guard.verdict == "reject"]
    if run.progress.heard_a_guard:
        rejections += [turn.call.start_ns for turn in run.turns if _is_instructors_retry(run, turn)]
    replayable = Replayable(
        rows,
        list(compactions_in(run)),
        rejections,
        tuple(exempt_tools),
        [turn.number - 1 for turn in progress_of(run, exempt_tools).refused_at],
        _ending(run),
        list(_lacking(run)),
        any(call.offered_tools or not call.tools_known for call in run.chats),
    )
    return _encode(replayable).decode()


def read(text: str) -> Replayable | None:
    """Return None if the summary was written by a release with another form, or with none."""
    try:
        replayable = _decode(text)
    except ValueError:
        return None
    terms = None
    for row in replayable.rows:
        terms = row.terms = row.terms or terms
    return replayable


def _is_instructors_retry(run: RecordedRun, turn: Turn) -> bool:
    told = [run.progress.observed.get(step.span_id) for step in turn.earlier.steps] if turn.earlier else []
    return any(step and step.guard == INSTRUCTOR for step in (*told, run.message(turn.call)))


def _ending(run: RecordedRun) -> Ending:
    if outcome := outcome_of(run):
        return "succeeded" if outcome == SUCCESS else "failed"
    last = (run.chat_turns or run.turns)[-1]
    return "failed" if last.rejection else "unknown" if last.asked_for_tools else "answered"


def _lacking(run: RecordedRun) -> Iterator[str]:
    if run.steps and not any(step.fingerprint for step in run.steps):
        yield RESULTS
    if all(call.cache_read_tokens is None and call.cache_requested is not False for call in run.calls):
        yield CACHE_COUNTS
    if all(call.input_tokens is None for call in run.calls):
        yield TOKEN_COUNTS
