"""Add up what was spent, by day, month, project, user, agent or model, or by what it went on."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import Any, Literal

import msgspec

from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.services import Services
from spinwatch_queries.bill import BillLine
from spinwatch_queries.reads import bill
from spinwatch_queries.reads.scope import ReadScope, query
from spinwatch_queries.units import total

Key = Literal["day", "month", "project", "user", "agent", "model"]
_MONEY = "cost_usd", "cost_is_lower_bound", "cost_is_estimate", "wasted_usd"
SUMS = *_MONEY, "runs", "calls", "input_tokens", "output_tokens"
_CALENDAR = {"day": "local_day", "month": "left(local_day, 7)"}


def days_with_spend(services: Services) -> list[date]:
    """Return the days, in UTC, on which a call was made."""
    services.analyser.settle()
    days = services.store.column("SELECT DISTINCT toDate32(spent_at) FROM spend")
    return list(map(date.fromisoformat, days))


def spend_rows(
    services: Services, keys: list[Key], midnights: dict[date, int], since: date, until: date
) -> list[dict[str, Any]]:
    """The rows are in order of time, and then the dearest is first."""
    text = query(
        "spend_by",
        keys=", ".join(f"{_CALENDAR[key]} AS {key}" if key in _CALENDAR else key for key in keys),
        order=", ".join([*(key for key in keys if key in _CALENDAR), "cost_usd DESC", *keys]),
    )
    days = {"days": list(map(str, midnights)), "midnights": list(midnights.values())}
    return services.store.rows(dict, text, days | {"since": str(since), "until": str(until)})


def spend_by(call: Caller, keys: list[Key], since: date = date.min, until: date = date.max) -> list[dict[str, Any]]:
    """Cut the days in the time zone of this process, which may not be the collector's."""
    days = sorted({day + timedelta(shift) for day in call(days_with_spend) for shift in (-1, 0, 1)})
    midnights = {day: int(datetime.combine(day, time()).timestamp()) for day in days}
    return call(spend_rows, keys=keys, midnights=midnights, since=since, until=until) if days else []


def added_up(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Add rows into one. If the cost of any of them is unknown, the sum is a lower bound."""
    lacking = any(row["cost_is_lower_bound"] or row["cost_usd"] is None for row in rows)
    return {name: total(row[name] for row in rows) for name in SUMS} | {"cost_is_lower_bound": lacking}


class Breakdown(msgspec.Struct):
    """A breakdown says what the money went on. Each list has the dearest first."""

    parts: list[BillLine]
    tools: list[str]  # by the cost of their results
    unpriced_models: list[str]


def breakdown(services: Services, priced: bool) -> Breakdown:
    bills = bill.across_runs(services.store, ReadScope(), priced=priced)
    return Breakdown(
        [part.total for part in bills.by_part],
        [tool.name for tool in bills.by_tool if tool.name and "tool_result" in tool.parts],
        services.store.column("SELECT DISTINCT arrayJoin(unpriced_models) AS model FROM run_rows FINAL ORDER BY model"),
    )
