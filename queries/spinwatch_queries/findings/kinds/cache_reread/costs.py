"""What a re-read cost, and whether that matters. Each fault is judged by its total, in a run and over a week.

A minor finding is listed and counts as waste, but it stays out of the verdict and calls for no attention.
"""

from collections import defaultdict
from collections.abc import Mapping
from statistics import median

from spinwatch_queries import sql_files
from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis, Waste
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.turn import Turn

_SMALL_USD, _SMALL_TOKENS, _SMALL_SECONDS = 0.05, 10_000, 10  # Tokens count where there is no price.
_LARGE = 10  # So many times a small amount matter, however dear the run was.
_UNEXPLAINED = 5  # times `reread_tokens`, which a fault that has no fix must reach to be listed
_WEEK_NS = 7 * 24 * 3600 * 10**9

Pace = tuple[float | None, float, float]  # a warm call's seconds to its first chunk and in all, and its output tokens


def pace(run: RecordedRun, model: str) -> Pace | None:
    """Time the run's warm calls, which are the yardstick where the server reports no prefill time."""

    def is_warm(turn: Turn) -> bool:
        read = turn.call.cache_read_tokens
        return turn.compared and not turn.edits if read is None else read >= 0.8 * (turn.call.input_tokens or 1)

    warm = [turn.call for turn in (*run.earlier_turns, *run.chat_turns) if turn.call.model == model and is_warm(turn)]
    if not warm:
        return None
    waits = [call.first_chunk_seconds for call in warm if call.first_chunk_seconds is not None]
    outputs = [call.output_tokens or 1 for call in warm]
    return median(waits) if waits else None, median(call.seconds for call in warm), median(outputs)


def reading_seconds(call: Span, missed: int, warm: Pace | None) -> float | None:
    if (reading := call.prefill_seconds) is None and warm:
        wait, whole, output = warm
        reading = call.seconds - whole * max(1.0, (call.output_tokens or 1) / output)
        if wait is not None and call.first_chunk_seconds is not None:
            reading = call.first_chunk_seconds - wait
    share = missed / ((call.input_tokens or 0) - (call.cache_read_tokens or 0))
    return None if reading is None else max(0.0, reading * share)


def waste(call: Span, missed: int, seconds: float | None) -> Waste:
    usd, seconds = None, seconds and min(seconds, max(call.seconds, 0.0))
    if call.cost_usd is not None and call.cost_source == "hourly":
        usd = seconds and call.cost_usd * seconds / call.seconds
    elif call.cost_usd is not None and call.miss_usd_per_token is not None:
        usd = max(0.0, min(missed * call.miss_usd_per_token, call.cost_usd))
    return Waste(call, missed, usd, seconds)


def judge(run: RecordedRun, found: list[Diagnosis], limits: Thresholds, recurring: set[str]) -> list[Diagnosis]:
    """Mark the minor re-reads, and return those that are worth listing. A `recurring` cause is never small."""
    listed = []
    for (cause, _), own in grouped(found, lambda diagnosis: (diagnosis.cause, diagnosis.variant)).items():
        wastes = [diagnosis.waste[0] for diagnosis in own]
        tokens, usd = sum(part.tokens or 0 for part in wastes), sum(part.usd or 0 for part in wastes)
        if (cause == "unknown" or own[0].beyond_control) and tokens < _UNEXPLAINED * limits.reread_tokens:
            continue
        seconds = sum(part.seconds or 0 for part in wastes if part.span.is_local)
        if usd:
            share = usd / sum(call.cost_usd or 0 for call in run.calls)
        else:  # A cached token is taken to cost a tenth.
            share = tokens / max(1, sum((c.input_tokens or 0) - 0.9 * (c.cache_read_tokens or 0) for c in run.chats))
        size = max(_size(usd, tokens), seconds / _SMALL_SECONDS, cause in recurring)
        matters = size >= (1 if share >= limits.reread_share else _LARGE)
        if cause == "unknown" and cache.rules_of(wastes[0].span).block_tokens:
            matters = False  # Such a cache promises no hit, and often misses an unchanged prompt.
        for diagnosis in own:
            diagnosis.minor = diagnosis.beyond_control or not matters
        listed += own
    return listed


def judge_by_the_week(
    store: Store, runs: Mapping[RecordedRun, Thresholds], found: Mapping[RecordedRun, list[Diagnosis | BlindSpot]]
) -> None:
    """Judge again each cause that is small in its run, but adds up over its agent's runs of a week."""
    rereads = [(run, each) for run in runs for each in found[run] if isinstance(each, Diagnosis)]
    small = {(run, d.cause) for run, d in rereads if d.minor and not d.beyond_control and d.cause != "unknown"}
    if not small:
        return
    asked = {
        "run_ids": [run.spans[0].run_id for run in runs],
        "agents": list({run.agent for run, _ in small}),
        "start_ns": min(run.start_ns for run, _ in small) - _WEEK_NS,
        "end_ns": max(run.start_ns for run, _ in small),
    }
    sizes: dict[tuple[str, str], float] = defaultdict(float)
    for row in store.rows(dict, sql_files.load(__package__, "totals"), asked):
        sizes[row["agent"], row["cause"]] += _size(row["usd"], row["tokens"])
    for run, each in rereads:
        sizes[run.agent, each.cause] += _size(each.waste[0].usd, each.waste[0].tokens)
    for run, cause in small:
        if sizes[run.agent, cause] >= 1:
            own = [each for each in found[run] if isinstance(each, Diagnosis) and each.cause == cause]
            judge(run, own, runs[run], {cause})


def _size(usd: float | None, tokens: int | None) -> float:
    """An amount below 1 is small change."""
    return usd / _SMALL_USD if usd else (tokens or 0) / _SMALL_TOKENS
