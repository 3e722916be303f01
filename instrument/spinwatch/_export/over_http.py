"""OTLP over HTTP, by a client of our own: the host's mocks, recorders and tracers patch every shared one."""

import os
import ssl
import zlib
from base64 import b64encode
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import certifi

from spinwatch._export import settings
from spinwatch._export.destinations import Collector, RefusedError, TooLargeError, UnavailableError
from spinwatch._hooks.unpatched import private_copy, untraced
from spinwatch.core.proxies import proxy_for

_client = private_copy("http.client")
_RETRYABLE = (408, 429, 502, 503, 504)
_WINDOW_BITS = {"gzip": 31, "deflate": 15}


class Channel(Collector):
    def __init__(self) -> None:
        super().__init__()
        self.endpoint = settings.otlp("ENDPOINT") or "http://localhost:4318"
        self._url = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or f"{self.endpoint.rstrip('/')}/v1/traces"
        self._compression = settings.choice("COMPRESSION", "none", *_WINDOW_BITS)
        self._headers = {"content-type": "application/x-protobuf", "user-agent": "spinwatch", **settings.headers()}
        if self._compression != "none":
            self._headers["content-encoding"] = self._compression
        self._timeout = settings.timeout()
        bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        self._authorities = settings.otlp("CERTIFICATE") or bundle or certifi.where()
        self._certificate, self._key = settings.otlp("CLIENT_CERTIFICATE"), settings.otlp("CLIENT_KEY")
        self._session = settings.credentials("HTTP")
        self._connection: Any = None
        self._target = ""

    def post(self, body: bytes) -> None:
        if self._compression != "none":
            body = zlib.compress(body, wbits=_WINDOW_BITS[self._compression])
        try:
            status, headers = self._through_session(body) if self._session else self._exchange(body)
        except (OSError, _client.HTTPException) as error:
            raise UnavailableError(str(error)) from None
        except ValueError:  # whose message may hold a token
            raise RefusedError("the address, the proxy or a header is not valid") from None
        if status in _RETRYABLE:
            wait = headers.get("retry-after", "")
            raise UnavailableError(str(status), float(wait) if wait.isdecimal() else 0)
        if status >= 300:
            raise (TooLargeError if status == 413 else RefusedError)(str(status))

    def _through_session(self, body: bytes) -> tuple[int, Any]:
        certificate = (self._certificate, self._key) if self._key else self._certificate or None
        options = {"timeout": self._timeout, "verify": self._authorities, "cert": certificate, "allow_redirects": False}
        with untraced():
            reply = self._session.post(self._url, body, headers=self._headers, **options)
        return reply.status_code, reply.headers

    def _exchange(self, body: bytes) -> tuple[int, Any]:
        kept, self._connection = self._connection, None
        if kept and kept.sock:
            with suppress(ConnectionError, ssl.SSLError):  # the server closed it while it was idle
                return self._request(kept, body)
        return self._request(self._connect(), body)

    def _request(self, connection: Any, body: bytes) -> tuple[int, Any]:
        try:
            connection.request("POST", self._target, body, self._headers)
            reply = connection.getresponse()
            reply.read()
        except BaseException:
            connection.close()
            raise
        self._connection = connection
        return reply.status, reply.headers

    @cached_property
    def _proxy(self) -> SplitResult | None:
        if (proxy := proxy_for(self._url)) and not proxy.startswith("http://"):
            raise RefusedError("the proxy's address must start with http://")
        return urlsplit(proxy) if proxy else None

    def _connect(self) -> Any:
        url = urlsplit(self._url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise RefusedError("the address must start with http:// or https://")
        proxy = self._proxy
        self._headers |= _login("authorization", url)
        self._target = url._replace(scheme="", netloc="", fragment="").geturl() or "/"
        if url.scheme == "https":
            connection = _client.HTTPSConnection(*_address(proxy or url), timeout=self._timeout, context=self._tls())
            if proxy:
                connection.set_tunnel(*_address(url), _login("proxy-authorization", proxy))
            return connection
        if proxy:
            self._headers |= _login("proxy-authorization", proxy)
            self._target = f"http://{url.netloc.rpartition('@')[2]}{self._target}"
        return _client.HTTPConnection(*_address(proxy or url), timeout=self._timeout)

    def _tls(self) -> ssl.SSLContext:
        """Each connection gets a new context, so that renewed certificates and a late gevent patch take effect."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(**{"capath" if Path(self._authorities).is_dir() else "cafile": self._authorities})
        if self._certificate:
            context.load_cert_chain(self._certificate, self._key or None)
        return context


def _address(url: SplitResult) -> tuple[str | None, int]:
    return url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _login(header: str, url: SplitResult) -> dict[str, str]:
    pair = unquote(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {b64encode(pair.encode()).decode()}"} if url.username else {}
