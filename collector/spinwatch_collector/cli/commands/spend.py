"""Print what was spent as a table, CSV or JSON."""

import sys
from datetime import date, datetime
from typing import Annotated, Any, cast, get_args

import typer

from spinwatch_collector.cli.options import AsJson, GivenStore
from spinwatch_collector.cli.terminal import print_json, print_table
from spinwatch_collector.service.operations.spend import SUMS, Key, added_up, spend_by
from spinwatch_queries import spreadsheet, units
from spinwatch_queries.errors import UserError

KEYS = get_args(Key)


def _day(which: str) -> object:
    return typer.Option(formats=["%Y-%m-%d"], metavar="DAY", help=f"The {which} day to count, such as 2026-04-30.")


def spend(
    store: GivenStore,
    by: Annotated[str, typer.Option(metavar="KEY[,KEY]", help=f"Any of {', '.join(KEYS)}.")] = "month",
    since: Annotated[datetime | None, _day("first")] = None,
    until: Annotated[datetime | None, _day("last")] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
) -> None:
    """Add up the cost by month, user, project and more. Each call counts on its own day, in local time."""
    keys = list(dict.fromkeys(key.strip() for key in by.split(",")))
    if unknown := [key for key in keys if key not in KEYS]:
        raise UserError(f"{unknown[0]!r} is not a key. Give any of {', '.join(KEYS)}.")
    if as_json and as_csv:
        raise UserError("Give --json or --csv, not both.")
    first, last = since.date() if since else date.min, until.date() if until else date.max
    if first > last:
        raise UserError("--since is after --until.")
    with store.connect() as call:
        rows = spend_by(call, cast(list[Key], keys), first, last)
    if as_json:
        print_json({"rows": rows})
    elif as_csv:
        columns = [*keys, *SUMS]
        table = [columns, *([row[name] for name in columns] for row in rows)]
        sys.stdout.buffer.write(spreadsheet.rows_to_csv(table).encode())
    elif rows:
        _print_table(rows, keys)
    else:
        print(f"No model call is stored{' for these days' if since or until else ''}.")


def _print_table(rows: list[dict[str, Any]], keys: list[str]) -> None:
    def figures(row: dict[str, Any]) -> list[str]:
        marks = row["cost_is_lower_bound"], row["cost_is_estimate"]
        cost, wasted = units.usd(row["cost_usd"], *marks), units.usd(row["wasted_usd"], *marks)
        tokens = [units.tokens(row[name]) for name in ("input_tokens", "output_tokens")]
        return [cost, wasted if row["wasted_usd"] else "", f"{row['calls']:,}", *tokens]

    lines = [["Total", *[""] * (len(keys) - 1), *figures(added_up(rows))]]
    projects = list({row.get("project", "") for row in rows})
    short = dict(zip(projects, units.short_paths(projects), strict=True))
    for row in rows:
        labels = [short[row[key]] if key == "project" else row[key] for key in keys]
        lines.append([*(label or "(none)" for label in labels), *figures(added_up([row]))])
    headers = [*map(str.capitalize, keys), "Cost", "Wasted", "Calls", "Input", "Output"]
    print_table(headers, lines, numeric=range(len(keys), len(headers)), cut=range(len(keys)))
