"""Count each model call, tool call and guard firing once, however many spans describe it.

    chat (framework)          chat (framework)        chat (one instrumentation)
    └─ chat (client)          ├─ chat, 503            chat (another), with the same response id
                              └─ chat, 200

The result depends only on the set of spans, never on the order in which they arrived.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from operator import attrgetter

from msgspec.structs import replace

from spinwatch.core.attributes import GATEWAY_SCOPE, SCOPE
from spinwatch_queries.span import Span

# Fields that make sense only together are taken from one copy.
_USAGE = (
    "input_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "long_cache_write_tokens",
    "output_tokens",
    "reasoning_tokens",
    "usage_partial",
    "usage_estimated",
    "usage_details",
    "passes",
    "context_tokens",
    "cost_usd",
    "cost_source",
    "fee_usd",
    "cost_gap",
    "cost_guess",
    "miss_usd_per_token",
)
_PROMPT = (
    "segments",
    "segment_changes",
    "settings_hash",
    "hash_version",
    "tools_known",
    "offered_tools",
    "delivered_results",
)
_NOT_FILLED = {*_USAGE, *_PROMPT, "error", "parent_id"}
_NEARBY = 8  # copies overlap in time, so few spans with the same key can start between them

time_order = attrgetter("start_ns", "end_ns", "span_id")


def count_once(spans: Sequence[Span], by_id: Mapping[str, Span]) -> list[Span]:
    """`spans` are of one kind and in time order, and so is the result."""
    if len(spans) < 2:
        return list(spans)
    kept = _unwrap(spans, by_id)
    kept = _join(kept, _identity, _same_identity)
    if len({span.scope for span in kept}) > 1:
        kept = _join(kept, _likeness, _seen_twice)
    return kept if len(kept) == len(spans) else sorted(kept, key=time_order)


def has_usage(call: Span) -> bool:
    return bool(call.input_tokens or call.output_tokens or (call.cost_usd and call.cost_source == "provider"))


def _unwrap(spans: Sequence[Span], by_id: Mapping[str, Span]) -> list[Span]:
    """Keep the innermost of nested spans, which are closest to what really happened."""
    holders: dict[str, Span | None] = {}
    around = {parent_id: _holder(parent_id, by_id, holders) for parent_id in {span.parent_id for span in spans}}
    if not any(outer and outer.kind == spans[0].kind for outer in around.values()):
        return list(spans)
    inside: dict[str, list[Span]] = defaultdict(list)  # by the id of the span around them; "" for the outermost
    for span in spans:
        outer = around[span.parent_id]
        is_nested = outer and outer is not span and (outer.kind, outer.subject) == (span.kind, span.subject)
        inside[outer.span_id if outer and is_nested else ""].append(span)
    from_the_top = inside.pop("", [])
    for span in from_the_top:
        from_the_top.extend(inside.get(span.span_id, ()))
    resolved = {span.span_id: [span] for span in spans}  # those whose parent ids form a circle stay as they are
    for span in reversed(from_the_top):
        inner = [kept for child in inside.get(span.span_id, ()) for kept in resolved.pop(child.span_id)]
        resolved[span.span_id] = _resolve(span, inner)
    return sorted([span for kept in resolved.values() for span in kept], key=time_order)


def _holder(span_id: str, by_id: Mapping[str, Span], known: dict[str, Span | None]) -> Span | None:
    """Find the span itself or its nearest ancestor that has a kind."""
    path = []
    while span_id not in known and (span := by_id.get(span_id)):
        known[span_id] = span if span.kind != "other" else None
        if span.kind == "other":
            path.append(span_id)
            span_id = span.parent_id
    found = known.get(span_id)
    known.update(dict.fromkeys(path, found))
    return found


def _resolve(outer: Span, inner: list[Span]) -> list[Span]:
    failed = [span for span in inner if span.error]
    done = [span for span in inner if not span.error]
    if len(done) == 1:
        return [*failed, _merge([*done, outer])]
    if not inner or (has_usage(outer) and not any(map(has_usage, inner))):
        return [*failed, outer]
    return inner


def _identity(span: Span) -> Hashable:
    return span.response_id or (span.tool_call_id and (span.subject, span.tool_call_id))


def _same_identity(one: Span, other: Span) -> bool:
    """Say whether two spans with one id are copies. Local servers and proxies reuse ids, so the id proves nothing."""
    if _across_a_gateway(one, other):
        return True
    if (one.start_ns, one.end_ns) == (other.start_ns, other.end_ns):
        return one.scope != other.scope or _content(one) == _content(other)
    if one.scope == other.scope and any(_content(one)) and any(_content(other)):
        return False
    return (one.start_ns < other.end_ns and other.start_ns < one.end_ns) or nested_in_time(one, other)


def _content(span: Span) -> tuple[str, str]:
    return span.prompt_digest, span.fingerprint


def _across_a_gateway(one: Span, other: Span) -> bool:
    """The instrumentation and the gateway both see every call, but their times cannot be compared."""
    return {one.scope, other.scope} == {SCOPE, GATEWAY_SCOPE}


def _likeness(span: Span) -> Hashable:
    return span.subject or (span.input_tokens and (span.input_tokens, span.output_tokens)) or span.error


def _seen_twice(one: Span, other: Span) -> bool:
    distinct = _identity(one) and _identity(other) and _identity(one) != _identity(other)
    together = nested_in_time(one, other) or _across_a_gateway(one, other)
    return one.scope != other.scope and not distinct and one.verdict == other.verdict and together


def nested_in_time(one: Span, other: Span) -> bool:
    return (one.start_ns - other.start_ns) * (one.end_ns - other.end_ns) <= 0


def _join(spans: list[Span], key: Callable[[Span], Hashable], same: Callable[[Span, Span], bool]) -> list[Span]:
    values = list(map(key, spans))
    if len(known := list(filter(None, values))) == len(set(known)):
        return spans
    groups: list[list[Span]] = []
    by_key: dict[Hashable, list[list[Span]]] = defaultdict(list)
    for span, value in zip(spans, values, strict=True):
        similar = by_key[value] if value else []
        for group in similar[-_NEARBY:]:
            if len(group) < _NEARBY and all(same(copy, span) for copy in group):
                group.append(span)
                break
        else:
            groups.append([span])
            similar.append(groups[-1])
    return [group[0] if len(group) == 1 else _merge(group) for group in groups]


def _merge(copies: list[Span]) -> Span:
    """Take the copy that knows most, and fill its gaps from the others."""
    prompt = max(copies, key=lambda copy: (bool(copy.prompt_digest), copy.scope == SCOPE, bool(copy.fingerprint)))
    usage = max(copies, key=_usage_rank)
    fields = {field: getattr(usage, field) for field in _USAGE}
    if not prompt.tools_known and (offering := next((copy for copy in copies if copy.tools_known), None)):
        fields |= {"tools_known": True, "offered_tools": offering.offered_tools}
    single = [field for field in prompt.__struct_fields__ if field not in _NOT_FILLED]
    for copy in copies:
        for field in single if copy is not prompt else ():
            if getattr(prompt, field) in (None, "", ()) and field not in fields and getattr(copy, field):
                fields[field] = getattr(copy, field)
    if prompt.kind == "tool":
        fields["error"] = max(copy.error for copy in copies)
    fields["compacted"] = any(copy.compacted for copy in copies)
    return replace(prompt, **fields)


def _usage_rank(call: Span) -> tuple[int, ...]:
    return (
        has_usage(call),
        call.cost_source == "provider",
        not call.usage_partial,
        call.cost_usd is not None,
        sum(getattr(call, field) is not None for field in _USAGE),
        call.output_tokens or 0,
    )
