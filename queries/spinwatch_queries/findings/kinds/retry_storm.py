"""Requests to the model failed and were sent again, below the agent's loop, where the agent sees only one slow call.

    chat 503   chat 503   chat 429   chat on another model ✓

The waste is the failed attempts, with whatever they were billed, and the waits between them.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from spinwatch_queries import units
from spinwatch_queries.findings.diagnosis import Diagnosis, clip, names, whole
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.duplicates import time_order
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.units import total

TITLE = "Retry storm"

_MIN_SHARE = 0.2  # of a run's attempts; fewer, and scattered, are the normal weather of an API
_MAX_WAIT_NS = 120 * 10**9  # after longer, it was not the client that tried again
_STOPPED_ON_PURPOSE = re.compile(r"cancel|interrupt|abort|GeneratorExit", re.IGNORECASE)
_FIX = "Retry in one layer only, with a limit and a growing wait, and mend the error if it is not a passing one."
_NOT_PASSING = "If the error keeps coming, check the provider's status, your rate limit and any proxy."


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis]:
    if len(run.failed_calls) + sum(bool(call.error) for call in run.calls) < thresholds.storm_failures:
        return
    bursts = list(_bursts(run))
    storms = [burst for burst in bursts if len(_failures(burst)) >= thresholds.storm_failures]
    failures = sum(len(_failures(burst)) for burst in bursts)
    if failures >= max(thresholds.storm_failures, _MIN_SHARE * (len(run.calls) + len(run.failed_calls))):
        storms = bursts
    if storms:
        yield _diagnose(run, storms)


def _failures(burst: list[Span]) -> list[Span]:
    return [attempt for attempt in burst if attempt.error]


def _bursts(run: RecordedRun) -> Iterator[list[Span]]:
    """Yield each series of failed attempts that were tried again, with the attempt that ended it."""
    tried = [each for each in (*run.calls, *run.failed_calls) if not _STOPPED_ON_PURPOSE.search(each.error)]
    for attempts in grouped(sorted(tried, key=time_order), lambda attempt: run.invocations[attempt.span_id]).values():
        waiting: dict[str, list[Span]] = {}  # by prompt, which keeps parallel requests apart
        for attempt in attempts:
            prompt = attempt.prompt_digest
            if prompt not in waiting and len(waiting) == 1 and _is_retry(next(iter(waiting.values()))[-1], attempt):
                prompt = next(iter(waiting))  # another provider's format, or a sender that records no failed prompt
            burst = waiting.pop(prompt, [])
            if burst and _is_retry(burst[-1], attempt):
                burst.append(attempt)
                if len(burst) == 2:
                    yield burst
            else:
                burst = [attempt]
            if attempt.error:
                waiting[attempt.prompt_digest] = burst


def _is_retry(failed: Span, attempt: Span) -> bool:
    other_request = failed.prompt_digest not in ("", attempt.prompt_digest) and not _is_fallback(failed, attempt)
    return 0 <= attempt.start_ns - failed.end_ns <= _MAX_WAIT_NS and not other_request


def _is_fallback(failed: Span, attempt: Span) -> bool:
    """A failed attempt names the model asked for, and a reply often its dated version."""
    asked = re.escape(failed.model.removesuffix("-latest"))
    return not re.fullmatch(asked + r"(?:-latest|[-@][\d-]+)?", attempt.model)


def _diagnose(run: RecordedRun, bursts: list[list[Span]]) -> Diagnosis:
    failures = [attempt for burst in bursts for attempt in _failures(burst)]
    fallbacks = [burst[-1] for burst in bursts if not burst[-1].error and _is_fallback(burst[0], burst[-1])]
    waste = [whole(burst[-1]) for burst in bursts if burst[-1].error]
    for burst in bursts:
        waste += [whole(a)._replace(seconds=(b.start_ns - a.start_ns) / 1e9) for a, b in pairwise(burst)]
    [(error, _)] = Counter(clip(attempt.error, 60) for attempt in failures).most_common(1)
    summary = (
        f"{units.count(len(bursts), 'request')} to {names(burst[0].model for burst in bursts)} failed "
        f'{units.count(len(failures), "time")} ("{error}")'
    )
    if fallbacks:
        summary += f" and fell back to {names(call.model for call in fallbacks)}"
    extra, spend = total(call.cost_usd for call in [*failures, *fallbacks]), total(call.cost_usd for call in run.calls)
    if extra and spend:
        summary += f", which took {extra / spend:.0%} of the run's spend"
    who = failures[0].program
    return Diagnosis(
        cause="fallback" if fallbacks else "retries",
        summary=summary + ".",
        fix=_FIX if who.owns_code else f"{who.name} retries by itself, and you cannot change how. {_NOT_PASSING}",
        beyond_control=not who.owns_code,
        evidence=[attempt for burst in bursts for attempt in burst],
        subjects=[burst[0].model for burst in bursts],
        waste=waste,
    )
