"""Start the collector and the dashboard, or the MCP server."""

import asyncio
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from spinwatch_collector import extras
from spinwatch_collector.cli.options import ClickHouse, ConfigFile, Data, GivenStore
from spinwatch_collector.service import running
from spinwatch_collector.service.access import StoreOptions, open_services, when_free
from spinwatch_collector.service.config import load_config
from spinwatch_queries import agent_folders
from spinwatch_queries.errors import UserError
from spinwatch_queries.reads.scope import last_analysis


def _port(purpose: str) -> object:
    return typer.Option(min=0, max=65535, metavar="PORT", help=purpose)


def up(
    data: Data = None,
    clickhouse: ClickHouse = None,
    config_file: ConfigFile = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Any but loopback needs credentials.")] = "127.0.0.1",
    port: Annotated[int, _port("For the dashboard.")] = 8501,
    otlp_http_port: Annotated[int, _port("For spans and commands.")] = 4318,
    otlp_grpc_port: Annotated[int, _port("For spans.")] = 4317,
    gateway_port: Annotated[int | None, _port("For agents' model calls. Without it there is no gateway.")] = None,
    watch: Annotated[
        list[Path] | None,
        typer.Option(metavar="DIR", help="Follow a folder of sessions, such as ~/.claude/projects; may be repeated."),
    ] = None,
    no_dashboard: Annotated[bool, typer.Option("--no-dashboard", help="Run only the collector.")] = False,
    no_collector: Annotated[bool, typer.Option("--no-collector", help="Run only the dashboard.")] = False,
    demo: Annotated[bool, typer.Option("--demo", help="Run example agents, into a store of their own.")] = False,
) -> None:
    """Start the collector and the dashboard."""
    # Other commands should not pay for loading the server.
    from spinwatch_collector.gateway.team import upstreams_in
    from spinwatch_collector.service.server.gate import require_credentials
    from spinwatch_collector.service.server.lifecycle import Listeners, serve
    from spinwatch_collector.service.server.listen import bind
    from spinwatch_collector.service.watching import watching

    _require_parts(collector=not no_collector, dashboard=not no_dashboard, demo=demo, server=bool(clickhouse))
    watched = list(dict.fromkeys(path.expanduser().absolute() for path in watch or ()))
    if watched and (no_collector or demo):
        raise UserError("--watch stores runs through your own collector; leave out --no-collector and --demo.")
    if missing := [path for path in watched if not os.path.isdir(path)]:  # noqa: PTH112 (Path.is_dir can raise)
        raise UserError(f"--watch takes a folder, and {missing[0]} is none. For a file, use `spinwatch import`.")
    config = load_config(config_file)
    if gateway_port is not None:
        if no_collector:
            raise UserError("The gateway records through the collector; leave out --no-collector.")
        upstreams_in(config.gateway)  # a mistake shows before anything starts
    if demo and config.alerts and not config_file:  # made-up runs must not page anyone
        print("Your alert rules are off in the demo. To try them on it, name their file with --config.", flush=True)
        config.alerts = []
    require_credentials(host, config, collector=not no_collector, dashboard=not no_dashboard)
    store = StoreOptions(data=data, clickhouse=clickhouse)
    folder, server = (store.folder / "demo", None) if demo else (store.folder, store.server_url(config))
    otlp_ports = {"--otlp-http-port": otlp_http_port, "--otlp-grpc-port": otlp_grpc_port}
    listeners = Listeners(
        host,
        otlp=[] if no_collector else [bind(host, number, option) for option, number in otlp_ports.items()],
        dashboard=None if no_dashboard else bind(host, port, "--port"),
        gateway=None if gateway_port is None else bind(host, gateway_port, "--gateway-port"),
    )
    with ExitStack() as cleanup:
        services = when_free(
            lambda: cleanup.enter_context(open_services(folder, server, config)),
            unless=lambda: running.read(folder / running.FILE) is not None,
        )
        if not server:
            print(f"Data       {folder}", flush=True)
        if watched:
            print(f"Watching   {', '.join(map(str, watched))}", flush=True)
            cleanup.enter_context(watching(services, watched))
        elif not (demo or no_collector or last_analysis(services.store)) and (offer := agent_folders.offer()):
            print(offer, flush=True)
        asyncio.run(serve(services, listeners, demo=demo))


def _require_parts(*, collector: bool, dashboard: bool, demo: bool, server: bool) -> None:
    if not (collector or dashboard):
        raise UserError("--no-collector and --no-dashboard together leave nothing to run.")
    if demo and (server or not collector):
        raise UserError("--demo needs its own collector and embedded store; leave out --no-collector and --clickhouse.")
    if (demo or dashboard) and (lack := extras.lacking("server", "The demo" if demo else "The dashboard")):
        raise UserError(lack + " `spinwatch up --no-dashboard` works without it." * (collector and not demo))


def mcp(store: GivenStore) -> None:
    """Let an AI agent read the runs, as an MCP server on standard input and output."""
    if lack := extras.lacking("mcp", "This command"):
        raise UserError(lack)
    from spinwatch_collector.cli.commands.mcp_tools import create_server

    load_config(store.config_file)  # a mistake in it should stop the start, where a person sees it
    create_server(store.connect).run()
