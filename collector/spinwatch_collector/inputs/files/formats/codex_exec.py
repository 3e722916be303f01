"""What `codex exec --json` prints, as one run. It names no model, and has no prompt, no times and only totals."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.call.records import StepRecord
from spinwatch.core.json_text import as_text, decode_as, dig, encode
from spinwatch.core.segments import digest
from spinwatch_collector.inputs.files.conversation import Conversation
from spinwatch_collector.inputs.files.formats import codex
from spinwatch_collector.inputs.files.source import File, Opening, Source
from spinwatch_collector.inputs.files.values import Clock, rest_of, text_at, text_of, usage_of

PROGRAM = "codex-exec"  # Its rollout is another run, since the two have no ids in common.
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "cache_write_input_tokens")
_EVENT = re.compile(rb'"(?:thread|turn|item)\.(?:started|completed|failed)"')  # Standard error is often mixed in.


class _Item(msgspec.Struct):
    id: str
    type: str
    text: str = ""
    status: str = ""
    command: str = ""
    aggregated_output: str | None = None
    tool: str = ""
    arguments: Any = None
    query: str = ""
    changes: Any = None
    result: Any = None
    error: Any = None


class _Event(msgspec.Struct):
    type: str
    thread_id: str = ""
    item: _Item | None = None
    usage: Any = None
    error: Any = None


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    known = record.get("type") == "thread.started" and isinstance(record.get("thread_id"), str)
    return Source(path, Events, codex.PROGRAM, Opening(record["thread_id"])) if known else None


class Events:
    """Calls are not shown, so one is taken to begin with whatever the model does once no tool is running."""

    def __init__(self, file: File) -> None:
        self._conversation, self._clock, self._chain = Conversation(file.rows, PROGRAM), Clock(file.path), ""
        self._running: set[str] = set()

    def __call__(self, file: File) -> Iterator[None]:
        return file.feed(lambda line: self._take(line, self._clock.at()) if _EVENT.search(line) else None)

    def _take(self, line: bytes, time_ns: int) -> None:
        event = decode_as(_Event, line)
        # The items' ids start again in a resumed thread, so a span is known by all that led to it.
        self._chain = digest(self._chain.encode() + encode(event))
        if event.item:
            self._item(event.item, time_ns, is_done=event.type == "item.completed")
            return
        self._end_call()
        conversation = self._conversation
        if event.thread_id:
            self._conversation = Conversation(conversation.rows, PROGRAM, event.thread_id)
        elif event.type == "turn.started":
            conversation.lacks(conversation.session, time_ns, "the last turn stated no totals")
        elif event.type == "turn.failed":
            error = text_at(event.error, "message") or "API error"
            conversation.end_call(conversation.begin_call(self._chain, time_ns), error)
        else:  # The totals are the thread's so far, so the latest replace the others.
            conversation.add_rest(conversation.session, time_ns, rest_of([usage_of(event.usage, _COUNTS)], []))
            conversation.lacks(conversation.session, time_ns, "")

    def _item(self, item: _Item, time_ns: int, *, is_done: bool) -> None:
        if item.type in ("error", "todo_list"):  # The first is a warning, and the second stays open all the turn.
            return
        conversation, is_text = self._conversation, item.type in ("agent_message", "reasoning")
        if item.id not in self._running:
            if conversation.latest and conversation.latest.tools and (is_text or not self._running):
                self._end_call()
            call = conversation.latest or conversation.open_call(self._chain, time_ns)
            if is_text:
                conversation.extend(call, time_ns, item.text if item.type == "agent_message" else "")
                return
            conversation.note_tool(call, item.id, item.tool or item.type)
            self._running.add(item.id)
        if is_done:
            self._running.discard(item.id)
            # An edit shows only its files, so its id keeps it from passing for a repeat.
            arguments = item.command or item.query or item.arguments or {"id": item.id, "changes": item.changes}
            result = text_of(item.aggregated_output or dig(item.error, "message") or dig(item.result, "content"))
            step = StepRecord(item.tool or item.type, item.id, as_text(arguments), result)
            failed, denied = item.status in ("failed", "declined"), item.status == "declined"
            conversation.step(self._chain, time_ns, time_ns, step, failed=failed, denied=denied)

    def _end_call(self) -> None:
        self._conversation.end_open_calls()
        self._running.clear()  # A command that is still running goes on in the background.
