"""A call read again what an earlier call had already put in the cache, or could have.

    turn 4   S  U A R A R            26,000 tokens
    turn 5   S' U A R A R A R        26,500 tokens, none from the cache: the system prompt changed

The waste is the price of those tokens less the price of a hit, and the time that reading them took.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Annotated

import msgspec

from spinwatch_queries import sql_files, units
from spinwatch_queries.findings.blind_spots import report_usage
from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis
from spinwatch_queries.findings.kinds.cache_reread import costs, openings
from spinwatch_queries.findings.kinds.cache_reread.causes import Fault, Miss, explain
from spinwatch_queries.findings.kinds.cache_reread.fixes import Fixes
from spinwatch_queries.findings.kinds.cache_reread.segments import Segments
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Text
from spinwatch_queries.store import Store
from spinwatch_queries.summary import Finding, RunSummary
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.turn import Turn

TITLE = "Cache re-read"

_PAIRS_PER_RUN = 24  # of texts that are read to be compared
_REPORT_CACHE = (
    "Have the server report cached tokens: vLLM needs `--enable-prompt-tokens-details`, and Ollama an update."
)
_DETAILS = ("earlier_run_id", "earlier_span_id", "rejection_span_id", "old_segment", "new_segment", "segment_index")
_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class Reread(msgspec.Struct, kw_only=True, omit_defaults=True):
    """An exported call carries this if it took another run to find. It holds no text of that run."""

    cause: str
    variant: str = ""
    words: str  # why this call read again
    because: str  # why every call with the same fix did
    fix: str
    beyond_control: bool = False
    tokens: _Count
    seconds: Annotated[float, msgspec.Meta(ge=0)] | None = None
    roughly: bool = False
    recurs: bool = False  # Where it was exported, it added up over the agent's runs.
    earlier_run_id: str
    earlier_span_id: str
    rejection_span_id: str = ""
    old_segment: str = ""
    new_segment: str = ""
    segment_index: _Count | None = None


def detect(
    run: RecordedRun, thresholds: Thresholds, segments: Segments | None = None
) -> Iterator[Diagnosis | BlindSpot]:
    segments, rereads = segments or Segments(run), {}
    for turn in [turn for turn in run.chat_turns if turn.call.reread]:
        with suppress(msgspec.DecodeError, RecursionError):
            rereads[turn] = msgspec.json.decode(turn.call.reread, type=Reread)
    rereads |= _rereads(segments, thresholds)
    if len(run.chats) + len(run.earlier_turns) > 1:
        yield from _blind_spots(run, thresholds)
    if segments.lacks_text:
        yield openings.NO_TEXT
    recurring = {reread.cause for reread in rereads.values() if reread.recurs}
    yield from costs.judge(run, [_diagnose(*pair) for pair in rereads.items()], thresholds, recurring)


def detect_all(store: Store, runs: Mapping[RecordedRun, Thresholds]) -> dict[RecordedRun, list[Diagnosis | BlindSpot]]:
    found = {run: list(detect(run, runs[run], segments)) for run, segments in _read(store, runs).items()}
    costs.judge_by_the_week(store, runs, found)
    return found


def carried(store: Store, run: RecordedRun, summary: RunSummary, thresholds: Thresholds) -> Iterator[tuple[str, str]]:
    """Yield the id of each call that must carry its re-read in an export, with that re-read in JSON."""
    mattered = {found.span_ids[0] for found in summary.findings if found.kind == "cache_reread" and not found.minor}
    for turn, reread in _rereads(_read(store, {run: thresholds})[run], thresholds).items():
        if reread.earlier_run_id != summary.run_id:
            reread.recurs = turn.call.span_id in mattered
            yield turn.call.span_id, msgspec.json.encode(reread).decode()


def _read(store: Store, runs: Mapping[RecordedRun, Thresholds]) -> dict[RecordedRun, Segments]:
    """Read other runs' openings, and then the first few texts that differ from those that they replaced."""
    of_run = {run: Segments(run) for run in runs}
    outlined = {of_run[run]: thresholds.edit_tokens for run, thresholds in runs.items() if run.outlines}
    openings.read(store, outlined)
    wanted = {own: list(dict.fromkeys(_compared(own, least)))[: 2 * _PAIRS_PER_RUN] for own, least in outlined.items()}
    if keys := {key for own in wanted.values() for key in own}:
        asked = {"run_ids": list({key[0] for key in keys}), "segments": list({key[1] for key in keys})}
        rows = store.rows(Text, sql_files.load(__package__, "texts"), asked)
        texts = {(row.run_id, row.segment): row.text for row in rows}
        for segments, own in wanted.items():
            segments.texts = {key[1]: texts[key] for key in own if key in texts}
    return of_run


def _compared(segments: Segments, least_tokens: int) -> Iterator[tuple[str, str]]:
    """Yield the run id and the segment of each text that will be compared with another."""
    edits = [
        (turn.earlier, turn, edit)
        for turn in segments.run.chat_turns
        if turn.edits and turn.earlier and turn.size - (turn.call.cache_read_tokens or 0) >= least_tokens
        for edit in turn.edits
    ]
    for earlier, turn, edit in (*edits, *openings.differences(segments, least_tokens, 2 * _PAIRS_PER_RUN)):
        if edit.old and edit.new:
            yield from ((earlier.call.run_id, edit.old), (turn.call.run_id, edit.new))


def _rereads(segments: Segments, thresholds: Thresholds) -> dict[Turn, Reread]:
    fixes = Fixes(segments.run)
    misses = [*_misses(segments, fixes, thresholds), *openings.misses(segments, thresholds)]
    paces = {model: costs.pace(segments.run, model) for model in {miss.call.model for miss, _ in misses}}
    return {miss.turn: _record(miss, faults, fixes, paces[miss.call.model]) for miss, faults in misses}


def _misses(segments: Segments, fixes: Fixes, limits: Thresholds) -> Iterator[tuple[Miss, list[Fault]]]:
    """Find the calls that missed the cache of the turn that they continue."""
    edit_tokens, reread_tokens = limits.edit_tokens, limits.reread_tokens
    for turn in segments.run.chat_turns:
        call, earlier = turn.call, turn.earlier
        least = edit_tokens if turn.edits or call.cache_requested is False else reread_tokens
        if not earlier or (call.input_tokens or 0) - (call.cache_read_tokens or 0) < least:
            continue
        reusable, rules = cache.reusable(turn), cache.rules_of(call)
        if reusable and turn.edits and turn.compared:
            reusable = min(reusable, earlier.size - segments.replaced_tokens(turn, earlier))
        miss = Miss(segments, turn, earlier, reusable - _cached(segments, turn, earlier))
        unfilled = 0 if turn.edits else 2 * rules.block_tokens  # Such a cache lags by up to two blocks.
        if miss.tokens < least or miss.tokens <= max(limits.reread_share * reusable, unfilled):
            continue
        faults = [fixes.by_cure(miss, fault) for fault in explain(miss)]
        is_off = faults[-1].cause == "not_enabled" and rules.strict
        # With pauses that no cache worth its price would outlast, leaving it off is right.
        if not is_off or turn.idle_seconds <= (rules.lifetime_seconds or 0) or turn.idle_seconds <= fixes.lifetime:
            yield miss, faults


def _cached(segments: Segments, turn: Turn, earlier: Turn) -> int:
    call = turn.call
    if call.cache_read_tokens is not None:  # Later passes read what the first one wrote, so a token is new only once.
        return max(0, turn.size - ((call.input_tokens or 0) - call.cache_read_tokens))
    if turn.edited_at is None or not (turn.edits and (turn.edits[0].role or segments.parts(earlier.prompt.last))):
        return turn.size
    # With no count, a cache can have held only what comes before the edit.
    return round(segments.chars(*earlier.prompt.ids[: turn.edited_at]) * segments.tokens_per_char(earlier))


def _record(miss: Miss, faults: list[Fault], fixes: Fixes, pace: costs.Pace | None) -> Reread:
    first, last, edit, fix = faults[0], faults[-1], faults[0].edit, fixes.of(miss, faults)
    rejection = miss.earlier.rejection if miss.is_within_a_run else None
    cause = last.cause if last.cause in ("not_enabled", "expired") else first.cause  # The cache was not there at all.
    variant = " ".join(fault.variant or fault.cause for fault in faults)
    return Reread(
        cause=cause,
        variant="" if variant in (cause, "correction") else variant,
        words=", and ".join(fault.words for fault in faults),
        because=", and ".join(fault.because for fault in faults),
        fix=fix.text,
        beyond_control=fix.beyond_control,
        tokens=miss.tokens,
        seconds=costs.reading_seconds(miss.call, miss.tokens, pace),
        roughly=miss.call.cache_read_tokens is None or not miss.turn.earlier,
        earlier_run_id=miss.earlier.call.run_id,
        earlier_span_id=miss.earlier.call.span_id,
        rejection_span_id=rejection.span_id if rejection else "",
        old_segment=edit.old if edit else "",
        new_segment=edit.new if edit else "",
        segment_index=edit.position if edit else None,
    )


def _diagnose(turn: Turn, reread: Reread) -> Diagnosis:
    call, about = turn.call, "about " * reread.roughly
    estimated = reread.roughly or (reread.seconds is not None and call.prefill_seconds is None)

    def together(findings: list[Finding]) -> str:
        tokens = units.tokens(units.total(finding.wasted_tokens for finding in findings))
        return f"{units.count(len(findings), 'call')} read {about}{tokens} tokens again because {reread.because}"

    return Diagnosis(
        cause=reread.cause,
        variant=reread.variant,
        summary=f"Turn {turn.number} read {about}{units.tokens(reread.tokens)} tokens again because {reread.words}.",
        together=together,
        fix=reread.fix,
        beyond_control=reread.beyond_control,
        evidence=[call],
        waste=[costs.waste(call, reread.tokens, reread.seconds)],
        details={name: getattr(reread, name) for name in _DETAILS} | {"estimated": estimated},
    )


def _blind_spots(run: RecordedRun, thresholds: Thresholds) -> Iterator[BlindSpot]:
    if uncounted := [call for call in run.chats if call.input_tokens is None]:
        sentence = "Calls that report no tokens cannot be checked for cache re-reads."
        yield BlindSpot(sentence, report_usage(uncounted[0]), total=len(uncounted) == len(run.chats))
    least = thresholds.reread_tokens
    large = [turn for turn in run.chat_turns if (turn.call.input_tokens or 0) >= least]
    hashed = any(turn.prompt for turn in large)
    silent = [turn for turn in large if turn.call.cache_read_tokens is None]
    if silent and (len(silent) == len(large) or any(turn.earlier for turn in silent)):
        remedy = _REPORT_CACHE if silent[0].call.is_local else "Use a sender that records cached tokens."
        if hashed:
            yield BlindSpot("Without cache counts, only re-reads after a prompt edit are found, as estimates.", remedy)
        else:
            sentence = "Calls with neither cache counts nor prompts cannot be checked for cache re-reads."
            yield BlindSpot(sentence, remedy, total=len(silent) == len(large))
    if not hashed and len(silent) < len(large):
        yield BlindSpot(
            "Without prompts, some re-reads cannot be traced to a cause.", large[0].call.program.record_requests
        )
