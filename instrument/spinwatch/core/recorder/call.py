"""One attempt to call a model, from its prompt to its span."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

from spinwatch.core import attributes as attr
from spinwatch.core import estimates
from spinwatch.core.brakes import Stopped
from spinwatch.core.call import fields
from spinwatch.core.call.records import CallRecord
from spinwatch.core.changes import History
from spinwatch.core.conversations import Link
from spinwatch.core.messages import Part
from spinwatch.core.privacy import TEXT_LIMIT, Privacy
from spinwatch.core.progress import observe, signs
from spinwatch.core.progress.records import Exchange, write
from spinwatch.core.prompt import Prompt
from spinwatch.core.recorder import steps
from spinwatch.core.recorder.trace import Placement, Trace, agent_of
from spinwatch.core.reply import Reply
from spinwatch.core.usage import Usage

_REMEMBERED_SEGMENTS = 4_000  # beyond those of the current prompt
_OUTLINE_CHARS = 100
_TEXTS_LIMIT = 1_000_000  # characters of prompt text on one span


class Attempt:
    """Starting an attempt also records the tool steps whose results its prompt delivers."""

    def __init__(self, scope: Placement, prompt: Prompt, link: Link, provider: str, server: str = "") -> None:
        self._scope, self._prompt, self._link = scope, prompt, link
        steps.record_delivered(scope, prompt, link.turn, link.previous)
        self._ending = observe.Ending(prompt, with_results=False)
        self._judges = () if prompt.request.embedded_bytes else scope.brakes[scope.judging :]
        request = prompt.request
        self.record = CallRecord(
            operation="embeddings" if request.embedded_bytes else "chat",
            provider=provider,
            server=server or None,
            request_model=request.model or None,
            previous_response_id=request.previous_response_id or None,
        )
        self.record.note_prompt(prompt)
        self.span = scope.start(f"{self.record.operation} {request.model}".strip(), {}, link.turn.started_ns)
        self.span.attributes.setdefault(attr.CONVERSATION, request.session)
        self.span.remote = bool(server)
        last = prompt.message(len(prompt.ids) - 1).parts if self._judges and prompt.ids else []
        is_retry = any(signs.validator(part.text) == signs.INSTRUCTOR for part in last)
        for brakes in self._judges:
            if is_retry:
                brakes.note_rejection()
            brakes.note_prompt(agent_of(self.span), lambda: self._ending.heard, scope.trace.state or "")

    @property
    def trace(self) -> Trace:
        return self._scope.trace

    def apply_brakes(self) -> None:
        """Raises Stopped if the call must not be made. It then leaves no span, and the brake leaves one."""
        for brakes in self._scope.brakes:
            if tripped := brakes.tripped():
                if tripped[0] not in brakes.reported:
                    brakes.reported.add(tripped[0])
                    self._scope.note_brake(*tripped)
                self._link.turn.answered(None, time.time_ns())
                raise Stopped(*tripped)

    def shrink(self) -> None:
        """Keep the prompt only as its bytes, for a call that is open beside many others."""
        self._prompt.forget_messages()
        self._ending.shrink()

    def end(self, reply: Reply | None, end_ns: int | None = None) -> None:
        """Finish the span. If the attempt failed, the caller marks the span first."""
        scope, span, end_ns = self._scope, self.span, end_ns or time.time_ns()
        if reply and reply.error and span.error is None:
            span.fail(*reply.error)
        self._link.answered(reply if span.error is None else None, end_ns)
        if scope.brakes:
            self._spend(reply)
        if reply:
            steps.expect_results(scope.trace, reply.calls)
            self.record.note_reply(reply)
            for advice in self.record.advisors():
                scope.finish(scope.start("advisor", fields.CALL.write(advice.known()), end_ns), end_ns)
            for brakes in self._judges:
                brakes.note_answer()
                brakes.note_reply(agent_of(span), partial(_exchange, self._ending, reply))
        record, describe_content = self.record, None
        if not self._prompt.request.embedded_bytes:
            describe_content = self._content_later(reply)
            self._shorten_segments()
        # The counts come first, so that a fault in the content cannot lose them.
        chars = len(record.segments or record.segment_changes or "") + _OUTLINE_CHARS * len(record.outlines or ())
        span.describe_later(lambda: fields.CALL.write(record.known()), chars)
        if describe_content:
            span.describe_later(*describe_content)
        scope.finish(span, end_ns)

    def _spend(self, reply: Reply | None) -> None:
        """An attempt that was sent and then cut off is charged the same estimate as in the gateway."""
        asked, measured, error = self._prompt.request.model, self.trace.measured, self.span.error
        finished, size = bool(reply and reply.stop_reason), estimates.prompt_tokens(self._prompt)
        if error and not finished and estimates.may_be_billed(self.span.attributes.get(attr.ERROR_TYPE, ""), error):
            earlier = measured.get(asked)
            output = 0 if reply or self._prompt.request.embedded_bytes else estimates.likely_output(earlier)
            usage = estimates.completed(reply or Reply(), output, size, earlier if self._link.previous else None)
            self._charge(asked, usage, finished=False, needs_price=False)
        elif reply:
            self._charge(reply.model or asked, reply.usage, finished=finished)
            if finished and not self.record.usage_estimated and estimates.is_whole(reply.usage, self._prompt):
                measured[asked] = estimates.Measured(size, reply.usage)
        for model, usage in reply.usage.advisors if reply else ():
            self._charge(model, usage, finished=True)

    def _charge(self, model: str, usage: Usage, *, finished: bool, needs_price: bool = True) -> None:
        prices, where = self._scope.trace.prices, (self.record.provider or "", self.record.server or "")
        cost = prices.cost(*where, model, usage, self.span.start_ns, time.time_ns()) if prices else None
        # Embeddings cost little, and many have no price or usage, which is no cause to stop.
        if self._prompt.request.embedded_bytes or not needs_price:
            cost, finished = cost or 0.0, False
        for brakes in self._scope.brakes:
            brakes.note_usage(model, usage, cost, finished=finished)

    def _content_later(self, reply: Reply | None) -> tuple[Callable[[], dict[str, Any]], int]:
        """Give the masking and fingerprinting that the export thread will do, and the size of their text."""
        prompt, trace, record = self._prompt, self._scope.trace, self.record
        # Each segment is described once in a run, and again if spans were lost since.
        if trace.losses != trace.sink.losses():
            trace.losses, trace.sent_segments = trace.sink.losses(), set()
        elif len(trace.sent_segments) > len(prompt.ids) + _REMEMBERED_SEGMENTS:
            trace.sent_segments = trace.sent_segments.intersection(prompt.ids)
        privacy, with_content, ending, said = trace.privacy, trace.privacy.sends_content, self._ending, reply or Reply()
        record.note_segments(prompt, trace.sent_segments, with_texts=with_content)
        trace.sent_segments.update(record.outlines or ())
        texts, record.texts, finish_reason = record.texts or {}, None, record.finish_reason

        def describe() -> dict[str, Any]:
            values = _content(texts, said, privacy) if with_content else {}
            values |= {"fingerprint": write(_exchange(ending, reply)), "finish_reason": finish_reason}
            return fields.write_call({name: value for name, value in values.items() if value is not None})

        chars = max(sum(map(len, texts.values())), ending.chars) + len(said.text)
        return describe, chars + sum([len(call.text) for call in said.calls])

    def _shorten_segments(self) -> None:
        """Changes refer only to finished spans of this run, made since the sink last dropped any."""
        trace, record, (_, turn, previous) = self._scope.trace, self.record, self._link
        epoch = trace.gateway_run or trace.id, trace.losses
        earlier = previous.history[1] if previous and previous.history and previous.history[0] == epoch else History()
        history, changes = earlier.after(record.segments or "")
        turn.history = epoch, history
        if changes:
            record.segments, record.segment_changes = None, changes


def _exchange(ending: observe.Ending, reply: Reply | None) -> Exchange:
    return Exchange(ending.heard, observe.said(reply.text) if reply and not reply.calls else None)


def _content(texts: dict[str, str], reply: Reply, privacy: Privacy) -> fields.Values:
    call_limit = min(TEXT_LIMIT, _TEXTS_LIMIT // (len(reply.calls) + 1))
    text_limit = _fair_limit(sorted(map(len, texts.values())))
    return {
        "texts": {id_: privacy.scrub(text, text_limit) for id_, text in texts.items()} or None,
        "output": privacy.scrub(reply.text) if reply.text else None,
        "calls": [Part("call", privacy.scrub(call.text, call_limit), call.id, call.name) for call in reply.calls],
    }


def _fair_limit(lengths: list[int]) -> int:
    """Find the highest cap under which texts of these ascending lengths fit on one span."""
    left = _TEXTS_LIMIT
    for index, length in enumerate(lengths):
        share = left // (len(lengths) - index)
        if length > share:
            return min(share, TEXT_LIMIT)
        left -= length
    return TEXT_LIMIT
