"""Watches model calls in aiohttp. An attempt is three steps there: connect, send, and start the response."""

from functools import partial, wraps
from types import ModuleType
from typing import Any

from spinwatch._hooks.safety import contained
from spinwatch._transports.exchange import Exchange, begin, sending, wire_of

_arriving: dict[int, Exchange] = {}  # by the id of the reader, which takes neither attributes nor weak references


def patch(aiohttp: ModuleType) -> None:
    connect, send, start = aiohttp.BaseConnector.connect, aiohttp.ClientRequest.send, aiohttp.ClientResponse.start
    read, tee = partial(_read, aiohttp), _tee(aiohttp)

    @wraps(connect)
    async def watched_connect(self: Any, req: Any, *args: Any, **kwargs: Any) -> Any:
        if not (exchange := begin(read, req)):
            return await connect(self, req, *args, **kwargs)
        req._spinwatch = exchange
        with sending(exchange):
            return await connect(self, req, *args, **kwargs)

    @wraps(send)
    async def watched_send(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not (exchange := getattr(self, "_spinwatch", None)):
            return await send(self, *args, **kwargs)
        self._spinwatch = None  # a middleware may send it again
        with sending(exchange):
            response = await send(self, *args, **kwargs)
        response._spinwatch = exchange
        return response

    @wraps(start)
    async def watched_start(self: Any, *args: Any, **kwargs: Any) -> Any:
        if not (exchange := getattr(self, "_spinwatch", None)):
            return await start(self, *args, **kwargs)
        with sending(exchange):
            started = await start(self, *args, **kwargs)
        with contained("following a model's reply"):
            _follow(exchange, self, tee)
        return started

    aiohttp.BaseConnector.connect, aiohttp.ClientRequest.send = watched_connect, watched_send
    aiohttp.ClientResponse.start = watched_start


def _read(aiohttp: ModuleType, request: Any) -> Exchange | None:
    host, path = request.url.host or "", request.url.path
    wire = None if getattr(request, "is_forwarded_by_spinwatch", False) else wire_of(request.method, host, path)
    # Reading any other kind of body would consume it.
    if wire and isinstance(request.body, aiohttp.BytesPayload) and hasattr(request, "__dict__"):
        return Exchange(wire, host, path, request.headers, bytes(request.body._value))
    return None


def _follow(exchange: Exchange, response: Any, tee: type) -> None:
    exchange.respond(response.status, response.headers)
    reader = response.content
    for chunk in getattr(reader, "_buffer", ()):  # what came with the headers
        exchange.feed(chunk)
    if reader.is_eof() or reader.exception():
        exchange.end(reader.exception())
    else:
        reader.__class__ = tee
        _arriving[id(reader)] = exchange


def _tee(aiohttp: ModuleType) -> type:
    """Make a reader that copies the bytes as they arrive, whichever way the caller reads them."""
    base = aiohttp.StreamReader

    def end(self: Any, error: BaseException | None = None) -> None:
        if exchange := _arriving.pop(id(self), None):
            exchange.end(None if type(error) is aiohttp.ClientConnectionError else error)  # the caller let go

    def feed_data(self: Any, data: bytes, *args: Any, **kwargs: Any) -> Any:
        if exchange := _arriving.get(id(self)):
            exchange.feed(data)
        return base.feed_data(self, data, *args, **kwargs)

    def feed_eof(self: Any) -> None:
        base.feed_eof(self)
        end(self)

    def set_exception(self: Any, exc: BaseException, *args: Any, **kwargs: Any) -> None:
        base.set_exception(self, exc, *args, **kwargs)
        end(self, exc)

    methods = {"feed_data": feed_data, "feed_eof": feed_eof, "set_exception": set_exception, "__del__": end}
    return type(base.__name__, (base,), methods | {"__slots__": (), "__module__": base.__module__})
