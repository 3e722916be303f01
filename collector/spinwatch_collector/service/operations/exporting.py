"""Give stored runs as OTLP JSON Lines, a page at a time."""

from collections.abc import Iterator, Sequence

from spinwatch_collector.inputs.batches import batches
from spinwatch_collector.inputs.files import to_otlp
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.importing import stored_spans
from spinwatch_collector.service.services import Services
from spinwatch_queries import sql_files
from spinwatch_queries.findings.kinds import cache_reread
from spinwatch_queries.reads.runs import find_run, find_run_id
from spinwatch_queries.run.loader import load_runs
from spinwatch_queries.span import Span, Text
from spinwatch_queries.store import upkeep

PAGE_RUNS, PAGE_SPANS, PAGE_BYTES = 1000, 1000, 4 * 2**20

Key = tuple[str, str]  # a run's id, and a span's or a segment's
_TEXTS = """
    SELECT {} FROM texts FINAL PREWHERE (run_id, segment) IN {{keys:Array(Tuple(String, String))}}
    SETTINGS max_threads = 1, max_block_size = 256
"""


def chosen_runs(services: Services, runs: list[str]) -> list[str]:
    """Return the full ids of the named runs, or of all runs if none is named."""
    if runs:
        return sorted({find_run_id(services.store, run) for run in runs})
    return upkeep.all_runs(services.store)


def span_sizes(services: Services, run_ids: list[str], after: Key) -> list[tuple[Key, int]]:
    parameters = {"run_ids": run_ids, "after_run": after[0], "after_span": after[1], "limit": PAGE_SPANS}
    rows = services.store.rows(dict, sql_files.load(__package__, "export_keys"), parameters)
    return [((row["run_id"], row["id"]), row["size"]) for row in rows]


def span_page(services: Services, keys: list[Key]) -> list[Span]:
    found = stored_spans(services.store, keys)
    return [found[key] for key in keys if key in found]


def text_sizes(services: Services, keys: list[Key]) -> list[tuple[Key, int]]:
    rows = services.store.rows(dict, _TEXTS.format("run_id, segment, chars"), {"keys": keys})
    return [((row["run_id"], row["segment"]), row["chars"]) for row in rows]


def segment_texts(services: Services, keys: list[Key]) -> list[Text]:
    return services.store.rows(Text, _TEXTS.format("*"), {"keys": keys})


def compared_runs(services: Services, run_ids: list[str]) -> list[Key]:
    """Pair each of these runs with each other run that one of its findings rests on."""
    query = """
        SELECT DISTINCT run_id, earlier FROM run_rows FINAL ARRAY JOIN findings.earlier_run_id AS earlier
        WHERE run_id IN {run_ids:Array(String)} AND earlier NOT IN ('', run_id)
    """
    return [(row["run_id"], row["earlier"]) for row in services.store.rows(dict, query, {"run_ids": run_ids})]


def carried_rereads(services: Services, run_id: str) -> list[tuple[Key, str]]:
    store, settings = services.store, services.config.analysis
    return [
        ((run_id, span_id), reread)
        for run in load_runs(store, [run_id]).values()
        for span_id, reread in cache_reread.carried(store, run, find_run(store, run_id), settings.for_agent(run.agent))
    ]


def export_lines(call: Caller, run_ids: Sequence[str]) -> Iterator[bytes]:
    """Each text is written once per run, on the first span that names it."""
    written: set[Key] = set()
    for spans in _span_pages(call, run_ids):
        unwritten = sorted(_named(spans) - written)
        sizes = dict(call(text_sizes, keys=unwritten)) if unwritten else {}
        for page in _pages(spans, sizes):
            new = sorted(_named(page) - written)
            texts = call(segment_texts, keys=new) if new else []
            yield from to_otlp.lines(page, {(text.run_id, text.segment): text for text in texts}, PAGE_BYTES)
            written = {key for key in written.union(new) if key[0] == page[-1].run_id}


def _span_pages(call: Caller, run_ids: Sequence[str]) -> Iterator[list[Span]]:
    exported = set(run_ids)
    for start in range(0, len(run_ids), PAGE_RUNS):
        some, after = list(run_ids[start : start + PAGE_RUNS]), ("", "")
        parted = {run_id for run_id, earlier in call(compared_runs, run_ids=some) if earlier not in exported}
        rereads = dict(pair for run_id in parted for pair in call(carried_rereads, run_id=run_id))
        while sizes := dict(call(span_sizes, run_ids=some, after=after)):
            for keys in batches(sizes, sizes.__getitem__, PAGE_BYTES):
                spans = call(span_page, keys=keys)
                for span in spans:
                    span.reread = rereads.get((span.run_id, span.span_id), span.reread)
                yield spans
            after = next(reversed(sizes))


def _pages(spans: list[Span], sizes: dict[Key, int]) -> Iterator[list[Span]]:
    """A span's size is that of the texts which it is the first to name."""
    return batches(spans, lambda span: sum(sizes.pop(key, 0) for key in _named([span])), PAGE_BYTES)


def _named(spans: list[Span]) -> set[Key]:
    return {(span.run_id, segment) for span in spans for segment in span.named_segments}
