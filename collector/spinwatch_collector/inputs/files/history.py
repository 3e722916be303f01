"""A conversation that is saved as the messages that were sent, so that each call's prompt is all that came before."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec import Raw

from spinwatch.core import json_text
from spinwatch.core.call.records import StepRecord
from spinwatch.core.messages import Part, read_message
from spinwatch.core.prompt import Prompt, Request, SegmentCache
from spinwatch.core.reply import Reply
from spinwatch.core.segments import USER
from spinwatch_collector.inputs.files.conversation import Conversation
from spinwatch_collector.inputs.files.values import Clock

PROMPT_MESSAGES = 2000  # Every call lists its whole prompt, so the work grows with the square.


@dataclass
class History:
    conversation: Conversation
    clock: Clock
    model: str = ""
    provider: str = ""
    tools: Any = None
    system: Any = None
    _sent: list[Raw] = field(default_factory=list)
    _segments: SegmentCache = field(default_factory=SegmentCache)
    _asked: list[Part] = field(default_factory=list)  # the calls that await a result
    _asked_ns: int = 0
    _events: int = 0

    def key(self) -> str:
        """Give a span's key by counting, since these formats have no ids, or reuse them."""
        self._events += 1
        return f"{self.conversation.session} {self._events}"

    def keep(self, *messages: Any) -> None:
        self._sent += [Raw(json_text.encode(message)) for message in messages]

    def hear(self, given: Any, moment: datetime | None = None, *, failed: bool = False) -> None:
        """Take a message that is not the model's."""
        message, time_ns = read_message(given), self.clock.at(moment)
        self.keep(given)
        self.conversation.hear(time_ns)
        for result in message.only("result"):
            if call := next((call for call in self._asked if result.id in ("", call.id) or not call.id), None):
                self._asked.remove(call)
                self.step(StepRecord(call.name, call.id, call.text, result.text), time_ns, failed or result.failed)
        if message.role == USER and message.text:
            self.conversation.prompt(self.key(), time_ns, message.text)

    def step(self, step: StepRecord, end_ns: int, failed: bool) -> None:
        self.conversation.step(self.key(), self._asked_ns, end_ns, step, failed=failed)

    def call(self, answer: Reply, moment: datetime | None = None) -> None:
        conversation, self._asked_ns = self.conversation, self.clock.at(moment)
        call = conversation.begin_call(self.key(), self._asked_ns, self.provider, self.model)
        if answer.stop_reason:
            call.note_reply(answer)
        if self._sent and len(self._sent) <= PROMPT_MESSAGES:
            tools, system = (Raw(json_text.encode(given)) for given in (self.tools, self.system))
            request = Request(self.model, self._sent, tools, system, tools_known=bool(self.tools))
            conversation.note_prompt(call, Prompt(request, self._segments))
        conversation.extend(call, self._asked_ns, answer.text)
        call.usage, self._asked = answer.usage, list(answer.calls)
        for tool in answer.calls:
            conversation.note_tool(call, tool.id, tool.name)
        conversation.end_call(call)


def said(messages: Sequence[Any]) -> Reply:
    """Read the model's turn, which the Responses API spreads over several items."""
    read = [read_message(message) for message in messages]
    text = "\n".join(filter(None, (message.text for message in read)))
    return Reply(text=text, calls=[call for message in read for call in message.only("call")])
