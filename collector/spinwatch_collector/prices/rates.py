"""The arithmetic of a price. `charge` gives a call's cost, and what one token cost more for missing the cache."""

from typing import NamedTuple

from spinwatch_queries.span import Span

Charge = tuple[float | None, float | None]
MILLION = 1e6


class Rates(NamedTuple):
    """Dollars per million tokens."""

    input: float
    cache_read: float
    cache_write: float
    long_cache_write: float
    output: float
    reasoning: float


class Tariff(NamedTuple):
    base: Rates
    long_context: tuple[tuple[int, Rates], ...] = ()  # ascending; a prompt above a size pays those rates throughout
    per_request: float = 0.0

    def charge(self, call: Span) -> Charge:
        if call.input_tokens is None and call.output_tokens is None:
            return None, None
        prompt = call.input_tokens or 0
        rates = self.base
        for size, higher in self.long_context:
            if prompt > size:
                rates = higher
        read = call.cache_read_tokens or 0
        written = call.cache_write_tokens or 0
        written_long = call.long_cache_write_tokens or 0
        reasoning = call.reasoning_tokens or 0
        missed = prompt - read
        missed_cost = (
            (missed - written) * rates.input
            + (written - written_long) * rates.cache_write
            + written_long * rates.long_cache_write
        )
        output_cost = ((call.output_tokens or 0) - reasoning) * rates.output + reasoning * rates.reasoning
        miss_rate = missed_cost / missed if missed else rates.input
        return (
            (missed_cost + read * rates.cache_read + output_cost) / MILLION + self.per_request,
            max(miss_rate - rates.cache_read, 0) / MILLION,
        )


class Hourly(NamedTuple):
    """A machine that is paid for by time, whatever it reads and writes."""

    usd: float

    def charge(self, call: Span) -> Charge:
        if call.input_tokens is None and (call.error or call.kind != "llm"):
            return None, None
        per_second = self.usd / 3600
        missed = (call.input_tokens or 0) - (call.cache_read_tokens or 0)
        reading = call.prefill_seconds or call.first_chunk_seconds
        return call.seconds * per_second, reading * per_second / missed if reading and missed else None
