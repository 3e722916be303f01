"""A session of the pi coding agent as one run."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core import json_text
from spinwatch.core.json_text import as_list, dig, parsed_object
from spinwatch.core.usage import Usage, amount
from spinwatch.core.wire import anthropic
from spinwatch_collector.inputs.files.conversation import SUMMARY_UNLOGGED, Conversation
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import MS, Milliseconds, counts_of, nanoseconds, renamed, text_of
from spinwatch_queries.span import Event, Said

PROGRAM = "pi"
_COUNTS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "cacheRead": "cache_read_input_tokens",
    "cacheWrite": "cache_creation_input_tokens",
    "cacheWrite1h": "cache_creation.ephemeral_1h_input_tokens",
    "reasoning": "output_tokens_details.thinking_tokens",
    "totalTokens": "",
    "cost": "",
}
_FINISH_REASONS = {"stop": "stop", "length": "length", "toolUse": "tool_calls"}


class _Message(msgspec.Struct, rename="camel"):
    role: str
    timestamp: Milliseconds | None = None  # of a reply, when its request left
    content: Any = None
    provider: str | None = None
    model: str | None = None
    response_id: str | None = None
    usage: Any = None
    stop_reason: str | None = None
    error_message: str | None = None
    tool_call_id: str | None = None
    is_error: bool | None = None
    sections: Any = None  # of the system prompt


class _Entry(msgspec.Struct, rename="camel"):
    type: str
    timestamp: datetime
    id: str | None = None
    parent_id: str | None = None
    message: _Message | None = None
    cwd: str | None = None
    name: str | None = None
    summary: str | None = None
    provider: str | None = None
    model: str | None = None
    usage: Any = None  # of a call that is no turn, such as for a summary or to keep the cache warm
    content: Any = None


_ENTRY = msgspec.json.Decoder(_Entry, strict=False)


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    known = record.get("type") == "session" and isinstance(record.get("id"), str) and "cwd" in record
    return Source(path, Entries, PROGRAM) if known and "timestamp" in record else None


class Entries:
    def __init__(self, file: File) -> None:
        self._conversation = Conversation(file.rows, PROGRAM)
        self._began_ns, self._entries = 0, 0
        self._latest: str | None = None  # the id of the latest entry
        self._provider = self._model = ""  # of the latest reply

    def __call__(self, file: File) -> Iterator[None]:
        return file.feed(self._take)

    def _take(self, line: bytes) -> None:
        entry, conversation = json_text.decode(_ENTRY, line), self._conversation
        self._entries += 1
        time_ns, key = nanoseconds(entry.timestamp), f"{conversation.session} {entry.id or self._entries}"
        if entry.type == "session":
            conversation.session, conversation.project, self._began_ns = entry.id or "", entry.cwd or "", time_ns
            return
        if self._latest and entry.parent_id != self._latest:  # The entries are a tree, and the user has gone back.
            conversation.events.add(Event.ROLLBACK)
        self._latest = entry.id
        if time_ns < self._began_ns:
            return  # A fork copies its parent's entries, with their times.
        if entry.message:
            self._message(key, time_ns, entry.message)
        elif entry.type == "session_info":
            conversation.title = entry.name or ""
        elif entry.type == "custom_message":
            conversation.keep(key, time_ns, Said.CONTEXT, text_of(entry.content))
        elif entry.summary:
            conversation.compacted |= entry.type == "compaction"
            conversation.keep(key, time_ns, Said.SUMMARY, entry.summary)
            if not entry.usage:
                conversation.lacks(key, time_ns, SUMMARY_UNLOGGED)
        if entry.usage:
            model, provider = entry.model or self._model, entry.provider or self._provider
            conversation.add_rest(key, time_ns, _usage(entry.usage), model, provider)

    def _message(self, key: str, time_ns: int, message: _Message) -> None:
        conversation = self._conversation
        if message.role == "toolResult":
            result = text_of(message.content)
            conversation.tool_result(message.tool_call_id or "", time_ns, result, failed=bool(message.is_error))
            if message.usage:  # The tool called a model, and does not say which.
                rest = _usage(message.usage)
                rest.cost_usd = amount(dig(message.usage, "cost", "total")) or None
                conversation.add_rest(key, time_ns, rest)
        elif message.role == "system":
            parts = [message.content, *parsed_object(message.sections).values()]
            conversation.keep(key, time_ns, Said.SYSTEM, text_of(parts).strip())
        elif message.role == "assistant":
            self._reply(key, time_ns, message)
        else:  # Other roles, such as a command that the user ran, are sent as the user's.
            conversation.user_says(key, time_ns, text_of(message.content) if message.role == "user" else "")

    def _reply(self, key: str, time_ns: int, message: _Message) -> None:
        conversation, usage = self._conversation, _usage(message.usage)
        self._provider, self._model = message.provider or "", message.model or ""
        answered = bool(usage.input_tokens or usage.output_tokens)  # Zeros stand for a request that got no reply.
        call = conversation.begin_call(key, time_ns, message.provider, message.model, answered=answered)
        call.start_ns = min((message.timestamp or 0) * MS or call.start_ns, time_ns)
        call.response_id, call.finish_reason = message.response_id, _FINISH_REASONS.get(message.stop_reason or "")
        failed = message.stop_reason in ("error", "aborted")
        if answered:
            call.usage, call.usage_partial = usage, failed
        for block in map(parsed_object, as_list(message.content)):
            if block.get("type") == "toolCall":
                call_id, name = text_of(block.get("id")), text_of(block.get("name"))
                conversation.request_tool(call, call_id, name, block.get("arguments"), time_ns)
            else:
                conversation.extend(call, time_ns, text_of(block.get("text")), thinking=block.get("type") == "thinking")
        conversation.end_call(call, (message.error_message or "API error") if failed else "")


def _usage(given: object) -> Usage:
    return anthropic.read_usage(renamed(counts_of(given), _COUNTS))
