"""Shares each call's real cost and time among its output and the things that its prompt carried."""

from heapq import nlargest
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from spinwatch.core.prices import Prices
from spinwatch.core.prices.rates import MILLION
from spinwatch_queries.bill import BillLine, DearItem, Part, by_cost
from spinwatch_queries.span import Span
from spinwatch_queries.turns.parts import Item, Strand
from spinwatch_queries.turns.record import Recorded, rows_of
from spinwatch_queries.turns.turn import Turn

if TYPE_CHECKING:
    from spinwatch_queries.run.run import RecordedRun

DEAREST = 5
_SINGLE = ("tool_result", "assistant", "user")


class Bill(NamedTuple):
    lines: list[BillLine]  # the dearest first
    dearest: list[DearItem]
    context: list[list[int]]  # by turn, the prompt's tokens by part; empty where a call reported none


class _Cost(msgspec.Struct, gc=False):
    tokens: float = 0.0  # once for each call that carried them
    usd: float = 0.0
    seconds: float = 0.0
    calls: float = 0.0


class Charges:
    """Follows a run, and keeps what its calls have cost so far."""

    def __init__(self, prices: Prices, edition: object) -> None:
        """With another edition of the prices, a run is charged anew."""
        self._prices, self._turns = prices, 0
        # A charge is a position in a strand, with the calls, dollars and seconds that each token below it gains.
        self.of_prompts: dict[Strand, list[tuple[float, float, float, float]]] = {}
        self.output, self.fees, self.unplaced = _Cost(), _Cost(), _Cost()
        self.is_timed, self.is_output_exact = False, True

    def extend(self, run: "RecordedRun") -> None:
        for turn, row in zip(run.turns[self._turns :], rows_of(run, self._prices)[self._turns :], strict=True):
            self._charge(turn, row)
        self._turns = len(run.turns)

    def _charge(self, turn: Turn, row: Recorded) -> None:
        call, parts, use, cost = turn.call, turn.parts, row.use, row.cost_usd or 0.0
        self.output.tokens += row.output
        if call.fee_usd:
            self.fees.usd += (fee := min(call.fee_usd, cost))
            cost -= fee
        read_usd = write_usd = fresh_usd = seconds = 0.0  # for each token
        if row.terms.is_timed:
            hourly_usd = cost if row.terms.is_hourly else 0.0
            seconds, fresh_usd = self._by_time(row, hourly_usd)
            write_usd, cost = fresh_usd, cost - hourly_usd
        if cost:
            read_usd, write_usd, fresh_usd = self._by_token(call, row, cost)
        if parts:
            tokens = parts.tokens
            charges, passes = self.of_prompts.setdefault(parts.strand, []), use.prompt / tokens
            charges.append((tokens, passes, fresh_usd * passes, seconds * passes))
            if use.written:
                stored = (use.read + use.written) / passes
                charges.append((stored if stored < tokens else tokens, 0.0, (write_usd - fresh_usd) * passes, 0.0))
            if use.read:
                read, cheaper = use.read / passes, read_usd - (write_usd if use.written else fresh_usd)
                charges.append((read if read < tokens else tokens, 0.0, cheaper * passes, -seconds * passes))

    def _by_token(self, call: Span, row: Recorded, cost: float) -> tuple[float, float, float]:
        """Return the dollars of each token that was read from the cache, written to it, or neither."""
        use, tariff = row.use, row.terms.tariff
        is_plain = not row.unusual and (not tariff.long_context or use.prompt <= tariff.long_context[0][0])
        fresh, read, write, long_write, output, reasoning = tariff.base if is_plain else tariff.rates(call.usage)
        thought = row.reasoning and min(row.reasoning, row.output)
        write += use.long and (long_write - write) * (use.long / use.written)
        output_cost = (row.output - thought) * output + thought * reasoning
        listed = use.read * read + use.written * write + (use.prompt - use.read - use.written) * fresh + output_cost
        if not listed:
            self.unplaced.usd += cost
            return 0.0, 0.0, 0.0
        scale = cost / listed
        self.output.usd += output_cost * scale
        self.is_output_exact &= abs(scale * MILLION - 1) <= 1e-3
        return read * scale, write * scale, fresh * scale

    def _by_time(self, row: Recorded, usd: float) -> tuple[float, float]:
        """Return the seconds and dollars of each token that the server had to read."""
        whole, reading, uncached = max(row.seconds, 0.0), row.reading_seconds, row.use.prompt - row.use.read
        if reading is None or not whole or not uncached:
            self.unplaced.seconds += whole
            self.unplaced.usd += usd
            return 0.0, 0.0
        self.is_timed = True
        self.output.seconds += whole - reading
        self.output.usd += usd * (whole - reading) / whole
        return reading / uncached, usd * reading / whole / uncached

    def by_item(self) -> dict[Item, _Cost]:
        """Add the charges up for each item, in one sweep of each strand from its last item to its first."""
        costs = {item: _Cost() for item in dict.fromkeys(chain(*[strand.items for strand in self.of_prompts]))}
        for strand, own in self.of_prompts.items():
            charges, calls, usd, seconds = [(-1.0, 0.0, 0.0, 0.0), *sorted(own)], 0.0, 0.0, 0.0
            end, position = strand.bounds[-1], charges[-1][0]
            for item, start in zip(reversed(strand.items), strand.bounds[-2::-1], strict=True):
                size, cost, end = end - start, costs[item], start
                tokens, paid, time = calls * size, usd * size, seconds * size
                while position > start:
                    _, more_calls, more_usd, more_seconds = charges.pop()
                    part, position = position - start, charges[-1][0]
                    tokens, paid, time = tokens + more_calls * part, paid + more_usd * part, time + more_seconds * part
                    calls, usd, seconds = calls + more_calls, usd + more_usd, seconds + more_seconds
                cost.tokens, cost.usd, cost.seconds = cost.tokens + tokens, cost.usd + paid, cost.seconds + time
                cost.calls += calls
        return costs


def bill_of(run: "RecordedRun", prices: Prices) -> Bill:
    charges = run.follow(Charges, prices, prices.edition)
    costs, is_priced = charges.by_item(), any(call.cost_usd is not None for call in run.calls)

    def known(cost: _Cost) -> tuple[float | None, float | None]:
        return max(cost.usd, 0.0) if is_priced else None, max(cost.seconds, 0.0) if charges.is_timed else None

    exact: set[Part] = set() if any(call.cost_guess for call in run.calls) else {"fees", "output"}
    if not charges.is_output_exact or any(call.usage_partial or call.usage_estimated for call in run.calls):
        exact.discard("output")
    lines, so_far = [], 0.0
    for (part, name), total in _by_line(charges, costs).items():
        tokens, so_far = round(so_far + total.tokens) - round(so_far), so_far + total.tokens
        usd, seconds = known(total)
        if tokens or usd or seconds:
            lines.append(BillLine(part, name, tokens, usd, part not in exact, seconds))
    measure = "usd" if any(line.usd for line in lines) else "seconds" if charges.is_timed else "tokens"
    singles = [pair for pair in costs.items() if pair[0].part in _SINGLE]
    dearest = [
        DearItem(item.part, item.name, item.tokens, item.turn, round(cost.calls), round(cost.tokens), *known(cost))
        for item, cost in nlargest(DEAREST, singles, lambda pair: getattr(pair[1], measure))
        if cost.tokens
    ]
    context = [turn.parts.split if turn.parts else [] for turn in run.turns]
    return Bill(sorted(lines, key=by_cost, reverse=True), dearest, context)


def _by_line(charges: Charges, costs: dict[Item, _Cost]) -> dict[tuple[Part, str], _Cost]:
    totals: dict[tuple[Part, str], _Cost] = {("output", ""): charges.output, ("fees", ""): charges.fees}
    totals["unexplained", ""] = msgspec.structs.replace(charges.unplaced)  # This copy gains the unexplained items.
    for item, cost in costs.items():
        key = item.part, "" if item.part == "assistant" else item.name
        total = totals.get(key) or totals.setdefault(key, _Cost())
        total.tokens += cost.tokens
        total.usd += cost.usd
        total.seconds += cost.seconds
    return totals
