"""From a request's bytes to stored rows. A request is answered only once its rows are on disk."""

import asyncio
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self

from spinwatch.core.prices import Prices
from spinwatch_collector.service.ingest.batch import Batch, Export
from spinwatch_collector.service.ingest.memory import MemoryBudget, Reservation
from spinwatch_collector.service.ingest.pool import Pool
from spinwatch_collector.service.ingest.writer import Writer

if TYPE_CHECKING:  # workers import this package too, and have no use for the store's libraries
    from spinwatch_queries.store import Store

__all__ = ["Export", "Ingest"]


class Ingest:
    """Leaving the context waits for the requests in hand, and refuses new ones."""

    def __init__(self, store: "Store", prices: Prices, on_stored: Callable[[set[str]], None]) -> None:
        self.counters = Counter(accepted_spans=0, rejected_spans=0, refused_requests=0)
        self._on_stored = on_stored
        self._began: list[float] = []  # of the requests in hand
        self._budget = MemoryBudget()
        self._pool = Pool(prices)
        self._writer = Writer(store, self._stored, self._pool.done.wait)

    async def __aenter__(self) -> Self:
        self._pool.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._budget.close()
        await asyncio.to_thread(self._pool.close)

    def is_saturated(self) -> bool:
        """Ingest stays saturated until the queued requests are answered, as a sender with few connections waits."""
        return min([time.monotonic(), *self._began]) - self._pool.queued_at < 1

    @contextmanager
    def request(self) -> Iterator[Reservation]:
        """Admit a request before reading it. The receiver counts what it reads against the reservation."""
        try:
            with self._budget.reserve() as reservation:
                yield reservation
        except Exception as error:
            self.counters["refused_requests"] += 1
            traceback.clear_frames(error.__traceback__)  # they hold the body, in cycles that are collected late
            raise

    async def accept(self, export: Export, reservation: Reservation) -> Batch:
        """Store a request's spans. StoreUnavailable means "send it again"; any other UserError means "do not"."""
        storing = asyncio.create_task(self._store(export, reservation))
        self._began.append(began := time.monotonic())
        try:
            return await asyncio.shield(storing)
        except asyncio.CancelledError:
            # The sender has gone, but the work goes on, and must keep its memory until it ends.
            await asyncio.gather(storing, return_exceptions=True)
            raise
        finally:
            self._began.remove(began)

    async def _store(self, export: Export, reservation: Reservation) -> Batch:
        batch = await self._pool.prepare(export)
        reservation.take(max(batch.size - reservation.held, 0))  # a compressed request grows
        if batch.spans:
            await self._writer.write(batch)
        self.counters.update(accepted_spans=batch.accepted, rejected_spans=batch.rejected)
        return batch

    def _stored(self, batches: list[Batch]) -> None:
        self._pool.remember([batch.text_keys for batch in batches])
        self._on_stored({run_id for batch in batches for run_id in batch.run_ids})
