"""What each change does to a request before the cache serves it.

To add a what-if, describe it in `changes` and add a function to `POLICIES`. The function is given the changes and the
session. It returns its policy, or None if that would leave the session as it is. Model prices and brakes change no
request, so `replay` applies them.
"""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from spinwatch_queries.bill import is_unused
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.cache import ExtraCall, Policy, Request, Use
from spinwatch_queries.turns.parts import FRAMING
from spinwatch_queries.turns.record import Recorded, joined
from spinwatch_queries.what_if.changes import LIFETIMES, Changes
from spinwatch_queries.what_if.choice import Agent
from spinwatch_queries.what_if.stored import Reread, StoredRun

KEPT_RESULTS = 3
_PLACEHOLDER_TOKENS = FRAMING["result"] + 6
_MOST_REFETCHED = 1 / 3  # of what a change removed at once
_ASKING_TOKENS = 100  # the output of a call that only asks for a tool


class Session:
    """The runs that are replayed together."""

    def __init__(self, runs: Sequence[StoredRun], agent: Agent) -> None:
        self.runs, self.agent = runs, agent
        self.turns = joined(run.record.rows for run in runs)
        self.firsts = list(accumulate([len(run.record.rows) for run in runs[:-1]], initial=0))  # each run's first turn
        self.largest_prompt = max([was.tokens for was in self.turns])
        self.largest_result = max([size for was in self.turns for size in was.new_results], default=0)
        # Of the replay under way
        self.is_cautious = False  # whether the agent fetches again some of what a change removes
        self.has_cut = False  # whether a change has removed anything

    @cached_property
    def hides_tools(self) -> bool:
        return any(was.opening or "" in (was.tools or ()) for was in self.turns)

    @cached_property
    def unused_tools(self) -> set[str]:
        offered = {name for was in self.turns if was.tools for name in was.tools}
        return {name for name in offered if is_unused(name, self.agent.called)}

    @cached_property
    def rereads(self) -> dict[Recorded, Reread]:
        """The re-read findings, by the turn that paid."""
        pairs = zip(self.runs, self.firsts, strict=True)
        return {self.turns[first + one.last_turn - 1]: one for run, first in pairs for one in run.rereads}

    @cached_property
    def cured(self) -> dict[Recorded, Reread]:
        """The re-reads that fixing the cache saves. One that had expired also needs a longer lifetime."""
        incurable = "unknown", "model_changed", "evicted"
        return {was: one for was, one in self.rereads.items() if not one.beyond_control and one.cause not in incurable}

    def rewrite(self, request: Request, position: float) -> None:
        """A strict cache finds only what ends at a breakpoint: a marked head, or a first prompt not too far back."""
        if request.was.terms.rules.strict:
            shape, opening, blocks = request.was.shape, request, 0
            while opening.earlier and not opening.is_summary and blocks < cache.LOOKBACK_BLOCKS:
                blocks += (opening.was.shape.new_blocks if opening.was.shape else 0) or 2
                opening = opening.earlier
            is_marked = not (self.agent.owns_code and shape) or bool(shape and shape.marks_head)
            is_near = blocks < cache.LOOKBACK_BLOCKS and not request.is_summary and opening.size <= position
            position = opening.size if is_near else request.head * is_marked
        request.intact = position if request.intact is None else min(position, request.intact)

    def fetch_again(self, request: Request, removed: float, most_per_call: int = 10**9) -> None:
        """In the cautious replay, some of the removed tokens come back, in further calls."""
        habits, use = self.agent.habits, request.was.use
        self.has_cut |= removed > 0 or request.is_summary
        if self.is_cautious and (tokens := min(habits.refetched_tokens, removed * _MOST_REFETCHED)) > 0:
            prompt = round(request.size + tokens / 2)
            warm = Use(prompt, prompt * bool(use.read or use.written or request.marked or request.readable), 0, 0)
            calls = tokens / min(habits.tokens_per_call, most_per_call)
            request.extra_calls += (ExtraCall(warm, _ASKING_TOKENS, calls, refetches=True),)
            request.results += tokens


def _fix_cache(changes: Changes, session: Session) -> Policy | None:
    cured = session.cured
    is_off = any(finding.cause == "not_enabled" and finding.last_turn > 1 for finding in cured.values())

    def policy(request: Request) -> None:
        was = request.was
        if finding := cured.get(was):
            request.readable = was.use.read + (finding.wasted_tokens or 0)
        if is_off or (finding and finding.cause == "not_enabled"):
            request.marked = was.terms.rules.strict

    return policy if cured else None


def _cache_ttl(changes: Changes, session: Session) -> Policy | None:
    lifetime = LIFETIMES.get(changes.cache_ttl or "")

    def policy(request: Request) -> None:
        if request.was.terms.rules.strict:
            request.lifetime = lifetime
            if request.was.outlived > request.readable:
                request.readable = request.was.outlived

    def differs(was: Recorded) -> bool:
        rules = was.terms.rules
        return rules.strict and (rules.lifetime_seconds != lifetime or 0 < was.use.long < was.use.written)

    return policy if any(was.tokens and differs(was) for was in session.turns) else None


def _drop_unused_tools(changes: Changes, session: Session) -> Policy | None:
    def policy(request: Request) -> None:
        if (tools := request.was.tools) is not None:
            request.head -= sum([size for name, size in tools.items() if name in session.unused_tools])
        elif earlier := request.earlier:
            request.head -= earlier.was.head - earlier.head

    return policy if session.unused_tools else None


def _cap_results(changes: Changes, session: Session) -> Policy | None:
    cap = (changes.cap_results or 0) + FRAMING["result"]

    def policy(request: Request) -> None:
        if (sizes := request.new_results) and max(sizes) > cap:
            request.new_results = [min(size, cap) for size in sizes]
            request.results -= (removed := sum(sizes) - sum(request.new_results))
            session.fetch_again(request, removed, cap)

    return policy if session.largest_result > cap else None


def _clear_results(changes: Changes, session: Session) -> Policy | None:
    limit = changes.clear_results_at or session.largest_prompt
    # For each request: the results that it has in full, each with the talk before it, and the placeholders' tokens
    shown: dict[Request | None, tuple[tuple[tuple[int, float], ...], int]] = {None: ((), 0)}

    def policy(request: Request) -> None:
        earlier = request.earlier
        whole, placeholders = shown[earlier if earlier and not earlier.is_summary else None]
        whole += tuple([(size, request.talk) for size in request.new_results])
        if request.size > limit and len(whole) > KEPT_RESULTS:
            session.rewrite(request, request.head + whole[0][1] + placeholders)
            placeholders += sum([min(size, _PLACEHOLDER_TOKENS) for size, _ in whole[:-KEPT_RESULTS]])
            whole = whole[-KEPT_RESULTS:]
            removed = max(0.0, request.results - placeholders - sum([size for size, _ in whole]))
            request.results -= removed
            session.fetch_again(request, removed)
        shown[request] = whole, placeholders

    return policy if limit < session.largest_prompt else None


def _compact(changes: Changes, session: Session) -> Policy | None:
    limit = changes.compact_at or session.largest_prompt
    habits = session.agent.habits
    summary = changes.summary_tokens or habits.summary_tokens
    # A size that was named, or learnt from the agent's own compactions, stands for all that is left.
    keeps_latest = session.agent.profile.keeps_latest and not (changes.summary_tokens or habits.compactions)

    def policy(request: Request) -> None:
        if (before := request.head + request.results + request.talk) <= limit:
            return
        shape = request.was.shape
        is_outlined = shape and shape.is_outlined
        # Nothing is gained without a history, or where the head and a summary would pass the limit themselves.
        if limit > request.head + summary and (request.earlier or (shape and shape.has_replies)):
            request.extra_calls += (ExtraCall(cache.serve(request), summary),)
            request.results, request.talk, request.is_summary = 0, summary, True
            if keeps_latest and is_outlined:  # it was seen only in releases that log their requests
                request.results = sum(request.new_results)
                request.talk += next(was.new_talk for was in session.turns if was.tokens) + request.was.new_talk
            removed = before - request.size
            session.rewrite(request, request.head)
            if session.is_cautious and request.intact and not is_outlined:
                request.intact *= habits.head_cached  # such a head is the whole of the first prompt
            session.fetch_again(request, removed)

    return policy if limit < session.largest_prompt else None


# By the name of the change, in the order in which they act
POLICIES = {
    "fix_cache": _fix_cache,
    "cache_ttl": _cache_ttl,
    "drop_unused_tools": _drop_unused_tools,
    "cap_results": _cap_results,
    "clear_results_at": _clear_results,
    "compact_at": _compact,
}
