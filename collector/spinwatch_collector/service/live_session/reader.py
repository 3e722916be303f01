"""This reads a growing transcript over many short processes, and holds none of its text in between."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.json_text import parsed_object
from spinwatch_collector.inputs.files.formats.claude_code import transcript
from spinwatch_collector.inputs.files.formats.claude_code.lines import Line
from spinwatch_collector.inputs.files.source import File, Source, Unreadable, first_lines
from spinwatch_collector.inputs.pricing import Prices
from spinwatch_queries.span import Span

RECENT_SPANS = 120  # in which a stall is looked for


@dataclass
class _Bookmarked(File):
    """Once it has grown, this file goes on from the first line of its latest call, whose text was forgotten."""

    growing: bool = True
    _call: str | None = None
    _call_offset: int = 0

    @property
    def has_grown(self) -> bool:
        return self.path.stat().st_size > self.offset

    def feed(self, take: Callable[[bytes], object]) -> Iterator[None]:
        def take_and_mark(data: bytes) -> None:
            line = take(data)
            is_call = isinstance(line, Line) and line.type == "assistant" and not line.relayed_by
            if is_call and isinstance(line, Line) and line.message.id != self._call:
                self._call, self._call_offset = line.message.id, self.offset - len(data)

        if self.has_grown:
            self.offset = self._call_offset
            yield from super().feed(take_and_mark)


class SessionReader:
    def __init__(self, source: Source) -> None:
        self._source, main = source, _Bookmarked(source.path)
        # Whole prompts would have to be kept as text, and the other lines show the cost and the steps.
        self._transcript = transcript.Transcript(main, reads_prompts=False)
        self._files = {source.path: main}
        self._strangers: set[Path] = set()  # the subagents of other sessions
        self._spans: dict[tuple[str, str], Span] = {}

    def __getstate__(self) -> tuple[dict[str, Any], bytes]:
        """A span has some eighty fields, which pickle is slow to write, and which are mostly empty."""
        return vars(self) | {"_spans": None}, msgspec.msgpack.encode(list(self._spans.values()))

    def __setstate__(self, state: tuple[dict[str, Any], bytes]) -> None:
        vars(self).update(state[0])
        self._spans = {(span.run_id, span.span_id): span for span in msgspec.msgpack.decode(state[1], type=list[Span])}

    @property
    def is_damaged(self) -> bool:
        return any(file.damaged for file in self._files.values())

    @property
    def is_compacted(self) -> bool:
        """Say whether the conversation was compacted after its latest call."""
        return self._transcript.thread(self._transcript.session).conversation.compacted

    def can_go_on(self) -> bool:
        return all(file.can_go_on() for file in self._files.values())

    def read(self, prices: Prices) -> bool:
        """Take in what was appended, and say whether there was any."""
        self._find_subagents()
        if not any(file.has_grown for file in self._files.values()):
            return False
        for _ in self._transcript(*self._files.values()):
            self._keep_rows(prices)
        self._transcript.file.rows.pause()
        self._keep_rows(prices)
        self._transcript.forget_text()
        for span in sorted(self._spans.values(), key=lambda span: span.start_ns)[:-RECENT_SPANS]:
            span.fingerprint, span.requested_tools = "", ()
            if span.kind != "llm" and not span.uncounted:
                del self._spans[span.run_id, span.span_id]
        return True

    def latest_run(self) -> list[Span]:
        """A resumed transcript may open with the lines of earlier sessions, which are runs of their own."""
        latest = max(self._spans.values(), key=lambda span: span.start_ns, default=None)
        return [span for span in self._spans.values() if latest and span.run_id == latest.run_id]

    def _keep_rows(self, prices: Prices) -> None:
        for span, _ in filter(None, self._transcript.file.rows.drain()):
            prices.apply(span)
            earlier = self._spans.get(key := (span.run_id, span.span_id))
            if earlier and not span.output:  # An open call comes again, without the text that was forgotten.
                span.fingerprint = earlier.fingerprint
            span.input = span.output = span.title = span.project = span.reason = ""
            span.error, self._spans[key] = span.error and "failed", span

    def _find_subagents(self) -> None:
        sessions = self._source.sessions
        for path in transcript.possible_subagent_files(self._source.path, sessions):
            if path not in self._files and path not in self._strangers and (other := recognise(path)):
                if other.opening.session in sessions:
                    self._files[path] = _Bookmarked(path, rows=self._transcript.file.rows)
                else:
                    self._strangers.add(path)


def recognise(path: Path) -> Source | None:
    """Give None for a transcript that has not been written yet."""
    with suppress(Unreadable):
        for line in first_lines(path) if path.is_file() else ():
            if source := transcript.from_line(parsed_object(line), path):
                return source
    return None
