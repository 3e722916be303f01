"""A Gemini CLI session, with its subagents, as one run. Newer releases write lines, older ones one document."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.call.records import StepRecord
from spinwatch.core.json_text import as_list, as_text, decode_as
from spinwatch.core.messages import read_message
from spinwatch.core.wire import gemini
from spinwatch_collector.inputs.files.conversation import Conversation
from spinwatch_collector.inputs.files.source import File, Opening, Source
from spinwatch_collector.inputs.files.values import counts_of, nanoseconds, renamed
from spinwatch_queries.span import Event

PROGRAM = "gemini-cli"
_COUNTS = {
    "input": "promptTokenCount",
    "cached": "cachedContentTokenCount",
    "tool": "toolUsePromptTokenCount",
    "output": "candidatesTokenCount",
    "thoughts": "thoughtsTokenCount",
    "total": "totalTokenCount",
}
_FAILED = re.compile(r"^Exit Code: -?[1-9]", re.MULTILINE)
_DENIAL = re.compile(r"User (?:denied|did not allow)|denied by policy")


class _ToolCall(msgspec.Struct):
    id: str
    name: str
    args: Any = None
    status: str = ""
    result: Any = None
    timestamp: datetime | None = None


class _Message(msgspec.Struct, rename="camel"):
    id: str
    type: str
    timestamp: datetime
    content: Any = None
    model: str | None = None
    thoughts: Any = None
    tokens: dict[str, Any] | None = None
    tool_calls: list[_ToolCall] | None = None


def _opening(record: dict[str, Any], path: Path) -> Opening | None:
    if not (isinstance(session := record.get("sessionId"), str) and "projectHash" in record):
        return None
    in_parents_folder = record.get("kind") == "subagent" and path.absolute().parent.parent.name == "chats"
    return Opening(path.absolute().parent.name, is_subagent=True) if in_parents_folder else Opening(session)


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    opening = _opening(record, path)
    return opening and Source(path, Chats, PROGRAM, opening, _possible_subagent_files)


def from_document(document: object, path: Path) -> Source | None:
    return Source(path, read_document, PROGRAM) if isinstance(document, dict) and _opening(document, path) else None


def _possible_subagent_files(path: Path, sessions: set[str]) -> list[Path]:
    return sorted(inner for folder in path.parent.glob("*/") if folder.name in sessions for inner in folder.iterdir())


def read_document(file: File) -> None:
    chat = _Chat(file)
    for document in file.documents():
        with file.part("the session"):
            chat.take(document)


class Chats:
    def __init__(self, file: File) -> None:
        self._chats: dict[Path, _Chat] = {}

    def __call__(self, *files: File) -> Iterator[None]:
        for file in files:
            yield from file.feed(self._chats.setdefault(file.path, _Chat(file)).take_line)


class _Chat:
    """A message is written again, whole, each time that it changes."""

    def __init__(self, file: File) -> None:
        self._file, self._conversation = file, Conversation(file.rows, PROGRAM, str(file.path))
        self._taken: set[str] = set()

    def take_line(self, line: bytes) -> None:
        self.take(decode_as(object, line))

    def take(self, record: Any) -> None:
        match record:
            case {"$set": dict(update)}:
                self._describe(update)
            case {"$rewindTo": _}:
                self._conversation.events.add(Event.ROLLBACK)
            case {"$patch": _}:
                pass  # The history is edited, and no call is made.
            case {"sessionId": str(session)} if found := _opening(record, self._file.path):
                self._conversation.session = found.session
                self._conversation.subagent = session if found.is_subagent else ""
                with suppress(OSError):
                    root = self._file.path.absolute().parent.parent / ".project_root"
                    self._conversation.project = root.read_text(errors="replace").strip()
                self._describe(record)
            case _:
                self._message(record)

    def _describe(self, session: dict[str, Any]) -> None:
        if isinstance(summary := session.get("summary"), str):
            self._conversation.title = summary
        for number, message in enumerate(as_list(session.get("messages")), 1):
            with self._file.part(f"message {number}", self._file.line or None):
                self._message(message)

    def _message(self, given: object) -> None:
        message = msgspec.convert(given, _Message, strict=False)
        conversation, key = self._conversation, f"{self._conversation.session} {message.id}"
        if key in self._taken and key not in conversation.calls:
            return
        time_ns, text = nanoseconds(message.timestamp), read_message(message.content).text
        if message.type == "user":
            self._taken.add(key)
            conversation.hear(time_ns)
            if text.strip() and not text.startswith("<session_context>"):
                conversation.user_says(key, time_ns, text)
        elif message.type == "gemini" and (message.model or message.tokens):  # Otherwise the program wrote it.
            self._taken.add(key)
            call = conversation.open_call(key, time_ns, gemini.PROVIDER)
            conversation.extend(call, time_ns, text, thinking=message.thoughts)
            call.request_model = message.model
            call.usage = gemini.read_usage(renamed(counts_of(message.tokens), _COUNTS))
            for tool in message.tool_calls or ():
                conversation.note_tool(call, tool.id, tool.name)
                if tool.result is not None:
                    self._step(f"{key} {tool.id}", tool, time_ns)

    def _step(self, key: str, call: _ToolCall, start_ns: int) -> None:
        result = read_message(call.result).readable
        failed = call.status != "success" or (call.name == "run_shell_command" and bool(_FAILED.search(result)))
        end_ns = nanoseconds(call.timestamp) if call.timestamp else start_ns
        step = StepRecord(call.name, call.id, as_text(call.args), result)
        denied = call.status != "success" and bool(_DENIAL.search(result[:200]))
        self._conversation.step(key, start_ns, end_ns, step, failed=failed, denied=denied)
