"""The HTTP hop: a request goes on as it came, and the reply comes back as it arrives."""

import asyncio
import re
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from spinwatch.core import packed
from spinwatch.core.privacy import MASK
from spinwatch_collector.gateway.accounts import Account
from spinwatch_collector.gateway.budget import Unpriced
from spinwatch_collector.gateway.meter import BODY_BYTES, DISCONNECTED, HUNG_UP, Meter
from spinwatch_collector.gateway.refusals import SPENT, Refusal
from spinwatch_collector.gateway.rewriting import KeyMask, Undo, UsageRemover
from spinwatch_collector.gateway.upstreams import Upstream

HEADER_BYTES = 65_536
_NEVER_SENT = (
    aiohttp.ClientConnectorError,
    aiohttp.ConnectionTimeoutError,
    aiohttp.ClientHttpProxyError,
    ConnectionRefusedError,
)
_OF_ONE_CONNECTION = {
    *("connection", "keep-alive", "proxy-authenticate", "proxy-authorization", "proxy-connection"),
    *("te", "trailer", "transfer-encoding", "upgrade", "host", "expect", "http2-settings"),
}

Body = bytes | aiohttp.StreamReader | None


class _Forwarded(aiohttp.ClientRequest):
    is_forwarded_by_spinwatch = True  # `spinwatch.auto`, if this process has it, must not record it again.


def open_session() -> aiohttp.ClientSession:
    """It adds nothing to a request and keeps nothing of a reply. How long a model may take is the client's choice."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30),
        cookie_jar=aiohttp.DummyCookieJar(),
        skip_auto_headers=("Accept", "Accept-Encoding", "Content-Type", "User-Agent"),
        auto_decompress=False,
        request_class=_Forwarded,
        max_field_size=HEADER_BYTES,
    )


@dataclass
class Hop:
    """A request that a door has let in, with the address and the headers with which it goes on."""

    request: web.BaseRequest
    account: Account
    upstream: Upstream
    url: URL
    headers: CIMultiDict[str]
    secret: str = ""  # the provider's key, where the gateway holds it
    meter: Meter | None = None

    @property
    def run_headers(self) -> dict[str, str]:
        return self.meter.run_headers if self.meter else {}

    def go_unmetered(self, route: str) -> None:
        """A request that may cost money is refused under a dollar limit, and otherwise marks its run."""
        run = self.account.named_run(self.request.headers)
        if self.account.budget.limits.max_cost:
            remedy = "Make it without the gateway, or with no dollar limit."
            unpriced = Unpriced(f"A request to {route[:200]} cannot be priced", remedy)
            raise Refusal(SPENT, self.account.refuse(run, unpriced), unpriced.brake)
        self.account.note_unmetered(run, route)

    async def forward(self, session: aiohttp.ClientSession, body: Body, undo: Undo | None = None) -> web.StreamResponse:
        """`undo` is given if the gateway has changed the body to ask for usage."""
        try:
            async with _watched(await self._send(session, body, changed=bool(undo))) as reply:
                if undo and isinstance(body, bytes) and await _rejects_usage_option(reply):
                    return await self.forward(session, undo(body))
                headers = end_to_end(reply.headers, self.secret)
                if self.meter:
                    self.meter.respond(reply.status, reply.headers)
                    headers.update(self.run_headers)
                    if reply.status in (307, 308):  # The client will make the call again, at that address.
                        self.meter.end()
                        self.go_unmetered(f"{self.url.path}, redirected")
                if reply.status >= 300:
                    return await self._pass_error(reply, headers)
                return await self._pass_stream(reply, headers, asked_for_usage=bool(undo))
        except (aiohttp.ClientError, OSError) as error:
            message = _no_answer(self.upstream, error)
            if self.meter:
                self.meter.end("connection_error" if isinstance(error, _NEVER_SENT) else DISCONNECTED, message)
            raise Refusal(502, message) from None

    async def _send(self, session: aiohttp.ClientSession, body: Body, changed: bool) -> aiohttp.ClientResponse:
        headers, proxy, tls = self.headers.copy(), self.upstream.proxy, self.upstream.tls
        if proxy and proxy.scheme not in ("http", "https"):
            remedy = "Name an HTTP one in HTTPS_PROXY, or set NO_PROXY"
            raise ConnectionRefusedError(0, f"it cannot use a {proxy.scheme} proxy. {remedy}")
        if self.url.user or self.url.password:  # A login in the URL takes this header, as it does in the SDKs.
            headers.popall("authorization", None)
        if changed:
            headers.popall("content-length", None)
        if changed or self.secret:  # The added chunk must be taken out, and the key masked.
            headers["Accept-Encoding"] = "identity"
        elif offered := headers.get("accept-encoding"):
            headers["Accept-Encoding"] = _readable_only(offered)
        return await session.request(
            self.request.method, self.url, headers=headers, data=body, allow_redirects=False, proxy=proxy, ssl=tls
        )

    async def _pass_error(self, reply: aiohttp.ClientResponse, headers: CIMultiDict[str]) -> web.Response:
        """An error is passed on whole, since the provider may quote in it the key that it was given."""
        body, reason = await reply.read(), reply.reason
        if self.meter:
            self.meter.feed(body)
            self.meter.end()
        if self.secret:
            reason = reason and reason.replace(self.secret, MASK)
            quoted = re.escape(self.secret).replace("/", r"\\?/").encode()  # Some servers escape each slash in JSON.
            masked, quotes = re.subn(quoted, MASK.encode(), packed.unpack(body, BODY_BYTES, salvage=True))
            if quotes:
                body = masked
                headers.popall("content-encoding", None)
                headers.popall("content-length", None)
        return web.Response(status=reply.status, reason=reason, headers=headers, body=body)

    async def _pass_stream(
        self, reply: aiohttp.ClientResponse, headers: CIMultiDict[str], asked_for_usage: bool
    ) -> web.StreamResponse:
        meter, mask, remover = self.meter, KeyMask(self.secret) if self.secret else None, None
        if asked_for_usage and reply.content_type == "text/event-stream" and "content-encoding" not in headers:
            remover = UsageRemover()
            headers.popall("content-length", None)
        response, failure = web.StreamResponse(status=reply.status, headers=headers), HUNG_UP
        with suppress(ConnectionError):
            await response.prepare(self.request)
            while True:
                try:
                    chunk = await reply.content.readany()
                except (aiohttp.ClientError, OSError):
                    failure = DISCONNECTED, "The provider cut its reply short."
                    break
                last = reply.content.at_eof()
                chunk = mask.feed(chunk, last) if mask else chunk
                if meter:
                    meter.feed(chunk)
                    if last:
                        meter.end()  # The client's next call must find this one charged.
                if chunk := remover.feed(chunk, last) if remover else chunk:
                    await response.write(chunk)
                if last:
                    return response
        if meter:
            meter.end(*failure)
        if self.request.transport:
            self.request.transport.close()  # A reply that was cut must not look whole.
        return response


@asynccontextmanager
async def _watched(reply: aiohttp.ClientResponse) -> AsyncIterator[aiohttp.ClientResponse]:
    """After a bad chunk header aiohttp closes the connection, but leaves the body's reader waiting for good."""

    def end_body(_: object = None) -> None:
        if not (reply.content.is_eof() or reply.content.exception()):
            reply.content.set_exception(aiohttp.ClientPayloadError())

    protocol = reply.connection.protocol if reply.connection else None
    if closed := None if protocol is None else protocol.closed:
        closed.remove_done_callback(_ignore_error)  # An earlier call on this connection added it.
        closed.add_done_callback(_ignore_error)
        closed.add_done_callback(end_body)
    else:
        end_body()
    try:
        async with reply:
            yield reply
    finally:
        if closed:
            closed.remove_done_callback(end_body)


def _ignore_error(closed: asyncio.Future[None]) -> None:
    """Otherwise asyncio would log it whenever a provider resets an idle connection."""
    if not closed.cancelled():
        closed.exception()


async def _rejects_usage_option(reply: aiohttp.ClientResponse) -> bool:
    return reply.status in (400, 422) and b"stream_options" in await reply.read()


def _no_answer(upstream: Upstream, error: aiohttp.ClientError | OSError) -> str:
    """The error's own text can hold the URL, and so a key."""
    cause = getattr(error, "strerror", None) or type(error).__name__
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "")
        cause = f"its certificate is not trusted ({reason}). For an authority of your own, set SSL_CERT_FILE"
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered {error.status}"
    way = f" through the proxy {upstream.proxy.host}" if upstream.proxy else ""
    return f"The gateway got no answer from {upstream.host}{way}: {cause}."


def end_to_end(headers: Mapping[str, str], secret: str = "") -> CIMultiDict[str]:
    """Return the headers that are passed on, with the secret masked."""
    passed = CIMultiDict(
        (name, value if value.isascii() else _as_utf8(value))
        for name, value in headers.items()
        if name.lower() not in _OF_ONE_CONNECTION
    )
    return CIMultiDict((name, value.replace(secret, MASK)) for name, value in passed.items()) if secret else passed


def _as_utf8(value: str) -> str:
    """aiohttp writes nothing else, and would drop the other bytes. They are Latin-1, as Node and `requests` send."""
    try:
        return value.encode().decode()
    except UnicodeEncodeError:
        return value.encode(errors="surrogateescape").decode("latin-1")


def _readable_only(accept_encoding: str) -> str:
    """Compressed replies pass as they are, but the meter must be able to read its copy."""
    offers = [offer.strip() for offer in accept_encoding.split(",")]
    return ", ".join(offer for offer in offers if offer.partition(";")[0].lower() in ("gzip", "zstd")) or "identity"
