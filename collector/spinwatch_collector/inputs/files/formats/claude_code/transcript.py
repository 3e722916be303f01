"""A Claude Code session, with its subagents, as one run."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spinwatch.core.json_text import parsed_object
from spinwatch.core.usage import UNLOGGED, Usage
from spinwatch_collector.inputs.files.conversation import SUMMARY_UNLOGGED, Conversation, LoggedCall, span_id
from spinwatch_collector.inputs.files.formats.claude_code import totals
from spinwatch_collector.inputs.files.formats.claude_code.lines import Line, Note, parse
from spinwatch_collector.inputs.files.formats.claude_code.requests import RequestLine, Requests
from spinwatch_collector.inputs.files.formats.claude_code.thread import Thread
from spinwatch_collector.inputs.files.source import File, Opening, Source, Unreadable, first_lines

PROGRAM = "claude-code"
OPEN_CALLS = 8  # One call is written on several lines, which those of other calls can separate.


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    session, is_subagent = record.get("sessionId"), record.get("isSidechain") is True
    if record.get("type") not in ("user", "assistant", "progress", "attachment", "system") or type(session) is not str:
        return None
    opening = Opening(session, is_subagent)
    if not is_subagent:
        began, is_fork = first_call(path)
        is_copy = is_fork or session not in path.name
        opening = Opening(session, is_copy=is_copy, began="" if is_copy or record.get("parentUuid") else began)
    return Source(path, Transcript, PROGRAM, opening, possible_subagent_files)


def first_call(path: Path) -> tuple[str, bool]:
    """Return the first call's time, and whether it shows a fork, which copies replies without their requests.

    A whole copy has its original's time. One that opens with a summary may begin anywhere in it, and so gets no time.
    """
    follows_summary = False
    with suppress(Unreadable):
        for line in first_lines(path):
            follows_summary |= b'"isCompactSummary"' in line
            record = parsed_object(line) if b'"api-request"' in line or b'"assistant"' in line else {}
            if record.get("type") in ("api-request", "assistant"):
                return "" if follows_summary else str(record.get("timestamp", "")), bool(record.get("requestRef"))
    return "", False


def possible_subagent_files(path: Path, sessions: set[str]) -> list[Path]:
    """Older releases write subagents beside the transcript, newer ones in a folder named for it."""
    folder = path.parent
    nested = [inner / "subagents" for inner in folder.glob("*/") if inner.name in sessions]
    return sorted([*folder.glob("agent-*.jsonl*"), *(path for inner in nested for path in inner.rglob("*.jsonl*"))])


@dataclass
class Transcript:
    """This hands each line to the thread that it belongs to, and compares their calls with the stated totals."""

    file: File
    open_calls: int = OPEN_CALLS
    reads_prompts: bool = True
    threads: dict[tuple[str, str], Thread] = field(default_factory=dict)  # by session and subagent
    stated: list[tuple[str, Usage]] = field(default_factory=list)  # Claude Code's own totals
    session: str = ""  # of the latest line
    _requests: Requests = field(default_factory=Requests)
    _stated_before_ns: float = math.inf  # when the session went on after them
    _filed: set[str] = field(default_factory=set)  # the subagents that have a file of their own
    _unseen: dict[str, LoggedCall] = field(default_factory=dict)  # the other subagents, and the call that started each
    _started_by: dict[str, str] = field(default_factory=dict)  # subagent to tool call
    _calls: dict[tuple[str, int], tuple[str, str]] = field(default_factory=dict)  # see `_call_of`
    _finished: set[str] = field(default_factory=set)  # the calls that have a stop reason
    _sidechains: dict[str | None, str] = field(default_factory=dict)  # a line's uuid to its chain's first
    _named: set[str] = field(default_factory=set)  # the sessions that the user gave a title
    _seen: set[int] = field(default_factory=set)  # This is shared, since a subagent's file can repeat its parent's.
    _is_copy: bool = False
    _latest_ns: int = 0
    _summarised_ns: int = 0  # when the conversation was last compacted

    def __call__(self, transcript: File, *subagents: File) -> Iterator[None]:
        self._filed = {file.path.name.removeprefix("agent-").partition(".")[0] for file in subagents}
        for subagent in self._filed.intersection(self._unseen):
            self._unseen.pop(subagent).usage_partial = False
        self._is_copy |= not self.session and first_call(transcript.path)[1]
        yield from transcript.feed(self._read)
        own = self.session  # The subagents may be those of a session that this one resumed.
        for file in subagents:
            yield from file.feed(self._read)
        self.session = own or self.session
        # The microsecond lets these totals replace those of the same session's stream-json.
        self.add_rest(self._latest_ns + 1000)

    def take(self, line: Line) -> None:
        self._is_copy |= self.session not in ("", line.session or self.session)
        self.session, self._latest_ns = line.session or self.session, max(self._latest_ns, line.time_ns)
        subagent = self._subagent(line)
        if self.stated and line.type == "user" and not subagent and self._stated_before_ns == math.inf:
            self._stated_before_ns = line.time_ns
        if line.subtype == "compact_boundary" or line.is_compact_summary:
            self._summarised_ns = line.time_ns
        if line.relayed_by:
            self._started_by[subagent] = line.relayed_by
            if subagent in self._filed:  # The file has every message, and `progress` only some.
                return
        thread = self.thread(self.session, subagent)
        call_key, maker = self._call_of(line, subagent) if line.type == "assistant" else ("", subagent)
        if maker != subagent:  # A subagent that inherits the conversation copies its parent's replies.
            thread.conversation.hear(line.time_ns)
            return
        thread.take(line, call_key)
        if line.type == "user" and (started := line.started_agent):
            self._started_by.setdefault(started, next((block.tool_use_id or "" for block in line.message.blocks), ""))
            call = thread.conversation.latest
            if call and started not in self._filed and (self.session, started) not in self.threads:
                call.usage_partial, self._unseen[started] = True, call

    def thread(self, session: str, subagent: str = "") -> Thread:
        if not (thread := self.threads.get((session, subagent))):
            started_by = self._started_by.get(subagent)
            parent_id = span_id("tool", started_by) if started_by else ""
            conversation = Conversation(self.file.rows, PROGRAM, session, subagent, parent_id, self._seen)
            conversation.most_open = self.open_calls
            thread = self.threads[session, subagent] = Thread(conversation, self._requests)
        return thread

    def _call_of(self, line: Line, subagent: str) -> tuple[str, str]:
        """Give the key of the call that a line belongs to, and the subagent that made it.

        A call's lines share a message id, but some relays give every reply the same one. So once a call has finished,
        a line with its id and a prompt of another size begins the next.
        """
        name, size = line.message.id or line.key, line.message.prompt_tokens
        if not (call := self._calls.get((name, size))):
            call = self._calls.get((name, 0))  # the latest with this id
            if not call or call[0] in self._finished:
                call = f"{name} {size}" if call else name, subagent
            self._calls[name, size] = self._calls[name, 0] = call
        if line.message.stop_reason and size:
            self._finished.add(call[0])
        return call

    def state(self, stated: list[tuple[str, Usage]]) -> None:
        self.stated, self._stated_before_ns = stated, math.inf

    def unlogged(self) -> dict[str, Usage]:
        """A copy's totals start from those of its origin, so they say nothing of its own calls."""
        calls = [call for thread in self.threads.values() for call in thread.logged.values()]
        logged = [(model, usage) for model, usage, start_ns in calls if start_ns < self._stated_before_ns]
        return {} if self._is_copy or not self.stated else totals.unlogged(self.stated, logged)

    def add_rest(self, time_ns: int) -> None:
        """Bill what the totals hold beyond the calls so far, or say what the cost lacks."""
        if not (main := self.threads.get((self.session, ""))):
            return
        rests = {model: usage for model, usage in self.unlogged().items() if usage.counted}
        for model, usage in rests.items():
            key = f"{self.session} {model}"
            if not main.conversation.add_rest(key, time_ns, usage, model, "anthropic"):
                name = f"totals agree for {model}"  # Under the same id, it withdraws an earlier rest.
                main.conversation.add(span_id(UNLOGGED, key), "other", name, time_ns, time_ns, {}, final=False)
        if self._summarised_ns:
            is_in_totals = rests and self._summarised_ns < self._stated_before_ns
            main.conversation.lacks(self.session, self._summarised_ns, "" if is_in_totals else SUMMARY_UNLOGGED)

    def forget_text(self) -> None:
        """To go on after this, read each file again from the first line of its latest call."""
        for thread in self.threads.values():
            thread.conversation.forget_text()
        for call in self._unseen.values():
            call.forget_text()

    def _read(self, data: bytes) -> Line | Note | RequestLine | None:
        line = parse(data)
        if isinstance(line, Line):
            if self.reads_prompts and line.type in ("user", "assistant"):
                self._requests.said(data)
            self.take(line)
        elif isinstance(line, Note):
            self._note(line)
        elif line and self.reads_prompts:
            self._requests.take(line)
        return line

    def _note(self, note: Note) -> None:
        if note.model_usage is not None:
            self.state(totals.stated(note.model_usage))
        if note.custom_title:
            self._named.add(note.session_id)
        if title := note.custom_title or (note.session_id not in self._named and note.ai_title):
            self.thread(note.session_id).conversation.title = title

    def _subagent(self, line: Line) -> str:
        if not line.is_sidechain:
            return ""
        if line.agent_id:
            return line.agent_id
        # The first releases wrote subagents into the transcript, told apart only by their chain of parents.
        first = self._sidechains.get(line.parent_uuid, line.uuid or "subagent")
        return self._sidechains.setdefault(line.uuid or "", first)
