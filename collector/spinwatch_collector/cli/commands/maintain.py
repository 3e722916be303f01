"""Rebuild or delete what is stored."""

import sys
from typing import Annotated

import typer

from spinwatch_collector.cli import report
from spinwatch_collector.cli.options import GivenStore
from spinwatch_collector.cli.terminal import SHORT_ID, print_line
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.deleting import Deleted, delete_runs, erase_user, runs_of_user
from spinwatch_collector.service.operations.upkeep import missing_prices, reanalyse_runs, reprice_calls
from spinwatch_queries import units
from spinwatch_queries.errors import UserError

LISTED_RUNS = 20


def reanalyze(store: GivenStore) -> None:
    """Rebuild all runs and findings from the spans. A running collector uses the settings that it started with."""
    with store.connect() as call:
        print(f"Analysed {units.count(call(reanalyse_runs), 'run')}.")


def reprice(store: GivenStore) -> None:
    """Price stored calls again. A running collector reads the prices in its settings file again first."""
    with store.connect() as call:
        print(f"Changed the price of {units.count(call(reprice_calls), 'call')}.")
        models, file = call(missing_prices)
        report.print_missing_prices(models, file)


def delete(
    store: GivenStore,
    runs: Annotated[
        list[str] | None, typer.Argument(metavar="[RUN]...", help="A run's id, or its first 8 or more digits.")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="ID", help="Erase this user's runs, and keep their amounts without a name.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Erase without asking.")] = False,
) -> None:
    """Delete runs with their spans, content, marks and alerts, or erase a user."""
    if bool(runs) == (user is not None):
        raise UserError("Name the runs to delete, or give --user ID, but not both.")
    if short := [run for run in runs or () if len(run) < SHORT_ID]:
        raise UserError(f"To delete a run, give at least {SHORT_ID} digits of its id; {short[0]!r} is too short.")
    with store.connect() as call:
        deleted = _delete(call, runs or []) if user is None else _erase(call, user, ask=not yes)
    if deleted.on_server:
        print_line("The ClickHouse server frees the old files in its own time, by default after about eight minutes.")


def _delete(call: Caller, runs: list[str]) -> Deleted:
    deleted = call(delete_runs, runs=runs)
    for run_id in deleted.run_ids:
        print(f"Deleted run {run_id}.")
    if deleted.remaining:
        print_line(f"The same calls are also in {_some(deleted.remaining)}, which holds more and was kept.")
    return deleted


def _erase(call: Caller, user: str, *, ask: bool) -> Deleted:
    if ask:
        runs = units.count(len(call(runs_of_user, user=user)), "run")
        if not sys.stdin.isatty():
            raise UserError(f"This would erase {runs} of {user!r} for good. Add --yes to do it.")
        typer.confirm(f"Erase {runs} of {user!r} for good?", abort=True)
    deleted = call(erase_user, user=user)
    print_line(
        f"Erased {units.count(len(deleted.run_ids), 'run')} of {user!r}. Their cost and tokens stay, without a name."
    )
    if deleted.remaining:
        print_line(f"Other runs mention {user!r}. `spinwatch delete` removes them: {_some(deleted.remaining)}.")
    print_line(
        "Out of reach: earlier backups and exports, the files that were imported, and notifications already sent."
    )
    return deleted


def _some(run_ids: list[str]) -> str:
    listed, others = run_ids[:LISTED_RUNS], run_ids[LISTED_RUNS:]
    return ", ".join(run_id[:SHORT_ID] for run_id in listed) + (f" and {len(others):,} more" if others else "")
