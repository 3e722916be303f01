"""Langfuse's exports, each trace as one run: a download, a reply of its API, or the rows of its observations.

An observation becomes the span that Langfuse's SDK sends, and the dialects read that.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from xxhash import xxh3_128_hexdigest

from spinwatch.core.json_text import as_list, as_text, decode_as, parsed_object
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import counts_of, nanoseconds
from spinwatch_collector.inputs.normalise.calls import Described
from spinwatch_collector.inputs.normalise.rows import Row
from spinwatch_collector.inputs.normalise.spans import rows_of
from spinwatch_collector.inputs.raw_span import RawSpan

_LISTS = ("observations", "data", "traces")
_OF_A_TRACE = {"name": "traceName", "userId": "userId", "sessionId": "sessionId", "tags": "tags"}
# The sender's own attributes are kept as metadata, with their numbers as text. Only those that name things are used.
_NAMING = re.compile(
    r"ai\.(operationId|toolCall\.(name|id)|response\.toolCalls)|gen_ai\.(tool\.(name|call\.id)|response\.id)"
)


class _Observation(msgspec.Struct, rename="camel"):
    id: str
    trace_id: str
    type: str
    start_time: datetime
    end_time: datetime | None = None
    parent_observation_id: str | None = None
    name: str | None = None
    level: str | None = None
    status_message: str | None = None
    version: str | None = None
    model: str | None = None
    provided_model_name: str | None = None
    usage_details: Any = None
    prompt_tokens: int | None = None  # Exports from before `usageDetails` have these.
    completion_tokens: int | None = None
    input: Any = None
    output: Any = None
    metadata: Any = None
    trace_name: str | None = None
    user_id: str | None = None
    session_id: str | None = None
    tags: Any = None

    def __post_init__(self) -> None:
        older = {"input": self.prompt_tokens, "output": self.completion_tokens} if self.prompt_tokens else {}
        self.usage_details = counts_of(parsed_object(self.usage_details)) or older
        for moment in filter(None, (self.start_time, self.end_time)):
            nanoseconds(moment)


def from_line(record: dict[str, Any], path: Path) -> Source | None:
    return Source(path, read_lines) if _is_known(record) else None


def from_document(document: object, path: Path) -> Source | None:
    return Source(path, read_documents) if _is_known(document) else None


def read_lines(file: File) -> Iterator[Row | None]:
    documents: list[object] = []
    yield from file.feed(lambda line: documents.append(decode_as(object, line)))
    yield from _rows(file, documents)


def read_documents(file: File) -> Iterator[Row]:
    return _rows(file, file.documents())


def _is_known(document: object) -> bool:
    first = next(_observations(document), {})
    return first.keys() >= {"id", "traceId", "startTime", "parentObservationId"} and str(first.get("type")).isupper()


def _observations(document: object) -> Iterator[dict[str, Any]]:
    """Give each observation with what its trace says of it. Exports to blob storage spell the names in snake case."""
    for item in document if isinstance(document, list) else [document]:
        given = item if isinstance(item, dict) else {}
        if not (inner := next((name for name in _LISTS if isinstance(given.get(name), list)), None)):
            yield {re.sub("_(.)", lambda letter: letter[1].upper(), name): value for name, value in given.items()}
            continue
        trace = parsed_object(given.get("trace")) or given
        inherited = {name: trace[own] for own, name in _OF_A_TRACE.items() if trace.get(own)}
        yield from (observation | inherited for observation in _observations(as_list(given[inner])))


def _rows(file: File, documents: Iterable[object]) -> Iterator[Row]:
    given = [observation for document in documents for observation in _observations(document)]
    observations = [observation for _, observation in file.parts(given, _Observation, "observation")]
    parents = {(each.trace_id, each.id): each.parent_observation_id for each in observations}
    around_calls: set[tuple[str, str]] = set()
    for call in (each for each in observations if each.type == "GENERATION"):
        place = call.trace_id, call.id
        while (parent := parents.get(place)) and (place := (call.trace_id, parent)) not in around_calls:
            around_calls.add(place)
    spans = (_span(each, (each.trace_id, each.id) in around_calls) for each in observations)
    return rows_of(spans, Described())


def _span(given: _Observation, holds_calls: bool) -> RawSpan:
    """Applications often mark a whole handler as a generation, which is then no call of its own."""
    is_wrapper = holds_calls and given.type == "GENERATION" and not any(given.usage_details.values())
    sent = parsed_object(parsed_object(given.metadata).get("attributes"))
    values = {name: value for name, value in sent.items() if _NAMING.fullmatch(name) and not is_wrapper} | {
        "langfuse.observation.type": "span" if is_wrapper else given.type,
        "langfuse.observation.model.name": given.model or given.provided_model_name,
        "langfuse.observation.usage_details": given.usage_details,
        "langfuse.observation.input": given.input,
        "langfuse.observation.output": given.output,
        "langfuse.observation.level": given.level,
        "langfuse.observation.status_message": given.status_message,
        "langfuse.version": given.version,
        "langfuse.session.id": given.session_id,
        "langfuse.user.id": given.user_id,
    }
    attributes = {name: as_text(value) for name, value in values.items() if value}
    start_ns = nanoseconds(given.start_time)
    return RawSpan(
        trace_id=_id(given.trace_id, 32),
        span_id=_id(given.id, 16),
        parent_id=_id(parent, 16) if (parent := given.parent_observation_id) and parent != given.id else "",
        name=given.name or given.type.lower(),
        start_ns=start_ns,
        end_ns=max(start_ns, nanoseconds(given.end_time or given.start_time)),
        attributes=attributes | ({"langfuse.trace.tags": given.tags} if given.tags else {}),
        resource={"service.name": given.trace_name or "langfuse"},
    )


def _id(given: str, digits: int) -> str:
    """OpenTelemetry's ids are kept, so that a span which was also sent here counts once."""
    return given if re.fullmatch(f"[0-9a-f]{{{digits}}}", given) else xxh3_128_hexdigest(given.encode())[:digits]
