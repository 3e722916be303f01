"""Works out what later sessions would have cost at the earlier ones' rates, although their work differs.

A call's cost has two parts. Its own is the price of its new input and its reply, which the task decides. The rest is
overhead: the history that it carries, what it reads again, and summaries. That depends on the settings, the model and
how far the conversation has come. So each later call keeps its own part, and is given the overhead of the earlier calls
to its model at the same depth. Depth counts all that a conversation has taken in, whether or not it was cut since.
"""

import math
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import quantiles

from spinwatch.core.prices import Prices
from spinwatch.core.usage import Usage
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns.compactions import Habits
from spinwatch_queries.turns.record import Recorded, joined, rows_of
from spinwatch_queries.turns.turn import Turn

_FIRST_DEPTH, _DEPTH_STEP = 20_000, 1.1  # the bands start 2,000 tokens wide, and widen
_OPENING = -10  # the band of a conversation's first call, which may have to write the system prompt
_SUMMARY_TOKENS = Habits().summary_tokens
_RESAMPLES = 400

Stratum = tuple[str, int]  # a model, and a band of depth


@dataclass
class Calls:
    count: int = 0
    usd: float = 0.0
    overhead_usd: float = 0.0


@dataclass
class Work:
    """The priced calls of one session."""

    strata: defaultdict[Stratum, Calls] = field(default_factory=lambda: defaultdict(Calls))
    new_tokens: int = 0
    compactions: int = 0


@dataclass(eq=False, slots=True)
class Linked:
    """A turn of a conversation, with its row of numbers."""

    turn: Turn
    row: Recorded
    earlier: "Linked | None"


def linked(runs: Sequence[RecordedRun], prices: Prices) -> list[Linked]:
    """A summary may share nothing with the prompt that it ends, so it is linked to its agent's latest turn."""
    links, latest = dict[int | None, Linked](), dict[int, Linked]()
    turns, rows = [turn for run in runs for turn in run.turns], joined(rows_of(run, prices) for run in runs)
    for at, (turn, row) in enumerate(zip(turns, rows, strict=True)):
        if turn.is_chat and row.tokens:
            earlier = links.get(row.earlier) or (latest.get(id(turn.invocation)) if turn.compacted else None)
            links[at] = latest[id(turn.invocation)] = Linked(turn, row, earlier)
    return list(links.values())


def work_of(links: list[Linked], result_cap: int | None) -> Work:
    """The part of a result beyond `result_cap` counts as overhead, so that both sides measure their work alike."""
    work, depths = Work(), dict[Linked | None, int]()
    summaries = {was.earlier for was in links if was.earlier and _wrote_summary(was.earlier, was)}
    for was in links:
        call, usd, cut = was.turn.call, was.turn.call.cost_usd, was.earlier if was.turn.compacted else None
        # A summary hides what its step took in. The call before it read that, or else a step of about its size.
        step = (cut or was).row
        new = step.new_talk + sum([min(size, result_cap or size) for size in step.new_results])
        depths[was] = (depth := depths.get(was.earlier, 0)) + new * (was not in summaries)
        if not usd or was in summaries:
            continue
        if cut:
            work.compactions += 1
            usd += (cut.turn.call.cost_usd or 0) if cut in summaries else _unlogged_usd(cut, was)
        terms = was.row.terms
        own = Usage(input_tokens=new, cache_write_tokens=new * terms.rules.strict, output_tokens=was.row.output)
        band = round(math.log(1 + depth / _FIRST_DEPTH, _DEPTH_STEP)) if was.earlier else _OPENING
        calls = work.strata[call.model, band]
        calls.count, calls.usd = calls.count + 1, calls.usd + usd
        calls.overhead_usd = calls.overhead_usd + usd - (terms.tariff.charge(own).usd or 0)
        work.new_tokens += new
    return work


def _wrote_summary(was: Linked, following: Linked) -> bool:
    is_long = 2 * was.row.output >= min(following.row.talk, _SUMMARY_TOKENS)
    return following.turn.compacted and is_long and not was.turn.asked_for_tools


def _unlogged_usd(earlier: Linked, compacted: Linked) -> float:
    """Most transcripts leave out the call that wrote a summary."""
    size, output = earlier.turn.size, min(compacted.row.talk, _SUMMARY_TOKENS)
    usage = Usage(input_tokens=size, cache_read_tokens=size * bool(earlier.row.use.read), output_tokens=output)
    return earlier.row.terms.tariff.charge(usage).usd or 0


def costs(before: Sequence[Work], after: Sequence[Work]) -> tuple[float, float]:
    """Return what the later calls cost, and what they would have. Those that match no earlier call are in neither."""
    counts, overheads = defaultdict[Stratum, int](int), defaultdict[Stratum, float](float)
    for work in before:
        for stratum, calls in work.strata.items():
            counts[stratum] += calls.count
            overheads[stratum] += calls.overhead_usd
    cost = would_cost = 0.0
    for work in after:
        for (model, band), calls in work.strata.items():
            near = next((key for step in (0, -1, 1, -2, 2, -3) if (key := (model, band + step)) in counts), None)
            if near:
                cost += calls.usd
                would_cost += calls.usd - calls.overhead_usd + calls.count * overheads[near] / counts[near]
    return cost, would_cost


def saved_share(before: Sequence[Work], after: Sequence[Work]) -> tuple[float, float]:
    """Return a 95% interval, from drawing the sessions of each side again and again."""
    dice = random.Random(0)
    drawn = (costs(*(dice.choices(side, k=len(side)) for side in (before, after))) for _ in range(_RESAMPLES))
    cuts = quantiles([1 - cost / would_cost if would_cost > 0 else 0 for cost, would_cost in drawn], n=40)
    return cuts[0], cuts[-1]
