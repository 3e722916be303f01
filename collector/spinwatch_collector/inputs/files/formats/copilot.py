"""A session of GitHub's Copilot CLI, with its subagents, as one run.

Recent releases log each call's usage. Earlier ones log only its output, and state totals when the program exits.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.json_text import as_list, decode_as, dig, parsed_object
from spinwatch.core.usage import count, total
from spinwatch_collector.inputs.files.conversation import SUMMARY_UNLOGGED, Conversation, LoggedCall
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import MS, counts_of, nanoseconds, rest_of, text_at, text_of, usage_of
from spinwatch_queries.span import Event, Said

PROGRAM = "copilot-cli"
_COUNTS = ("inputTokens", "outputTokens", "cacheReadTokens", "cacheWriteTokens", "reasoningTokens")
_UNSTATED = "the session's totals leave out some calls"
_KEPT = {"system.message": Said.SYSTEM, "skill.invoked": Said.SKILL, "system.notification": Said.CONTEXT}


class _Event(msgspec.Struct, rename="camel"):
    type: str
    id: str
    timestamp: datetime
    agent_id: str | None = None
    data: dict[str, Any] = {}


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    known = record.get("type") == "session.start" and isinstance(dig(record, "data", "sessionId"), str)
    return Source(path, Events, PROGRAM) if known else None


class Events:
    def __init__(self, file: File) -> None:
        self._main, self._model = Conversation(file.rows, PROGRAM), ""
        self._subagents: dict[str, Conversation] = {}
        self._calls: dict[str, LoggedCall] = {}  # by agent: its latest
        self._logged: list[tuple[Conversation, LoggedCall]] = []
        self._has_stated = False  # whether it has stated totals, to which a later call adds

    def __call__(self, file: File) -> Iterator[None]:
        return file.feed(self._take)

    def _take(self, line: bytes) -> None:
        event = decode_as(_Event, line)
        data, key, time_ns, conversation = event.data, event.id, nanoseconds(event.timestamp), self._agent(event)
        match event.type:
            case "user.message":
                conversation.user_says(key, time_ns, text_of(data.get("content")))
            case "assistant.turn_start":
                conversation.hear(time_ns)
            case "session.usage_record":
                self._reply(conversation, key, time_ns, parsed_object(data.get("usage")))
            case "assistant.message":
                self._reply(conversation, key, time_ns, data)
            case "tool.execution_complete":
                result = text_of(dig(data, "result", "content") or dig(data, "error", "message"))
                failed = data.get("success") is False or bool(count(dig(data, "shellExecution", "exitCode")))
                conversation.tool_result(text_of(data.get("toolCallId")), time_ns, result, failed=failed)
            case "permission.completed" if (kind := text_at(data, "result", "kind")).startswith("denied"):
                conversation.deny(key, time_ns, kind, text_of(data.get("toolCallId")))
            case "session.compaction_complete" if data.get("success"):
                self._compaction(conversation, key, time_ns, data)
            case kept if kept in _KEPT:
                conversation.keep(key, time_ns, _KEPT[kept], text_of(data.get("content")))
            case _ if conversation is self._main:
                self._about_session(event.type, time_ns, data)

    def _about_session(self, kind: str, time_ns: int, data: dict[str, Any]) -> None:
        main = self._main
        if kind == "session.start":
            main.session, main.version = text_of(data.get("sessionId")), text_of(data.get("copilotVersion"))
            main.project = text_at(data, "context", "cwd")
        elif kind == "session.resume":
            main.hear(time_ns)
            main.events.add(Event.RESUME)
        elif kind == "session.shutdown":
            self._totals(time_ns, data)
        self._model = text_of(data.get("selectedModel") or data.get("newModel")) or self._model

    def _agent(self, event: _Event) -> Conversation:
        main = self._main
        if not (name := event.agent_id or text_of(event.data.get("parentToolCallId"))):
            return main
        return self._subagents.setdefault(name, Conversation(main.rows, PROGRAM, main.session, name))

    def _reply(self, conversation: Conversation, key: str, time_ns: int, data: dict[str, Any]) -> None:
        """One call can leave a record of its usage and several messages, and each of them writes the call again."""
        usage, call = usage_of(data, _COUNTS), self._calls.get(conversation.subagent)
        response_id = text_of(data.get("apiCallId") or data.get("requestId"))
        if not (call and response_id and call.response_id == response_id):
            call = conversation.begin_call(key, time_ns, model=text_of(data.get("model")) or self._model)
            self._calls[conversation.subagent], call.response_id = call, response_id
            self._logged.append((conversation, call))
        if (usage.input_tokens or usage.output_tokens) and not call.usage.input_tokens:  # Zeros stand for no report.
            call.usage = usage
        if self._has_stated and not call.usage.input_tokens:
            self._main.lacks(self._main.session, time_ns, _UNSTATED)
        thinking = data.get("reasoningOpaque") or data.get("reasoningText")
        conversation.extend(call, time_ns, text_of(data.get("content")), thinking=thinking)
        for tool in as_list(data.get("toolRequests")):
            call_id, name = text_at(tool, "toolCallId"), text_at(tool, "name")
            conversation.request_tool(call, call_id, name, dig(tool, "arguments"), time_ns)
        conversation.end_call(call, final=False)

    def _compaction(self, conversation: Conversation, key: str, time_ns: int, data: dict[str, Any]) -> None:
        """The session's totals leave out the call that writes the summary."""
        used = data.get("compactionTokensUsed")
        usage = usage_of(used, _COUNTS)
        conversation.summary(key, time_ns, text_of(data.get("summaryContent")))
        conversation.add_rest(key, time_ns, usage, text_at(used, "model") or self._model)
        if not usage.counted:
            conversation.lacks(key, time_ns, SUMMARY_UNLOGGED)

    def _totals(self, time_ns: int, data: dict[str, Any]) -> None:
        """A resumed session goes on from its totals, which then replace the earlier ones, unless they begin anew."""
        began_ns = (count(data.get("sessionStartTime")) or 0) * MS
        calls, by_model = [], parsed_object(data.get("modelMetrics"))
        for conversation, call in (pair for pair in self._logged if pair[1].end_ns >= began_ns):
            calls.append(call)
            if call.request_model not in by_model:  # Early releases name no model in a reply.
                call.request_model = text_of(data.get("currentModel")) or call.request_model
                conversation.end_call(call, final=False)
        for model, metrics in by_model.items():
            own = [call.usage for call in calls if call.request_model == model]
            rest = rest_of([usage_of(dig(metrics, "usage"), _COUNTS)], own)
            self._main.add_rest(f"{self._main.session} {began_ns} {model}", time_ns, rest, model)
        stated = total(*(counts_of(dig(each, "requests")).get("count") for each in by_model.values()))
        # A process that was killed stated none, so the totals may hold fewer calls than the log.
        is_short = (stated or 0) < len(calls) and any(call.usage.input_tokens is None for call in calls)
        self._main.lacks(self._main.session, time_ns, _UNSTATED * is_short)
        self._has_stated = True
