"""The field table: which span attribute carries each field, and how its value is written and read."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec

from spinwatch.core import attributes as attr
from spinwatch.core import changes, json_text, reply
from spinwatch.core.call.values import as_amount, as_count, content, flag, label, labels
from spinwatch.core.json_text import as_text, parsed_object
from spinwatch.core.segments import DeliveredResult, RequestedTool

Values = dict[str, Any]  # by the field's name

_SEGMENTS = re.compile(r"(?:[TSUAR][0-9a-f]{12} )*+[TSUAR][0-9a-f]{12}")
_VERDICTS = ("pass", "reject", "modify", "error", "released", "shadow_pass", "shadow_reject")
_PROVIDERS = {
    "amazon-bedrock": "aws.bedrock",
    "az.ai.inference": "azure.ai.inference",
    "az.ai.openai": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
_REQUESTED = msgspec.json.Decoder(tuple[RequestedTool, ...])
_DELIVERED = msgspec.json.Decoder(tuple[DeliveredResult, ...])


class Field(NamedTuple):
    attribute: str
    read: Callable[[Any], Any] = label  # It takes an attribute's value or a record's, and gives a row's.
    write: Callable[[Any], Any] | None = None  # It is needed where an attribute cannot hold the value as it is.
    moves: bool = False  # A row keeps it in its column only, and not among the attributes as sent.


class Table:
    def __init__(self, *bases: "Table", **own: Field) -> None:
        self.fields: dict[str, Field] = {name: field for base in bases for name, field in base.fields.items()} | own
        self.moving = frozenset(field.attribute for field in self.fields.values() if field.moves)
        self._readers = {field.attribute: (name, field.read) for name, field in self.fields.items()}
        self._checks = dict(self._readers.values())

    def read(self, attributes: Mapping[str, Any]) -> Values:
        """Turn attributes into the values of a row."""
        values = {}
        for attribute in self._readers.keys() & attributes.keys():
            name, read = self._readers[attribute]
            if (value := attributes[attribute]) is not None and (value := read(value)) is not None:
                values[name] = value
        return values

    def check(self, known: Values) -> Values:
        """Turn a record's values into those of a row, as if they had been sent."""
        checks = self._checks
        return {name: value for name in known if name in checks and (value := checks[name](known[name])) is not None}

    def write(self, values: Values) -> dict[str, Any]:
        """Turn the values of a record or a row into attributes."""
        attributes = {}
        for name, value in values.items():
            if field := self.fields.get(name):
                attributes[field.attribute] = field.write(value) if field.write else value
        return attributes


def write_call(values: Values) -> dict[str, Any]:
    """The conventions put a reply's text, tool calls and finish reason together in one attribute."""
    parts = [{"type": "text", "content": values["output"]}] if values.get("output") else []
    for call in values.get("calls", ()):
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.text})
    message = {"role": "assistant", "parts": parts, "finish_reason": values.get("finish_reason", "")}
    return CALL.write(values) | {attr.OUTPUT_MESSAGES: as_text([message]) if parts or "output" in values else None}


def finish_reason(value: object) -> str | None:
    reasons = labels(value) if not isinstance(value, str) or value.startswith("[") else (label(value),)
    return reply.finish_reason(reasons[0]) if reasons else None


def _provider(value: object) -> str:
    name = label(value).lower()
    return _PROVIDERS.get(name, name)


def _segments(value: object) -> str | None:
    return value if isinstance(value, str) and _SEGMENTS.fullmatch(value) else None


def _records(decoder: msgspec.json.Decoder[Any], value: object) -> Any:
    try:
        return json_text.decode(decoder, as_text(value))
    except ValueError:
        return None


def _delivered(value: object) -> object:
    results = _records(_DELIVERED, value)
    return results if results and all(as_count(result.chars) is not None for result in results) else None


def _quantities(value: object) -> dict[str, float]:
    return {label(name): number for name, quantity in parsed_object(value).items() if (number := as_amount(quantity))}


def _tags(value: object) -> tuple[str, ...]:
    """Read a list, or names between commas where a sender has only text."""
    given = labels(value)
    return tuple(filter(None, map(str.strip, label(value).split(",")) if given is None else given))


_LABELS = Table(user_id=Field(attr.USER), tags=Field(attr.TAGS, _tags))
RESOURCE = Table(_LABELS, service=Field("service.name"), version=Field("service.version"))
ANY = Table(
    _LABELS,
    agent=Field(attr.AGENT),
    version=Field(attr.AGENT_VERSION),
    session_id=Field(attr.CONVERSATION),
    title=Field(attr.TITLE),
    project=Field(attr.PROJECT),
    state=Field(attr.STATE),
    declared_guards=Field(attr.DECLARED_GUARDS, labels),
    uncounted=Field(attr.UNCOUNTED, moves=True),
)
USAGE = Table(
    provider=Field(attr.PROVIDER, _provider),
    request_model=Field(attr.REQUEST_MODEL),
    model=Field(attr.RESPONSE_MODEL),
    input_tokens=Field(attr.INPUT_TOKENS, as_count),
    output_tokens=Field(attr.OUTPUT_TOKENS, as_count),
    cache_read_tokens=Field(attr.CACHE_READ_TOKENS, as_count),
    cache_write_tokens=Field(attr.CACHE_WRITE_TOKENS, as_count),
    long_cache_write_tokens=Field(attr.LONG_CACHE_WRITE_TOKENS, as_count),
    reasoning_tokens=Field(attr.REASONING_TOKENS, as_count),
    passes=Field(attr.PASSES, as_count),
    context_tokens=Field(attr.CONTEXT_TOKENS, as_count),
    usage_partial=Field(attr.USAGE_PARTIAL, flag),
    usage_estimated=Field(attr.USAGE_ESTIMATED, flag),
    usage_details=Field(attr.USAGE_DETAILS, _quantities, as_text),
    region=Field(attr.REGION),
    cost_usd=Field(attr.REPORTED_COST, as_amount),
)
CALL = Table(
    ANY,
    USAGE,
    operation=Field(attr.OPERATION),
    server=Field(attr.SERVER),
    service_tier=Field(attr.SERVICE_TIER),
    response_id=Field(attr.RESPONSE_ID),
    previous_response_id=Field(attr.PREVIOUS_RESPONSE_ID),
    recorded_in=Field(attr.RECORDED_IN),
    finish_reason=Field(attr.FINISH_REASONS, finish_reason, lambda reason: [reason]),
    first_chunk_seconds=Field(attr.FIRST_CHUNK_SECONDS, as_amount),
    prefill_seconds=Field(attr.PREFILL_SECONDS, as_amount),
    settings_hash=Field(attr.SETTINGS_HASH),
    compacted=Field(attr.COMPACTED, flag),
    cache_miss_reason=Field(attr.CACHE_MISS_REASON),
    reread=Field(attr.REREAD, content, moves=True),
    preceded_by=Field(attr.PRECEDED_BY, labels),
    loaded_tools=Field(attr.LOADED_TOOLS, labels),
    segments=Field(attr.SEGMENTS, _segments, moves=True),
    segment_changes=Field(attr.SEGMENT_CHANGES, lambda value: changes.parse(value) and value, moves=True),
    texts=Field(attr.TEXTS, parsed_object, as_text, moves=True),
    outlines=Field(attr.OUTLINES, parsed_object, as_text, moves=True),
    hash_version=Field(attr.HASH_VERSION, as_count, moves=True),
    cache_requested=Field(attr.CACHE_REQUESTED, flag, moves=True),
    cache_ttl_seconds=Field(attr.CACHE_TTL_SECONDS, as_count, moves=True),
    offered_tools=Field(attr.OFFERED_TOOLS, labels, moves=True),
    requested_tools=Field(attr.REQUESTED_TOOLS, lambda value: _records(_REQUESTED, value), as_text, moves=True),
    delivered_results=Field(attr.DELIVERED_RESULTS, _delivered, as_text, moves=True),
    fingerprint=Field(attr.CALL_FINGERPRINT, content, moves=True),
)
STEP = Table(
    ANY,
    subject=Field(attr.TOOL_NAME),
    tool_call_id=Field(attr.TOOL_CALL_ID),
    input=Field(attr.TOOL_ARGUMENTS, content, moves=True),
    output=Field(attr.TOOL_RESULT, content, moves=True),
    fingerprint=Field(attr.FINGERPRINT, content, moves=True),
    result_chars=Field(attr.RESULT_CHARS, as_count, moves=True),
    result_edges=Field(attr.RESULT_EDGES, moves=True),
)
_OTHER = Table(ANY, input=Field("input.value", content, moves=True), output=Field("output.value", content, moves=True))
BY_KIND = {
    "llm": CALL,
    "tool": STEP,
    "agent": Table(_OTHER, USAGE),
    "guard": Table(
        _OTHER,
        subject=Field(attr.GUARD_NAME),
        verdict=Field(attr.GUARD_VERDICT, lambda value: value if value in _VERDICTS else None),
        reason=Field(attr.GUARD_REASON),
        tool_call_id=Field(attr.TOOL_CALL_ID),
        before_hash=Field(attr.GUARD_BEFORE),
        after_hash=Field(attr.GUARD_AFTER),
    ),
    "verify": Table(
        _OTHER,
        subject=Field(attr.VERIFY_NAME),
        verdict=Field(attr.VERIFY_OK, lambda ok: {True: "pass", False: "reject", None: None}[flag(ok)], "pass".__eq__),
    ),
    "brake": Table(_OTHER, subject=Field(attr.BRAKE), reason=Field(attr.BRAKE_REASON)),
    "other": Table(
        _OTHER, dropped_spans=Field(attr.DROPPED_SPANS, as_count), result_chars=Field(attr.RESULT_CHARS, as_count)
    ),
}
