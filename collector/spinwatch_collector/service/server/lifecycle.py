"""Start the parts in order, wait for a signal, and stop them in reverse."""

import asyncio
import gc
import signal
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial

from starlette.types import ASGIApp

from spinwatch_collector.gateway.team import team_gateway, upstreams_in
from spinwatch_collector.service.ingest import Ingest
from spinwatch_collector.service.lost_calls import mark_lost_calls
from spinwatch_collector.service.remote import DEFAULT_URL, Remote
from spinwatch_collector.service.running import FILE, Running, announcing
from spinwatch_collector.service.server import gate, otlp
from spinwatch_collector.service.server.api import collector_app
from spinwatch_collector.service.server.housekeeping import collect_leftovers, housekeeping
from spinwatch_collector.service.server.listen import local_url, serving
from spinwatch_collector.service.server.seed import seed_demo
from spinwatch_collector.service.services import Services
from spinwatch_queries.alerts.evaluator import Evaluator
from spinwatch_queries.data_folder import make_private


@dataclass(frozen=True)
class Listeners:
    host: str
    otlp: list[socket.socket]  # for HTTP and for gRPC, or empty without a collector
    dashboard: socket.socket | None
    gateway: socket.socket | None


async def serve(services: Services, listeners: Listeners, *, demo: bool) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    config, store = services.config, services.store
    running = Running(local_url(listeners.otlp[0]) if listeners.otlp else "")
    link = local_url(listeners.dashboard) if listeners.dashboard else ""
    sign_in_url = f"{link}/?token={running.secret}" if link and not config.password else ""
    services = replace(services, dashboard_url=config.dashboard_url or link, sign_in_url=sign_in_url)
    # Several processes can share the folder when their store is on a server.
    file = services.folder / (FILE if store.disk else f"collector-{running.id}.json")
    if demo:
        make_private(services.folder.parent)  # it is the data folder of the real runs
    async with AsyncExitStack() as parts:
        start = parts.enter_async_context
        if store.disk or sign_in_url or (listeners.otlp and not config.token):
            make_private(services.folder)
            parts.enter_context(announcing(running, file))
        if listeners.otlp:
            http_port, grpc_port = (listener.getsockname()[1] for listener in listeners.otlp)
            listeners.otlp[1].close()  # gRPC binds for itself; the socket only held its place
            ingest = await start(Ingest(store, config.price_list.loaded(), services.analyser.touch))
            services.analyser.gives_way = ingest.is_saturated
            await start(otlp.serve_grpc(ingest, listeners.host, grpc_port, partial(gate.may_send, config)))
            app = gate.collector_gate(collector_app(services, ingest), config, running, file)
            await start(serving(app, listeners.otlp[0]))
            parts.callback(file.unlink, missing_ok=True)  # before the port is free for another user's program
            await start(housekeeping(services))
            if not demo:
                parts.callback(asyncio.create_task(collect_leftovers(ingest, http_port)).cancel)
            if config.evaluate_alerts:
                parts.enter_context(Evaluator(store, config.alerts, services.dashboard_url))
            print(f"Collector  {running.url} (OTLP/HTTP), port {grpc_port} (OTLP/gRPC)", flush=True)
        if store.disk or listeners.gateway:  # no other gateway can be using the folder
            mark_lost_calls(services)
        if listeners.gateway:
            _start_gateway(parts, services, listeners.gateway, running.url)
        if demo:
            parts.callback(asyncio.create_task(seed_demo(services, running.url)).cancel)
        if listeners.dashboard:
            await start(serving(_dashboard(services, running, demo=demo), listeners.dashboard))
            print(f"Dashboard  {sign_in_url or link}", flush=True)
        gc.freeze()  # every full collection would visit the libraries and the price catalogue
        gc.set_threshold(10_000)  # analysis makes many objects and almost no cycles
        await stop.wait()


def _dashboard(services: Services, running: Running, *, demo: bool) -> ASGIApp:
    # Streamlit is slow to load, so spans are accepted before it is.
    from spinwatch_dashboard.app import create_app
    from spinwatch_dashboard.context import Context

    config, folder, otlp_url = services.config, services.folder, running.url or DEFAULT_URL
    app = create_app(Context(services.store, config.alerts, otlp_url, demo, config.price_list, folder, config.analysis))
    if password := config.password and config.password.get_secret_value():
        return gate.password_gate(app, config, password)
    return gate.link_gate(app, config, running.secret, folder)


def _start_gateway(parts: AsyncExitStack, services: Services, listener: socket.socket, otlp_url: str) -> None:
    config, folder = services.config, services.folder
    upstreams, deliver = upstreams_in(config.gateway), Remote(otlp_url, config).send_spans
    gateway = team_gateway(upstreams, folder, config.price_list, config.analysis, listener, deliver, services.store)
    gateway.__enter__()
    # It stops in a thread, since its last spans come to the collector on this loop.
    parts.push_async_callback(asyncio.to_thread, gateway.__exit__, None, None, None)
    print(f"Gateway    {local_url(listener)} ({', '.join(f'/{name}' for name in upstreams)})", flush=True)
