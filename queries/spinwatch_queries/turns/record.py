"""Keeps each turn as a row of numbers: all that the bill and the cache simulation need to know of it.

The rows are stored with a run's summary, so a what-if reads no spans.
"""

from collections.abc import Iterable
from functools import cache as once
from operator import attrgetter
from typing import TYPE_CHECKING

import msgspec

from spinwatch.core.prices import PERIOD_NS, Prices
from spinwatch.core.prices.rates import Rates, Tariff
from spinwatch.core.segments import Outline
from spinwatch.core.usage import ADVISOR, Usage
from spinwatch.core.vendors.models import CacheRules
from spinwatch_queries.bill import PROMPT_PARTS
from spinwatch_queries.span import Event
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.cache import Use
from spinwatch_queries.turns.parts import Context
from spinwatch_queries.turns.turn import Turn

if TYPE_CHECKING:
    from spinwatch_queries.run.run import RecordedRun

_SYSTEM, _TOOLS, _OPENING, _RESULTS = map(PROMPT_PARTS.index, ("system", "tools", "head", "tool_result"))
_NO_TOOLS: dict[str, int] = {}
_REBUILT = {Event.RESUME, Event.ROLLBACK}  # the prompt may have changed, so a longer lifetime promises nothing
_DECIDING = attrgetter(  # the fields of a call that its terms depend on
    "provider", "server", "model", "service_tier", "region", "operation", "cache_ttl_seconds", "cost_source"
)
# Only the proportions count: they split a cost that a provider stated for a model with no known prices.
_TYPICAL = Tariff(Rates(input=1, cache_read=0.1, cache_write=1.25, long_cache_write=2, output=4, reasoning=4), other={})


class Terms(msgspec.Struct, array_like=True, gc=False):
    """How a call was cached and billed, which most calls share with the one before."""

    rules: CacheRules
    tariff: Tariff  # the rates in whose proportions its cost is split
    provider: str
    service_tier: str
    is_timed: bool  # time, rather than a price by the token, is what it cost
    is_hourly: bool
    is_advisor: bool
    is_judge: bool
    keeps_model: bool  # a swap of the agent's model would not reach it


class Shape(msgspec.Struct, array_like=True, gc=False):
    """What a recorded prompt shows."""

    is_outlined: bool
    has_replies: bool
    marks_head: bool  # a cache breakpoint ends its head
    new_blocks: int


class Link(msgspec.Struct, array_like=True, gc=False):
    """The call of an earlier run that a turn goes on from, and what the turn added to that one."""

    times: tuple[int, int]
    new_results: list[int]
    new_talk: int


class Recorded(msgspec.Struct, array_like=True, eq=False, gc=False):
    """A turn as it was sent. Its prompt is a head of tools and instructions, tool results, and the rest: the talk."""

    terms: Terms
    start_ns: int
    end_ns: int
    cost_usd: float | None
    use: Use
    output: int
    reasoning: int
    reading_seconds: float | None
    unusual: Usage | None  # its whole usage, where it holds more than tokens of text in one pass

    tokens: int = 0  # the size of its prompt, or 0 if that is unknown
    head: int = 0
    results: int = 0
    talk: int = 0
    opening: int = 0  # the part of the head that the record does not show
    new_results: list[int] = []
    new_talk: int = 0
    tools: dict[str, int] | None = None  # the sizes of their definitions, unless the earlier turn had the same
    shape: Shape | None = None

    earlier: int | None = None  # the index of the turn that it goes on from
    link: Link | None = None
    lifetime: int | None = None  # of what it could have read
    idle: float = 0.0
    outlived: int = 0  # the tokens that it would have read, had the cache lasted through the pause before it

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e9


class Recorder:
    """Follows a run, and keeps a row for each of its turns."""

    def __init__(self, prices: Prices, edition: object) -> None:
        """With another edition of the prices, a run is recorded anew."""
        self.rows: list[Recorded] = []
        self._prices = prices
        self._terms: dict[object, Terms] = {}
        self._tools: dict[Turn | None, dict[str, int]] = {}  # the sizes of the definitions, for each turn with a size

    def extend(self, run: "RecordedRun") -> None:
        for turn in run.turns[len(self.rows) :]:
            call, terms, use = turn.call, self._terms_of(turn), cache.recorded(turn.call)
            if reading := call.first_chunk_seconds if call.prefill_seconds is None else call.prefill_seconds:
                reading = min(reading, max(call.seconds, 0.0))
            output, reasoning = call.output_tokens or 0, call.reasoning_tokens or 0
            unusual = call.usage if call.usage_details or call.context_tokens else None
            row = Recorded(terms, call.start_ns, call.end_ns, call.cost_usd, use, output, reasoning, reading, unusual)
            if parts := turn.parts:
                self._size(row, turn, parts)
                tools = self._tools[turn] = self._tool_sizes(turn, parts) if parts.split[_TOOLS] else _NO_TOOLS
                row.tools = None if tools == self._tools.get(turn.earlier) else tools
                row.shape = _shape(turn, parts, terms.rules, run.outlines) if turn.prompt.length else None
            self.rows.append(row)

    def _terms_of(self, turn: Turn) -> Terms:
        call, is_judge = turn.call, turn.invocation.is_judge
        is_counted = call.input_tokens is not None or call.output_tokens is not None
        period, wrote_long = call.start_ns // PERIOD_NS, bool(call.long_cache_write_tokens)
        key = _DECIDING(call), period, wrote_long, not call.cost_usd, is_counted, is_judge
        if (terms := self._terms.get(key)) is None:
            sold = call.provider, call.server, call.model, call.service_tier, call.start_ns, call.region
            (_, tariff), is_hourly = self._prices.tariff(*sold), call.cost_source == "hourly"
            terms = self._terms[key] = Terms(
                cache.rules_of(call),
                tariff._replace(other=dict(tariff.other)) if isinstance(tariff, Tariff) else _TYPICAL,
                call.provider,
                call.service_tier,
                is_timed=not call.cost_usd or is_hourly or (call.cost_source == "custom" and call.is_local),
                is_hourly=is_hourly,
                is_advisor=call.operation == ADVISOR,
                is_judge=is_judge,
                keeps_model=call.operation in ("embeddings", ADVISOR) or not is_counted,
            )
        return terms

    def _size(self, row: Recorded, turn: Turn, parts: Context) -> None:
        split, earlier, new = parts.split, turn.earlier, parts.tokens
        row.tokens, row.opening, row.results = parts.tokens, split[_OPENING], split[_RESULTS]
        row.head = split[_SYSTEM] + split[_TOOLS] + split[_OPENING]
        row.talk = row.tokens - row.head - row.results
        if earlier:
            rules = self.rows[earlier.number - 1].terms.rules if earlier.number else cache.rules_of(earlier.call)
            row.lifetime, row.idle = rules.lifetime_seconds, turn.idle_seconds
            if row.idle > (row.lifetime or 0) and row.terms.rules.strict and not turn.edits:
                is_same = turn.call.model == earlier.call.model and _REBUILT.isdisjoint(turn.call.preceded_by)
                row.outlived = cache.reusable(turn) if is_same else 0
            if earlier.parts:
                row.earlier, new = earlier.number - 1, parts.added
            elif not earlier.number:  # The parts know nothing of another run's turns.
                times = earlier.call.start_ns, earlier.call.end_ns
                row.link = Link(times, *parts.newest(max(0, parts.tokens - earlier.size)))
        row.new_results, talk = parts.newest(new)
        row.new_talk = talk if talk < row.talk else row.talk

    def _tool_sizes(self, turn: Turn, parts: Context) -> dict[str, int]:
        left, bounds, before = parts.split[_TOOLS], parts.strand.bounds, turn.earlier and turn.earlier.parts
        if before and before.strand is parts.strand and before.split[_TOOLS] == left:
            return self._tools[turn.earlier]
        sizes: dict[str, int] = {}
        for at, item in enumerate(parts.strand.items):
            if item.part == "tools":
                sizes[item.name] = sizes.get(item.name, 0) + (size := bounds[at + 1] - bounds[at])
                if not (left := left - size):
                    break
        return sizes


def rows_of(run: "RecordedRun", prices: Prices) -> list[Recorded]:
    """Return a row for each turn. The run keeps them, so do not change them."""
    return run.follow(Recorder, prices, prices.edition).rows


def joined(runs: Iterable[list[Recorded]]) -> list[Recorded]:
    """Join the rows of a session's runs into one list, in which a turn can go on from one of an earlier run."""
    rows, offset = list[Recorded](), 0
    found, opened_with = dict[tuple[int, int], int](), dict[int, Recorded]()
    for own in runs:
        if not rows:
            rows += own
            continue
        found |= {(row.start_ns, row.end_ns): at for at, row in enumerate(rows[offset:], offset) if row.tokens}
        offset = len(rows)
        for row in map(msgspec.structs.replace, own):
            opener = None
            if row.earlier is not None:
                row.earlier += offset
                opener = opened_with.get(row.earlier)
            elif row.link and (at := found.get(row.link.times)) is not None:
                row.earlier, row.new_results, row.new_talk = at, row.link.new_results, row.link.new_talk
                opener = None if row.shape and row.shape.is_outlined else rows[at]
            if opener:  # Without prompts, a run's first one is all head, though it holds the history of the last run.
                opened_with[len(rows)], history = opener, max(0, row.opening - opener.head)
                results = min(history, opener.results)
                row.head -= history
                row.results += results
                row.talk += history - results
            row.new_talk = min(row.new_talk, row.talk)
            rows.append(row)
    return rows


@once
def list_prices() -> Prices:
    return Prices()


def _shape(turn: Turn, parts: Context, rules: CacheRules, outlines: dict[str, Outline]) -> Shape:
    prompt, marks_head, blocks = turn.prompt, False, 0
    if rules.strict:
        marks_head = bool(prompt.head and (last := outlines.get(prompt.head[-1])) and last.breakpoint)
        blocks = sum([len(outlines[one].parts) for one in turn.added if one in outlines]) if turn.earlier else 0
    return Shape(parts.is_outlined, prompt.replies > 0, marks_head, blocks)
