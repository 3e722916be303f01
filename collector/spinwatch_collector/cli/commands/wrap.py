"""Run an agent behind a gateway of its own, and then store and report its run."""

import os
import shlex
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext, redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from clickhouse_connect.driver.exceptions import DatabaseError

from spinwatch_collector.cli import report
from spinwatch_collector.cli.child import as_in_a_shell, end_if_interrupted, holding_signals, run_child
from spinwatch_collector.cli.options import GivenLimits, GivenStore
from spinwatch_collector.cli.terminal import SHORT_ID, print_line, warn
from spinwatch_collector.gateway.accounts import Account
from spinwatch_collector.gateway.outbox import GatewayOutbox, store_at
from spinwatch_collector.service.config import load_config
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.importing import analysed_runs
from spinwatch_collector.service.operations.spool import Spool
from spinwatch_collector.service.operations.status import collector_status
from spinwatch_collector.service.remote import NoAnswer
from spinwatch_queries import units
from spinwatch_queries.errors import UserError, root_cause
from spinwatch_queries.keys.limits import Limits
from spinwatch_queries.summary import RunSummary

STOPPED_STATUS = 3
NO_CALL = (
    "No model call came through, so nothing was recorded or limited. The command may have made none, or it does not "
    "take its base URL from ANTHROPIC_BASE_URL, OPENAI_BASE_URL or GOOGLE_GEMINI_BASE_URL: the URL may be set in its "
    "code or settings, or it runs in a container."
)

_say = partial(print_line, lead="spinwatch: ")


def wrap(
    store: GivenStore,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Such as claude, or node agent.js.")],
    limits: GivenLimits,
) -> None:
    """Run an agent in any language. Its model calls are recorded as one run, and refused past a limit."""
    # Other commands should not pay for loading the server.
    from spinwatch_collector.gateway import clients
    from spinwatch_collector.gateway.server import allow_open_files, serving
    from spinwatch_collector.gateway.wrapping import CommandDoor

    config = load_config(store.config_file)
    find_collector = partial(store.running_collector, config)
    here, folder = Path.cwd(), store.folder.absolute()
    name = store_at(folder)
    opening = replace(store, data=store.data and folder).connect
    with suppress(NoAnswer):
        if find_collector() or store.server_url(config):  # a wrong --url is better known now
            # The command runs all the same, and storing its run will name the fault.
            with suppress(UserError, DatabaseError), opening() as call:
                name = call(collector_status).store_name
    with (
        Spool(folder, find_collector) as spool,
        ExitStack() as recording,
        tempfile.TemporaryDirectory(prefix="spinwatch-") as scratch,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        outbox = GatewayOutbox(spool.deliver, name)
        door = CommandDoor(listener, limits, outbox, config.analysis, clients.program_name(command))
        launch = clients.Launch(list(command), dict(os.environ), door.address_for, Path(scratch), limits != Limits())
        clients.redirect(launch)
        if launch.gaps and launch.is_limited:
            raise UserError(
                f"The command was not started, since its calls could pass the limit. {' '.join(launch.gaps)}"
            )
        for gap in launch.gaps:
            warn(f"Some calls may not be recorded. {gap}")
        with ExitStack() as gateway:
            with holding_signals():
                recording.enter_context(outbox)
                gateway.enter_context(serving(door, config.price_list.loaded(), listener, drain_seconds=0.2))
            ending = run_child(launch.command, launch.environment, started=allow_open_files)
            spool.hurry()
            if not here.exists():  # the command removed it, as it may a worktree
                os.chdir("/")
        has_run = door.finish(status := as_in_a_shell(ending), has_gaps=bool(launch.gaps))

    account, data_option = door.account, f" --data {shlex.quote(str(store.data))}" if store.data else ""
    with redirect_stdout(sys.stderr), suppress(OSError):  # the output is the command's, and the terminal may be gone
        if account.recorded_upstream:
            _say(f"{_spending(account)}{_stop(account)}.")
        for run_id, calls in account.recorded_upstream.most_common(3):
            where = f"spinwatch show {run_id[:SHORT_ID]}{data_option}"
            print_line(f"The gateway behind this one recorded {units.count(calls, 'call')}: {where}")
        if has_run:
            _store_and_report(spool, door.run_id, account, opening, data_option)
        elif not (account.recorded_upstream or door.turned_away) and status not in (126, 127):
            _say(NO_CALL)
        if door.turned_away:
            _say(door.turned_away)
        if account.unmetered:
            routes = ", ".join(f"{path} ({count:,})" for path, count in account.unmetered.most_common(3))
            _say(f"These requests went on uncounted, outside any limit: {routes}.")
    end_if_interrupted(ending)
    raise typer.Exit(status or (STOPPED_STATUS if account.budget.used.stopped_by else 0))


def _store_and_report(
    spool: Spool, run_id: str, account: Account, opening: Callable[[], AbstractContextManager[Caller]], data_option: str
) -> None:
    try:
        with nullcontext(remote) if (remote := spool.collector()) else opening() as call:
            if runs := call(analysed_runs, run_ids=[run_id], changed=[run_id, *spool.store(call)]):
                return _report(runs[0], account, call(collector_status).dashboard_url, data_option)
        fault = "The store does not hold it."
    except (UserError, OSError, DatabaseError) as error:  # none may take the place of the command's status
        fault = root_cause(error) if isinstance(error, DatabaseError) else str(error)
    kept = f" Its spans stay in {spool.path} until the next wrapped run stores them." if spool.path.exists() else ""
    return _say(f"The run ({_spending(account)}) could not be stored or read. {fault}{kept}")


def _spending(account: Account) -> str:
    """Give the gateway's own count, for when the store has none."""
    return f"{units.count(account.budget.used.calls, 'call')}, cost {account.budget.used.cost}"


def _stop(account: Account) -> str:
    limit = account.last_refusal
    how = "stopped" if account.budget.used.stopped_by else "with a call refused"
    return f", {how} by --{limit.replace('_', '-')}" if limit else ""


def _report(run: RunSummary, account: Account, dashboard: str, data_option: str) -> None:
    if not account.recorded_upstream:
        failed = f" {units.count(run.failed_calls, 'attempt')} failed." if run.failed_calls else ""
        _say(f"{units.count(run.llm_calls, 'model call')}, cost {units.cost(run)}{_stop(account)}.{failed}")
        if run.cost_note:
            _say(f"The cost is not exact, because {run.cost_note}.")
    if run.llm_calls:
        report.print_verdict(run)
    print(f"Details: spinwatch show {run.run_id[:SHORT_ID]}{data_option}")
    if dashboard:
        print(f"Run page: {dashboard.rstrip('/')}/run?id={run.run_id}")
    else:
        print(f"Run page: start `spinwatch up{data_option}`, open the link that it prints, and choose the run.")
