"""One set of limits, shared by calls that run at the same time.

A call is refused only when a limit has really been reached. While the calls in flight are likely to reach it, a new
one waits for them.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from spinwatch.core.brakes import Stopped
from spinwatch.core.estimates import LIKELY_OUTPUT_TOKENS
from spinwatch_queries import units
from spinwatch_queries.keys.limits import Limits, Used

LONG_OUTPUT_TOKENS = 32_000
SLOW_START_SECONDS = 3.0
LONGEST_WAIT_SECONDS = 60
_REMEMBERED_CALLS = 8


class Unpriced(Stopped):
    """A request was refused because a dollar limit could not count it. Others may still go on."""

    def __init__(self, cause: str, remedy: str) -> None:
        super().__init__("max_cost", f"{cause}, so the dollar limit cannot be enforced.")
        self.remedy = remedy


class Amount(NamedTuple):
    usd: float
    tokens: int


@dataclass(eq=False)
class Quote:
    """A quote is what is known of a call before it is made."""

    model: str
    prompt_tokens: int
    usd_per_input_token: float = 0.0
    usd_per_output_token: float = 0.0
    priced: bool = True  # Otherwise only its reply can say what it cost.
    reserved: Amount = field(init=False)  # its likely cost, once it is admitted

    def with_output(self, tokens: int) -> Amount:
        usd = self.prompt_tokens * self.usd_per_input_token + tokens * self.usd_per_output_token
        return Amount(usd, self.prompt_tokens + tokens)


class Budget:
    def __init__(
        self, limits: Limits, used: Used | None = None, started: float = 0, on_change: Callable[[], object] = tuple
    ) -> None:
        self.limits, self.used, self._on_change = limits, used or Used(), on_change
        self._started = started or time.time()
        self._steady_start = time.monotonic() - (time.time() - self._started)  # The clock may be set back.
        self.in_flight: list[Quote] = []
        self._measured: dict[str, deque[tuple[Amount, int]]] = defaultdict(lambda: deque(maxlen=_REMEMBERED_CALLS))
        self._admitted_at = -SLOW_START_SECONDS
        self._changed = asyncio.Event()

    async def admit(self, quote: Quote, check_caller: Callable[[], object] = tuple) -> None:
        """The call then holds its likely cost until `settle`.

        Raises Stopped, or TimeoutError after a long wait, or what `check_caller` raises, as for a key that was revoked.
        """
        deadline = time.monotonic() + LONGEST_WAIT_SECONDS
        while True:
            check_caller()
            self._check()
            if self._has_room():
                break
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), min(left, SLOW_START_SECONDS))
        quote.reserved, self._admitted_at = self._likely(quote), time.monotonic()
        self.in_flight.append(quote)
        self.used.calls += 1
        if self.used.stopped_by == "max_cost":  # Only a model with no price was refused, and the run goes on.
            self.used.stopped_by = ""
        self._note_change()

    def settle(
        self, quote: Quote, cost: Amount, *, typical: bool = False, estimated: bool = False, unpriced: bool = False
    ) -> None:
        """A `typical` call ran to its end, and so says what the next ones will cost."""
        self.in_flight.remove(quote)
        self._turn_period()
        self.used.cost_usd += cost.usd
        self.used.tokens += cost.tokens
        self.used.estimated |= estimated
        self.used.unpriced |= unpriced
        if typical:
            self._measured[quote.model].append((cost, quote.prompt_tokens))
        if typical and self.limits.counts_usage:
            for other in self.in_flight:
                other.reserved = self._likely(other)
        self._note_change()

    def withdraw(self, quote: Quote) -> None:
        """The call was admitted, and then not made."""
        self.in_flight.remove(quote)
        self.used.calls -= 1
        self._note_change()

    def note_unpriced(self) -> None:
        self._turn_period()
        self.used.unpriced = True
        self._note_change()

    def note_stop(self, limit: str, no_price: str) -> None:
        if (self.used.stopped_by, self.used.no_price) != (limit, no_price):
            self.used.stopped_by, self.used.no_price = limit, no_price
            self._note_change()

    def used_with_reserved(self, *more: Amount) -> Used:
        """Return what will have been used if the calls in flight cost what is likely."""
        amounts = [*(quote.reserved for quote in self.in_flight), *more]
        usd, tokens = map(sum, zip((self.used.cost_usd, self.used.tokens), *amounts, strict=True))
        return replace(self.used, cost_usd=usd, tokens=tokens, estimated=self.used.estimated or bool(amounts))

    def _check(self) -> None:
        self._turn_period()
        limits, used = self.limits, self.used
        seconds = max(time.time() - self._started, time.monotonic() - self._steady_start)
        if not (name := limits.first_reached(used, seconds)):
            return
        when = {"day": " today", "month": " this month", None: ""}[limits.per]
        about, limit = "about " if used.estimated else "", getattr(limits, name)
        reasons = {
            "max_seconds": f"{units.seconds(seconds)}; the limit is {units.seconds(limit)}",
            "max_cost": f"spending {about}{units.usd(used.cost_usd)}{when}; the limit is {units.usd(limit)}",
            "max_tokens": f"{used.tokens:,} tokens{when}; the limit is {limit:,}",
            "max_calls": f"{units.count(used.calls, 'call')}{when}; the limit is {limit:,}",
        }
        raise Stopped(name, f"Stopped after {reasons[name]}.")

    def _has_room(self) -> bool:
        """Where the calls in flight fit only if they cost no more than expected, new ones start slowly."""
        if not self.limits.counts_usage:
            return True
        doubted = self.in_flight[1:] if time.monotonic() - self._admitted_at < SLOW_START_SECONDS else []
        return not self.limits.first_reached(self.used_with_reserved(*map(self._margin, doubted)))

    def _margin(self, quote: Quote) -> Amount:
        """The fewer of a model's calls have ended, the further the next may be from them."""
        if samples := len(self._measured.get(quote.model, ())):
            return Amount(quote.reserved.usd / samples, quote.reserved.tokens // samples)
        long = quote.with_output(LONG_OUTPUT_TOKENS)
        return long if quote.priced else long._replace(usd=self.limits.max_cost or 0.0)

    def _likely(self, quote: Quote) -> Amount:
        """A call is likely to cost as much as the model's dearest recent one, plus what the prompt has grown by."""
        if quote.model not in self._measured:
            return quote.with_output(LIKELY_OUTPUT_TOKENS)
        dearest, prompt_tokens = max(self._measured[quote.model])
        growth = max(quote.prompt_tokens - prompt_tokens, 0)
        return Amount(dearest.usd + growth * quote.usd_per_input_token, dearest.tokens + growth)

    def _turn_period(self) -> None:
        self.used = self.limits.current(self.used, time.time())

    def _note_change(self) -> None:
        self._on_change()
        self._changed.set()
        self._changed = asyncio.Event()
