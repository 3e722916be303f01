"""The dashboard as an ASGI app that talks to no other host."""

import re
from pathlib import Path

import streamlit as st
from starlette.datastructures import MutableHeaders
from starlette.middleware import Middleware
from starlette.responses import HTMLResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from streamlit import file_util, net_util
from streamlit.web import bootstrap

from spinwatch_dashboard import context, frame, theme

OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.allowedOrigins": [],
    "client.toolbarMode": "viewer",
    "global.developmentMode": False,
    "global.disableWidgetStateDuplicationWarning": True,  # the address sets every widget
    "logger.enableRich": False,
    "logger.level": "warning",
    "runner.postScriptGC": False,  # a full collection after every click would stall the collector in this process
    "server.fileWatcherType": "none",
    "server.headless": True,
}

CONTENT_POLICY = "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; frame-ancestors 'none'"
_PAGE_PATH = re.compile(r"/[a-z-]*")


def create_app(given: context.Context) -> st.App:
    context.current = given
    # Streamlit asks outside hosts for this machine's addresses when a WebSocket comes from another origin.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    bootstrap.load_config_options(OPTIONS | theme.OPTIONS)
    return st.App(frame.draw, middleware=[Middleware(_serving)], on_script_error=frame.apologise)


def _serving(app: ASGIApp) -> ASGIApp:
    """Have the browser refuse to load anything from elsewhere, and put our script into Streamlit's page.

    A script that a page drew would start after the page does.
    """
    index = Path(file_util.get_static_dir(), "index.html").read_text(encoding="utf-8")
    html = index.replace("</body>", f"<script>{theme.asset('links.js')}</script></body>")

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Content-Security-Policy", CONTENT_POLICY)
            await send(message)

        is_page = scope["type"] == "http" and _PAGE_PATH.fullmatch(scope["path"])
        responder = HTMLResponse(html, headers={"Cache-Control": "no-cache"}) if is_page else app
        await responder(scope, receive, with_policy)

    return serve
