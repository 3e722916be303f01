"""Gathers the commands, and turns a user's mistake into one line."""

import logging
import pkgutil
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from spinwatch_collector import commands
from spinwatch_collector.report import plain
from spinwatch_queries.errors import UserError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
    app.add_typer(import_module(module.name).app)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"spinwatch {version('spinwatch')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find out which LLM agent runs wasted what, why, and what to change."""


def run() -> None:
    logging.basicConfig(format="spinwatch: %(message)s")
    for library in ("clickhouse_connect", "urllib3"):
        logging.getLogger(library).setLevel(logging.ERROR)  # they warn of what they then raise
    try:
        app(prog_name="spinwatch")
    except UserError as error:
        print(f"spinwatch: {plain(str(error))}", file=sys.stderr)
        sys.exit(2)
