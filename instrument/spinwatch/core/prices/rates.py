"""The arithmetic of a price."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from spinwatch.core.usage import Usage

MILLION = 1e6
# Every seller bills these as plain tokens, unless it lists a rate for them.
_PLAIN_TOKENS = ("input_text", "output_text", "cache_text", "input_image", "cache_image", "input_video", "cache_video")


class Charge(NamedTuple):
    usd: float | None = None
    miss_usd_per_token: float | None = None  # what one token cost more for missing the cache
    fee_usd: float = 0.0  # the part of `usd` that is not for tokens
    gap: str = ""  # a few words on what had no price, which makes `usd` a lower bound
    guess: str = ""  # a few words on what was priced at an assumed rate, which makes it an estimate


class Rates(NamedTuple):
    """Each rate is in dollars per million tokens."""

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
    # The rates of `Usage.details`: dollars for a million tokens, or for one of anything else
    other: Mapping[str, float] = MappingProxyType({})
    lists_media: bool = False  # audio and images that have no rate in `other` are known to cost as much as text
    gap: str = ""  # as in Charge, for every call
    guess: str = ""

    def rates(self, call: Usage) -> Rates:
        """Return what this call paid on average for each kind of token, with its audio and images."""
        prompt = call.context_tokens or call.input_tokens or 0
        rates = next((higher for size, higher in self.long_context[::-1] if prompt > size), self.base)
        return self._with_media(rates, call) if call.details else rates

    def charge(self, call: Usage, seconds: float = 0.0) -> Charge:
        if not call.counted:
            return Charge()
        prompt, rates = call.input_tokens or 0, self.rates(call)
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
        fee, gap = self._fees(call.details) if call.details and self is not FREE else (self.per_request, "")
        return Charge(
            (missed_cost + read * rates.cache_read + output_cost) / MILLION + fee,
            max(miss_rate - rates.cache_read, 0) / MILLION,
            fee,
            gap or self.gap,
            self.guess or self._guess(call, rates),
        )

    def _with_media(self, rates: Rates, call: Usage) -> Rates:
        read = call.cache_read_tokens or 0
        fresh = (call.input_tokens or 0) - read - (call.cache_write_tokens or 0)
        answer = (call.output_tokens or 0) - (call.reasoning_tokens or 0)
        mixed = rates._asdict()
        for medium in ("audio", "image", "video"):
            given, cached, made = f"input_{medium}_tokens", f"cache_{medium}_read_tokens", f"output_{medium}_tokens"
            for rate, name, tokens, whole in (
                ("input", given, call.details.get(given, 0) - call.details.get(cached, 0), fresh),
                ("cache_read", cached, call.details.get(cached, 0), read),
                ("output", made, call.details.get(made, 0), answer),
            ):
                if tokens > 0 and whole > 0 and name in self.other:
                    mixed[rate] += (self.other[name] - getattr(rates, rate)) * min(tokens / whole, 1)
        return Rates(**mixed)

    def _fees(self, details: Mapping[str, float]) -> tuple[float, str]:
        """Return the price of all that is not a token, and what has no price."""
        fee, gap = self.per_request, ""
        for name, quantity in details.items():
            if "." in name:
                gap = gap or f"{name} is a count that spinwatch does not know"
            elif name in self.other:
                fee += 0 if name.endswith("_tokens") else quantity * self.other[name]
            elif not (name.endswith("_tokens") and (self.lists_media or name.startswith(_PLAIN_TOKENS))):
                gap = gap or f"{name.replace('_', ' ')} have no price"
        return fee, gap

    def _guess(self, call: Usage, rates: Rates) -> str:
        if call.passes > 1 and not call.context_tokens and self.long_context and rates.input > self.base.input:
            return "the long-context rate is judged from a sum of several prompts"
        if call.cache_read_tokens and "input_audio_tokens" in call.details and "input_audio_tokens" in self.other:
            return "it is not known how much audio was cached" * all("cache" not in name for name in call.details)
        return ""


FREE = Tariff(Rates(0, 0, 0, 0, 0, 0))


class Hourly(NamedTuple):
    """A machine that is paid for by time, whatever it reads and writes."""

    usd: float

    def charge(self, call: Usage, seconds: float) -> Charge:
        per_second, reading = self.usd / 3600, call.prefill_seconds
        missed = (call.input_tokens or 0) - (call.cache_read_tokens or 0)
        return Charge(seconds * per_second, reading * per_second / missed if reading and missed else None)
