"""Decides what becomes of a request: it is refused, passed on, or passed on and metered."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import aiohttp
import msgspec
from aiohttp import web

from spinwatch.core import json_text, packed
from spinwatch.core.exchange import format_of, read_prompt
from spinwatch.core.prices import Prices
from spinwatch.core.recent import RecentRequests
from spinwatch.core.wire import Format, openai_chat
from spinwatch_collector.gateway.meter import BODY_BYTES, HUNG_UP, Meter, contained
from spinwatch_collector.gateway.refusals import Refusal
from spinwatch_collector.gateway.relay import Hop
from spinwatch_collector.gateway.rewriting import Undo, ask_for_usage
from spinwatch_collector.gateway.upstreams import keys_in
from spinwatch_queries.keys.limits import Limits

COUNTING = r"/messages/count_tokens|:countTokens|/count-tokens(:rawPredict)?|/responses/input_tokens|/api/show"
# Any other POST may cost money. These count tokens, store, look up, cancel, sign in or report events.
_FREE = re.compile(
    rf"({COUNTING}|/(moderations|tokenize|cancel|oauth/token|traces/ingest|event_logging/.+)"
    r"|/(files|uploads(/[^/]+/(parts|complete))?|conversations(/[^/]+(/items)?)?))/?$"
)
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])

Door = Callable[[web.BaseRequest], Hop]  # It says who is calling and where the request goes, or raises Refusal.


class Proxy:
    def __init__(self, door: Door, prices: Prices, session: aiohttp.ClientSession) -> None:
        self._door, self._prices, self._session = door, prices, session
        self._recent = RecentRequests()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        hop = None
        try:
            if request.headers.get("upgrade", "").lower() == "websocket":  # A client then falls back to HTTP at once.
                raise Refusal(426, "The gateway does not carry WebSockets. Use HTTP.")
            hop = self._door(request)
            if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
                request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            if wire := format_of(request.method, hop.url.path):
                return await self._call_model(hop, wire)
            if request.method == "POST" and not _FREE.search(hop.url.path):
                hop.go_unmetered(hop.url.path)
            return await hop.forward(self._session, request.content if request.body_exists else None)
        except Refusal as refusal:
            return refusal.response(request, hop.run_headers if hop else {})

    async def _call_model(self, hop: Hop, wire: Format) -> web.StreamResponse:
        body, undo, hop.meter = self._prepare(hop, wire, await _read(hop.request))
        if not hop.meter:
            hop.go_unmetered(hop.url.path)
            return await hop.forward(self._session, body)
        await hop.meter.begin(hop.request.headers, partial(self._door, hop.request))
        try:
            return await hop.forward(self._session, body, undo)
        finally:
            hop.meter.end(*HUNG_UP)  # This does nothing if the call has ended in another way.

    def _prepare(self, hop: Hop, wire: Format, body: bytes) -> tuple[bytes, Undo | None, Meter | None]:
        """Return the body to send, the way back to the client's if it differs, and the call's meter."""
        account, trouble = hop.account, "This body cannot be read as a model call"
        with contained("reading a request"), suppress(ValueError):
            for key in keys_in(hop.headers).values():
                account.privacy.note_key(key)
            plain = packed.unpack(body, BODY_BYTES)
            fields = json_text.decode(_FIELDS, plain)
            streams = json_text.parsed(fields.get("stream")) is True or ":stream" in hop.url.path
            may_ask = streams and wire is openai_chat and plain is body
            sent, undo = ask_for_usage(body, fields) if may_ask else (body, None)
            if json_text.parsed(fields.get("background")):
                trouble = "A background call reports its usage too late"
            elif prompt := read_prompt(wire, hop.url.path, sent if undo else plain, self._recent):
                return sent, undo, Meter(account, wire, hop.upstream.host, prompt, self._prices, streams)
        if account.budget.limits != Limits():
            raise Refusal(400, f"{trouble}, so it cannot be counted against the limits.")
        return body, None, None


async def _read(request: web.BaseRequest) -> bytes:
    chunks, size = [], 0
    async for chunk in request.content.iter_any():
        if max(size := size + len(chunk), request.content_length or 0) > BODY_BYTES:
            raise Refusal(413, f"The request is over {BODY_BYTES >> 20} MiB.")
        chunks.append(chunk)
    return b"".join(chunks)
