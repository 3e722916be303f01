"""Who may come in: Host and Origin checks against web pages, and credentials against everyone else.

A port that has no credentials set takes the secret that this process made at its start.
"""

import base64
import hashlib
import hmac
import ipaddress
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import SecretStr
from starlette.datastructures import URL, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spinwatch_collector.service.config import Config
from spinwatch_collector.service.running import HINT_HEADER, Running
from spinwatch_collector.service.server.otlp import failure
from spinwatch_queries.errors import UserError

COOKIE = "spinwatch"
COOKIE_FILE = "cookie-secret"  # in the data folder
COOKIE_SECONDS = 90 * 86_400
_NEEDS_SECRET = (
    "This collector serves only the user who started it. Send the secret from {} in its data folder as "
    "`Authorization: Bearer SECRET`, or start it with SPINWATCH_TOKEN to share it."
)
_ASK_FOR_PASSWORD = {"www-authenticate": 'Basic realm="spinwatch"'}
_SIGN_IN_PAGE = """<!doctype html>
<title>Sign in to spinwatch</title>
<body style="font: 16px/1.5 system-ui; max-width: 34em; margin: 20vh auto; padding: 0 1em">
<h1>Sign in to spinwatch</h1>
<p>Open the link that <code>spinwatch up</code> printed at its last start. This browser then stays signed in.
<p><code>spinwatch doctor</code> prints the link again.
"""


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def require_credentials(host: str, config: Config, *, collector: bool, dashboard: bool) -> None:
    needed = {
        "SPINWATCH_TOKEN": collector and not config.token,
        "SPINWATCH_PASSWORD": dashboard and not config.password,
    }
    missing = " and ".join(name for name, is_missing in needed.items() if is_missing)
    if missing and not is_loopback(host):
        raise UserError(f"Listening on {host} opens spinwatch to the network, so it needs {missing} to be set.")
    if collector and config.sender_token and config.token in (None, config.sender_token):
        raise UserError("SPINWATCH_SENDER_TOKEN needs a different SPINWATCH_TOKEN beside it, or senders could read.")


def may_send(config: Config, authorization: str) -> bool:
    return not config.token or any(_is_bearer(authorization, token) for token in (config.token, config.sender_token))


def collector_gate(app: ASGIApp, config: Config, running: Running, file: Path) -> ASGIApp:
    def refusal(connection: HTTPConnection) -> Response | None:
        authorization, path = connection.headers.get("authorization", ""), connection.scope["path"]
        if reason := _foreign(connection, config, has_credentials=bool(config.token)):
            return failure(connection, 403, reason)
        is_sending = path.startswith("/v1/")
        if path == "/healthz" or _is_bearer(authorization, config.token or SecretStr(running.secret)):
            return None
        if not config.token:
            if is_sending or path == "/metrics":
                return None
            response = failure(connection, 401, _NEEDS_SECRET.format(file.name))
            response.headers[HINT_HEADER] = running.hint(file)
            return response
        if not may_send(config, authorization):
            name = "a sender's token" if is_sending else "SPINWATCH_TOKEN"
            return failure(connection, 401, f"This collector needs {name}, as `Authorization: Bearer TOKEN`.")
        return None if is_sending else failure(connection, 403, "A sender's token can only send spans.")

    return _gated(app, refusal, {})


def password_gate(app: ASGIApp, config: Config, password: str) -> ASGIApp:
    """Ask for Basic authentication with any user name. Safari sends it on no WebSocket, so a cookie does there."""
    cookie = hmac.new(password.encode(), b"spinwatch dashboard", "sha256").hexdigest()

    def refusal(connection: HTTPConnection) -> Response | None:
        if reason := _foreign(connection, config, has_credentials=True):
            return PlainTextResponse(reason, 403)
        if _same(_basic_password(connection), password):
            return None
        if connection.scope["type"] == "websocket" and _same(connection.cookies.get(COOKIE, ""), cookie):
            return None
        return PlainTextResponse("Enter the dashboard's password.", 401, _ASK_FOR_PASSWORD)

    return _gated(app, refusal, {"set-cookie": f"{COOKIE}={cookie}; Path=/; HttpOnly; SameSite=Strict"})


def link_gate(app: ASGIApp, config: Config, secret: str, folder: Path) -> ASGIApp:
    """Any address with `?token=SECRET` signs the browser in, with a cookie that outlasts a restart."""
    value = _lasting_secret(folder / COOKIE_FILE)
    # A browser keeps one set of cookies for all ports, so each data folder has a name of its own.
    name = f"{COOKIE}-{hashlib.sha256(value.encode()).hexdigest()[:8]}"
    # The cookie is Lax, so that the link in a notification opens.
    headers = {"set-cookie": f"{name}={value}; Path=/; Max-Age={COOKIE_SECONDS}; HttpOnly; SameSite=Lax"}

    def refusal(connection: HTTPConnection) -> Response | None:
        if reason := _foreign(connection, config, has_credentials=False):
            return PlainTextResponse(reason, 403)
        token = connection.query_params.get("token", "")
        if not (_same(token, secret) or _same(connection.cookies.get(name, ""), value)):
            return HTMLResponse(_SIGN_IN_PAGE, 401)
        if not token:
            return None
        url = connection.url.remove_query_params("token")  # or an address that is copied would pass the secret on
        return RedirectResponse(str(URL(path="/" + url.path.lstrip("/"), query=url.query)), 303, headers)

    return _gated(app, refusal, headers)


def _lasting_secret(file: Path) -> str:
    with suppress(OSError, ValueError):
        if re.fullmatch(r"[0-9a-f]{48}", kept := file.read_text()):
            return kept
    secret = secrets.token_hex(24)
    with suppress(OSError):  # on a full disk, the browser signs in again after a restart
        file.touch(0o600)
        file.write_text(secret)
    return secret


def _gated(app: ASGIApp, refusal: Callable[[HTTPConnection], Response | None], headers: dict[str, str]) -> ASGIApp:
    async def gated(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in headers.items():
                    MutableHeaders(scope=message).append(name, value)
            await send(message)

        if scope["type"] == "lifespan" or not (response := refusal(HTTPConnection(scope))):
            await app(scope, receive, send_with_headers)
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close"})
        else:
            await response(scope, receive, send)

    return gated


def _foreign(connection: HTTPConnection, config: Config, *, has_credentials: bool) -> str:
    """Say why the request looks like another site's doing: by a name rebound to loopback, or by a cross-site call."""
    host, origin = connection.headers.get("host", ""), connection.headers.get("origin")
    name = _hostname(f"//{host}")
    if not (has_credentials or is_loopback(name) or name in config.allowed_hosts):
        return "This Host is not loopback. To serve under that name, add it to allowed_hosts."
    if origin and origin.partition("://")[2] != host and _hostname(origin) not in config.allowed_hosts:
        return "Requests from other sites are refused. To allow this Origin, add its host to allowed_hosts."
    return ""


def _hostname(url: str) -> str:
    with suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


def _basic_password(connection: HTTPConnection) -> str:
    with suppress(ValueError):
        encoded = connection.headers.get("authorization", "").partition(" ")[2]
        return base64.b64decode(encoded).decode().partition(":")[2]
    return ""


def _is_bearer(authorization: str, token: SecretStr | None) -> bool:
    scheme, _, given = authorization.partition(" ")
    secret = token.get_secret_value() if token else ""
    return bool(secret) and scheme.lower() == "bearer" and _same(given, secret)


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())
