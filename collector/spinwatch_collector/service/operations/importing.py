"""The store's side of an import: keep what is new, and analyse the runs that changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator

import msgspec

from spinwatch.core.attributes import TRANSCRIPT_SCOPE as SCOPE
from spinwatch_collector.inputs.batches import batches
from spinwatch_collector.inputs.files.reading import Receipt
from spinwatch_collector.inputs.normalise.rows import Row
from spinwatch_collector.inputs.normalise.spans import normalise
from spinwatch_collector.inputs.privacy import conceal, keeps_content
from spinwatch_collector.inputs.raw_span import RawSpan
from spinwatch_collector.service.services import Services
from spinwatch_queries import sql_files
from spinwatch_queries.errors import UserError
from spinwatch_queries.span import Span, Text
from spinwatch_queries.store import Store, deleting
from spinwatch_queries.summary import RunSummary

BATCH_BYTES = 24 * 2**20  # Every insert and look-up has a fixed cost.


class Stored(msgspec.Struct):
    new: int = 0
    updated: int = 0
    changed_runs: set[str] = set()


class _Owner(msgspec.Struct):
    span_id: str
    start_ns: int
    run_id: str


def store_spans(services: Services, raw: list[RawSpan]) -> Stored:
    return _store(services.store, *normalise(raw, services.config.price_list))


def store_rows(services: Services, rows: list[Row], receipts: list[Receipt], by_hand: bool = False) -> Stored:
    """The command that read the files has masked the rows, so that no secret travels."""
    spans, texts = [row.span for row in rows], [text for row in rows for text in row.texts]
    for span in spans:
        services.config.price_list.apply(span)
    if not keeps_content():
        conceal(spans, texts, with_content=False)
    if by_hand:
        deleting.admit(services.store, {span.run_id for span in spans})
    stored = _store(services.store, spans, texts)
    if receipts:
        deleted = deleting.deleted_among(services.store, {receipt.run_id for receipt in receipts})
        services.store.insert("receipts", [receipt for receipt in receipts if receipt.run_id not in deleted])
    return stored


def receipts_for(services: Services, stamps: list[str]) -> list[Receipt]:
    """Give the receipts of the sources with these stamps whose runs are all still stored."""
    found = services.store.rows(Receipt, sql_files.load(__package__, "receipts"), {"stamps": stamps})
    runs = Counter(receipt.stamp for receipt in found)
    return [receipt for receipt in found if runs[receipt.stamp] == receipt.runs]


def _store(store: Store, spans: list[Span], texts: list[Text]) -> Stored:
    """A span that is stored already is not written again, so its arrival time stays and no alert takes it for new."""
    deleted = deleting.deleted_among(store, {span.run_id for span in spans})
    spans = [span for span in spans if span.run_id not in deleted]
    replayed = _replayed(store, [span for span in spans if span.scope == SCOPE])
    latest: dict[tuple[str, str], Span] = {}
    for span in spans:
        if (key := (span.run_id, span.span_id)) not in replayed and _supersedes(span, latest.get(key)):
            latest[key] = span
    query = "SELECT DISTINCT run_id FROM span_rows WHERE run_id IN {run_ids:Array(String)}"
    begun = set(store.column(query, {"run_ids": list({run_id for run_id, _ in latest})}))
    known = stored_spans(store, [key for key in latest if key[0] in begun]) if begun else {}
    outcome, changed = Stored(), []
    for key, span in latest.items():
        old = known.get(key)
        if not _supersedes(span, old):
            continue
        if old and span.scope == SCOPE:
            # A row is replaced only within its day. A log without times is dated by its file, so all of it moves.
            span.start_ns, span.end_ns = old.start_ns, span.end_ns - max(span.start_ns - old.start_ns, 0)
            if not _differs(span, old):
                continue
        outcome.new += not old
        outcome.updated += bool(old)
        outcome.changed_runs.add(span.run_id)
        changed.append(span)
    # Texts go first: after an interruption their spans are still new, so a second import writes both.
    store.insert("texts", [text for text in texts if text.run_id in outcome.changed_runs])
    store.insert("span_rows", changed)
    return outcome


def analysed_runs(services: Services, run_ids: list[str], changed: list[str]) -> list[RunSummary]:
    failed = services.analyser.failed_runs
    services.analyser.touch(changed)
    services.analyser.settle()
    if services.analyser.failed_runs > failed:  # A gate must not pass a run that it never saw.
        raise UserError("The spans were read, but a run could not be analysed; the log has the cause.")
    query = "SELECT * EXCEPT (context, replayable) FROM run_rows FINAL WHERE run_id IN {run_ids:Array(String)}"
    return services.store.rows(RunSummary, query, {"run_ids": run_ids})


def row_batches(items: Iterable[Row | Receipt]) -> Iterator[tuple[list[Row], list[Receipt]]]:
    """A receipt follows its rows, so it is never stored before them."""
    encode = msgspec.msgpack.Encoder().encode  # It is only for the size, and much quicker than JSON.
    for batch in batches(items, lambda item: len(encode(item)), BATCH_BYTES):
        yield [item for item in batch if isinstance(item, Row)], [item for item in batch if isinstance(item, Receipt)]


def stored_spans(store: Store, keys: Collection[tuple[str, str]]) -> dict[tuple[str, str], Span]:
    """The keys are pairs of a run's id and a span's."""
    ids = {"run_ids": list({run_id for run_id, _ in keys}), "span_ids": list({span_id for _, span_id in keys})}
    rows = store.rows(Span, sql_files.load(__package__, "stored_spans"), ids)
    return {(row.run_id, row.span_id): row for row in rows}


def _supersedes(span: Span, old: Span | None) -> bool:
    if old is None:
        return True
    if span.scope == SCOPE and (span.end_ns, span.source == old.source) < (old.end_ns, True):
        return False  # It is an earlier state of the transcript, or another file's copy of it.
    return _differs(span, old)


def _differs(span: Span, old: Span) -> bool:
    return msgspec.structs.replace(span, source=old.source, received_us=old.received_us) != old


def _replayed(store: Store, spans: list[Span]) -> set[tuple[str, str]]:
    """A resumed session can copy its history under a new id. Each span stays with the first run that had it."""
    if not spans:
        return set()
    starts = [span.start_ns for span in spans]
    wanted = {"span_ids": [span.span_id for span in spans], "first_ns": min(starts), "last_ns": max(starts)}
    stored = store.rows(_Owner, sql_files.load(__package__, "span_owners"), wanted)
    owners = {(row.span_id, row.start_ns): row.run_id for row in stored}
    return {
        (span.run_id, span.span_id)
        for span in spans
        if owners.setdefault((span.span_id, span.start_ns), span.run_id) != span.run_id
    }
