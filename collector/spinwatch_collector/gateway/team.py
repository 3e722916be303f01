"""The team gateway: a caller brings one of our keys, and the provider's is put in its place."""

import asyncio
import fcntl
import logging
import os
import re
import socket
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from ipaddress import ip_address
from pathlib import Path
from weakref import WeakValueDictionary

from aiohttp import web
from yarl import URL

from spinwatch.core.exchange import format_of
from spinwatch.core.prices import Prices
from spinwatch.core.privacy import SHORTEST_KEY
from spinwatch_collector.gateway.accounts import Account
from spinwatch_collector.gateway.budget import Budget
from spinwatch_collector.gateway.outbox import Deliver, GatewayOutbox, store_at
from spinwatch_collector.gateway.proxy import COUNTING
from spinwatch_collector.gateway.refusals import Refusal
from spinwatch_collector.gateway.relay import Hop, end_to_end
from spinwatch_collector.gateway.server import allow_open_files, serving
from spinwatch_collector.gateway.settings import GatewaySettings
from spinwatch_collector.gateway.upstreams import KEY_HEADERS, Upstream, keys_in
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.ledger import PREFIX, Key, Ledger, open_ledger
from spinwatch_queries.store import Store

DRAIN_SECONDS = 20
_REMEMBERED_KEYS = 1_000
_RETRY_SECONDS = 1.0
_PLAIN_PATH = re.compile(r"(/(?!\.)[\w.:@-]+)+/?", re.ASCII)  # An upstream cannot read it as another route.
# Model lists and token counts cost nothing, and show nothing of the provider's account.
_PUBLIC = re.compile(rf"(GET|HEAD) (/v\d\w*)?(/openai)?(/models(/[^/]+)?|/api/(tags|version))/?|POST .*({COUNTING})")

log = logging.getLogger(__name__)

Upstreams = dict[str, tuple[Upstream, str]]  # by name, each with the provider's key


def upstreams_in(settings: GatewaySettings) -> Upstreams:
    if not settings.upstreams:
        raise UserError(
            "--gateway-port needs a [gateway.upstreams.NAME] table in spinwatch.toml, with url and key_env."
        )
    upstreams: Upstreams = {}
    for name, given in settings.upstreams.items():
        secret = os.environ.get(given.key_env, "").strip() if given.key_env else ""
        if given.key_env and not re.fullmatch(r"[!-~]+", secret):
            # A key pasted in place of the variable's name must not be shown.
            variable = given.key_env if given.key_env.isupper() else "the variable that it names"
            raise UserError(f"gateway.upstreams.{name}.key_env: {variable} is not set, or does not hold a key.")
        upstreams[name] = Upstream(given.url, f"gateway.upstreams.{name}.url"), secret
    return upstreams


@contextmanager
def team_gateway(
    upstreams: Upstreams,
    folder: Path,
    prices: Prices,
    analysis: AnalysisSettings,
    listener: socket.socket,
    deliver: Deliver,
    store: Store,
) -> Iterator[None]:
    allow_open_files()
    with (
        open_ledger(folder) as ledger,
        (folder / "gateway.lock").open("a") as lock,
        GatewayOutbox(deliver, store_at(folder, store), ledger) as outbox,
    ):
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"Another gateway uses the keys in {folder}. Two cannot share a budget.") from None
        host, port = listener.getsockname()[:2]
        host = socket.gethostname() if ip_address(host).is_unspecified else host
        ledger.start_gateway([str(URL.build(scheme="http", host=host, port=port) / name) for name in upstreams])
        door = _KeyDoor(upstreams, ledger, outbox, analysis)
        with serving(door, prices, listener, DRAIN_SECONDS):
            yield
        if error := door.write_spending():
            log.warning("The latest spending of some keys could not be written (%s).", error)


class _KeyDoor:
    def __init__(self, upstreams: Upstreams, ledger: Ledger, outbox: GatewayOutbox, analysis: AnalysisSettings) -> None:
        self._upstreams, self._ledger, self._outbox, self._analysis = upstreams, ledger, outbox, analysis
        # A key keeps its account while a request uses it, while its spending is unwritten, and while it is recent.
        self._accounts: WeakValueDictionary[str, Account] = WeakValueDictionary()
        self._unwritten: dict[str, Account] = {}
        self._keep = lru_cache(_REMEMBERED_KEYS)(self._accounts.__getitem__)

    def __call__(self, request: web.BaseRequest) -> Hop:
        carrier, key = self._key_in(request)
        name, slash, rest = request.rel_url.raw_path[1:].partition("/")
        if name not in self._upstreams:
            raise Refusal(404, f"The base URL must end in the name of an upstream: {', '.join(self._upstreams)}.")
        (upstream, secret), path = self._upstreams[name], (slash + rest).replace("%3A", ":")
        query = [pair for pair in request.rel_url.raw_query_string.split("&") if pair.partition("=")[0] != "key"]
        url = upstream.url(path, "&".join(query))
        is_passed = format_of(request.method, url.path) or _PUBLIC.fullmatch(f"{request.method} {path}")
        if not (is_passed and _PLAIN_PATH.fullmatch(path)):
            passed = "It passes model calls, model lists and token counts."
            raise Refusal(403, f"The gateway cannot meter this route. {passed}")
        headers = end_to_end(request.headers)
        for header in (*KEY_HEADERS, "x-http-method-override"):
            headers.popall(header, None)
        if secret:
            carrier = "x-api-key" if name == "anthropic" else carrier  # Anthropic takes a bearer token for a login.
            headers[carrier] = f"Bearer {secret}" if carrier == "authorization" else secret
        masked = secret if len(secret) >= SHORTEST_KEY else ""  # A reply may use a placeholder as a word.
        return Hop(request, self._account(key), upstream, url, headers, masked)

    def _key_in(self, request: web.BaseRequest) -> tuple[str, Key]:
        """Return the key and the header that carries it. It is looked up every time, so revoking it acts at once."""
        for carrier, secret in [*keys_in(request.headers).items(), ("x-goog-api-key", request.query.get("key", ""))]:
            if secret.startswith(PREFIX) and (key := self._ledger.find(secret)):
                if key.revoked_ns:
                    raise Refusal(401, "This key was revoked.", "invalid_api_key")
                return carrier, key
        raise Refusal(401, "The gateway does not know this key. `spinwatch keys create` makes one.", "invalid_api_key")

    def _account(self, key: Key) -> Account:
        if not (account := self._accounts.get(key.id)):
            budget = Budget(key.limits, key.used, key.created_ns / 1e9, partial(self._save, key.id))
            remedy = "To go on, get a new key from `spinwatch keys create`."
            if key.limits.per:
                remedy = f"The budget starts again each {key.limits.per} (UTC), and patience with each run. {remedy}"
            account = Account(budget, self._outbox, self._analysis, remedy, key.agent, run_id=key.run_id, id=key.id)
            self._accounts[key.id] = account
        self._keep(key.id)
        return account

    def _save(self, key_id: str) -> None:
        """While the file is locked or its disk full, no call waits for it."""
        failing, self._unwritten[key_id] = bool(self._unwritten), self._accounts[key_id]
        if not failing and (error := self._write_or_retry()):
            log.warning("Spending cannot be written just now (%s). Limits still hold.", error)

    def _write_or_retry(self) -> Exception | None:
        if error := self.write_spending():
            asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._write_or_retry)
        return error

    def write_spending(self) -> Exception | None:
        try:
            for key_id, account in list(self._unwritten.items()):
                self._ledger.save(key_id, account.budget.used, account.budget.used_with_reserved())
                del self._unwritten[key_id]
        except sqlite3.Error as error:
            return error
        return None
