"""An upstream is where calls go: its address, its proxy, and the authorities that may vouch for it."""

import logging
import os
import re
import ssl
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache

import certifi
import truststore
from yarl import URL

from spinwatch.core.proxies import proxy_for
from spinwatch_queries.errors import UserError

KEY_HEADERS = "authorization", "x-api-key", "x-goog-api-key", "api-key"
_VERSION = re.compile(r"/v\d\w*$")
_CA_VARIABLES = "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"

log = logging.getLogger(__name__)

# Given a request's path with its query, and its headers, it may name another base URL, or raise UserError to refuse.
Divert = Callable[[str, Mapping[str, str]], str | None]


class ForeignKey(UserError):
    """The provider would not accept this key, and it may be meant for another host."""


def keys_in(headers: Mapping[str, str]) -> dict[str, str]:
    """Return each key that a request carries, by its header."""
    return {name: headers[name].rpartition(" ")[2] for name in KEY_HEADERS if name in headers}


class Upstream:
    def __init__(self, url: str, source: str, env: Mapping[str, str] = os.environ) -> None:
        """`url` is what the provider's SDK takes as its base URL. `source` names the setting, for errors."""
        base = _parsed(url.strip())
        if base.scheme not in ("http", "https") or not base.host:
            raise UserError(f"{source} must be a URL that starts with http:// or https://.")
        self._base = base
        self.host = base.host
        self._authorities = [(name, env[name]) for name in _CA_VARIABLES if env.get(name)]
        self.proxy = _parsed(proxy) if (proxy := proxy_for(str(base.origin()), env)) else None
        if self.proxy is not None and not self.proxy.host:
            raise UserError(f"{base.scheme.upper()}_PROXY or ALL_PROXY must be a URL, such as http://proxy:3128.")

    @property
    def tls(self) -> ssl.SSLContext:
        return _tls_context(*self._authorities)

    def url(self, path: str, query: str) -> URL:
        """Clients disagree on whether `/v1` belongs to the base URL or to the route, so it is sent once either way."""
        base = self._base.raw_path.rstrip("/")
        if (version := _VERSION.search(base)) and path.startswith(version[0] + "/"):
            base = base[: version.start()]
        elif not base and path == "/messages":
            base = "/v1"
        query = "&".join(filter(None, (self._base.raw_query_string, query)))
        authority = self._base.raw_authority
        return URL.build(
            scheme=self._base.scheme, authority=authority, path=base + path, query_string=query, encoded=True
        )


def _parsed(url: str) -> URL:
    with suppress(ValueError):
        return URL(url)
    return URL()


@cache
def _tls_context(*files: tuple[str, str]) -> ssl.SSLContext:
    """The gateway connects in the agent's place, so it trusts the system's authorities and those of the agent."""
    # On Linux the system's store is that file, which truststore would read again for each connection, in 25 ms.
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        context = ssl.create_default_context()
    else:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if not os.environ.get("SSL_CERT_DIR"):  # A small image may have no store, and Python's SDKs need none.
            context.load_verify_locations(certifi.where())
    context.set_alpn_protocols(["http/1.1"])
    for name, file in files:
        try:
            context.load_verify_locations(file)
        except OSError:
            log.warning("%s is ignored: no certificate can be read from %s.", name, file)
    return context
