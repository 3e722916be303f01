"""Read what the analysis needs of some runs: their spans without the bulk, and the outlines of their segments."""

from collections import defaultdict
from collections.abc import Collection

import msgspec

from spinwatch.core.segments import RESULT, TOOLS, Outline, PartKind, PartOutline
from spinwatch_queries import sql_files
from spinwatch_queries.span import Span
from spinwatch_queries.store import Store

_COLUMNS = ", ".join(Span.__struct_fields__[: Span.__struct_fields__.index("attributes")])
_QUERY = "SELECT run_id, segment, outline, chars FROM texts WHERE run_id IN {run_ids:Array(String)}"
_ONLY = " AND segment IN {segments:Array(String)}"
_KINDS: dict[str, PartKind] = {TOOLS: "tool", RESULT: "result"}
_decode = msgspec.json.Decoder(Outline).decode


class _OrderedSpan(Span, array_like=True, kw_only=True):
    """The fields after `_COLUMNS` keep their defaults."""


class _Row(msgspec.Struct, array_like=True, gc=False):
    run_id: str
    segment: str
    outline: str
    chars: int


def select_spans(store: Store, name: str, parameters: dict[str, object]) -> list[Span]:
    """Select spans from the rows that the query of this name gives."""
    query = sql_files.load(__package__, "analysed_columns").replace("$columns", _COLUMNS)
    return list(store.ordered_rows(_OrderedSpan, query + sql_files.load(__package__, name), parameters))


def read_spans(store: Store, run_ids: Collection[str]) -> list[Span]:
    return select_spans(store, "run_spans", {"run_ids": list(run_ids)}) if run_ids else []


def read_outlines(
    store: Store, run_ids: Collection[str], segments: Collection[str] | None = None
) -> dict[str, dict[str, Outline]]:
    """Read the outlines by run and segment. A segment that came with only its text is one part of that length."""
    outlines: dict[str, dict[str, Outline]] = defaultdict(dict)
    query, named = (_QUERY, {}) if segments is None else (_QUERY + _ONLY, {"segments": list(segments)})
    for row in store.ordered_rows(_Row, query, {"run_ids": list(run_ids)} | named) if run_ids else ():
        try:
            outlines[row.run_id][row.segment] = _decode(row.outline)
        except ValueError:
            whole = PartOutline(_KINDS.get(row.segment[:1], "text"), row.chars)
            outlines[row.run_id].setdefault(row.segment, Outline((whole,)))
    return outlines
