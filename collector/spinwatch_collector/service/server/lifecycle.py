"""Start the parts in order, wait for a signal, and stop them in reverse."""

import asyncio
import gc
import signal
import socket
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from starlette.types import ASGIApp

from spinwatch_collector.gateway.team import team_gateway, upstreams_in
from spinwatch_collector.service.ingest import Ingest
from spinwatch_collector.service.operations.keys import mark_lost_calls
from spinwatch_collector.service.remote import DEFAULT_URL, Remote
from spinwatch_collector.service.running import FILE, Running, announcing
from spinwatch_collector.service.server import gate, leftovers, otlp_grpc
from spinwatch_collector.service.server.api import collector_app
from spinwatch_collector.service.server.housekeeping import housekeeping
from spinwatch_collector.service.server.listen import local_url, serving
from spinwatch_collector.service.server.seed import seed_demo
from spinwatch_collector.service.services import Services
from spinwatch_queries.alerts.evaluator import Evaluator
from spinwatch_queries.data_folder import make_private


@dataclass(frozen=True)
class Listeners:
    host: str
    dashboard: socket.socket | None
    otlp_http: socket.socket | None
    otlp_grpc: socket.socket | None
    gateway: socket.socket | None = None


async def serve(services: Services, listeners: Listeners, demo_folder: Path | None) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    config = services.config
    otlp_url = local_url(listeners.otlp_http) if listeners.otlp_http else DEFAULT_URL
    dashboard_url = config.dashboard_url or (local_url(listeners.dashboard) if listeners.dashboard else "")
    running, is_embedded = Running(otlp_url if listeners.otlp_http else ""), bool(services.store.disk)
    # Several processes can share the folder when their store is on a server.
    file = services.folder / (FILE if is_embedded else f"collector-{running.id}.json")
    link = local_url(listeners.dashboard) if listeners.dashboard else ""
    sign_in_url = f"{link}/?token={running.secret}" if link and not config.password else ""
    if demo_folder:
        make_private(demo_folder.parent)  # it is the data folder of the real runs
    async with AsyncExitStack() as parts:
        if is_embedded or sign_in_url or (listeners.otlp_http and not config.token):
            make_private(services.folder)
            parts.enter_context(announcing(running, file))
        if listeners.otlp_http and listeners.otlp_grpc:
            grpc_port = listeners.otlp_grpc.getsockname()[1]
            listeners.otlp_grpc.close()  # gRPC binds for itself; the socket only held its place
            prices = config.price_list.loaded()
            ingest = await parts.enter_async_context(Ingest(services.store, prices, services.analyser.touch))
            services.analyser.gives_way = ingest.is_saturated
            await parts.enter_async_context(
                otlp_grpc.serve(ingest, listeners.host, grpc_port, partial(gate.may_send, config))
            )
            app = collector_app(replace(services, dashboard_url=dashboard_url, sign_in_url=sign_in_url), ingest)
            await parts.enter_async_context(
                serving(gate.collector_gate(app, config, running, file), listeners.otlp_http)
            )
            parts.callback(file.unlink, missing_ok=True)  # before the port is free for another user's program
            await parts.enter_async_context(housekeeping(services))
            if not demo_folder:
                collecting = asyncio.create_task(leftovers.collect(ingest, listeners.otlp_http.getsockname()[1]))
                parts.callback(collecting.cancel)
            if config.evaluate_alerts:
                parts.enter_context(Evaluator(services.store, config.alerts, dashboard_url))
            print(f"Collector  {otlp_url} (OTLP/HTTP), port {grpc_port} (OTLP/gRPC)", flush=True)
        if is_embedded or listeners.gateway:  # no other gateway can be using the folder
            mark_lost_calls(services)
        if listeners.gateway:
            _start_gateway(parts, services, listeners.gateway, otlp_url)
        if demo_folder:
            parts.callback(asyncio.create_task(seed_demo(services, otlp_url)).cancel)
        if listeners.dashboard:
            dashboard = _dashboard(services, otlp_url, running.secret, demo=demo_folder is not None)
            await parts.enter_async_context(serving(dashboard, listeners.dashboard))
            print(f"Dashboard  {sign_in_url or link}", flush=True)
        gc.freeze()  # every full collection would visit the libraries and the price catalogue
        gc.set_threshold(10_000)  # analysis makes many objects and almost no cycles
        await stop.wait()


def _dashboard(services: Services, otlp_url: str, secret: str, *, demo: bool) -> ASGIApp:
    # Streamlit is slow to load, so spans are accepted before it is.
    from spinwatch_dashboard.app import create_app
    from spinwatch_dashboard.context import Context

    config, folder = services.config, services.folder
    app = create_app(Context(services.store, config.alerts, otlp_url, demo, config.price_list, folder, config.analysis))
    if password := config.password and config.password.get_secret_value():
        return gate.password_gate(app, config, password)
    return gate.link_gate(app, config, secret, folder)


def _start_gateway(parts: AsyncExitStack, services: Services, listener: socket.socket, otlp_url: str) -> None:
    config = services.config
    deliver = Remote(otlp_url, config).send_spans
    gateway = team_gateway(
        upstreams_in(config.gateway),
        services.folder,
        config.price_list,
        config.analysis,
        listener,
        deliver,
        services.store,
    )
    gateway.__enter__()
    # In a thread, since its last spans come to the collector on this loop
    parts.push_async_callback(asyncio.to_thread, gateway.__exit__, None, None, None)
    print(
        f"Gateway    {local_url(listener)} ({', '.join(f'/{name}' for name in config.gateway.upstreams)})", flush=True
    )
