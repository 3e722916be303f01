"""A Codex rollout, with those of its subagents, as one run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core import json_text
from spinwatch.core.json_text import dig, encode
from spinwatch.core.segments import digest
from spinwatch.core.usage import count
from spinwatch.core.wire import openai_chat
from spinwatch_collector.inputs.files.conversation import SUMMARY_UNLOGGED, Conversation, LoggedCall, RowQueue
from spinwatch_collector.inputs.files.source import File, Opening, Source
from spinwatch_collector.inputs.files.values import counts_of, nanoseconds, renamed, text_at, text_of
from spinwatch_queries.span import Event, Said

PROGRAM = "codex"
TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted", "token_usage_record")
TURN_BOUNDS = ("task_started", "task_complete", "turn_aborted")
ERRORS = ("error", "stream_error")
_THREAD_EVENTS = ("thread_rolled_back", "thread_settings_applied", "thread_name_updated")
_EVENTS = (*TURN_BOUNDS, *ERRORS, *_THREAD_EVENTS, "token_count", "user_message", "item_completed")
# A call's id holds the running totals in this order. With any other, a stored rollout would be counted again.
_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cached_input_tokens": "input_tokens_details.cached_tokens",
    "cache_write_input_tokens": "input_tokens_details.cache_write_tokens",
    "reasoning_output_tokens": "output_tokens_details.reasoning_tokens",
}
_OWN_MESSAGES = ("<", "# AGENTS.md")  # how those start that Codex sends as the user
REPLAY_GAP_NS = 500_000_000  # A history is copied in one burst, and no model answers that fast.
_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7")  # UUID version 7 sorts by time.
_EXIT_CODE = re.compile(r'^(?:Process exited with code|Exit code:) (-?\d+)|"metadata": ?\{"exit_code": ?(-?\d+)', re.M)
_DENIAL = re.compile(r".{0,200}?(?:rejected by user|rejected: blocked by policy|rejected due to unacceptable risk)")
_SCRIPT = "Script "  # In code mode the model runs JavaScript, which calls the tools.

Counts = dict[str, Any]


class Info(msgspec.Struct):
    last_token_usage: Counts = {}
    total_token_usage: Counts | None = None

    def __post_init__(self) -> None:
        self.last_token_usage, self.total_token_usage = map(counts_of, (self.last_token_usage, self.total_token_usage))


class Item(msgspec.Struct):
    type: str = ""
    id: str = ""
    content: Any = None
    status: Any = None
    exit_code: int | None = None


class Payload(msgspec.Struct):
    type: str = ""
    # session_meta
    id: str | None = None
    session_id: str | None = None
    parent_thread_id: str | None = None
    forked_from_id: str | None = None
    source: Any = None
    subagent_history_start_ordinal: int | None = None
    cli_version: str = ""
    base_instructions: Any = None
    model_provider: str | None = None
    # turn_context and task_started
    turn_id: str | None = None
    model: str | None = None
    effort: str | None = None
    cwd: Any = None
    approval_policy: Any = None
    sandbox_policy: Any = None
    personality: Any = None
    collaboration_mode: Any = None
    # response_item
    role: str = ""
    content: Any = None
    call_id: str | None = None
    name: str | None = None
    arguments: Any = None
    input: Any = None
    action: Any = None
    operation: Any = None
    output: Any = None
    # token_usage_record
    response_id: str | None = None
    usage: Counts | None = None
    # event_msg
    message: Any = None
    error: Any = None
    info: Info | None = None
    item: Item | None = None
    thread_settings: Any = None
    thread_name: str | None = None

    def __post_init__(self) -> None:
        self.usage = self.usage and counts_of(self.usage)


class Line(msgspec.Struct):
    type: str
    timestamp: datetime
    payload: Payload
    ordinal: int | None = None
    time_ns: int = 0  # not in the file


class _Tag(msgspec.Struct):
    type: Any = None


class _Kind(msgspec.Struct):
    type: str = ""
    payload: _Tag | None = None


_KIND = msgspec.json.Decoder(_Kind)
_LINE = msgspec.json.Decoder(Line, strict=False)


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    if record.get("type") not in TYPES or not isinstance(record.get("payload"), dict):
        return None
    opening = Opening(str(path))
    with suppress(ValueError):
        if record["type"] == "session_meta" and (meta := msgspec.convert(record["payload"], Payload)).id:
            above = _root(meta) or _parent(meta)
            opening = Opening(above or meta.id, bool(above), thread=meta.id, began=str(record.get("timestamp", "")))
    return Source(path, Rollouts, PROGRAM, opening, _possible_subagent_files)


def _possible_subagent_files(path: Path, sessions: set[str]) -> list[Path]:
    """Rollouts are named by the time they began, in a folder for each day."""
    return sorted(other for other in path.parent.glob("rollout-*") if other.name > path.name)


def _root(meta: Payload) -> str | None:
    """Give the thread at the top, which newer releases name in a subagent's rollout."""
    return meta.session_id if dig(meta.source, "subagent") and meta.session_id != meta.id else None


def _parent(meta: Payload) -> str:
    subagent = dig(meta.source, "subagent")
    parent = subagent and (meta.parent_thread_id or dig(subagent, "thread_spawn", "parent_thread_id"))
    return parent if isinstance(parent, str) else ""


class Rollouts:
    def __init__(self, file: File) -> None:
        self._rows, self._rollouts = file.rows, dict[Path, _Rollout]()

    def __call__(self, *files: File) -> Iterator[None]:
        for file in files:
            yield from file.feed(partial(self._take, file.path))

    def _take(self, path: Path, data: bytes) -> None:
        kind = json_text.decode(_KIND, data)
        if kind.type not in TYPES or (kind.type == "event_msg" and kind.payload and kind.payload.type not in _EVENTS):
            return
        line = json_text.decode(_LINE, data)
        line.time_ns = nanoseconds(line.timestamp)
        if not (rollout := self._rollouts.get(path)):
            runs = {other.thread: other.conversation.session for other in self._rollouts.values()}
            run = _root(line.payload) or runs.get(_parent(line.payload))
            rollout = self._rollouts[path] = _Rollout(self._rows, line, run)
        rollout.take(line)


class _Rollout:
    def __init__(self, rows: RowQueue, first: Line, run: str | None) -> None:
        meta = first.payload
        # With its first line damaged, a rollout is known by the next one, which stays the same as it grows.
        self.thread = (first.type == "session_meta" and meta.id) or digest(encode(first))
        self.conversation = Conversation(rows, PROGRAM, run or self.thread, self.thread if run else "")
        self.conversation.version, self.conversation.project = meta.cli_version, text_of(meta.cwd)
        self.conversation.keep(self.thread, first.time_ns, Said.SYSTEM, text_of(meta.base_instructions))
        self._inheritance = Inheritance(first)
        self._provider, self._turn, self._tier = meta.model_provider or "openai", Payload(), ""
        self._call: LoggedCall | None = None
        self._counted: Counts = {}  # the running totals
        self._configuration: tuple[Any, ...] = ()
        self._within_reply: set[Event] = set()
        self._searches = 0  # within the open call; opening a page is not billed
        self._command_failed = False
        # Some releases log a prompt, and the error that ends a turn, in two ways.
        self._prompt, self._turn_failed = ("", ""), False

    def take(self, line: Line) -> None:
        payload = line.payload
        if line.type == "turn_context":
            self._configure(payload)
        elif payload.type == "thread_settings_applied":
            self._tier = text_at(payload.thread_settings, "service_tier")
        if self._inheritance.covers(line):
            if payload.info:
                self._counted = _totals(payload.info)
        elif line.type == "response_item":
            self._item(line)
        elif line.type == "event_msg":
            self._event(line)
        elif line.type == "token_usage_record":
            self._record(line)
        elif line.type == "compacted":
            if not (self._call and self._call.usage.counted):  # No `token_count` holds the call for the summary.
                self.conversation.lacks(self._key(line), line.time_ns, SUMMARY_UNLOGGED)
            self._end_recorded(line)
            self.conversation.summary(self._key(line), line.time_ns, text_of(payload.message))
            self.conversation.hear(line.time_ns)

    def _configure(self, turn: Payload) -> None:
        configuration = turn.cwd, turn.approval_policy, turn.sandbox_policy, turn.personality, turn.collaboration_mode
        if self._configuration not in ((), configuration):
            self.conversation.events.add(Event.RECONFIGURED)
        self._turn, self._configuration = turn, configuration

    def _item(self, line: Line) -> None:
        item, conversation = line.payload, self.conversation
        if item.type.endswith("_output"):
            self._tool_result(line)
        elif item.role == "assistant":
            conversation.extend(self._open_call(line), line.time_ns, text_of(item.content))
        elif item.type == "reasoning" or item.type.endswith("_call"):
            call = self._open_call(line)
            conversation.extend(call, line.time_ns)
            if item.type == "reasoning":
                self._within_reply.add(Event.THINKING)
            elif not item.call_id:  # as a web search
                self._within_reply.add(Event.HOSTED_TOOL)
                self._searches += item.type == "web_search_call" and dig(item.action, "type") == "search"
            else:
                arguments = item.arguments or item.input or item.action or item.operation or ""
                name = item.name or item.type.removesuffix("_call")
                conversation.request_tool(call, item.call_id, name, arguments, line.time_ns)
        else:
            text = text_of(item.content)
            conversation.hear(line.time_ns, text if item.role == "user" else "")
            if item.role == "user":
                conversation.events.add(Event.USER_MESSAGE)
            if item.role == "developer" or (item.role == "user" and text.startswith(_OWN_MESSAGES)):
                what = Said.DEVELOPER if item.role == "developer" else Said.CONTEXT
                conversation.keep(f"{self._key(line)} {text}", line.time_ns, what, text)

    def _tool_result(self, line: Line) -> None:
        text, failed, denied = _result(line.payload.output, self._command_failed)
        call_id, self._command_failed = line.payload.call_id or "", False
        self.conversation.tool_result(call_id, line.time_ns, text, failed=failed)
        if denied:
            self.conversation.deny(call_id, line.time_ns, text, call_id)

    def _event(self, line: Line) -> None:
        event = line.payload
        if event.type == "token_count":
            self._count(line)
        elif event.type == "user_message":
            self._prompted(line, text_of(event.message))
        elif event.item and event.item.type == "UserMessage":
            self._prompted(line, text_of(event.item.content))
        elif event.item and event.item.type in ("CommandExecution", "FileChange"):
            self._command_failed = bool(event.item.exit_code) or event.item.status in ("failed", "declined")
        elif event.type == "thread_rolled_back":
            self.conversation.events.add(Event.ROLLBACK)
        elif event.type == "thread_name_updated":
            self.conversation.title = event.thread_name or ""
        elif event.type in (*ERRORS, *TURN_BOUNDS):
            self._end_turn(line)

    def _prompted(self, line: Line, text: str) -> None:
        way, said = self._prompt
        if text != said or way == line.payload.type:
            self.conversation.prompt(f"{self._key(line)} {text}", line.time_ns, text)
            self._prompt = line.payload.type, text

    def _end_turn(self, line: Line) -> None:
        event = line.payload
        self._end_recorded(line)
        if event.type in ERRORS or (event.error and not self._turn_failed):
            self._open_call(line).end_ns = line.time_ns
            self._end_call(line, text_of(event.message or dig(event.error, "message")) or "API error")
        elif event.type == "task_complete":
            pass  # Its usage may follow.
        elif self._call:  # The reply's usage never came.
            self._end_call(line, "The reply was interrupted.")
        else:
            self.conversation.hear(line.time_ns)
        self._turn_failed = event.type == "error"

    def _record(self, line: Line) -> None:
        """The record comes as soon as a reply has ended. The `token_count` that repeats it waits for the tools."""
        self._end_recorded(line)
        call, record = self._open_call(line), line.payload
        call.usage = openai_chat.read_usage(renamed(record.usage or {}, _COUNTS))
        call.response_id, call.model = record.response_id, record.model

    def _end_recorded(self, line: Line) -> None:
        if self._call and self._call.usage.counted:
            self._end_call(line)

    def _count(self, line: Line) -> None:
        if not (info := line.payload.info):
            if self._call and not self._counted:  # a provider that reports no usage
                self._end_call(line)
            return
        earlier, self._counted = self._counted, _totals(info)
        counts = info.last_token_usage
        if counts.get("input_tokens") is None and counts.get("output_tokens") is None:
            counts = _since(self._counted, earlier)
        if self._counted != earlier and (counts.get("input_tokens") or counts.get("output_tokens")):
            self._open_call(line).usage = openai_chat.read_usage(renamed(counts, _COUNTS))
            self._end_call(line)

    def _open_call(self, line: Line) -> LoggedCall:
        self._call = self._call or self.conversation.begin_call("", line.time_ns, self._provider, answered=False)
        return self._call

    def _end_call(self, line: Line, error: str = "") -> None:
        call, self._call, turn = self._open_call(line), None, self._turn
        call.request_model, call.settings_hash = turn.model, turn.effort and digest(turn.effort.encode())
        call.usage.service_tier = call.usage.service_tier or self._tier
        call.usage.details |= {"web_searches": self._searches} if self._searches else {}
        if not error:
            self.conversation.note_what_preceded(call)
            self.conversation.events |= self._within_reply
        self._within_reply, self._searches = set(), 0
        self.conversation.hear(call.end_ns)
        totals = ", ".join([f"{name}={number}" for name, number in self._counted.items()])
        call.key = f"{self._key(line)} {f'_Usage({totals})' if totals else None} {error}"
        self.conversation.end_call(call, error)

    def _key(self, line: Line) -> str:
        return f"{self.thread} {line.time_ns}"


class Inheritance:
    """A fork or a subagent opens with a copy of its parent's history, often stamped with the time of the fork."""

    def __init__(self, first: Line) -> None:
        meta = first.payload
        self._thread, self._first_own = meta.id or "", meta.subagent_history_start_ordinal
        self._copying = bool(meta.forked_from_id)
        self._may_copy = self._copying or dig(meta.source, "subagent") is not None
        self._in_parents_turn = False
        self._latest_ns = first.time_ns

    def covers(self, line: Line) -> bool:
        if self._first_own is not None and line.ordinal is not None:
            return line.ordinal < self._first_own
        if line.type == "session_meta" and line.payload.id != self._thread and not self._after_pause(line):
            self._copying = self._may_copy = True  # the parent's first line, which alone marks some forks
        if self._may_copy:
            self._follow(line)
        return self._copying

    def _follow(self, line: Line) -> None:
        turn = line.payload.turn_id
        if turn and _ORDERED_ID.match(turn) and _ORDERED_ID.match(self._thread):
            self._copying = self._may_copy = self._in_parents_turn = turn < self._thread
        elif (turn or not self._in_parents_turn) and self._after_pause(line):
            self._copying = self._may_copy = False
        self._latest_ns = max(self._latest_ns, line.time_ns)

    def _after_pause(self, line: Line) -> bool:
        return line.time_ns > self._latest_ns + REPLAY_GAP_NS


def _result(output: object, command_failed: bool) -> tuple[str, bool, bool]:
    """Give a tool's result, whether it failed, and whether it was denied.

    `command_failed` is what Codex logged of the last command, which a script's own output need not show.
    """
    if isinstance(output, list) and any(dig(command, "outcome") for command in output):  # of a `shell_call`
        texts = [text_at(command, stream) for command in output for stream in ("stdout", "stderr")]
        return "\n".join(filter(None, texts)), any(dig(one, "outcome", "exit_code") != 0 for one in output), False
    text = text_of(output)
    if text.startswith(_SCRIPT):
        return text, command_failed or text.startswith("Script failed"), False
    if exit_code := _EXIT_CODE.search(text):
        return text, (exit_code[1] or exit_code[2]) != "0", False
    denied = bool(_DENIAL.match(text))
    return text, denied, denied


def _totals(info: Info) -> Counts:
    return {name: count((info.total_token_usage or info.last_token_usage).get(name)) for name in _COUNTS}


def _since(totals: Counts, earlier: Counts) -> Counts:
    """Give a call's counts where only the running totals are logged. They may have begun again from zero."""
    counts = {name: number - (earlier.get(name) or 0) for name, number in totals.items() if number is not None}
    return totals if min(counts.values(), default=0) < 0 else counts
