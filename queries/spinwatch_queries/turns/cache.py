"""What the prompt cache held for each turn, and what it would have held if the requests had been different.

The simulation starts from the counts that the provider reported, so with no policy it gives exactly those. A policy
changes each `Request`, and the recorded hit moves to the same place in the changed prompt.

    recorded   | head | result 1 | result 2 | result 3 |      read as far as the end of result 2
    capped     | head | r1 | r2 | r3 |                        the same, which is now fewer tokens
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple, Self

import msgspec

from spinwatch.core.vendors.models import CacheRules, model
from spinwatch_queries.span import Span
from spinwatch_queries.turns.links import size_before
from spinwatch_queries.turns.turn import Turn

if TYPE_CHECKING:
    from spinwatch_queries.turns.record import Recorded

SHORT, HOUR = 300, 3600  # the lifetimes that a strict cache offers, in seconds
LOOKBACK_BLOCKS = 20  # how far before a breakpoint it looks for an entry


class Use(msgspec.Struct, array_like=True, gc=False):
    """A call's input tokens, and how many of them were read from the cache or written to it."""

    prompt: int
    read: int
    written: int
    long: int  # those written for the longer lifetime


def recorded(call: Span) -> Use:
    prompt, read, written = call.input_tokens or 0, call.cache_read_tokens or 0, call.cache_write_tokens or 0
    if read + written > prompt:
        read, written = min(read, prompt), max(prompt - read, 0)
    return Use(prompt, read, written, min(call.long_cache_write_tokens, written) if call.long_cache_write_tokens else 0)


def rules_of(call: Span) -> CacheRules:
    """Return the rules for what this call left in the cache."""
    return _rules(call.model, call.provider, call.server, call.cache_ttl_seconds, bool(call.long_cache_write_tokens))


@lru_cache(maxsize=1024)
def _rules(name: str, provider: str, server: str, asked: int | None, wrote_long: bool) -> CacheRules:
    rules = model(name, provider, server).cache
    asked = asked or wrote_long * (HOUR if rules.strict else 12 * HOUR)
    return rules._replace(lifetime_seconds=asked) if asked else rules


def has_cache(call: Span) -> bool:
    """A hosted model has no cache if its price list knows no cached token."""
    return bool(call.cache_read_tokens) or call.cost_source != "catalog" or call.miss_usd_per_token != 0


def stored(call: Span) -> int | None:
    """Return how much of its prompt was in the cache afterwards, where the provider counts writes."""
    return None if call.cache_write_tokens is None else (call.cache_read_tokens or 0) + call.cache_write_tokens


def reusable(turn: Turn) -> int:
    """Return how much of the prompt the earlier turn had put in the cache, or could have."""
    if not turn.earlier or turn.compacted:
        return 0
    call, earlier, before = turn.call, turn.earlier.call, size_before(turn)
    rules, read = rules_of(earlier), earlier.cache_read_tokens or 0
    if before < rules.minimum_tokens or not (read or has_cache(call)):
        return 0
    if rules.strict and not call.program.owns_code:
        before = min(before, stored(earlier) or before)  # where its breakpoints go is the program's choice
    if turn.new_tail:
        # A breakpoint on the message that is replaced leaves nothing new for the next call to read.
        is_stuck = rules.strict and (call.cache_read_tokens or 0) <= read
        before = max(read, turn.size - turn.parts.added if is_stuck and turn.parts and turn.parts.is_outlined else 0)
    return min(before, turn.size)


class ExtraCall(NamedTuple):
    use: Use
    output: int
    times: float = 1
    refetches: bool = False  # it fetches again what a policy removed


class Request(msgspec.Struct, eq=False, gc=False):
    """A turn as it would have been sent. It starts as recorded, less what the policies took from earlier turns."""

    was: "Recorded"
    earlier: Self | None
    head: float
    results: float
    talk: float
    new_results: list[int]
    use: Use
    lifetime: int | None = None  # another than the recorded one
    readable: int = 0  # how much of the recorded prompt it would find, if the cache outlived the pause before it
    marked: bool = False  # it asks for the whole prompt to be cached
    intact: float | None = None  # where a policy rewrote the history: the tokens before that which a cache can find
    is_summary: bool = False  # a policy replaced its history with a summary
    extra_calls: tuple[ExtraCall, ...] = ()  # made just before it

    @property
    def size(self) -> float:
        return self.head + self.results + self.talk


Policy = Callable[[Request], None]


def simulate(turns: Sequence["Recorded"], policies: Sequence[Policy]) -> list[Request]:
    sent: list[Request] = []
    for was in turns:
        request = Request(was, None, was.head, was.results, was.talk, was.new_results, was.use)
        sent.append(request)
        if was.earlier is not None:
            # What the record shows leaving a prompt, such as old thinking, leaves the changed one in proportion.
            earlier = request.earlier = sent[was.earlier]
            if (before := earlier.was.results) != earlier.results:
                kept = was.results - sum(was.new_results)
                request.results += (earlier.results - before) * (kept / before if before and kept < before else 1)
            if (before := earlier.was.talk) != earlier.talk:
                kept = was.talk - was.new_talk
                request.talk += (earlier.talk - before) * (kept / before if before and kept < before else 1)
        if was.tokens:
            for policy in policies:
                policy(request)
            request.use = serve(request)
    return sent


def serve(request: Request) -> Use:
    """Return what the provider would have reported for the request. A plan spends most of its time here."""
    was, earlier, size = request.was, request.earlier, request.head + request.results + request.talk
    use, rules, lifetime = was.use, was.terms.rules, request.lifetime
    is_resized = size != was.tokens or (earlier is not None and earlier.use.prompt != earlier.was.use.prompt)
    if not (is_resized or lifetime or request.readable or request.marked or request.intact is not None):
        return use
    passes, hit, least = use.prompt / was.tokens, use.read, rules.minimum_tokens
    if lifetime or request.readable:
        if was.idle <= (lifetime or was.lifetime or was.idle):
            hit = request.readable if request.readable > hit else hit
        elif lifetime and was.idle <= (was.lifetime or 0):
            hit = 0
    prompt = round(size * passes)
    read = round(_moved(request, hit / passes) * passes) if is_resized else hit
    if read > prompt:
        read = prompt
    if request.intact is not None:
        read = min(read, round(request.intact * passes))
    if hit > use.read and rules.strict and earlier:
        read = min(read, earlier.use.read + earlier.use.written)
    # Less than a minimum is not cached, and a hit comes in steps, unless the record shows otherwise.
    if read != use.read:
        if read < least and not 0 < use.read < least:
            read = 0
        elif not use.read % (step := rules.step_tokens):
            read -= read % step
    return _with_writes(request, prompt, read, is_resized) if use.written or rules.strict else Use(prompt, read, 0, 0)


def _with_writes(request: Request, prompt: int, read: int, is_resized: bool) -> Use:
    use, rules, lifetime = request.was.use, request.was.terms.rules, request.lifetime
    passes, least = use.prompt / request.was.tokens, rules.minimum_tokens
    kept = was_kept = use.read + use.written
    if request.marked or was_kept > use.prompt - least:
        kept = prompt if request.marked else prompt - (use.prompt - was_kept)
    elif is_resized:
        kept = round(_moved(request, was_kept / passes) * passes)
    written = (kept if kept < prompt else prompt) - read
    if written < 0 or (kept < least and not 0 < was_kept < least):
        written = 0
    if lifetime or not use.written:
        return Use(prompt, read, written, written * ((lifetime or rules.lifetime_seconds) == HOUR))
    return Use(prompt, read, written, written * use.long // use.written)


def _moved(request: Request, position: float) -> float:
    """Find a place of the recorded prompt in the changed one. The end of each earlier prompt is a landmark."""
    low, low_now = request.was.head, request.head
    if position <= low:
        return position and position * low_now / low
    while (earlier := request.earlier if request.intact is None else None) and earlier.was.tokens >= position:
        request = earlier
    if earlier and earlier.was.tokens > low:
        low, low_now = earlier.was.tokens, earlier.head + earlier.results + earlier.talk
    high, high_now = request.was.tokens, request.head + request.results + request.talk
    moved = high_now if position >= high else low_now + (high_now - low_now) * (position - low) / (high - low)
    return moved if moved > 0 else 0.0
