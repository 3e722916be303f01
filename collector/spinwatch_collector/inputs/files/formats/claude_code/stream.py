"""What `claude -p --output-format stream-json` prints, as the same run as that session's transcript."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.json_text import as_list, decode_as, dig
from spinwatch.core.usage import Usage, count
from spinwatch_collector.inputs.files.formats.claude_code import totals
from spinwatch_collector.inputs.files.formats.claude_code.lines import Line, Message
from spinwatch_collector.inputs.files.formats.claude_code.thread import Thread
from spinwatch_collector.inputs.files.formats.claude_code.transcript import PROGRAM, Transcript
from spinwatch_collector.inputs.files.source import File, Opening, Source
from spinwatch_collector.inputs.files.values import Clock, counts_of

_TYPES = ("system", "user", "assistant", "result", "stream_event")
_Totals = dict[str, dict[str, Any]] | None


class _Event(msgspec.Struct):
    type: str
    session_id: str
    subtype: str = ""
    uuid: str = ""
    timestamp: datetime | None = None
    parent_tool_use_id: str | None = None
    agent_id: str | None = None
    message: Message | str | None = None
    error: Any = None
    is_synthetic: bool = msgspec.field(name="isSynthetic", default=False)
    event: Any = None
    cwd: str = ""
    claude_code_version: str = ""
    model_usage: _Totals = msgspec.field(name="modelUsage", default=None)  # runs on through a resumed session
    model_usage_since_last_result: _Totals = None

    def __post_init__(self) -> None:
        counts_of({"all": self.model_usage, "since": self.model_usage_since_last_result})  # This refuses a bad line.


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    is_event = record.get("subtype") == "init" or (record.get("type") == "assistant" and "parent_tool_use_id" in record)
    session = record.get("session_id")
    return Source(path, Stream, PROGRAM, Opening(session)) if is_event and isinstance(session, str) else None


def from_document(document: object, path: Path) -> Source | None:
    has_event = any(isinstance(record, dict) and from_line(record, path) for record in as_list(document))
    return Source(path, read_array, PROGRAM) if has_event else None


class Stream:
    def __init__(self, file: File) -> None:
        self._runs = defaultdict[str, _Streamed](lambda: _Streamed(file))

    def __call__(self, file: File) -> Iterator[None]:
        yield from file.feed(lambda line: self.take(decode_as(object, line)))
        self.add_rest()

    def take(self, record: object) -> None:
        if dig(record, "type") in _TYPES:
            event = msgspec.convert(record, _Event, strict=False)
            self._runs[event.session_id].take(event)

    def add_rest(self) -> None:
        for run in self._runs.values():
            run.session.add_rest(run.latest_ns)


def read_array(file: File) -> None:
    """`--output-format json --verbose` prints the same events as one array."""
    stream = Stream(file)
    for number, record in enumerate(chain.from_iterable(map(as_list, file.documents())), 1):
        with file.part(f"event {number}"):
            stream.take(record)
    stream.add_rest()


class _Streamed:
    def __init__(self, file: File) -> None:
        self.session = Transcript(file, open_calls=sys.maxsize)  # Their output is known only at the end.
        self.latest_ns = 0
        self._clock, self._cwd, self._version = Clock(file.path), "", ""
        self._threads: dict[str | None, Thread] = {}  # by the tool call that started each

    def take(self, event: _Event) -> None:
        if event.subtype == "init":
            self._cwd, self._version = event.cwd, event.claude_code_version
        elif event.type == "result":
            self._settle(event)
        elif event.type == "stream_event":
            self._finish_reply(event)
        elif isinstance(event.message, Message) or event.subtype == "compact_boundary":
            self._say(event)

    def _say(self, event: _Event) -> None:
        self.latest_ns = self._clock.at(event.timestamp)
        parent = event.parent_tool_use_id
        subagent = parent and (event.agent_id or parent)
        line = Line(
            event.type,
            event.timestamp or datetime.min,
            subtype=event.subtype,
            uuid=event.uuid,
            session_id=event.session_id,
            version=self._version,
            cwd=self._cwd,
            is_sidechain=bool(parent),
            agent_id=subagent,
            relayed_by=parent or "",
            message=event.message if isinstance(event.message, Message) else Message(),
            is_meta=event.is_synthetic,
            is_api_error_message=bool(event.error),
            time_ns=self.latest_ns,
        )
        self.session.take(line)
        self._threads[parent] = self.session.thread(event.session_id, subagent or "")

    def _finish_reply(self, event: _Event) -> None:
        """`--include-partial-messages` adds the provider's own last event, which has the true count."""
        thread = self._threads.get(event.parent_tool_use_id)
        output = count(dig(event.event, "usage", "output_tokens"))
        if thread and output is not None and (call := thread.conversation.latest):
            call.usage.output_tokens = output
            thread.count(call, call.usage, final=True)

    def _settle(self, result: _Event) -> None:
        """Share the output that the result states among the calls that have a placeholder, by their replies' size."""
        if (since := result.model_usage_since_last_result) is not None:
            self.session.state(self.session.stated + totals.stated(since))
        else:
            self.session.state(totals.stated(result.model_usage or {}))
        left = self.session.unlogged()
        waiting: dict[str, list[tuple[Usage, int]]] = {}
        for thread in self.session.threads.values():
            for key, (model, usage, _) in thread.logged.items():
                call, name = thread.conversation.calls[key], totals.listed_as(model, left)
                if name and left[name].counted and call.usage_partial:
                    call.usage_partial = False
                    waiting.setdefault(name, []).append((usage, call.chars + 1))
        for model, calls in waiting.items():
            tokens, chars = left[model].output_tokens or 0, sum(size for _, size in calls)
            for usage, size in calls:
                share = tokens * size // chars
                usage.output_tokens = (usage.output_tokens or 0) + share
                tokens, chars = tokens - share, chars - size
