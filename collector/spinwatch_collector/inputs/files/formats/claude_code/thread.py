"""One agent's lines in a Claude Code session: the main agent's or a subagent's."""

from dataclasses import dataclass, field

import msgspec

from spinwatch.core.json_text import as_list, dig
from spinwatch.core.usage import Usage
from spinwatch.core.wire import anthropic
from spinwatch_collector.inputs.files.conversation import Conversation, Firing, LoggedCall
from spinwatch_collector.inputs.files.formats.claude_code import guards
from spinwatch_collector.inputs.files.formats.claude_code.lines import RESUME_HOOK, Hook, Line, Message
from spinwatch_collector.inputs.files.formats.claude_code.requests import Requests
from spinwatch_collector.inputs.files.values import text_of
from spinwatch_queries.span import Event, Said

NO_MODEL = "<synthetic>"  # a message that Claude Code wrote itself
LOCAL_OUTPUT = "<local-command-"  # what a slash command printed, logged as if the user had said it
SKILL = "Base directory for this skill"
EXIT = "<command-name>/exit<"
COMPACTIONS = ("compact_boundary", "microcompact_boundary")


@dataclass
class Thread:
    conversation: Conversation
    requests: Requests
    logged: dict[str, tuple[str, Usage, int]] = field(default_factory=dict)  # every call's model, usage and start
    cache_ttl: int | None = None
    _fallbacks: list[object] = field(default_factory=list)  # the latest call's blocks that say why it changed model
    _counted: object = None  # what the latest line said of its call's usage

    def take(self, line: Line, call_key: str) -> None:
        conversation = self.conversation
        if line.version and conversation.version not in ("", line.version):
            conversation.events.add(Event.RESUME)
        conversation.version, conversation.project = line.version or "", conversation.project or line.cwd or ""
        if line.type == "assistant":
            self._assistant(line, call_key)
        elif line.type == "user":
            self._user(line)
        elif line.attachment:
            self._attachment(line, line.attachment)
        elif line.subtype == "stop_hook_summary":
            self._fire(line, guards.stop_summary(line))
        elif line.subtype == "api_error":
            self._failure(line, text_of(line.error))
        elif line.subtype in COMPACTIONS:
            conversation.compacted = True

    def count(self, call: LoggedCall, usage: Usage, *, final: bool) -> None:
        self.cache_ttl = usage.cache_ttl_seconds = usage.cache_ttl_seconds or self.cache_ttl
        self.logged[call.key] = call.request_model or "", usage, call.start_ns
        call.usage, call.usage_partial = usage, not final
        if usage.cache_read_tokens or usage.cache_write_tokens:
            call.cache_requested = True

    def _attachment(self, line: Line, attachment: Hook) -> None:
        if attachment.hook_name == RESUME_HOOK:
            self.conversation.events.add(Event.RESUME)
        if attachment.type == "deferred_tools_delta":
            self.conversation.loaded_tools += map(str, attachment.added_names or ())
        self._fire(line, guards.hook_outcome(attachment))

    def _assistant(self, line: Line, key: str) -> None:
        message, conversation = line.message, self.conversation
        if line.is_api_error_message:
            self._failure(line, message.text)
        if line.is_api_error_message or message.model == NO_MODEL:
            return
        is_new = key not in conversation.calls
        call = conversation.open_call(key, line.time_ns, "anthropic", message.model)
        if is_new:
            call.response_id, self._fallbacks = message.id, []
            if prompt := self.requests.prompt(line.request_ref or ""):
                conversation.note_prompt(call, prompt)
        conversation.extend(call, line.time_ns, message.text)
        ran_tool = False
        for block in message.blocks:
            ran_tool |= block.type in anthropic.SERVER_TOOL_USES
            if block.type == "tool_use":
                conversation.request_tool(call, block.id or "", block.name or "", block.input, line.time_ns)
            elif block.type in ("thinking", "redacted_thinking"):
                conversation.events.add(Event.THINKING)
            elif block.type == "fallback":
                self._fallbacks.append(msgspec.structs.asdict(block))
        call.cache_miss_reason = message.cache_miss_reason or call.cache_miss_reason
        call.finish_reason = message.stop_reason or call.finish_reason
        self._count(call, message, ran_tool)

    def _count(self, call: LoggedCall, message: Message, ran_tool: bool) -> None:
        """Each line of a call repeats its usage. One written before the stream ended has a placeholder for output."""
        counts = message.usage or {}
        earlier, self._counted = self._counted, (call.key, counts, message.stop_reason, len(self._fallbacks), ran_tool)
        if earlier == self._counted:
            return
        usage = anthropic.read_usage(counts, {"stop_details": message.stop_details, "content": self._fallbacks})
        for step in as_list(counts.get("iterations")):
            call.model = dig(step, "model") if dig(step, "type") == "fallback_message" else call.model
        if not counts.get("iterations"):
            usage.passes = max(usage.passes, call.usage.passes, 1 + ran_tool)
        if usage.counted and (usage.output_tokens or 0) >= (call.usage.output_tokens or 0):
            self.count(call, usage, final=bool(call.finish_reason))

    def _failure(self, line: Line, error: str) -> None:
        conversation = self.conversation
        model = conversation.latest.request_model if conversation.latest else None
        call = conversation.begin_call(line.key, line.time_ns, "anthropic", model, answered=False)
        conversation.hear(line.time_ns)
        conversation.end_call(call, error or "API error")

    def _user(self, line: Line) -> None:
        conversation, text = self.conversation, line.message.text
        conversation.hear(line.time_ns, "" if line.is_compact_summary else text)
        conversation.compacted |= bool(line.is_compact_summary)
        for block in line.message.blocks:
            if block.type != "tool_result":
                conversation.events.add(Event.USER_MESSAGE)
                continue
            conversation.loaded_tools += block.loaded_tools
            call_id, result = block.tool_use_id or "", text_of(block.content)
            conversation.tool_result(call_id, line.time_ns, result, failed=bool(block.is_error))
            if block.is_error:
                self._fire(line, guards.denial(line, call_id, result))
        if text.startswith(EXIT):
            conversation.events.add(Event.RESUME)
        if feedback := guards.stop_feedback(text):
            self._fire(line, feedback)
        elif line.is_compact_summary:
            conversation.keep(line.key, line.time_ns, Said.SUMMARY, text)
        elif text.startswith(LOCAL_OUTPUT) or not text.strip():
            return
        elif line.is_meta:
            conversation.keep(line.key, line.time_ns, Said.SKILL if text.startswith(SKILL) else Said.CONTEXT, text)
        else:
            conversation.prompt(line.key, line.time_ns, text)

    def _fire(self, line: Line, firing: Firing | None) -> None:
        """Up to three lines tell of one firing, so it is identified by what it judged."""
        if firing:
            judged = firing.tool_call_id or (self.conversation.latest or line).key
            self.conversation.guard(judged, line.time_ns, firing)
