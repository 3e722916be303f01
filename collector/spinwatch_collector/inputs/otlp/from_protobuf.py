"""Read OTLP's binary encoding."""

from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.resource.v1 import resource_pb2
from opentelemetry.proto.trace.v1 import trace_pb2

from spinwatch_collector.inputs import limits
from spinwatch_collector.inputs.raw_span import RawEvent, RawSpan

_REPEATING_BYTES = 96  # attributes this short, such as a model's name, recur on span after span


def _relaxed_schema() -> descriptor_pool.DescriptorPool:
    """Copy the official schema with text and attributes as bytes, so that a bad one cannot fail the whole request."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, trace_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for outer in file.message_type:
            for field in (field for message in (outer, *outer.nested_type) for field in message.field):
                if field.type == field.TYPE_STRING or field.name == "attributes":
                    field.type = field.TYPE_BYTES
                    field.ClearField("type_name")
        pool.Add(file)
    return pool


_SCHEMA = _relaxed_schema()
_Traces: Any = message_factory.GetMessageClass(_SCHEMA.FindMessageTypeByName(trace_pb2.TracesData.DESCRIPTOR.full_name))
_Pair: Any = message_factory.GetMessageClass(_SCHEMA.FindMessageTypeByName(common_pb2.KeyValue.DESCRIPTOR.full_name))


def scopes(body: bytes) -> Iterator[tuple[dict[str, Any], str, list[Any]]]:
    for group in _Traces.FromString(body).resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            yield resource, scope.scope.name.decode(errors="replace"), scope.spans


def span(message: Any, resource: dict[str, Any], scope: str) -> RawSpan:
    status = message.status
    return RawSpan(
        trace_id=message.trace_id.hex(),
        span_id=message.span_id.hex(),
        parent_id=message.parent_span_id.hex(),
        name=message.name.decode(errors="replace"),
        start_ns=message.start_time_unix_nano,
        end_ns=message.end_time_unix_nano,
        failed=status.code == trace_pb2.Status.STATUS_CODE_ERROR,
        status_message=status.message.decode(errors="replace"),
        attributes=_attributes(message.attributes),
        resource=resource,
        scope=scope,
        events=[
            RawEvent(event.name.decode(errors="replace"), event.time_unix_nano, _attributes(event.attributes))
            for event in message.events[:]
        ],
    )


def _attributes(pairs: Any) -> dict[str, Any]:
    # Slicing copies a repeated field in one call, which is several times faster than iterating over it.
    return dict([_short_pair(pair) if len(pair) <= _REPEATING_BYTES else _pair(pair) for pair in pairs[:]])


def _pair(encoded: bytes) -> tuple[str, Any]:
    pair = _Pair.FromString(encoded)
    return pair.key.decode(errors="replace"), _value(pair.value, 0)


_short_pair = lru_cache(maxsize=16_384)(_pair)


def _value(value: Any, depth: int) -> Any:
    if text := value.string_value:
        return text.decode(errors="replace")
    match kind := value.WhichOneof("value"):
        case "int_value" | "double_value" | "bool_value":
            return getattr(value, kind)
        case "string_value":
            return ""
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
        case "array_value" | "kvlist_value" if depth == limits.NESTING:
            raise ValueError(f"an attribute is nested more than {limits.NESTING} levels deep")
        case "array_value":
            return [_value(item, depth + 1) for item in value.array_value.values]
        case "kvlist_value":
            pairs = value.kvlist_value.values
            return {pair.key.decode(errors="replace"): _value(pair.value, depth + 1) for pair in pairs}
    return None
