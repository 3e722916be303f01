"""How sure a cost is. It is exact only if everything billable in it was both known and priced."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spinwatch.core.attributes import GATEWAY_SCOPE
from spinwatch.core.usage import UNLOGGED
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span

_MOST_REASONS = 3


class Doubts(NamedTuple):
    lower_bound: bool  # the true cost may be higher
    estimate: bool  # it may be higher or lower
    why: str  # a few words, to be shown beside the cost


def of_run(run: RecordedRun) -> Doubts:
    return of_calls(run.calls, beyond_calls(run))


def of_calls(calls: list[Span], other_gaps: Iterable[str] = ()) -> Doubts:
    gaps = list(filter(None, [*other_gaps, *[call.why_lower_bound for call in billed(calls)]]))
    guesses = list(filter(None, [call.why_estimate for call in calls]))
    reasons = list(dict.fromkeys(gaps + guesses))
    why = "; ".join(reasons[:_MOST_REASONS]) + "; and more" * (len(reasons) > _MOST_REASONS)
    return Doubts(bool(gaps), bool(guesses), why)


def billed(calls: list[Span]) -> list[Span]:
    """Leave out the calls that have no input count of their own, where a program's totals hold them."""
    totals = [call.start_ns for call in calls if call.operation == UNLOGGED and call.passes > 1]
    if not totals:
        return calls
    # Totals that are a run's only counts are stated again as it grows, and keep the time that they first had.
    is_whole = all(call.input_tokens is None or call.operation == UNLOGGED for call in calls)
    until_ns = math.inf if is_whole else max(totals)
    return [
        call
        for call in calls
        if call.start_ns > until_ns or call.input_tokens is not None or call.operation == UNLOGGED
    ]


def beyond_calls(run: RecordedRun) -> Iterator[str]:
    """Say why a run may have cost more than the calls that it shows."""
    if run.dropped_spans:
        yield "some spans never arrived"
    yield from [span.uncounted for span in run.spans if span.uncounted]
    # The spans of a wrapped command are within one that is sent last.
    wrapped = next((call for call in run.calls if call.scope == GATEWAY_SCOPE), None)
    if wrapped and wrapped.parent_id and all(span.span_id != wrapped.parent_id for span in run.spans):
        yield "`spinwatch wrap` is still running, or was killed"
