"""A conversation of the OpenHands SDK or command line: `base_state.json` has the usage, and `events/` the rest."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.json_text import as_list, dig, parsed_object
from spinwatch.core.messages import read_message
from spinwatch.core.usage import count
from spinwatch_collector.inputs.files.conversation import Conversation, LoggedCall
from spinwatch_collector.inputs.files.formats.openhands import PROGRAM, TOTALS
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import Clock, nanoseconds, text_at, text_of, usage_of
from spinwatch_queries.span import Said

_SUBAGENTS = "subagents"


class _Event(msgspec.Struct):
    id: str
    kind: str
    source: str
    timestamp: datetime
    llm_response_id: str | None = None
    llm_message: Any = None
    thought: Any = None
    reasoning_content: Any = None
    tool_call: Any = None
    tool_call_id: str = ""
    observation: Any = None
    error: Any = None
    rejection_reason: Any = None
    system_prompt: Any = None
    summary: Any = None

    def __post_init__(self) -> None:
        nanoseconds(self.timestamp)
        self.timestamp = self.timestamp.astimezone()  # It is written in local time, with no zone.


def from_document(document: object, path: Path) -> Source | None:
    if not (dig(document, "agent", "llm") and dig(document, "stats", "usage_to_metrics") is not None):
        return None
    events = sorted(path.parent.glob("events/event-*.json"), key=lambda event: (len(event.name), event.name))
    return Source(path, read, PROGRAM, companions=tuple(events))


def read(state_file: File, *event_files: File) -> None:
    state, clock = state_file.document(), Clock(state_file.path)
    own, above = text_at(state, "id").replace("-", ""), state_file.path.absolute().parent.parent
    session, subagent = (above.parent.name, own) if above.name == _SUBAGENTS else (own, "")
    conversation = Conversation(state_file.rows, PROGRAM, session, subagent)
    conversation.project = text_at(state, "workspace", "working_dir")
    used = {text_at(counts, "response_id"): counts for counts in _usages(state, state_file.path)}
    for file in event_files:
        with file.part("the event"):
            event = msgspec.convert(file.document(), _Event, strict=False)
            time_ns, response_id = clock.at(event.timestamp), event.llm_response_id or event.id
            if event.source != "agent" or event.kind not in ("ActionEvent", "MessageEvent"):
                _hear(conversation, event, time_ns)
                continue
            call = conversation.open_call(response_id, time_ns, model=text_at(state, "agent", "llm", "model"))
            call.response_id = response_id  # Each action of a reply is an event.
            if counts := used.pop(response_id, None):
                call.request_model = text_at(counts, "model") or call.request_model
                call.usage = usage_of(counts, TOTALS)
            _say(conversation, call, event, time_ns)
    for response_id, counts in used.items():  # the calls of a condenser or a subagent, or for the title
        with state_file.part("token_usages"):
            conversation.add_rest(response_id, clock.at(), usage_of(counts, TOTALS), text_at(counts, "model"))


def _usages(state: object, path: Path) -> Iterator[object]:
    """Give the counts of each call, but for those of subagents that have folders of their own."""
    elsewhere = ("delegate:", "task:") if path.with_name(_SUBAGENTS).is_dir() else ()
    for purpose, metrics in parsed_object(dig(state, "stats", "usage_to_metrics")).items():
        if not purpose.startswith(elsewhere):
            yield from as_list(dig(metrics, "token_usages"))


def _say(conversation: Conversation, call: LoggedCall, event: _Event, time_ns: int) -> None:
    text = read_message(event.llm_message).text or text_of(event.thought)
    conversation.extend(call, time_ns, text, thinking=event.reasoning_content)
    if tool := parsed_object(event.tool_call):
        conversation.request_tool(call, event.tool_call_id, text_of(tool.get("name")), tool.get("arguments"), time_ns)


def _hear(conversation: Conversation, event: _Event, time_ns: int) -> None:
    if event.tool_call_id:
        seen, refusal = event.observation, text_of(event.error or event.rejection_reason)
        failed = bool(refusal or dig(seen, "is_error") or count(dig(seen, "exit_code")))
        conversation.tool_result(event.tool_call_id, time_ns, refusal or text_at(seen, "content"), failed=failed)
        if event.kind == "UserRejectObservation":
            conversation.deny(event.id, time_ns, refusal, event.tool_call_id)
    elif event.kind == "MessageEvent":
        conversation.user_says(event.id, time_ns, read_message(event.llm_message).text)
    elif event.kind == "SystemPromptEvent":
        conversation.keep(event.id, time_ns, Said.SYSTEM, text_of(event.system_prompt))
    elif event.kind == "Condensation":
        conversation.summary(event.id, time_ns, text_of(event.summary))
