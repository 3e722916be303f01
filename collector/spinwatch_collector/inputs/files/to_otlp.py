"""Rows as OTLP JSON that normalises to the same rows: the attributes as sent, and the content under standard names."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from spinwatch.core import attributes as names
from spinwatch.core.call import fields
from spinwatch.core.json_text import encode, parsed, parsed_object
from spinwatch.core.otlp_json import ERROR, envelope, key_values
from spinwatch_queries.span import Span, Text

_Groups = defaultdict[tuple[str, str], list[msgspec.Raw]]


def lines(spans: Iterable[Span], texts: dict[tuple[str, str], Text], line_bytes: int) -> Iterator[bytes]:
    """Write one export request a line. `texts` is by run and segment, and each is taken out as it is written."""
    groups: _Groups = defaultdict(list)
    size = 0
    for span in spans:
        keys = [(span.run_id, segment) for segment in span.named_segments]
        encoded = encode(_span(span, {key[1]: texts.pop(key) for key in keys if key in texts}))
        groups[span.resource, span.scope].append(msgspec.Raw(encoded))
        if (size := size + len(encoded)) >= line_bytes:
            yield _request(groups)
            groups, size = defaultdict(list), 0
    if groups:
        yield _request(groups)


def _request(groups: _Groups) -> bytes:
    return envelope((parsed_object(resource), scope, spans) for (resource, scope), spans in groups.items()) + b"\n"


def _span(span: Span, texts: dict[str, Text]) -> dict[str, Any]:
    return {
        "traceId": span.run_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_id,
        "name": span.name,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "status": {"code": ERROR, "message": span.error} if span.error else {},
        "attributes": key_values(_attributes(span, texts)),
        "events": [
            {
                "name": event["name"],
                "timeUnixNano": str(event["time_ns"]),
                "attributes": key_values(event["attributes"]),
            }
            for event in parsed(span.events) or ()
        ],
    }


def _attributes(span: Span, texts: dict[str, Text]) -> dict[str, Any]:
    """A transcript's row has only columns. Any other has its attributes as sent, less those that moved to a column."""
    table, values = fields.BY_KIND[span.kind], msgspec.to_builtins(span)  # This leaves out the defaults.
    values |= {
        "request_model": values.pop("model", None),
        "cost_usd": span.cost_usd if span.cost_source == "provider" else None,
        "offered_tools": span.offered_tools if span.tools_known else None,
        "texts": {id_: row.text for id_, row in texts.items() if row.text or not row.outline} or None,
        "outlines": {id_: parsed(row.outline) for id_, row in texts.items() if row.outline} or None,
        "output": span.output if span.output or span.finish_reason else None,
        "fingerprint": span.fingerprint or ("" if span.kind == "tool" else None),  # A missing one would be worked out.
    }
    values = {name: value for name, value in values.items() if value is not None}
    written = fields.write_call(values) if span.kind == "llm" else table.write(values)
    if span.scope != names.TRANSCRIPT_SCOPE:
        written = {name: written[name] for name in written if name in table.moving or name == names.OUTPUT_MESSAGES}
    elif span.kind == "tool":
        written[names.OPERATION] = "execute_tool"
    sent = parsed_object(span.attributes)
    return sent | {name: value for name, value in written.items() if value is not None and name not in sent}
