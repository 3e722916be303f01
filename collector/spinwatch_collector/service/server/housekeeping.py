"""The collector's periodic work: late analysis and deletes, retention, indexes, the disk and agents' leftovers."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from spinwatch.core import leftovers
from spinwatch_collector.service.ingest import Export, Ingest
from spinwatch_collector.service.services import Services
from spinwatch_queries import units
from spinwatch_queries.errors import StoreUnavailable, UserError
from spinwatch_queries.store import deleting, upkeep

CATCH_UP_SECONDS, RETENTION_SECONDS, INDEX_SECONDS, RESERVE_SECONDS = 300, 6 * 3600, 60, 10
LEFTOVERS_SECONDS = RETRY_SECONDS = 30

log = logging.getLogger(__name__)


@asynccontextmanager
async def housekeeping(services: Services) -> AsyncIterator[None]:
    caught_up: float | None = None

    def catch_up() -> None:
        """Look at all runs at first, and later at what another collector or a replica may have left."""
        nonlocal caught_up
        start = time.time()
        look_back = None if caught_up is None else start - caught_up + CATCH_UP_SECONDS * 2
        services.analyser.touch(upkeep.stale_runs(services.store, look_back))
        caught_up = start

    def expire() -> None:
        if (days := services.config.retention_days) and (expired := upkeep.expired_runs(services.store, days)):
            deleting.remove_runs(services.store, expired)
            log.warning("Retention deleted %s received over %g days ago.", units.count(len(expired), "run"), days)

    stopping = asyncio.Event()
    schedule: list[tuple[int, Callable[[], object]]] = [(CATCH_UP_SECONDS, catch_up), (RETENTION_SECONDS, expire)]
    schedule.append((CATCH_UP_SECONDS, partial(deleting.finish, services.store)))
    if services.store.disk:
        schedule.append((RESERVE_SECONDS, services.store.disk.tend))
        schedule.append((INDEX_SECONDS, partial(upkeep.index, services.store, stopping.is_set)))
    jobs = asyncio.gather(*(_every(seconds, job, stopping) for seconds, job in schedule))
    try:
        yield
    finally:
        stopping.set()
        await jobs


async def _every(seconds: float, job: Callable[[], object], stopping: asyncio.Event) -> None:
    while not stopping.is_set():
        pause = seconds
        try:
            await asyncio.to_thread(job)
        except Exception as error:
            log.warning("Housekeeping failed and will be retried: %s", error)
            pause = RETRY_SECONDS
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), pause)


async def collect_leftovers(ingest: Ingest, port: int) -> None:
    """Take in the notes of dropped spans that agents here left, as they exited while the collector was down."""
    while True:
        with suppress(OSError, RuntimeError, StoreUnavailable):  # they stay for the next round
            for path in leftovers.folder(port).glob("*.pb"):
                try:
                    with ingest.request() as reservation:
                        await ingest.accept(Export(path.read_bytes(), "protobuf"), reservation)
                except StoreUnavailable:
                    raise
                except UserError as error:
                    log.warning("%s is damaged and was removed: %s", path, error)
                path.unlink()
        await asyncio.sleep(LEFTOVERS_SECONDS)
