"""How the rows of a rule's query become alerts, and how those go from pending to firing to resolved.

An alert is identified by its row's key, and never by its values. All of this is a pure function of time and rows.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from spinwatch_queries.alerts.rules import Rule, seconds
from spinwatch_queries.errors import UserError
from spinwatch_queries.user_sql.reader import Result, as_text
from spinwatch_queries.user_sql.views import Column

SECOND_US = 1_000_000
MAX_TEXT_CHARS = 600
_LABEL_TYPES = ("String", "FixedString", "Enum8", "Enum16", "UUID", "Date", "Date32")
_PROSE = ("summary", "verdict", "fix")


class Alert(msgspec.Struct, frozen=True, kw_only=True):
    """This is one row of `alert_rows`. An alert that resolves and comes back keeps its id and gets a new row."""

    rule: str
    alert_id: str
    started_us: int = 0
    fired_us: int | None = None  # before `started_us` if it is of an old import, of which nobody is told
    missing_since_us: int | None = None
    resolved_us: int | None = None
    run_id: str
    summary: str
    details: str  # the row's other columns
    fields: str = ""  # the whole row, in JSON
    updated_us: int = 0

    @property
    def state(self) -> Literal["pending", "firing", "resolved"]:
        if self.resolved_us is not None:
            return "resolved"
        return "pending" if self.fired_us is None else "firing"


def key_columns(rule: Rule, result: Result) -> list[str]:
    names = [column.name for column in result.columns]
    if missing := [name for name in rule.key if name not in names]:
        raise UserError(f"The key column {missing[0]} is not in the query's result, which has {', '.join(names)}.")
    if rule.key or "run_id" in names:
        return list(rule.key or ["run_id"])
    return [column.name for column in result.columns if _is_label(column, result) and column.name not in _PROSE]


def _is_label(column: Column, result: Result) -> bool:
    """A time that the query does not group by, such as `max(started_at)`, would make a new alert whenever it moved."""
    return column.base_type in _LABEL_TYPES or (column.is_time and result.is_grouped(column))


def matches(rule: Rule, result: Result) -> dict[str, Alert]:
    """Return the result's alerts by id, with no times yet. Of the rows that share a key, the first speaks for all."""
    key = key_columns(rule, result)
    found: dict[str, Alert] = {}
    for row in result.records():
        alert_id = xxh3_64_hexdigest(msgspec.json.encode([rule.name, *(row[name] for name in key)]))
        if alert_id not in found:
            found[alert_id] = _alert(rule, alert_id, row, key)
    return found


def _alert(rule: Rule, alert_id: str, row: dict[str, Any], key: list[str]) -> Alert:
    fields = msgspec.json.encode({name: _bounded(value) for name, value in row.items()}).decode()
    run_id, summary = row.pop("run_id", None) or "", row.pop("summary", None) or ""
    shown = {name: value for name, value in row.items() if value != "" and not (summary and name in key)}
    details = _short(" · ".join(f"{name}: {as_text(value)}" for name, value in shown.items()))
    return Alert(
        rule=rule.name,
        alert_id=alert_id,
        run_id=_short(run_id),
        summary=_short(summary),
        details=details,
        fields=fields,
    )


def _bounded(value: object) -> object:
    return value if len(as_text(value)) <= MAX_TEXT_CHARS else _short(value)


def _short(value: object) -> str:
    text = as_text(value)
    return text.strip() if len(text) <= MAX_TEXT_CHARS else f"{text[: MAX_TEXT_CHARS - 1]}…"


def advance(
    rule: Rule, open_alerts: Iterable[Alert], matched: Mapping[str, Alert], now_us: int, complete: bool = True
) -> list[Alert]:
    """Return the alerts that change. Unless the matches are `complete`, a missing one proves nothing."""
    before = {alert.alert_id: alert for alert in open_alerts}
    after = [_present(rule, before.get(alert_id), match, now_us) for alert_id, match in matched.items()]
    if complete:
        after += [_absent(rule, alert, now_us) for alert_id, alert in before.items() if alert_id not in matched]
    return [replace(alert, updated_us=now_us) for alert in after if alert != before.get(alert.alert_id)]


def _present(rule: Rule, alert: Alert | None, match: Alert, now_us: int) -> Alert:
    """An alert keeps the values that its row had when it fired."""
    alert = alert or replace(match, started_us=now_us)
    if alert.fired_us is None and now_us - alert.started_us >= seconds(rule.pending_for) * SECOND_US:
        return replace(match, started_us=alert.started_us, fired_us=now_us)
    return replace(alert, missing_since_us=None)


def _absent(rule: Rule, alert: Alert, now_us: int) -> Alert:
    since_us = now_us if alert.missing_since_us is None else alert.missing_since_us
    if alert.fired_us is None or now_us - since_us >= seconds(rule.keep_firing_for) * SECOND_US:
        return replace(alert, resolved_us=now_us)
    return replace(alert, missing_since_us=since_us)
