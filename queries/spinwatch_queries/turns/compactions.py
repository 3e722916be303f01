"""What real compactions show: how large a summary is, and how much the agent then fetches again.

A record does not say why a tool was called, so what is fetched again is measured as growth: how much more the prompt
grew in the turns after a compaction than it used to in as many.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from spinwatch_queries.grouping import grouped

if TYPE_CHECKING:
    from spinwatch_queries.run.run import RecordedRun

LEAST_TOKENS = 20_000  # a smaller prompt that halves has rather been replaced than compacted
TURNS_AFTER, _TURNS_BEFORE = 10, 60
_DEFAULTS_WEIGHT = 3  # growth varies so much that the defaults count as this many compactions


class Habits(msgspec.Struct, frozen=True):
    """An agent's usual compaction. The defaults come from `benchmarks/compactions.py`."""

    summary_tokens: int = 5800
    refetched_tokens: int = 12_000
    tokens_per_call: int = 3500  # with which it fetches them
    head_cached: float = 0.4  # the share of the first prompt that is still read from the cache afterwards
    compactions: int = 0  # its own, that the figures rest on


class Compaction(NamedTuple):
    summary: int | None  # the prompt after it less the conversation's first, unless that had a history too
    usual: float  # a turn's growth before it
    sizes: list[int]  # of the prompt after it, and of the next TURNS_AFTER
    head_cached: float

    @property
    def growth(self) -> int:
        return self.sizes[-1] - self.sizes[0]

    @property
    def refetched(self) -> float:
        return self.growth - TURNS_AFTER * self.usual


def compactions_in(run: "RecordedRun") -> Iterator[Compaction]:
    """A compacted prompt may share too little with the last to be linked to it, so each agent's turns go in order."""
    if not any(turn.compacted for turn in run.chat_turns):
        return
    # A turn that has no link either way is a side call.
    main = [turn for turn in run.chat_turns if turn.size and (turn.earlier or turn.compacted or turn in run.next_turn)]
    for turns in grouped(main, lambda turn: turn.invocation).values():
        first, grew = turns[0].size, []
        for at, (before, turn) in enumerate(pairwise(turns), 1):
            if not turn.compacted:
                grew += [turn.size - before.size] if turn.earlier is before else []
                continue
            later = turns[at + 1 : at + 1 + TURNS_AFTER]
            is_followed = len(later) == TURNS_AFTER and not any(one.compacted for one in later)
            if grew and is_followed and 2 * turn.size < before.size > LEAST_TOKENS:
                summary, sizes = turn.size - first if turn.size > first else None, [one.size for one in (turn, *later)]
                cached = (turn.call.cache_read_tokens or 0) / min(first, turn.size)
                yield Compaction(summary, fmean(grew[-_TURNS_BEFORE:]), sizes, min(cached, 1))


def habits_of(seen: Sequence[Compaction], defaults: Habits = Habits(), weight: int = _DEFAULTS_WEIGHT) -> Habits:  # noqa: B008
    summaries = [one.summary for one in seen if one.summary]
    refetched = fmean([one.refetched for one in seen] + [defaults.refetched_tokens] * weight)
    per_call = fmean([one.growth / TURNS_AFTER for one in seen] + [defaults.tokens_per_call] * weight)
    cached = fmean([one.head_cached for one in seen] + [defaults.head_cached] * weight)
    summary = fmean(summaries) if summaries else defaults.summary_tokens
    return Habits(round(summary), max(0, round(refetched)), max(1, round(per_call)), round(cached, 2), len(seen))
