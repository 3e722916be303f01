"""The waste that no single conversation shows: each one opens with much the same long prompt, and none reads it.

    run 1   S("began at 09:00" + 20,000 tokens) U      written to the cache
    run 2   S("began at 09:01" + 20,000 tokens) U      written again

An opening is a turn that continues no other. It is compared with the same agent's latest openings, in any run.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from spinwatch.core.segments import SYSTEM, TOOLS
from spinwatch_queries import sql_files
from spinwatch_queries.findings.diagnosis import BlindSpot
from spinwatch_queries.findings.kinds.cache_reread.causes import NOT_ENABLED, Fault, Miss, describe
from spinwatch_queries.findings.kinds.cache_reread.segments import Segments
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.reading import read_outlines
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.invocations import Invocation
from spinwatch_queries.turns.prompt import Prompt
from spinwatch_queries.turns.turn import Edit, Turn

NO_TEXT = BlindSpot(
    "Conversations open with different prompts of one size, and without their text a shared part cannot be found.",
    "Record a few runs with text capture on.",
)
_CANDIDATES = 5
_REACH_SECONDS = 3600
_ALIKE = 0.8  # of a segment's text; with less in common it is another prompt


class _Overlap(NamedTuple):
    """The tokens that two openings share."""

    shared: float
    unreadable: float  # those of a segment that may be shared too, and whose text was not recorded
    edit: Edit | None = None  # the first small difference within what they share
    safe: float = 0.0  # those before it, which the cache could have kept


def read(store: Store, least_tokens: Mapping[Segments, int]) -> None:
    """Give each run with a cold opening the openings of its agent's previous runs, and their outlines."""
    if not (cold := [turn.call for own, least in least_tokens.items() for turn, _ in _candidates(own, least)]):
        return
    asked = {
        "run_ids": list({call.run_id for call in cold}),
        "models": list({call.model for call in cold}),
        "start_ns": min(call.start_ns for call in cold) - _REACH_SECONDS * 10**9,
        "end_ns": max(call.start_ns for call in cold),
        "most": _CANDIDATES,
    }
    neighbours = store.rows(dict, sql_files.load(__package__, "neighbours"), asked)
    by_id = {own.run.spans[0].run_id: own for own in least_tokens}
    known = [turn for own in least_tokens for turn in own.run.chat_turns if not turn.earlier]
    turns = {(turn.call.run_id, turn.call.span_id): turn for turn in known}
    outlines = {run_id: own.run.outlines for run_id, own in by_id.items()}
    if missing := {(row["earlier_run_id"], row["earlier_span_id"]) for row in neighbours} - turns.keys():
        run_ids, span_ids = map(list, zip(*missing, strict=True))
        calls = store.rows(Span, sql_files.load(__package__, "calls"), {"run_ids": run_ids, "span_ids": span_ids})
        turns |= {(call.run_id, call.span_id): Turn(0, call, Prompt.of(call.segments), Invocation()) for call in calls}
        outlines = read_outlines(store, run_ids, {id_ for call in calls for id_ in call.segments.split()}) | outlines
    for row in neighbours:
        if turn := turns.get((row["earlier_run_id"], row["earlier_span_id"])):
            own, theirs = by_id[row["run_id"]], outlines.get(turn.call.run_id, {})
            own.other_openings.append((turn, row["last_used_ns"]))
            own.run.outlines |= {segment: theirs[segment] for segment in turn.prompt.ids if segment in theirs}


def differences(segments: Segments, least_tokens: int, most: int) -> Iterator[tuple[Turn, Turn, Edit]]:
    """Yield the first two pairs of segments in which each of the first openings differs from an earlier one."""
    for turn, earlier_ones in islice(_candidates(segments, least_tokens), most):
        for earlier in earlier_ones:
            differing = (pair for pair in _side_by_side(segments, earlier, turn) if pair.old != pair.new)
            yield from ((earlier, turn, pair) for pair in islice(differing, 2))


def _candidates(segments: Segments, least_tokens: int) -> Iterator[tuple[Turn, list[Turn]]]:
    """Yield each opening that read little from the cache, with those whose cache it could have found, latest first."""
    latest: dict[tuple[str, str], deque[tuple[Turn, int]]] = defaultdict(lambda: deque(maxlen=_CANDIDATES))
    for turn, last_used_ns in segments.other_openings:
        latest[turn.call.agent, turn.call.model].appendleft((turn, last_used_ns))
    for turn in segments.run.chat_turns:
        if turn.earlier or turn.held or turn.compacted or not turn.prompt:
            continue
        call, least = turn.call, max(least_tokens, cache.rules_of(turn.call).minimum_tokens)
        own = latest[call.agent, call.model]
        is_cold = call.cache_read_tokens is not None and (call.input_tokens or 0) - call.cache_read_tokens >= least
        if is_cold and cache.has_cache(call) and segments.chars(*turn.prompt.ids) >= least:
            yield turn, [earlier for earlier, last_used_ns in own if _is_within_reach(earlier, last_used_ns, turn)]
        own.appendleft((turn, turn.cached_at))


def _is_within_reach(earlier: Turn, last_used_ns: int, turn: Turn) -> bool:
    old, new = earlier.call, turn.call
    lifetime = min(cache.rules_of(old).lifetime_seconds or _REACH_SECONDS, _REACH_SECONDS)
    return (
        earlier.cached_at <= new.start_ns <= last_used_ns + lifetime * 10**9
        and (old.hash_version, old.version, old.server) == (new.hash_version, new.version, new.server)
        and earlier.prompt.replies <= turn.prompt.replies  # or it was well under way
    )


def _side_by_side(segments: Segments, earlier: Turn, turn: Turn) -> Iterator[Edit]:
    """Pair their segments, for as long as the sizes allow that they are alike."""
    for position, (old, new) in enumerate(zip(earlier.prompt.ids, turn.prompt.ids, strict=False)):
        sizes = segments.chars(old), segments.chars(new)
        if old[0] != new[0] or min(sizes) < _ALIKE * max(sizes):
            return
        yield Edit(new[0] * (new[0] in (TOOLS, SYSTEM)), position, old, new)


def misses(segments: Segments, limits: Thresholds) -> Iterator[tuple[Miss, list[Fault]]]:
    least = limits.edit_tokens
    for turn, earlier_ones in _candidates(segments, least):
        enough = max(least, cache.rules_of(turn.call).minimum_tokens)
        for earlier in earlier_ones:
            overlap = _overlap(segments, earlier, turn, least)
            miss = Miss(segments, turn, earlier, _missed(earlier, turn, overlap))
            if overlap.unreadable >= max(enough, miss.tokens):
                segments.lacks_text = True
            elif overlap.shared < enough:
                continue  # It is another prompt of the same agent.
            elif miss.tokens >= (least if overlap.edit else limits.reread_tokens):
                yield miss, _faults(miss, overlap.edit)
            break


def _overlap(segments: Segments, earlier: Turn, turn: Turn, least_tokens: int) -> _Overlap:
    per_char, strict = segments.tokens_per_char(turn), cache.rules_of(turn.call).strict
    edit, shared, equal, safe, unreadable = None, 0.0, 0.0, 0.0, 0.0
    for pair in _side_by_side(segments, earlier, turn):
        size = segments.chars(pair.new)
        if pair.old == pair.new:
            shared += size * per_char
        elif (change := segments.change(pair.old, pair.new)) and change.shared >= _ALIKE * size:
            if edit is None:  # A cache with breakpoints loses the whole block, and any other only the rest.
                edit, equal, safe = pair, shared, shared + change.start * per_char * (not strict)
            shared += change.shared * per_char
        else:
            if pair.role and not change and abs(segments.chars(pair.old) - size) < size / 100:
                unreadable = size * per_char
            break
    if edit and shared - equal < least_tokens:  # Two short questions may happen to be alike.
        return _Overlap(equal, unreadable)
    return _Overlap(shared, unreadable, edit, safe)


def _missed(earlier: Turn, turn: Turn, overlap: _Overlap) -> int:
    strict, read = cache.rules_of(turn.call).strict, turn.call.cache_read_tokens or 0
    if not overlap.edit and (not strict or (cache.stored(earlier.call) and turn.prompt.extends(earlier.prompt))):
        return 0  # No provider promises a hit, so one miss of an equal prompt shows no fault.
    # Sizes are estimates, so most of it must have missed. One cold call may follow a release; two in a row do not.
    if max(read, earlier.call.cache_read_tokens or 0) >= (overlap.shared + overlap.safe) / 2:
        return 0
    return round(overlap.shared - max(read, 0 if strict else overlap.safe))


def _faults(miss: Miss, edit: Edit | None) -> list[Fault]:
    because = "no cache breakpoint ends the prefix that conversations share"
    unmarked, call = NOT_ENABLED._replace(because=because, variant="shared_prefix"), miss.call
    if edit is None:
        return [unmarked]
    fault = describe(miss, edit)
    what = {TOOLS: "the tool definitions differ", SYSTEM: "the system prompt differs"}.get(edit.role)
    because = f"{what or 'the opening message differs'} slightly from one conversation to the next"
    how = f": {fault.words}" if edit.role == TOOLS else miss.quoted(edit)
    variant = (fault.variant or fault.cause) if edit.role == TOOLS else ""
    is_off = call.cache_requested is False or (cache.rules_of(call).strict and cache.stored(call) == 0)
    return [Fault("prefix_varies", because, because + how, variant, fault.subject, edit)] + [unmarked] * is_off
