"""The gateway's HTTP server, which has a thread and an event loop of its own."""

import asyncio
import logging
import resource
import socket
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress

from aiohttp import web

from spinwatch.core.prices import Prices
from spinwatch_collector.gateway.proxy import Door, Proxy
from spinwatch_collector.gateway.relay import HEADER_BYTES, open_session

_OPEN_FILES = 10_240  # A call in flight takes two.

log = logging.getLogger(__name__)


@contextmanager
def serving(door: Door, prices: Prices, listener: socket.socket, drain_seconds: float) -> Iterator[None]:
    """Leaving the context gives the calls in flight `drain_seconds`, and then cuts them."""
    started, stop = Future[None](), Future[None]()

    async def serve() -> None:
        async with open_session() as session:
            server = _Server(
                Proxy(door, prices, session).handle,
                handler_cancellation=True,
                auto_decompress=False,
                access_log=None,
                logger=log,
                max_field_size=HEADER_BYTES,
            )
            runner = web.ServerRunner(server, shutdown_timeout=drain_seconds / 2)  # It waits that long twice.
            await runner.setup()
            await web.SockSite(runner, listener, backlog=1024).start()
            started.set_result(None)
            await asyncio.wrap_future(stop)
            await runner.cleanup()

    with ThreadPoolExecutor(1, "gateway") as thread:
        # `asyncio.run` waits for the handlers of the calls that were cut, which charge them as they unwind.
        served = thread.submit(asyncio.run, serve())
        try:
            next(as_completed([started, served])).result()  # A gateway that cannot start raises here.
            yield
        finally:
            stop.set_result(None)


def allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:  # A negative one is no limit.
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES), hard))


class _Server(web.Server):
    def __call__(self) -> web.RequestHandler:
        return _Connection(self, loop=self._loop, **self._kwargs)


class _Connection(web.RequestHandler):
    def handle_error(
        self, request: web.BaseRequest, status: int = 500, exc: BaseException | None = None, message: str | None = None
    ) -> web.StreamResponse:
        """The parser's message quotes the request, which holds a key."""
        return super().handle_error(request, status, exc, message and "spinwatch: The request is not valid HTTP.")


def _without_details(record: logging.LogRecord) -> bool:
    """The errors that aiohttp logs quote the request too."""
    if record.exc_info and record.exc_info[0]:
        record.msg, record.args = "The gateway could not handle a request (%s).", (record.exc_info[0].__name__,)
        record.exc_info = None
    return True


log.addFilter(_without_details)
