"""A thread takes finished spans to the store, so that no call waits for it."""

import logging
import socket
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from pathlib import Path
from typing import Self

from spinwatch.core import attributes as attr
from spinwatch.core.otlp_json import export_request
from spinwatch.core.segments import digest
from spinwatch.core.span import Span, new_id
from spinwatch_queries.keys.ledger import Ledger
from spinwatch_queries.store import Store

INTERVAL_SECONDS, BUSY_INTERVAL_SECONDS = 1.0, 4.0  # Storing and analysing a batch costs as much as fifty calls.
BATCH_BYTES = 4_000_000
QUEUE_BYTES = 64_000_000

log = logging.getLogger(__name__)

Deliver = Callable[[bytes], None]  # It takes an OTLP request in JSON, and raises if it should be given it again.


def store_at(folder: Path, store: Store | None = None) -> str:
    """Return a name by which two gateways know that they record into one store."""
    if store and not store.disk:  # a server, which may have many addresses
        return digest(store.lines("SELECT name, uuid FROM system.databases WHERE name = currentDatabase()"))
    return digest(f"{socket.gethostname()} {folder.resolve()}".encode(errors="replace"))


class GatewayOutbox:
    """Leaving the context delivers what is left. Given a ledger, it notes there what a kill would lose."""

    def __init__(self, deliver: Deliver, store: str, ledger: Ledger | None = None) -> None:
        self.store, self.lost = store, 0
        self._deliver, self._ledger = deliver, ledger
        self._queue: deque[tuple[str, Span, int]] = deque()
        self._bytes_in = self._bytes_out = 0  # Each has one writer.
        self._failing = self._closing = False
        self._wake = threading.Event()
        self._thread = threading.Thread(target=self._work, name="gateway-outbox", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        self._wake.set()
        self._thread.join()
        if lost := self.lost + len(self._queue):
            log.warning("%s of the gateway's spans could not be stored. Budgets still counted their calls.", lost)

    def expect(self, call: Span) -> None:
        if self._ledger:
            self._ledger.expect(*_about(call))

    def forget(self, span_ids: list[str]) -> None:
        if self._ledger:
            self._ledger.forget(span_ids)

    def put(self, service: str, span: Span) -> None:
        size, waiting = span.size, self._bytes_in - self._bytes_out
        if waiting + size > QUEUE_BYTES:
            if not self.lost:
                log.warning("The store is not keeping up, so some of the gateway's spans are dropped.")
            self.lost += 1
            if waiting > 2 * QUEUE_BYTES:
                return
            span = _note_of(*_about(span))
            size = span.size
        self._bytes_in += size
        self._queue.append((service, span, size))
        if waiting >= BATCH_BYTES and not self._failing:
            self._wake.set()

    def _work(self) -> None:
        last_round = busy = False
        while not last_round:
            self._wake.wait(BUSY_INTERVAL_SECONDS if busy else INTERVAL_SECONDS)
            self._wake.clear()
            last_round, due, busy = self._closing, self._bytes_in, bool(self._queue)
            while self._queue and self._bytes_out < due and self._send_batch():
                pass

    def _send_batch(self) -> bool:
        batch, size = [], 0
        while self._queue and size < BATCH_BYTES:
            batch.append(self._queue.popleft())
            size += batch[-1][2]
        by_service = defaultdict(list)
        for service, span, _ in batch:
            try:
                span.complete()
            except Exception:
                log.exception("A span's text could not be recorded.")
            by_service[service].append(span)
        groups = [({"service.name": service}, spans) for service, spans in by_service.items()]
        try:
            self._deliver(export_request(groups, attr.GATEWAY_SCOPE))
        except Exception as error:
            if not self._failing:
                log.warning("The gateway's spans cannot be stored just now: %s", error)
            self._failing = True
            self._queue.extendleft(reversed(batch))
            return False
        self._failing = False
        self._bytes_out += size
        self.forget([span.span_id for _, span, _ in batch])
        return True


def _note_of(span_id: str, run_id: str, agent: str, time_ns: int) -> Span:
    """The note marks the run as incomplete, unless that span has arrived after all."""
    return Span(
        trace_id=run_id,
        span_id=new_id(8),
        parent_id=span_id,
        name="dropped spans",
        attributes={attr.AGENT: agent, attr.DROPPED_SPANS: 1},
        start_ns=time_ns,
        end_ns=time_ns,
    )


def _about(span: Span) -> tuple[str, str, str, int]:
    return span.span_id, span.trace_id, span.attributes.get(attr.AGENT) or "", span.start_ns


def notes_of(lost: list[tuple[str, str, str, int]]) -> bytes:
    """Return an OTLP request that marks the runs of the calls in `Ledger.unstored`."""
    return export_request([({"service.name": call[2]}, [_note_of(*call)]) for call in lost], attr.GATEWAY_SCOPE)
