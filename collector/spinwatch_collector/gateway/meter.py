"""One model call through the gateway: admitted by its budget, recorded by the core, and charged."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from io import BytesIO

from spinwatch.core import attributes as attr
from spinwatch.core import estimates, packed
from spinwatch.core.brakes import Stopped
from spinwatch.core.exchange import is_stream, provider_at, read_reply
from spinwatch.core.prices import Prices
from spinwatch.core.prices.rates import Charge
from spinwatch.core.prompt import Prompt
from spinwatch.core.recorder.call import Attempt
from spinwatch.core.reply import Reply
from spinwatch.core.usage import Usage
from spinwatch.core.wire import Format
from spinwatch_collector.gateway.accounts import Account, CallScope
from spinwatch_collector.gateway.budget import Amount, Quote, Unpriced
from spinwatch_collector.gateway.refusals import SPENT, Refusal

BODY_BYTES = 100 * 2**20  # as sent, and again after decompression
HUNG_UP = "cancelled", "The client hung up."
DISCONNECTED = "disconnected"  # The provider took the request, and then dropped the connection.
_STORE_HEADER = "spinwatch-store"  # It names the store that holds the run.
_TIMED_OUT = 504, 524  # What stands in front of a model gave up waiting for it.
_BUSY = "Calls in flight may use up what is left of the budget, and have not ended. Try again."
_ADD_A_PRICE = "Add its price under [[prices]] in spinwatch.toml, or limit tokens in place of dollars."

log = logging.getLogger(__name__)


@contextmanager
def contained(work: str) -> Iterator[None]:
    """A fault in recording must not break the call."""
    try:
        yield
    except Stopped:
        raise
    except Exception as error:  # Its message may quote a prompt.
        log.warning("The gateway failed at %s (%s). The call went on.", work, type(error).__name__)


class Meter:
    _scope: CallScope | None = None
    _call: Attempt | None = None
    _earlier: estimates.Measured | None = None  # the model's latest counts, if this call continues a conversation
    _reply_headers: Mapping[str, str] = {}
    _status = _first_ns = 0
    _ended = False

    def __init__(
        self, account: Account, wire: Format, host: str, prompt: Prompt, prices: Prices, asks_for_stream: bool
    ) -> None:
        self._account, self._wire, self._host, self._prompt, self._prices = account, wire, host, prompt, prices
        self._asks_for_stream, self._provider = asks_for_stream, provider_at(host, wire)
        self._quote = Quote(prompt.request.model, estimates.prompt_tokens(prompt))
        self._body = BytesIO()
        # The reply gains these. An agent that records its own calls joins this run, where they are counted once.
        self.run_headers: dict[str, str] = {}

    async def begin(self, headers: Mapping[str, str], check_caller: Callable[[], object]) -> None:
        """Admit the call, after which `end` must follow, or raise Refusal."""
        account = self._account
        try:
            account.check_patience()
            self._price_quote()
            await account.budget.admit(self._quote, check_caller)
            with contained("recording a request"):
                self._record(headers)
        except TimeoutError:
            raise Refusal(429, _BUSY) from None
        except Stopped as stopped:
            if self._scope:  # Patience judges a call only once it has been admitted.
                account.budget.withdraw(self._quote)
            self._release_spans()
            run = self._scope.run if self._scope else account.run_of_refused(self._prompt, headers)
            self._name_run(run.trace.id)
            raise Refusal(SPENT, account.refuse(run, stopped), stopped.brake) from None

    def respond(self, status: int, headers: Mapping[str, str]) -> None:
        self._status, self._reply_headers = status, headers
        if self._scope and headers.get(_STORE_HEADER) == self._account.outbox.store:
            self._scope.is_recorded_upstream, self.run_headers = True, {}
            self._account.recorded_upstream[headers.get(attr.RUN_HEADER, "")] += 1
        self._release_spans()

    def feed(self, chunk: bytes) -> None:
        self._first_ns = self._first_ns or time.time_ns()
        if self._body.tell() < BODY_BYTES:
            self._body.write(chunk)

    def end(self, error_type: str = "", message: str = "") -> None:
        if self._ended:
            return
        self._ended, failure = True, (error_type, message) if error_type else None
        # A provider goes on with a request whose sender has gone, and bills it.
        billed = 200 <= self._status < 300 or (not self._status and failure == HUNG_UP)
        unanswered = self._status in _TIMED_OUT or (not self._status and error_type == DISCONNECTED)
        likely = Usage(input_tokens=self._quote.prompt_tokens, output_tokens=estimates.LIKELY_OUTPUT_TOKENS)
        reply, estimated = Reply(usage=likely) if billed else None, billed  # This stands if the reply cannot be read.
        with contained("reading a reply"):
            if self._call:
                reply, estimated = self._read(self._call, billed, failure)
                if unanswered and self._quote.priced:
                    self._call.span.attributes[attr.UNCOUNTED] = "an attempt that got no reply may have been billed"
                self._call.end(reply)
        self._release_spans()
        if unanswered:
            self._account.budget.settle(self._quote, self._quote.reserved, estimated=True)
        else:
            self._settle(reply or Reply(), estimated)

    def _settle(self, reply: Reply, estimated: bool) -> None:
        """What has no price is charged as much as the call had reserved."""
        usages = [(reply.model or self._quote.model, reply.usage), *reply.usage.advisors] if reply.usage.counted else []
        charges = [self._charge(model, usage) for model, usage in usages]
        usd = sum(self._quote.reserved.usd if charge.usd is None else charge.usd for charge in charges)
        tokens = sum((usage.input_tokens or 0) + (usage.output_tokens or 0) for _, usage in usages)
        self._account.budget.settle(
            self._quote,
            Amount(usd, tokens),
            typical=bool(reply.stop_reason),
            estimated=estimated or any(charge.guess for charge in charges),
            unpriced=bool(reply.usage.uncounted) or any(charge.gap or charge.usd is None for charge in charges),
        )

    def _price_quote(self) -> None:
        """A dollar limit needs the model's price, except at OpenRouter, whose replies state their cost."""
        quote = self._quote
        per_input = self._charge(quote.model, Usage(input_tokens=1_000)).usd
        per_output = self._charge(quote.model, Usage(output_tokens=1_000)).usd
        if per_input is not None and per_output is not None:
            quote.usd_per_input_token, quote.usd_per_output_token = per_input / 1e3, per_output / 1e3
        elif self._account.budget.limits.max_cost and self._provider != "openrouter":
            model = quote.model[:200] or "a request that names no model"
            raise Unpriced(f"There is no price for {model}", _ADD_A_PRICE)
        else:
            quote.priced = False

    def _charge(self, model: str, usage: Usage) -> Charge:
        """A reply may name its model in a way that has no price. It is then charged as the one that was asked for."""
        now = time.time_ns()
        started = self._call.span.start_ns if self._call else now
        with contained("pricing a call"):
            for name in dict.fromkeys((model, self._quote.model)):
                charge = self._prices.charge(self._provider, self._host, name, usage, started, now)
                if charge.usd is not None:
                    return charge
        return Charge()

    def _record(self, headers: Mapping[str, str]) -> None:
        run, link = self._account.place(self._prompt, headers)
        self._name_run(run.trace.id)
        self._earlier = run.trace.measured.get(self._quote.model) if link.previous else None
        self._scope = CallScope(run, run.subagent_of(self._prompt, link, headers))
        self._call = Attempt(self._scope, self._prompt, link, self._provider, self._host)
        self._call.apply_brakes()
        run.noted.clear()
        self._account.outbox.expect(self._call.span)
        self._call.shrink()

    def _name_run(self, run_id: str) -> None:
        self.run_headers = {attr.RUN_HEADER: run_id, _STORE_HEADER: self._account.outbox.store}

    def _release_spans(self) -> None:
        with contained("recording a call"):
            if self._scope:
                self._scope.release()

    def _read(self, call: Attempt, billed: bool, failure: tuple[str, str] | None) -> tuple[Reply | None, bool]:
        """Return the reply, and whether its usage is an estimate."""
        body, self._body = packed.unpack(self._body.getvalue(), BODY_BYTES, salvage=True), BytesIO()
        reply, streamed = Reply() if billed else None, is_stream(self._reply_headers)
        with contained("reading a reply"):
            reply = read_reply(self._wire, self._status, body, call.span, self._reply_headers) or reply
        if failure and not (reply and reply.stop_reason):  # Clients hang up as soon as they have the last event.
            call.span.fail(*failure)
        if not reply or (reply.error and not (reply.usage.counted or reply.text or reply.calls)):
            return reply, False
        if streamed and self._first_ns:
            call.record.first_chunk_seconds = (self._first_ns - call.span.start_ns) / 1e9
        if reply.stop_reason and estimates.is_whole(reply.usage, self._prompt):
            call.trace.measured[self._quote.model] = estimates.Measured(self._quote.prompt_tokens, reply.usage)
            return reply, False
        # Reasoning shows only as events, each of which holds a token or more.
        output = body.count(b"\ndata:") if streamed else 0
        if failure and not (self._asks_for_stream or streamed or self._prompt.request.embedded_bytes):
            output = estimates.likely_output(call.trace.measured.get(self._quote.model))
        reply.usage = estimates.completed(reply, output, self._quote.prompt_tokens, self._earlier)
        call.record.usage_estimated = True
        return reply, True
