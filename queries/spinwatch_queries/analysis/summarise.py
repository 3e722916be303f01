"""Run every detector over one run, and add up what it spent and wasted."""

from collections.abc import Collection, Mapping

from spinwatch.core.attributes import ERASED_SCOPE
from spinwatch.core.prices import Prices
from spinwatch.core.segments import digest
from spinwatch.core.usage import UNLOGGED
from spinwatch_queries import doubts
from spinwatch_queries.analysis import replayable
from spinwatch_queries.analysis.guard_health import tally_guards
from spinwatch_queries.analysis.outcome import outcome_of
from spinwatch_queries.analysis.repositories import repository_of
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.findings import blind_spots
from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis, Waste, elapsed, wasted
from spinwatch_queries.findings.kinds import DETECTORS
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.findings.verdict import add_long_context, add_verdict
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.run import RecordedRun, first_given
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store
from spinwatch_queries.summary import Finding, RunRow, Spend
from spinwatch_queries.turns.bill import Bill, bill_of
from spinwatch_queries.turns.record import list_prices
from spinwatch_queries.units import total

_QUARTER_NS = 900 * 10**9

_Found = list[tuple[str, Diagnosis | BlindSpot]]  # each with its kind of finding


def summarise(run: RecordedRun, settings: AnalysisSettings, prices: Prices | None = None) -> RunRow:
    return summarise_each([run], settings, prices, None, 0)[0]


def summarise_each(
    runs: Collection[RecordedRun], settings: AnalysisSettings, prices: Prices | None, store: Store | None, now_us: int
) -> list[RunRow]:
    """Each stage goes over all the runs before the next begins, which keeps its code in the processor's cache."""
    prices, thresholds = prices or list_prices(), {run: settings.for_agent(run.agent) for run in runs}
    # A detector that reads the store must know of the hidden runs too, as their stored findings no longer hold.
    found = {run: results for run, results in _detect(thresholds, store).items() if not _is_hidden(run)}
    records = {run: replayable.write(run, prices, thresholds[run].exempt_tools) for run in runs}
    bills = {run: bill_of(run, prices) for run in runs}
    return [_summary(run, found.get(run, []), bills[run], records[run], thresholds[run], now_us) for run in runs]


def _detect(runs: Mapping[RecordedRun, Thresholds], store: Store | None) -> dict[RecordedRun, _Found]:
    found: dict[RecordedRun, _Found] = {run: [*blind_spots.of_the_record(run, DETECTORS)] for run in runs}
    for kind, detector in DETECTORS.items():
        on = {run: own for run, own in runs.items() if kind not in own.disabled and run.spans[0].scope != ERASED_SCOPE}
        if store and hasattr(detector, "detect_all"):
            results = detector.detect_all(store, on)
        else:
            results = {run: detector.detect(run, own) for run, own in on.items()}
        for run in on:
            found[run] += [(kind, result) for result in results[run]]
    return found


def _is_hidden(run: RecordedRun) -> bool:
    is_empty = not (run.calls or run.failed_calls or run.dropped_spans)
    return is_empty and all(span.kind in ("llm", "other") for span in run.spans)


def _summary(
    run: RecordedRun, found: _Found, bill: Bill, record: str, thresholds: Thresholds, analysed_us: int
) -> RunRow:
    spots = [(kind, result) for kind, result in found if isinstance(result, BlindSpot)]
    diagnosed = [(_finding(run, kind, result), result) for kind, result in found if isinstance(result, Diagnosis)]
    remedies = blind_spots.by_remedy(spots)
    waste = wasted(diagnosis for _, diagnosis in diagnosed)
    other_gaps = list(doubts.beyond_calls(run))
    doubted = doubts.of_calls(run.calls, other_gaps)
    spend = _by_quarter(run.calls, waste, incomplete=bool(other_gaps))
    cost_usd = total(part.cost_usd for part in spend)
    summary = RunRow(
        run_id=run.spans[0].run_id,
        start_ns=run.start_ns,
        end_ns=run.end_ns,
        received_us=max([span.received_us for span in run.spans]),
        analysed_us=analysed_us,
        hidden=_is_hidden(run),
        agent=run.agent,
        version=first_given(run.spans, "version"),
        session_id=run.session_id,
        title=first_given(reversed(run.spans), "title"),
        project=first_given(run.spans, "project"),
        user_id=first_given(run.spans, "user_id"),
        tags=sorted(set().union(*{span.tags for span in run.spans})),
        outcome=outcome_of(run),
        source=run.spans[0].source,
        models=list(dict.fromkeys(part.model for part in spend if part.model)),
        span_count=len(run.spans),
        llm_calls=sum(part.calls for part in spend),
        failed_calls=len(run.failed_calls),
        tool_calls=len(run.steps),
        rejections=sum(guard.verdict == "reject" for guard in run.guards),
        input_tokens=total(part.input_tokens for part in spend),
        cache_read_tokens=total(part.cache_read_tokens for part in spend),
        cache_write_tokens=total(part.cache_write_tokens for part in spend),
        output_tokens=total(part.output_tokens for part in spend),
        cost_usd=cost_usd,
        cost_is_lower_bound=cost_usd is not None and doubted.lower_bound,
        cost_is_estimate=doubted.estimate,
        cost_note=doubted.why,
        unpriced_models=list(dict.fromkeys(call.model for call in run.calls if call.needs_price)),
        calls_without_usage=sum(part.calls_without_usage for part in spend),
        wasted_tokens=total(part.wasted_tokens for part in spend),
        wasted_usd=total(part.wasted_usd for part in spend),
        wasted_seconds=elapsed(waste.values()) if waste else 0.0,
        verdict="",
        fix="",
        stopped_by=run.stops[-1].subject if run.stops else "",
        blind_spots=list(remedies),
        blind_kinds=list(remedies.values()),
        unchecked=sorted({*thresholds.disabled, *(kind for kind, spot in spots if spot.total)}),
        dropped_spans=run.dropped_spans,
        findings=sorted((finding for finding, _ in diagnosed), key=lambda finding: finding.first_turn),
        spend=spend,
        guards=tally_guards(run),
        bill=bill.lines,
        dearest=bill.dearest,
        context=bill.context,
        replayable=record,
        called_tools=sorted(
            {tool.name for call in run.chats for tool in call.requested_tools} | {step.subject for step in run.steps}
        ),
    )
    summary.repository = summary.project and repository_of(summary.project)
    add_verdict(summary, diagnosed)
    add_long_context(summary, run)
    return summary


def _finding(run: RecordedRun, kind: str, diagnosis: Diagnosis) -> Finding:
    turns = [run.turn(span) for span in diagnosis.evidence]
    subjects = list(dict.fromkeys(diagnosis.subjects))
    cure = [run.agent, kind, diagnosis.cause if diagnosis.cause_decides_fix else "", *sorted(subjects)]
    cure += [diagnosis.variant] if diagnosis.variant else []
    return Finding(
        kind=kind,
        cause=diagnosis.cause,
        summary=diagnosis.summary,
        fix=diagnosis.fix,
        fingerprint=digest("\0".join(cure).encode()),
        span_ids=[span.span_id for span in diagnosis.evidence],
        first_turn=min(turns),
        last_turn=max(turns),
        wasted_tokens=total(part.tokens for part in diagnosis.waste),
        wasted_usd=total(part.usd for part in diagnosis.waste),
        wasted_seconds=elapsed(diagnosis.waste),
        subjects=subjects,
        beyond_control=diagnosis.beyond_control,
        minor=diagnosis.minor,
        **diagnosis.details,
    )


def _by_quarter(calls: list[Span], waste: Mapping[str, Waste], *, incomplete: bool) -> list[Spend]:
    """Add up the calls by model and quarter of an hour. In an `incomplete` run, any of those may have cost more."""
    groups = grouped(calls, lambda call: (call.start_ns - call.start_ns % _QUARTER_NS, call.model))
    in_totals = {call.span_id for call in calls} - {call.span_id for call in doubts.billed(calls)}
    return [_spend(*key, group, waste, incomplete, in_totals) for key, group in groups.items()]


def _spend(
    start_ns: int, model: str, calls: list[Span], waste: Mapping[str, Waste], incomplete: bool, in_totals: set[str]
) -> Spend:
    """A program's totals hold the calls in `in_totals`, which therefore lack nothing. The totals count as no call."""
    billed = [call for call in calls if call.span_id not in in_totals]
    measured = [call for call in billed if call.input_tokens is not None or call.output_tokens is not None]
    claims = [waste[call.span_id] for call in calls if call.span_id in waste]
    cost_usd = total([call.cost_usd for call in calls])
    return Spend(
        start_ns=start_ns,
        model=model,
        calls=sum(call.operation != UNLOGGED for call in calls) if in_totals else len(calls),
        unpriced_calls=sum(call.needs_price for call in measured),
        calls_without_usage=len(billed) - len(measured),
        input_tokens=total([call.input_tokens for call in calls]),
        cache_reported_tokens=sum(call.input_tokens or 0 for call in calls if call.cache_read_tokens is not None),
        cache_read_tokens=total([call.cache_read_tokens for call in calls]),
        cache_write_tokens=total([call.cache_write_tokens for call in calls]),
        output_tokens=total([call.output_tokens for call in calls]),
        reasoning_tokens=total([call.reasoning_tokens for call in calls]),
        cost_usd=cost_usd,
        wasted_tokens=total([part.tokens for part in claims]) if claims else (0 if measured else None),
        wasted_usd=total([part.usd for part in claims]) if claims else (None if cost_usd is None else 0.0),
        partial_calls=sum(call.usage_partial for call in billed),
        cost_is_lower_bound=incomplete or any(call.why_lower_bound for call in billed),
        cost_is_estimate=any(call.why_estimate for call in calls),
    )
