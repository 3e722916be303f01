"""One run: its structure whole, and its content piece by piece. Each query names the run and its days."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar, cast

import msgspec

from spinwatch.core.segments import ASSISTANT, RESULT, SYSTEM, TOOLS, USER
from spinwatch_queries.reads.scope import query
from spinwatch_queries.run import loader
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store
from spinwatch_queries.summary import RunSummary

_ROLES = {TOOLS: "tools", SYSTEM: "system", USER: "user", ASSISTANT: "assistant", RESULT: "result"}

_IN_RUN = "run_id = {run_id:String} AND start_ns BETWEEN {from_ns:Int64} AND {to_ns:Int64}"
_OF_SPANS = f"FROM span_rows FINAL WHERE {_IN_RUN} AND span_id IN {{span_ids:Array(String)}}"
_HEADERS = f"""
    SELECT * EXCEPT (input, output, attributes, resource, events),
        if(empty(span_rows.input), '', span_id) AS input_from, if(empty(span_rows.output), '', span_id) AS output_from
    FROM span_rows FINAL WHERE {_IN_RUN}
"""

Row = TypeVar("Row")
Half = TypeVar("Half", "Content", "StepPreview")


class SpanHeader(Span, kw_only=True):
    """A header is a span without its content. Where a call was seen twice, that may be on the other copy."""

    input_from: str = ""  # the id of the span that holds it
    output_from: str = ""


def header(span: Span) -> SpanHeader:
    """Every span of `RunReader.structure` is a header."""
    return cast(SpanHeader, span)


def role(segment: str) -> str:
    return _ROLES.get(segment[0], "")


class Content(msgspec.Struct):
    span_id: str = ""
    input: str = ""
    output: str = ""


class Argument(NamedTuple):
    name: str  # empty for arguments that are not a JSON object, which count as one
    start: str  # of its value, in JSON
    hash: int


class StepPreview(msgspec.Struct):
    """A preview is enough of a tool step to list it, and to tell it from its neighbours."""

    span_id: str = ""
    has_arguments: bool = False
    arguments: list[Argument] = []
    result: str = ""
    result_hash: int = 0


@dataclass(frozen=True)
class RunReader:
    store: Store
    summary: RunSummary

    def structure(self) -> RecordedRun:
        """Load the run as span headers. `content` and `previews` fetch their bulk."""
        spans = self._rows(SpanHeader, _HEADERS)
        return loader.assemble(self.store, list(spans)).get(self.summary.run_id) or RecordedRun([])

    def content(self, spans: Collection[Span]) -> dict[str, Content]:
        halves = self._halves(Content, f"SELECT span_id, input, output {_OF_SPANS}", spans)
        return {span_id: Content(span_id, asked.input, answered.output) for span_id, asked, answered in halves}

    def previews(self, steps: Collection[Span]) -> dict[str, StepPreview]:
        return {
            span_id: StepPreview(span_id, asked.has_arguments, asked.arguments, answered.result, answered.result_hash)
            for span_id, asked, answered in self._halves(StepPreview, query("step_previews", of_spans=_OF_SPANS), steps)
        }

    def as_sent(self, span_id: str) -> dict[str, str]:
        """Return a span's attributes, resource and events, each in JSON."""
        return next(iter(self._rows(dict, f"SELECT attributes, resource, events {_OF_SPANS}", span_ids=[span_id])), {})

    def texts(self, segments: Iterable[str], earlier_run_id: str = "") -> dict[str, str]:
        parameters = {"run_ids": [self.summary.run_id, earlier_run_id], "segments": list(segments)}
        return dict(self.store.ordered_rows(tuple[str, str], query("segment_texts"), parameters))

    def _halves(self, row_type: type[Half], text: str, spans: Collection[Span]) -> list[tuple[str, Half, Half]]:
        """List each span's id, with the row that holds its input and the one that holds its output."""
        headers = list(map(header, spans))
        ids = list({span_id for span in headers for span_id in (span.input_from, span.output_from) if span_id})
        rows = self._rows(row_type, text, span_ids=ids) if ids else []
        found = defaultdict(row_type, {row.span_id: row for row in rows})
        return [(span.span_id, found[span.input_from], found[span.output_from]) for span in headers]

    def _rows(self, row_type: type[Row], text: str, **more: Any) -> list[Row]:
        bounds = {"run_id": self.summary.run_id, "from_ns": self.summary.start_ns, "to_ns": self.summary.end_ns}
        return self.store.rows(row_type, text, bounds | more)


def analysed_at(store: Store, id_prefix: str) -> int:
    """Return when the run was last analysed, or 0 while there is no such run."""
    text = "SELECT max(analysed_us) FROM run_rows FINAL WHERE startsWith(run_id, lower({prefix:String}))"
    return int(store.column(text, {"prefix": id_prefix})[0])
