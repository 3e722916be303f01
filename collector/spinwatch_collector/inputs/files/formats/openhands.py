"""An OpenHands trajectory, which is a list of actions and observations, as one run."""

from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.json_text import dig, parsed_object
from spinwatch.core.messages import read_message
from spinwatch.core.segments import digest
from spinwatch.core.usage import Usage, count, total
from spinwatch.core.wire import openai_chat
from spinwatch_collector.inputs.files.conversation import Conversation
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import Clock, counts_of, first_of, rest_of, text_at, text_of
from spinwatch_queries.span import Said

PROGRAM = "openhands"
TOTALS = ("prompt_tokens", "completion_tokens", "cache_read_tokens", "cache_write_tokens")


class _Event(msgspec.Struct):
    id: int
    source: str
    timestamp: datetime | None = None
    action: str | None = None
    observation: str | None = None
    content: Any = None
    args: Any = None
    extras: Any = None
    tool_call_metadata: Any = None
    llm_metrics: Any = None
    totals: dict[str, Any] = {}  # the counts so far

    def __post_init__(self) -> None:
        self.totals = counts_of(dig(self.llm_metrics, "accumulated_token_usage"))


def from_document(document: object, path: Path) -> Source | None:
    first = first_of(document)
    return Source(path, read, PROGRAM) if first.keys() >= {"id", "source", "action", "args"} else None


def read(file: File) -> None:
    events = [event for _, event in file.parts(file.document(), _Event, "event")]
    first = next((event.timestamp for event in events if event.timestamp), None)
    conversation = Conversation(file.rows, PROGRAM, digest(ascii(first or file.path.resolve()).encode()))
    clock, opening = Clock(file.path, first), next((event.totals for event in events if event.totals), {})
    # Older releases of LiteLLM leave Claude's cache writes out of the prompt's count, which the first call shows.
    prompt, _, read, written = (count(opening.get(name)) or 0 for name in TOTALS)
    trajectory = _Trajectory(conversation, adds_writes=read + written > prompt)
    for event in events:
        with file.part(f"event {event.id}"):
            trajectory.take(event, clock.at(event.timestamp))


class _Trajectory:
    def __init__(self, conversation: Conversation, *, adds_writes: bool) -> None:
        self._conversation, self._adds_writes = conversation, adds_writes
        self._totals: dict[str, Any] = {}
        self._responses: set[str] = set()
        self._model = ""

    def take(self, event: _Event, time_ns: int) -> None:
        conversation, key = self._conversation, f"{self._conversation.session} {event.id}"
        response, text = dig(event.tool_call_metadata, "model_response"), text_at(event.args, "content")
        if event.observation and (call_id := text_at(event.tool_call_metadata, "tool_call_id")):
            shell = parsed_object(dig(event.extras, "metadata"))
            result = "".join(map(text_of, (shell.get("prefix"), event.content, shell.get("suffix"))))
            failed = event.observation == "error" or shell.get("exit_code") not in (None, 0, -1)
            conversation.tool_result(call_id, time_ns, result, failed=failed)
        elif event.action == "system":
            conversation.keep(key, time_ns, Said.SYSTEM, text)
        elif event.action == "condensation":
            conversation.summary(key, time_ns, text_at(event.args, "summary"))
        elif event.action == "message" and event.source == "user":
            conversation.user_says(key, time_ns, text)
        elif event.action and event.source == "agent" and (response or event.action == "message"):
            self._call(key, time_ns, parsed_object(response), event.totals, text if event.action == "message" else "")

    def _call(self, key: str, time_ns: int, response: dict[str, Any], totals: dict[str, Any], text: str) -> None:
        """Each action of a reply repeats the reply. A plain message has none, and is sized by the running totals."""
        if (response_id := text_of(response.get("id"))) in self._responses:
            return
        self._responses.add(response_id or key)
        conversation, self._model = self._conversation, text_of(response.get("model")) or self._model
        call = conversation.begin_call(key, time_ns, model=self._model)
        call.usage = grown = self._growth(totals)
        call.response_id, self._totals = response_id, totals or self._totals
        if own := counts_of(response.get("usage")):
            if self._adds_writes:
                own |= {"prompt_tokens": total(own.get("prompt_tokens"), own.get("cache_creation_input_tokens"))}
            call.usage = openai_chat.read_usage(own | {"total_tokens": None})
            # The totals may also hold a condenser's call, or one whose reply was not kept.
            conversation.add_rest(key, call.start_ns, rest_of([grown], [call.usage]), self._model)
        choice = first_of(response.get("choices"))
        call.finish_reason = text_of(choice.get("finish_reason")) or None
        conversation.reply(call, read_message(choice.get("message") or text))

    def _growth(self, totals: dict[str, Any]) -> Usage:
        counts = [(count(totals.get(name)) or 0) - (count(self._totals.get(name)) or 0) for name in TOTALS]
        prompt, output, read, written = counts
        if min(counts) < 0 or not prompt:
            return Usage()
        prompt += written if self._adds_writes else 0
        return Usage(input_tokens=prompt, output_tokens=output, cache_read_tokens=read, cache_write_tokens=written)
