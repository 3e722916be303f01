"""List runs, show one, or query them."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from msgspec.structs import replace

from spinwatch_collector.cli import report
from spinwatch_collector.cli.options import AgentName, AsJson, Days, GivenStore, Tag, User, only
from spinwatch_collector.cli.saving import saving
from spinwatch_collector.cli.terminal import print_json, print_line, print_table, warn
from spinwatch_collector.service.operations.runs import find_run, latest_runs, run_as_html, run_context, run_query
from spinwatch_queries import agent_folders, units
from spinwatch_queries.errors import UserError
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.reads.scope import ANY_FINDING, NO_FINDING, ReadScope, Selection, days_ago
from spinwatch_queries.user_sql import reader
from spinwatch_queries.user_sql.views import VIEWS

LISTED_RUNS = 30
FINDINGS = (ANY_FINDING, NO_FINDING, *KINDS)

RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]


_SELECTION = {
    "sort": Annotated[
        Literal["started", "duration", "turns", "cost", "waste"], typer.Option(help="The largest or newest is first.")
    ],
    "ascending": Annotated[bool, typer.Option("--ascending", help="Put the smallest or oldest first.")],
    "version": Annotated[str, only("version", "VERSION", "this version of the agent")],
    "model": Annotated[str, only("model", "NAME", "the runs that called this model")],
    "project": Annotated[str, only("project", "NAME", "this project's runs, by its folder or that one's name")],
    "session": Annotated[str, only("session", "ID", "this session's runs")],
    "finding": Annotated[str, only("finding", "KIND", f"the runs with such a finding: {', '.join(FINDINGS)}")],
    "guard": Annotated[str, only("guard", "NAME", "the runs that have this guard")],
    "search": Annotated[str, only("search", "WORDS", "the runs with these words in a title, message or step")],
}
Query = Annotated[str, typer.Argument(metavar="QUERY", help="One ClickHouse SELECT.")]


def runs(
    store: GivenStore,
    selection: Annotated[Selection, _SELECTION],
    days: Days = None,
    agent: AgentName = "",
    tag: Tag = "",
    user: User = "",
    outcome: Annotated[
        Literal["success", "failure", "aborted"] | None, only("outcome", "OUTCOME", "success, failure or aborted")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, help="How many to list.", show_default=f"{LISTED_RUNS}; all with --json")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first, with what each wasted."""
    if selection.finding not in ("", *FINDINGS):
        raise UserError(f"{selection.finding!r} is not a kind of finding. Give one of {', '.join(FINDINGS)}.")
    selection = replace(selection, project=selection.project.rstrip("/"))
    scope = ReadScope(since_ns=days_ago(days), agent=agent, tag=tag, user=user, outcome=outcome or "")
    with store.connect() as call:
        found = call(latest_runs, limit=limit or (None if as_json else LISTED_RUNS), scope=scope, selection=selection)
        is_empty = not (found or call(latest_runs, limit=1))
    if as_json:
        print_json({"runs": found})
    elif is_empty:
        print_line("No runs yet. Add `import spinwatch.auto` to an agent, or try `spinwatch import PATH`.")
        if offer := agent_folders.offer():
            print(offer)  # Its command must stay on one line, to be pasted.
    elif not found:
        print("No run matches these filters.")
    else:
        report.print_runs(found)
        if selection.sort == "waste":
            print_line("A wrong answer ranks highest, and minor findings lowest. A minute counts as $0.10.", "dim")
        report.print_missing_prices(model for run in found for model in run.unpriced_models)
        if not limit and len(found) == LISTED_RUNS:
            print(f"These are the first {LISTED_RUNS}; --limit lists more.")


def show(
    store: GivenStore,
    run: RunId,
    as_json: AsJson = False,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save it as one HTML file, without the conversation's text.")
    ] = None,
    with_text: Annotated[bool, typer.Option("--with-text", help="Put the conversation in that file too.")] = False,
) -> None:
    """Show one run's verdict, fix, spend, findings and bill."""
    if html and as_json:
        raise UserError("Give --json or --html, not both.")
    if with_text and not html:
        raise UserError("--with-text goes with --html FILE.")
    if html:
        with store.connect() as call, saving(html) as file:
            file.write(call(run_as_html, run=run, with_text=with_text).encode())
        print(f"Saved {html}, {'with' if with_text else 'without'} the conversation's text.")
        return
    with store.connect() as call:
        summary = call(find_run, run=run)
        context = [] if as_json else call(run_context, run_id=summary.run_id)
    if as_json:
        print_json(summary)
    else:
        report.print_run(summary)
        report.print_bill(summary, context)
        report.print_missing_prices(summary.unpriced_models)


def sql(store: GivenStore, query: Query, as_json: AsJson = False) -> None:
    with store.connect() as call:
        result = call(run_query, query=query)
    if as_json:
        print_json(result.records())
        if result.totals:  # as one more object, a program would add it to the rows
            warn(f"the row of WITH TOTALS is not in the list; it is {reader.as_text(result.with_totals()[-1])}")
    else:
        print_table(
            [column.name for column in result.columns],
            [[reader.as_text(value) for value in row] for row in result.with_totals()],
            numeric=[index for index, column in enumerate(result.columns) if column.is_number],
        )
        print(units.count(len(result.rows), "row"))
    if result.truncated:
        warn(f"the result was cut at {reader.MAX_ROWS:,} rows; filter or group it.")


sql.__doc__ = f"Query the views {', '.join(VIEWS)}."
