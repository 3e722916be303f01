"""A damaged export request is refused with a message, or gives rows that the store takes, in every dialect."""

import inspect
import json
from contextlib import suppress
from pathlib import Path

import pytest

from spinwatch.core import attributes
from spinwatch_collector.inputs import dialects
from spinwatch_collector.inputs.dialects._draft import DIALECTS
from spinwatch_collector.inputs.normalise.spans import normalise
from spinwatch_collector.inputs.otlp.decode import decode_json, decode_protobuf
from spinwatch_collector.inputs.pricing import Prices
from spinwatch_collector.inputs.raw_span import RawEvent, RawSpan
from spinwatch_queries.errors import UserError
from tests.collector.spans import CHAT, START_NS, TOOL, TRACE, as_json, as_protobuf, wire_span
from tests.fuzz.files import require_storable
from tests.fuzz.mutation import LENGTH, Mutator, vocabulary

SHARED = [attributes.__file__, *Path(dialects.__file__).parent.glob("_*.py")]


@pytest.mark.parametrize(("encode", "decode"), [(as_json, decode_json), (as_protobuf, decode_protobuf)])
def test_envelopes(encode, decode):
    whole = encode(wire_span(CHAT, spanId="01" * 8), wire_span(TOOL, spanId="02" * 8))
    mutator, read = Mutator(3, ["key", "value", "values", "arrayValue", "kvlistValue", "intValue", "events"]), 0
    for _ in range(300 * LENGTH):
        with suppress(UserError):
            raw = decode(mutator.content(whole)).spans
            require_storable(*normalise(raw, Prices()))
            read += len(raw)
    assert read


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.markers[0])
def test_dialects(dialect):
    own, markers = vocabulary(inspect.getfile(dialect.read)), sorted(dialect.markers)
    mutator = Mutator(4, own * 4 + vocabulary(*SHARED))

    def values():
        pairs = [(key, mutator.value()) for key in [mutator.choice(markers), *mutator.choices(mutator.words, k=12)]]
        sent = {key: json.dumps(value) if mutator.random() < 0.3 else value for key, value in pairs}
        return json.loads(json.dumps(sent).replace('"\\ud83e"', '"?"'))  # decoding has replaced it by now

    for _ in range(80 * LENGTH):
        span = RawSpan(
            trace_id=TRACE,
            span_id="01" * 8,
            name=mutator.choice(own),
            start_ns=START_NS,
            end_ns=START_NS + 1,
            attributes=mutator.choice([{}, CHAT, TOOL]) | values(),
            events=[RawEvent(mutator.choice(markers), START_NS, values())],
        )
        require_storable(*normalise([span], Prices()))
