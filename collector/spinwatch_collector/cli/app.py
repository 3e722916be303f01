"""Gather the commands, and turn a user's mistake into one line."""

import gc
import io
import logging
import signal
import sys
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Annotated

import typer
from clickhouse_connect.driver.exceptions import DatabaseError

from spinwatch_collector.cli import terminal
from spinwatch_collector.cli.options import spread
from spinwatch_queries.errors import UserError, root_cause

# Each command's function, or the module that has its subcommands. What a newcomer needs comes first in the help.
COMMANDS = {
    "summary": "commands.summary:summary",
    "up": "commands.servers:up",
    "wrap": "commands.wrap:wrap",
    "import": "commands.files:import_files",
    "runs": "commands.runs:runs",
    "show": "commands.runs:show",
    "spend": "commands.spend:spend",
    "sql": "commands.runs:sql",
    "check": "commands.files:check",
    "what-if": "commands.what_if:what_if",
    "apply": "commands.apply:apply",
    "confirm": "commands.apply:confirm",
    "statusline": "status_line:run",
    "alerts": "commands.alerts",
    "keys": "commands.keys",
    "mcp": "commands.servers:mcp",
    "doctor": "commands.doctor:doctor",
    "export": "commands.export:export",
    "backup": "commands.backup:backup",
    "restore": "commands.backup:restore",
    "reanalyze": "commands.maintain:reanalyze",
    "reprice": "commands.maintain:reprice",
    "delete": "commands.maintain:delete",
}
# The options after a wrapped command are its own, and a query may start with a `--` comment.
_PARSING = {"wrap": {"allow_interspersed_args": False}, "sql": {"ignore_unknown_options": True}}


def create_app(only: str = "") -> typer.Typer:
    """If `only` names a command, no other is loaded, so that it starts sooner."""
    # The help is plain, because the boxed kind cuts long values short at 80 columns.
    app = typer.Typer(callback=_options, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    for name in [only] if only in COMMANDS else COMMANDS:
        found = resolve_name(f"{__package__}.{COMMANDS[name]}")
        group = typer.Typer(no_args_is_help=True)  # Each has a group, or the help would list `alerts` and `keys` last.
        if callable(found):
            app.add_typer(group)
            group.command(name, context_settings=_PARSING.get(name))(spread(found))
        else:
            app.add_typer(group, name=name, help=found.__doc__)
            for verb, function in found.SUBCOMMANDS.items():
                group.command(verb)(spread(function))
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"spinwatch {version('spinwatch')}")
        raise typer.Exit


def _options(
    context: typer.Context,
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Find out which LLM agent runs wasted what, why, and what to change."""
    context.call_on_close(sys.stdout.flush)  # Typer is silent about a closed pipe, and a flush at exit is not


def run() -> None:
    arguments = sys.argv[1:]
    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("--help", "--version")):
        arguments.insert(0, "summary")
    app = create_app(arguments[0])
    gc.freeze()  # What the imports made stays for good, so collecting it is wasted, now and at exit.
    gc.set_threshold(50_000)  # Reading, analysing and replaying make many objects and almost no cycles.
    gc.enable()
    logging.basicConfig(format="spinwatch: %(message)s")
    for library in ("clickhouse_connect", "urllib3"):
        logging.getLogger(library).setLevel(logging.ERROR)  # they warn of what they then raise
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # traces hold text that the locale may lack
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # unwind, so that temp files are removed
    try:
        app(arguments, prog_name="spinwatch")
    except (UserError, OSError, DatabaseError) as error:
        terminal.warn(f"ClickHouse failed: {root_cause(error)}" if isinstance(error, DatabaseError) else str(error))
        sys.exit(2)
