"""The lines of a Claude Code transcript that matter, and only the fields of them that do.

A proxy, or a tool that rewrote the file, may give null for what is absent, so optional fields allow it.
"""

from datetime import datetime
from typing import Any

import msgspec

from spinwatch.core import json_text
from spinwatch.core.json_text import decode_as, encode, parsed_object
from spinwatch.core.usage import total
from spinwatch_collector.inputs.files.formats.claude_code.requests import REQUEST_LINES, RequestLine
from spinwatch_collector.inputs.files.values import counts_of, nanoseconds

RESUME_HOOK = "SessionStart:resume"
_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


class Block(msgspec.Struct):
    type: str | None = None
    text: str | None = None
    id: str | None = None
    name: str | None = None
    input: Any = None
    tool_use_id: str | None = None
    content: Any = None
    is_error: bool | None = None
    trigger: Any = None  # why another model took over

    @property
    def loaded_tools(self) -> list[str]:
        """List the tools that a search for tools found."""
        parts = self.content if isinstance(self.content, list) else ()
        return [str(part["tool_name"]) for part in parts if isinstance(part, dict) and "tool_name" in part]


class Message(msgspec.Struct):
    content: str | list[Block] | None = None
    id: str | None = None
    model: str | None = None
    stop_reason: str | None = None
    stop_details: Any = None
    usage: dict[str, Any] | None = None
    diagnostics: Any = None

    def __post_init__(self) -> None:
        self.usage = counts_of(self.usage)

    @property
    def prompt_tokens(self) -> int:
        return total(*map((self.usage or {}).get, _INPUTS)) or 0

    @property
    def cache_miss_reason(self) -> str | None:
        match self.diagnostics:
            case {"cache_miss_reason": {"type": str(reason)} | str(reason)}:
                return reason
        return None

    @property
    def blocks(self) -> list[Block]:
        return [Block("text", self.content)] if isinstance(self.content, str) else self.content or []

    @property
    def text(self) -> str:
        return "\n".join(block.text or "" for block in self.blocks if block.type == "text")


class Hook(msgspec.Struct, rename="camel"):
    """Of all attachments, only those about a hook, or about tools that came or went, are read."""

    type: str | None = None
    hook_name: str | None = None
    hook_event: str | None = None
    tool_use_id: str | None = msgspec.field(name="toolUseID", default=None)
    blocking_error: Any = None
    stderr: Any = None
    added_names: list[Any] | None = None


class _ToolOutcome(msgspec.Struct, rename="camel"):
    agent_id: str | None = None


class _Fork(msgspec.Struct, rename="camel"):
    session_id: str


class Line(msgspec.Struct, rename="camel"):
    type: str
    timestamp: datetime
    subtype: str | None = None
    uuid: str | None = None
    parent_uuid: str | None = None
    session_id: str | None = None
    forked_from: _Fork | None = None
    version: str | None = None
    cwd: str | None = None
    request_ref: str | None = None  # the `api-request` line of a reply
    is_sidechain: bool | None = None
    agent_id: str | None = None
    message: Message = msgspec.field(default_factory=Message)
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    error: Any = None
    tool_denial_kind: str | None = None
    tool_use_result: msgspec.Raw = msgspec.Raw(b"null")  # a second, often larger, copy of the result
    attachment: Hook | None = None
    hook_errors: list[Any] | None = None
    # Not in the file
    time_ns: int = 0
    relayed_by: str = ""  # the tool call whose `progress` line carried this one

    @property
    def session(self) -> str:
        """Name the session in which the line was first written, since a resumed or forked one copies its history."""
        return self.forked_from.session_id if self.forked_from else self.session_id or ""

    @property
    def key(self) -> str:
        return self.uuid or f"{self.session} {self.time_ns}"

    @property
    def started_agent(self) -> str | None:
        """Name the subagent whose result this line delivers."""
        try:
            return json_text.decode(_OUTCOME, self.tool_use_result).agent_id
        except ValueError:  # Other tools' outcomes have any shape.
            return None


class Note(msgspec.Struct, rename="camel"):
    """What Claude Code says of the session as a whole."""

    session_id: str
    custom_title: str | None = None
    ai_title: str | None = None
    model_usage: dict[str, dict[str, Any]] | None = None


class _Kind(msgspec.Struct):
    type: str = ""
    data: msgspec.Raw = msgspec.Raw(b"{}")


class _Progress(msgspec.Struct, rename="camel"):
    type: str = ""
    hook_name: Any = None
    message: Any = None
    agent_id: str | None = None


class _Notice(Line):
    """A system line, an attachment or a line of progress, where `message` can be anything."""

    message: Message = msgspec.field(name="_", default_factory=Message)
    parent_tool_use_id: str | None = msgspec.field(name="parentToolUseID", default=None)


_KIND = msgspec.json.Decoder(_Kind)
_OUTCOME = msgspec.json.Decoder(_ToolOutcome)
_LINE = msgspec.json.Decoder(Line, strict=False)
_NOTICE = msgspec.json.Decoder(_Notice, strict=False)
_DECODERS: dict[str, msgspec.json.Decoder[Any]] = {
    "user": _LINE,
    "assistant": _LINE,
    "system": _NOTICE,
    "attachment": _NOTICE,
    **dict.fromkeys(("custom-title", "ai-title", "cost-state"), msgspec.json.Decoder(Note)),
    **dict.fromkeys(REQUEST_LINES, msgspec.json.Decoder(RequestLine, strict=False)),
}


def parse(data: bytes) -> Line | Note | RequestLine | None:
    kind = json_text.decode(_KIND, data)
    if not (decoder := _DECODERS.get(kind.type)) and kind.type != "progress":
        return None
    line = json_text.decode(decoder, data) if decoder else _progress(data, decode_as(_Progress, bytes(kind.data)))
    if isinstance(line, Line):
        line.time_ns = nanoseconds(line.timestamp)
    return line


def _progress(data: bytes, progress: _Progress) -> Line | None:
    """Some releases log a resume, and a subagent's messages, inside `progress` lines."""
    if progress.hook_name == RESUME_HOOK:
        return msgspec.structs.replace(json_text.decode(_NOTICE, data), attachment=Hook(hook_name=RESUME_HOOK))
    if progress.type not in ("agent_progress", "skill_progress"):
        return None
    outer = json_text.decode(_NOTICE, data)
    line = json_text.decode(_LINE, encode({"timestamp": outer.timestamp} | parsed_object(progress.message)))
    line.session_id, line.forked_from, line.version = outer.session_id, outer.forked_from, outer.version
    line.is_sidechain, line.relayed_by = True, outer.parent_tool_use_id or ""
    line.agent_id = progress.agent_id or line.relayed_by
    return line
