"""The gateway of one command: one run, on a secret loopback address, with the command's own credentials."""

import os
import secrets
import socket
import time
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

from aiohttp import web

from spinwatch.core import attributes as attr
from spinwatch.core.span import new_id
from spinwatch_collector.gateway.accounts import Account
from spinwatch_collector.gateway.budget import Budget
from spinwatch_collector.gateway.outbox import GatewayOutbox
from spinwatch_collector.gateway.refusals import Refusal
from spinwatch_collector.gateway.relay import Hop, end_to_end
from spinwatch_collector.gateway.upstreams import Divert, ForeignKey, Upstream
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.limits import Limits

_REMEDY = "To go on, start `spinwatch wrap` again, with a higher limit if need be."


class CommandDoor:
    def __init__(
        self, listener: socket.socket, limits: Limits, outbox: GatewayOutbox, analysis: AnalysisSettings, program: str
    ) -> None:
        self.run_id = new_id(16)
        self.account = Account(
            Budget(limits), outbox, analysis, _REMEDY, program=program, run_id=self.run_id, root_id=new_id(8)
        )
        self._prefix = f"/r/{secrets.token_hex(12)}/"
        self._address = f"http://127.0.0.1:{listener.getsockname()[1]}{self._prefix}"
        self._routes: dict[str, Callable[[str, Mapping[str, str]], Upstream]] = {}
        self.turned_away = ""  # why the latest request that had no sure destination was not sent
        self._started_ns, self._project = time.time_ns(), str(Path.cwd())  # The command may remove it.

    def address_for(
        self, url: str, source: str, divert: Divert | None = None, env: Mapping[str, str] = os.environ
    ) -> str:
        """Return the base URL that leads through the gateway to `url`."""
        name, upstream_at = str(len(self._routes)), cache(partial(Upstream, source=source, env=env))
        upstream_at(url)  # A bad address is better known before the command starts.
        self._routes[name] = lambda path, headers: upstream_at((divert and divert(path, headers)) or url)
        return self._address + name + "/" * url.endswith("/")

    def __call__(self, request: web.BaseRequest) -> Hop:
        given, query = request.rel_url.raw_path, request.rel_url.raw_query_string
        name, slash, rest = given.removeprefix(self._prefix).partition("/")
        if not given.startswith(self._prefix) or name not in self._routes:
            raise Refusal(404, "This is not the base URL that `spinwatch wrap` gave its command.")
        try:
            upstream = self._routes[name](f"{slash}{rest}?{query}", request.headers)
        except UserError as error:
            self.turned_away = str(error)
            raise Refusal(401 if isinstance(error, ForeignKey) else 403, self.turned_away) from None
        return Hop(request, self.account, upstream, upstream.url(slash + rest, query), end_to_end(request.headers))

    def finish(self, status: int, *, has_gaps: bool = False) -> bool:
        """End the run, if there is one. With `has_gaps`, some calls may have gone round the gateway."""
        if not (run := self.account.runs.get(self.run_id)) or not run.sent:
            return False
        attributes = {attr.OPERATION: "invoke_agent", attr.PROJECT: self._project}
        span = run.start(f"invoke_agent {run.labels[attr.AGENT]}", attributes, self._started_ns)
        span.span_id, span.parent_id = self.account.root_id, ""
        if has_gaps:
            span.attributes[attr.UNCOUNTED] = "some calls may have gone round the gateway"
        if status:
            span.fail("exit", f"The command ended with status {status}.")
        run.finish(span)
        return True
