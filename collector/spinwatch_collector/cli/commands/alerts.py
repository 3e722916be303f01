"""List, preview and test alert rules."""

from typing import Annotated

import typer

from spinwatch_collector.cli.options import AsJson, GivenStore
from spinwatch_collector.cli.terminal import SHORT_ID, print_json, print_line, print_table, when
from spinwatch_collector.service.config import load_config
from spinwatch_collector.service.operations.alerts import list_rules, preview_rule, try_rule
from spinwatch_queries.alerts import status

PREVIEWED_ALERTS = 20


RuleName = Annotated[str, typer.Argument(metavar="RULE", help="The name of a rule.")]


def list_(store: GivenStore, as_json: AsJson = False) -> None:
    """List the rules, with their health and their open alerts."""
    with store.connect() as call:
        found = call(list_rules)
    if as_json:
        print_json(found)
    elif not found:
        print_line("No rules yet. Add [[alerts]] to spinwatch.toml, or create one on the dashboard's Alerts page.")
    else:
        headers = ["Rule", "From", "Health", "Evaluated", "Firing", "Pending", "Notifies"]
        print_table(headers, [_rule_row(rule) for rule in found], numeric=[4, 5])
        for rule in found:
            failing = [f"{place.label}: {place.error}" for place in rule.destinations if place.error]
            for problem in filter(None, [rule.error, *failing]):
                print_line(f"{rule.name}: {problem}")


def preview(store: GivenStore, name: RuleName, as_json: AsJson = False) -> None:
    """Show what a rule would have fired on past data.

    A rule in the file is read as it is now, so an edit can be tried before a restart.
    """
    drafts = {rule.name: rule.model_dump_json(exclude={"notify"}) for rule in load_config(store.config_file).alerts}
    with store.connect() as call:
        outcome = call(preview_rule, name=name, definition=drafts.get(name))
    if as_json:
        print_json(outcome)
        return
    print_line(outcome.sentence)
    if shown := outcome.alerts[:PREVIEWED_ALERTS]:
        rows = [
            [_when(alert.fired_us), alert.state, alert.run_id[:SHORT_ID], alert.summary or alert.details]
            for alert in shown
        ]
        print_table(["Fired", "Now", "Run", "Alert"], rows)
    if more := len(outcome.alerts) - len(shown):
        print(f"And {more:,} more; --json lists all.")


def test(store: GivenStore, name: RuleName) -> None:
    """Send a test notification to each of a rule's destinations. Exits 1 if one fails."""
    with store.connect() as call:
        outcomes = call(try_rule, name=name)
    for label, error in outcomes:
        print_line(f"{label}: {error or 'Sent.'}")
    if any(error for _, error in outcomes):
        raise typer.Exit(1)


def _rule_row(rule: status.RuleStatus) -> list[str]:
    return [
        rule.name,
        "file" if rule.from_file else "dashboard",
        rule.health,
        _when(rule.evaluated_us),
        f"{rule.firing:,}",
        f"{rule.pending:,}",
        ", ".join(place.label for place in rule.destinations) or "nobody",
    ]


def _when(time_us: int | None) -> str:
    return when(time_us * 1000) if time_us else "never"


SUBCOMMANDS = {"list": list_, "preview": preview, "test": test}
