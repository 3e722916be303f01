"""A session as Cline's current releases keep it, in `ID.messages.json`. With its subagents' files it is one run."""

import re
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.json_text import dig, parsed_object
from spinwatch.core.messages import read_message
from spinwatch.core.usage import amount
from spinwatch_collector.inputs.files.conversation import SUMMARY_UNLOGGED, Conversation
from spinwatch_collector.inputs.files.formats.cline import CLAUDE_APIS, CLINE
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import MS, Milliseconds, nanoseconds, text_at, usage_of
from spinwatch_queries.span import Said

_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens")
_TYPED = re.compile(r"</?user_input\b[^>]*>")


class _Message(msgspec.Struct, rename="camel"):
    id: str
    role: str
    content: Any = None
    ts: Milliseconds | None = None
    model_info: Any = None
    metrics: Any = None


def from_document(document: object, path: Path) -> Source | None:
    keys = parsed_object(document).keys()
    if keys >= {"source_message_count", "messages"}:  # What a compaction left is no conversation of its own.
        path = path.with_name(path.name.replace(".compaction.", ".messages."))
    elif not keys >= {"version", "agent", "sessionId", "messages"}:
        return None
    manifest = path.with_name(path.name.replace(".messages.json", ".json"))
    return Source(path, read, CLINE, companions=(manifest,) * (manifest != path and manifest.is_file()))


def read(file: File, manifest_file: File | None = None) -> None:
    document, manifest = file.document(), manifest_file and manifest_file.document()
    own, parent = text_at(document, "sessionId"), text_at(document, "origin", "parentThreadId")
    conversation = Conversation(file.rows, CLINE, parent or own, parent and own)
    conversation.version = text_at(document, "origin", "version")
    conversation.title = text_at(manifest, "metadata", "title")
    conversation.project = text_at(manifest, "cwd")
    conversation.keep(own, 0, Said.SYSTEM, text_at(document, "system_prompt"))
    time_ns = forked_ns = 0
    with file.part("the time of its fork"):
        if forked := dig(manifest, "metadata", "fork", "forkedAt"):
            forked_ns = nanoseconds(msgspec.convert(forked, datetime))
    for number, message in file.parts(dig(document, "messages"), _Message, "message"):
        # A fork copies its parent's messages with their times, and those from an earlier release's task have none.
        if message.ts and (time_ns := message.ts * MS) >= forked_ns:
            with file.part(f"message {number}"):
                _take(conversation, f"{own} {message.id}", time_ns, message)
    if time_ns and not parent and any(file.path.parent.glob("*.compaction.json")):
        conversation.lacks(own, time_ns, SUMMARY_UNLOGGED)


def _take(conversation: Conversation, key: str, time_ns: int, given: _Message) -> None:
    message = read_message({"role": given.role, "content": given.content})
    if given.role == "assistant":
        provider, model = (text_at(given.model_info, name) for name in ("provider", "id"))
        call = conversation.begin_call(key, time_ns, provider, model)
        call.usage = usage_of(given.metrics, _COUNTS)
        if provider not in CLAUDE_APIS:
            call.usage.cost_usd = amount(dig(given.metrics, "cost")) or None
        conversation.reply(call, message)
        return
    for result in message.only("result"):
        conversation.tool_result(result.id, time_ns, result.text, failed=result.failed)
    if message.text:
        conversation.user_says(key, time_ns, _TYPED.sub("", message.text))
