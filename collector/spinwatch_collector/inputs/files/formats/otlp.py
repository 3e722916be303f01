"""OTLP export requests saved in a file: JSON documents, JSON Lines or protobuf."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from spinwatch.core.json_text import encode
from spinwatch_collector.inputs.files.source import RECORD_BYTES, File, Source, Unreadable
from spinwatch_collector.inputs.normalise.calls import Described
from spinwatch_collector.inputs.normalise.rows import Row
from spinwatch_collector.inputs.normalise.spans import rows_of
from spinwatch_collector.inputs.otlp.decode import Decoded, decode_json, decode_protobuf
from spinwatch_queries.errors import UserError

# Logs and metrics are accepted as the receiver accepts them, and hold no spans.
_SIGNAL_KEY = re.compile(rb'(?<!\\)"resource(?:Spans|Logs|Metrics)"\s*:')
_SIGNALS = {"resourceSpans", "resourceLogs", "resourceMetrics"}
# Field 1 and its length, then a field of ResourceSpans and its length. Text has none of the control bytes that follow.
_PROTOBUF = re.compile(rb"\n[\x80-\xff]{0,4}[\x00-\x7f][\n\x12].*?[\x00-\x08\x10\x12]", re.DOTALL)
_FRAME_BYTES = 4  # the OpenTelemetry Collector's file exporter puts a length before each request
_AGENTS_LOG_SCOPES = (b"codex_otel.log_only", b"com.anthropic.claude_code.events")


def from_bytes(head: bytes, path: Path) -> Source | None:
    is_framed = int.from_bytes(head[:_FRAME_BYTES]) <= RECORD_BYTES and _PROTOBUF.match(head[_FRAME_BYTES:])
    read = read_protobuf if _PROTOBUF.match(head) else read_framed_protobuf if is_framed else None
    # Other logs hold no run and surprise nobody. A transcript can quote these names, so the first bytes count too.
    may_be_logs = (read or b'"resourceLogs"' in head[:40]) and b"resourceSpans" not in head
    if may_be_logs and any(scope in head for scope in _AGENTS_LOG_SCOPES):
        raise Unreadable(
            "it holds a coding agent's OTLP logs, which are not read; "
            "give the agent's own sessions instead, in ~/.codex/sessions or ~/.claude/projects"
        )
    return Source(path, read) if read else None


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    return None if _SIGNALS.isdisjoint(record) else Source(path, read_lines)


def starts_json(head: bytes) -> bool:
    return bool(_SIGNAL_KEY.search(head))


def read_lines(file: File) -> Iterator[Row]:
    return _rows(file, decode_json, file.lines())


def read_documents(file: File) -> Iterator[Row]:
    """Each document is a request or an array of them."""
    requests = (request for given in file.documents() for request in (given if isinstance(given, list) else [given]))
    return _rows(file, decode_json, ((None, encode(request)) for request in requests))


def read_protobuf(file: File) -> Iterator[Row]:
    return _rows(file, decode_protobuf, [(None, file.whole())])


def read_framed_protobuf(file: File) -> Iterator[Row]:
    return _rows(file, decode_protobuf, _frames(file))


def _frames(file: File) -> Iterator[tuple[None, bytes]]:
    with file.open() as stream:
        while frame := stream.read(_FRAME_BYTES):
            if (size := int.from_bytes(frame)) > RECORD_BYTES:
                raise Unreadable(f"a request in it is over {RECORD_BYTES >> 20} MiB")
            yield None, stream.read(size)


def _rows(file: File, decode: Callable[[bytes], Decoded], bodies: Iterable[tuple[int | None, bytes]]) -> Iterator[Row]:
    """Each body comes with the number of its line, if it has one."""
    described = Described()
    for line, body in bodies:
        try:
            spans, rejected = decode(body)
        except (UserError, ValueError) as error:
            spans, rejected = [], [str(error)]
        for reason in rejected:
            file.damage(line, reason)
        yield from rows_of(spans, described)
