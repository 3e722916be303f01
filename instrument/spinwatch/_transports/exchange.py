"""Takes a copy of one HTTP exchange with a model. It knows nothing of the client that carries it."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from typing import Any
from urllib.parse import unquote, urlsplit

from spinwatch._agent import braking, calls
from spinwatch._agent.scopes import privacy
from spinwatch._export import backlog, process
from spinwatch._hooks.safety import contained, warn_once
from spinwatch.core import attributes as attr
from spinwatch.core import aws_events, packed
from spinwatch.core.exchange import format_of, is_stream, provider_at, read_prompt, read_reply
from spinwatch.core.recorder.call import Attempt
from spinwatch.core.span import failure_of
from spinwatch.core.wire import Format

REPLY_LIMIT = 64_000_000  # bytes

Read = Callable[[Any], "Exchange | None"]  # It starts an exchange from a client's request, if that is a model call.
Follow = Callable[["Exchange", Any], None]  # It has the client's response copy its bytes to the exchange.

_KEY_HEADERS = "authorization", "x-api-key", "api-key", "x-goog-api-key"
_being_sent: "ContextVar[Exchange | None]" = ContextVar("spinwatch.sending", default=None)


def wire_of(method: str, host: str, path: str) -> Format | None:
    """A call that one client hands to another, as httpx can to aiohttp, has no format: the first has recorded it."""
    outer = _being_sent.get()
    return None if outer and outer.awaits == (host, path) else format_of(method, path)


def exchange_at(method: str, address: str, headers: Mapping[str, Any], body: object) -> "Exchange | None":
    """Start an exchange for a client that holds its URL as text, if the request is a model call."""
    # Reading any other kind of body would consume it.
    if method == "POST" and isinstance(body, bytes | bytearray | str):
        url = urlsplit(address)
        host, path = url.hostname or "", unquote(url.path)
        if wire := wire_of(method, host, path):
            body = body.encode(errors="replace") if isinstance(body, str) else bytes(body)
            return Exchange(wire, host, path, headers, body)
    return None


def begin(read: Read, request: Any) -> "Exchange | None":
    """Raise `Stopped` if a brake forbids the call. No other error reaches the agent."""
    exchange = None
    with contained("reading a request to a model"):
        exchange = read(request)
    if exchange:
        exchange.apply_brakes()
    return exchange


def watching(send: Callable[..., Any], read: Read, follow: Follow) -> Callable[..., Any]:
    """Wrap a client's method that takes a request and returns its response."""

    @wraps(send)
    def watched(self: Any, request: Any, *args: Any, **kwargs: Any) -> Any:
        if not (exchange := begin(read, request)):
            return send(self, request, *args, **kwargs)
        with sending(exchange):
            response = send(self, request, *args, **kwargs)
        with contained("following a model's reply"):
            follow(exchange, response)
        return response

    return watched


def watching_async(send: Callable[..., Any], read: Read, follow: Follow) -> Callable[..., Any]:
    @wraps(send)
    async def watched(self: Any, request: Any) -> Any:
        if not (exchange := begin(read, request)):
            return await send(self, request)
        with sending(exchange):
            response = await send(self, request)
        with contained("following a model's reply"):
            follow(exchange, response)
        return response

    return watched


class sending:
    def __init__(self, exchange: "Exchange") -> None:
        self._exchange = exchange

    def __enter__(self) -> None:
        self._token = _being_sent.set(self._exchange)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        with suppress(ValueError):  # an abandoned coroutine is closed in another context
            _being_sent.reset(self._token)
        self._exchange.__exit__(kind, error, traceback)


def _unpacked(body: bytes) -> bytes:
    """Clients give the bytes decompressed, unless their caller asks otherwise."""
    return packed.unpack(body, REPLY_LIMIT, salvage=True)


class Exchange:
    """The public methods run on the agent's path and only take notes; the backlog reads them."""

    def __init__(self, wire: Format, host: str, path: str, headers: Mapping[str, Any], body: bytes) -> None:
        for key in filter(None, map(headers.get, _KEY_HEADERS)):
            privacy.note_key((key.decode("latin-1") if isinstance(key, bytes) else key).strip().rpartition(" ")[2])
        self.awaits: tuple[str, str] | None = host, path  # until it is answered
        self._wire = wire
        self._call: Attempt | None = None
        self._status, self._ended = 0, False
        self._headers: Mapping[str, str] = {}
        self._decode: Callable[[bytes], bytes] = bytes
        self._chunks: list[bytes] = []
        self._size = self._first_ns = self._last_ns = 0
        backlog.settle_if_full()
        origin = calls.Origin()
        self._braked = bool(origin.scope and origin.scope.brakes)
        backlog.defer(partial(self._read_request, host, path, body, origin), len(body))

    def apply_brakes(self) -> None:
        if self._braked:
            backlog.settle()
            if self._call:
                braking.apply(self._call)

    def respond(self, status: int, headers: Mapping[str, str], decode: Callable[[bytes], bytes] = _unpacked) -> None:
        self.awaits, self._headers = None, headers
        self._status, self._decode, self._last_ns = status, decode, time.time_ns()
        if not self._ended:
            process.unfinished.add(self.end)

    def feed(self, chunk: bytes) -> None:
        self._last_ns = time.time_ns()
        self._first_ns = self._first_ns or self._last_ns
        self._size += len(chunk)
        if self._size <= REPLY_LIMIT and not self._ended:
            self._chunks.append(bytes(chunk))
        # botocore leaves a stream open if its reader stops at the last event.
        if chunk[:1] == b"\0" and aws_events.ends_reply(chunk):
            self.end()

    def __enter__(self) -> Callable[[bytes], None]:
        """The block reads the reply, and an error in it ends the exchange."""
        return self.feed

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None:
            self.end(error)

    def copied(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        with self:
            for chunk in chunks:
                self.feed(chunk)
                yield chunk

    def end(self, error: BaseException | None = None) -> None:
        """It ends at the last chunk, however much later the stream is closed or collected."""
        self.awaits = None
        if self._ended:
            return
        self._ended = True
        process.unfinished.discard(self.end)
        with contained("ending a model call"):
            failure = failure_of(error)
            backlog.defer(partial(self._finish, failure, time.time_ns() if failure else self._last_ns), self._size)

    def _read_request(self, host: str, path: str, body: bytes, origin: calls.Origin) -> None:
        if prompt := read_prompt(self._wire, path, body, calls.recent):
            self._call = origin.begin(prompt, provider_at(host, self._wire), host)
        else:
            self._ended, self._chunks = True, []
            process.unfinished.discard(self.end)
            origin.withdraw()

    def _finish(self, failure: tuple[str, str] | None, end_ns: int) -> None:
        # The call holds the prompt, and the agent may keep its response for long.
        call, self._call, chunks, self._chunks = self._call, None, self._chunks, []
        if not call:
            return
        reply = None
        call.trace.join(self._headers.get(attr.RUN_HEADER, ""), call.span)
        if failure:
            call.span.fail(*failure)
        if self._size > REPLY_LIMIT:
            warn_once("reply", f"a reply of over {REPLY_LIMIT:,} bytes was read only in part")
        with contained("reading a model's reply"):
            reply = read_reply(self._wire, self._status, self._decode(b"".join(chunks)), call.span, self._headers)
        if reply and is_stream(self._headers) and self._first_ns:
            call.record.first_chunk_seconds = (self._first_ns - call.span.start_ns) / 1e9
        call.end(reply, end_ns)
