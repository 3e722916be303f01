"""One insert at a time. Batches that arrive meanwhile share the next, so the cost of syncing falls as load rises."""

import asyncio
import logging
import traceback
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from spinwatch_collector.service.ingest.batch import Batch
from spinwatch_queries.errors import DiskFull, StoreUnavailable

if TYPE_CHECKING:
    from spinwatch_queries.store import Store

LINGER_SECONDS = 0.5  # It must stay well under the 1.5 s that an exiting agent waits for an answer.

log = logging.getLogger(__name__)


class Writer:
    def __init__(
        self, store: "Store", on_stored: Callable[[list[Batch]], None], nothing_coming: Callable[[], Awaitable[object]]
    ) -> None:
        self._store = store
        self._on_stored = on_stored
        self._nothing_coming = nothing_coming
        self._turn = asyncio.Lock()
        self._waiting: list[Batch] = []
        self._next_insert: asyncio.Task[None] | None = None
        self._failing = False

    async def write(self, batch: Batch) -> None:
        self._waiting.append(batch)
        self._next_insert = self._next_insert or asyncio.create_task(self._insert_waiting())
        await self._next_insert

    async def _insert_waiting(self) -> None:
        async with self._turn:
            # An insert has a fixed cost of about 25 ms, and fewer, larger parts are much less work to merge.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._nothing_coming(), LINGER_SECONDS)
            batches, self._waiting, self._next_insert = self._waiting, [], None
            try:
                await asyncio.to_thread(self._insert, batches)
            except Exception as error:  # a full disk as much as an outage: the sender keeps the spans and retries
                if not self._failing:
                    log.error("Spans cannot be stored, and senders are asked to retry: %.500s", error)
                self._failing = True
                traceback.clear_frames(error.__traceback__)  # they hold the rows
                cause = str(error) if isinstance(error, DiskFull) else "Send them again in a moment."
                raise StoreUnavailable(f"The spans could not be stored. {cause}") from None
            self._failing = False
            self._on_stored(batches)

    def _insert(self, batches: list[Batch]) -> None:
        from spinwatch_queries.store import deleting  # workers import this package, and have no use for the store

        deleted = deleting.deleted_among(self._store, {run_id for batch in batches for run_id in batch.run_ids})
        # Texts go first, so that no stored span lacks its texts.
        for table, rows in (("texts", [one.texts for one in batches]), ("span_rows", [one.spans for one in batches])):
            self._store.insert_encoded(table, deleting.without_runs(b"".join(rows), deleted))
