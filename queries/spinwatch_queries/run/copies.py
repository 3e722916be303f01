"""Spans that repeat what another run holds, and so count there.

A session that went through the gateway may be read from its transcript too, and the gateway's record counts. And a
second instrumentation that has no parent span reports a call again, as a trace of its own: a stray.
"""

from collections.abc import Collection
from itertools import permutations
from operator import attrgetter

from spinwatch.core.attributes import GATEWAY_SCOPE, TRANSCRIPT_SCOPE
from spinwatch_queries import sql_files
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.duplicates import nested_in_time
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store

_CLOCK_NS = 10 * 10**9  # how far two records of a call may lie apart
_RETRIES_NS = 3600 * 10**9  # and their starts, since in a transcript a call starts before its retries

Key = tuple[str, str]  # a run's id and a span's
_key = attrgetter("run_id", "span_id")


def may_be_copy(span: Span) -> bool:
    return span.scope == TRANSCRIPT_SCOPE or not span.parent_id


def find_copies(store: Store, spans: Collection[Span]) -> set[Key]:
    """Given the spans of whole runs, find the copies among them, and their copies in other runs."""
    if not (calls := [span for span in spans if span.response_id]):
        return set()
    scopes = {call.scope for call in calls}
    twins = [twin for scope, twin in permutations((GATEWAY_SCOPE, TRANSCRIPT_SCOPE)) if scope in scopes]
    starts, reach = [call.start_ns for call in calls], _RETRIES_NS if twins else _CLOCK_NS
    period = {"start_ns": max(min(starts) - reach, 0), "end_ns": min(max(starts) + reach, 2**63 - 1)}
    if not store.column(sql_files.load(__package__, "any_copy"), period | {"twins": twins}):  # a cheaper query
        return set()
    asked = {"run_ids": list({call.run_id for call in calls}), "transcript": TRANSCRIPT_SCOPE}
    rows = store.rows(Span, sql_files.load(__package__, "same_responses"), period | asked)
    wrapped = _wrapped(rows)
    by_id = grouped([call for call in rows if _key(call) not in wrapped], attrgetter("response_id"))
    strays = {_key(call) for group in by_id.values() for call in group if _is_stray(call, group)}
    return strays | wrapped | _with_wrapped(spans if wrapped else (), wrapped)


def _wrapped(calls: list[Span]) -> set[Key]:
    """Find the transcripts' calls that a gateway recorded too. Local servers reuse ids, so an id proves nothing."""
    identity = attrgetter("response_id", "input_tokens")
    seen = grouped([call for call in calls if call.scope == GATEWAY_SCOPE], identity)
    return {
        _key(call)
        for call in calls
        if call.scope == TRANSCRIPT_SCOPE
        for twin in seen[identity(call)]
        if max(call.start_ns, twin.start_ns) - min(call.end_ns, twin.end_ns) <= _CLOCK_NS
    }


def _is_stray(call: Span, twins: list[Span]) -> bool:
    def standing(span: Span) -> tuple[bool, bool, str]:
        return span.input_tokens is not None, bool(span.parent_id), span.run_id

    apart = (twin for twin in twins if twin.run_id != call.run_id and twin.scope != call.scope)
    return not call.parent_id and any(nested_in_time(call, twin) and standing(call) < standing(twin) for twin in apart)


def _with_wrapped(spans: Collection[Span], wrapped: set[Key]) -> set[Key]:
    """Find what else of a transcript the gateway saw, given the calls that it saw."""
    calls = [span for span in spans if _key(span) in wrapped]
    asked = {(call.run_id, tool.id) for call in calls for tool in call.requested_tools if tool.id}
    partly_seen = {span.run_id for span in spans if span.response_id and _key(span) not in wrapped}
    # Side calls and failures have no id, but passed the gateway if every other call did. A hook's verdict never does.
    wholly_seen = {call.run_id for call in calls} - partly_seen
    return {
        _key(span)
        for span in spans
        if (span.kind == "tool" and (span.run_id, span.tool_call_id) in asked)
        or (span.run_id in wholly_seen and span.kind != "guard")
    }
