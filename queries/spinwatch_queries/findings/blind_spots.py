"""What a run's record did not show, and what would show it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from spinwatch.core.attributes import ERASED_SCOPE
from spinwatch_queries import doubts
from spinwatch_queries.findings.diagnosis import BlindSpot, names
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.summary import COST


def report_usage(call: Span) -> str:
    """Give the remedy for a call with no token counts."""
    if call.program.owns_code:
        return 'Have the server report usage; a chat stream needs `stream_options={"include_usage": true}`.'
    return call.program.record_requests


def of_the_record(run: RecordedRun, kinds: Collection[str]) -> Iterator[tuple[str, BlindSpot]]:
    """Yield the gaps that are no single detector's, each with the kind of finding that it hides, or COST."""
    if run.spans[0].scope == ERASED_SCOPE:
        spot = BlindSpot("The run was erased, and only its amounts were kept.", total=True)
        yield from ((kind, spot) for kind in kinds)
    elif run.dropped_spans:
        said = "The run is incomplete: some of its spans never arrived, so its cost and waste are lower bounds."
        remedy = "Keep the collector reachable until the agent exits; the agent's log says why it dropped any."
        yield from ((kind, BlindSpot(said, remedy, total=kind == COST)) for kind in (COST, *kinds))
    elif any(not turn.prompt.length and turn.call.segment_changes for turn in run.chat_turns):
        spot = BlindSpot("The run is too long for its later prompts to be compared.", "Split it into several runs.")
        yield "cache_reread", spot
    elif not (run.calls or run.failed_calls):
        spot = BlindSpot(
            "The run shows no model calls, so its cost and most kinds of waste are unknown.",
            "Check that the agent's model client is instrumented, or start the agent with `spinwatch wrap`.",
            total=True,
        )
        yield from ((kind, spot) for kind in (COST, *kinds) if kind != "no_progress" or not run.steps)
    calls = doubts.billed(run.calls)
    if unnamed := next((call for call in calls if call.needs_price and not call.model), None):
        yield COST, BlindSpot("Calls that name no model cannot be priced.", unnamed.program.record_requests, total=True)
    if unpriced := [call.model for call in calls if call.needs_price and call.model]:
        remedy = "Add a [[prices]] entry to spinwatch.toml; `spinwatch reprice` applies it to stored runs."
        yield COST, BlindSpot(f"There is no price for {names(unpriced)}.", remedy, total=True)
    if silent := next((call for call in calls if call.cost_usd is None and not call.usage.counted), None):
        yield COST, BlindSpot("Some model calls reported no tokens to price.", report_usage(silent), total=True)
    if any(call.usage_estimated for call in run.calls):
        yield COST, BlindSpot("The usage of some calls was cut short or unclear, so their cost is an estimate.")
    if partial := next((call for call in calls if call.usage_partial and not call.usage_estimated), None):
        remedy = "Read each stream to its end." if partial.program.owns_code else partial.program.record_requests
        yield COST, BlindSpot("Some token counts are incomplete, so the cost is a lower bound.", remedy)
    gaps = [call.cost_gap for call in run.calls if call.cost_gap]
    gaps += [] if run.dropped_spans else doubts.beyond_calls(run)
    if gaps:
        yield COST, BlindSpot(f"The cost is a lower bound: {doubts.of_calls([], gaps).why}.")


def by_remedy(spots: Iterable[tuple[str, BlindSpot]]) -> dict[str, list[str]]:
    """Word each remedy once, after the gaps that it closes, and list the kinds that they concern."""
    sentences: dict[str, dict[str, None]] = defaultdict(dict)
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for kind, spot in spots:
        key = spot.remedy or spot.sentence
        sentences[key][spot.sentence] = kinds[key][kind] = None
    return {" ".join(said | {remedy: None}): list(kinds[remedy]) for remedy, said in sentences.items()}
