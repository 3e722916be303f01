from pathlib import Path
from typing import Annotated, Literal

import typer

from spinwatch_collector.cli import report
from spinwatch_collector.cli.bill_report import print_bill
from spinwatch_collector.cli.options import AsJson, with_store
from spinwatch_collector.cli.saving import saving
from spinwatch_collector.service.access import StoreOptions
from spinwatch_collector.service.operations.runs import find_run, latest_runs, run_as_html, run_context
from spinwatch_queries import agent_folders
from spinwatch_queries.errors import UserError
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.reads.scope import ANY_FINDING, NO_FINDING, ReadScope, Selection, days_ago

LISTED_RUNS = 30
FINDINGS = (ANY_FINDING, NO_FINDING, *KINDS)

app = typer.Typer()
RunId = Annotated[str, typer.Argument(metavar="RUN", help="A run's id, or the start of it.")]


def _filter(name: str, metavar: str, which: str) -> object:
    return typer.Option(
        f"--{name}", metavar=metavar, help=f"Only {which}.", show_default=False, rich_help_panel="Filters"
    )


@app.command()
@with_store
def runs(
    store: StoreOptions,
    limit: Annotated[
        int | None, typer.Option(min=1, help="How many to list.", show_default=f"{LISTED_RUNS}; all with --json")
    ] = None,
    sort: Annotated[
        Literal["started", "duration", "turns", "cost", "waste"], typer.Option(help="The largest or newest is first.")
    ] = "started",
    ascending: Annotated[bool, typer.Option("--ascending", help="Put the smallest or oldest first.")] = False,
    days: Annotated[float | None, _filter("days", "N", "the runs of the last N days, such as 7 or 0.5")] = None,
    agent: Annotated[str, _filter("agent", "NAME", "this agent's runs")] = "",
    version: Annotated[str, _filter("version", "VERSION", "this version of the agent")] = "",
    model: Annotated[str, _filter("model", "NAME", "the runs that called this model")] = "",
    project: Annotated[str, _filter("project", "NAME", "this project's runs, by its folder or that one's name")] = "",
    session: Annotated[str, _filter("session", "ID", "this session's runs")] = "",
    finding: Annotated[str, _filter("finding", "KIND", f"the runs with such a finding: {', '.join(FINDINGS)}")] = "",
    guard: Annotated[str, _filter("guard", "NAME", "the runs that have this guard")] = "",
    tag: Annotated[str, _filter("tag", "TAG", "the runs with this tag")] = "",
    user: Annotated[str, _filter("user", "ID", "this user's runs")] = "",
    outcome: Annotated[
        Literal["success", "failure", "aborted"] | None, _filter("outcome", "OUTCOME", "success, failure or aborted")
    ] = None,
    search: Annotated[str, _filter("search", "WORDS", "the runs with these words in a title, message or step")] = "",
    as_json: AsJson = False,
) -> None:
    """List runs, newest first, with what each wasted."""
    if finding and finding not in FINDINGS:
        raise UserError(f"{finding!r} is not a kind of finding. Give one of {', '.join(FINDINGS)}.")
    if days is not None and not days > 0:
        raise UserError("--days takes a number above zero.")
    since_ns = days_ago(days)
    scope = ReadScope(since_ns=since_ns, agent=agent, tag=tag, user=user, outcome=outcome or "")
    selection = Selection(
        model=model,
        version=version,
        project=project.rstrip("/"),
        session=session,
        finding=finding,
        guard=guard,
        search=search,
        sort=sort,
        ascending=ascending,
    )
    with store.connect() as call:
        found = call(latest_runs, limit=limit or (None if as_json else LISTED_RUNS), scope=scope, selection=selection)
        is_empty = not (found or call(latest_runs, limit=1))
    if as_json:
        report.print_json({"runs": found})
    elif is_empty:
        report.print_line("No runs yet. Add `import spinwatch.auto` to an agent, or try `spinwatch import PATH`.")
        if offer := agent_folders.offer():
            print(offer)  # Its command must stay on one line, to be pasted.
    elif not found:
        print("No run matches these filters.")
    else:
        report.print_runs(found)
        report.print_missing_prices(model for run in found for model in run.unpriced_models)
        if not limit and len(found) == LISTED_RUNS:
            print(f"These are the first {LISTED_RUNS}; --limit lists more.")


@app.command()
@with_store
def show(
    store: StoreOptions,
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
        report.print_json(summary)
    else:
        report.print_run(summary)
        print_bill(summary, context)
        report.print_missing_prices(summary.unpriced_models)
