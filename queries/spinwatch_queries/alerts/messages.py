"""What a notification says. Its words are plain text, in which no trace can mention, link or start a line."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from spinwatch_queries import units
from spinwatch_queries.alerts.states import SECOND_US, Alert
from spinwatch_queries.store import Store

LISTED_ALERTS = 10
ALERTS_AS_FIELDS = 100  # Many receivers refuse a large body.

_BREAKS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# This matches inside @everyone, <!channel>, <tag>, [text](address), scheme://address and www.address.
_ACTIVE = re.compile(r"(?<=[@<])(?=\S)|(?<=\])(?=[(\[:])|(?<=:)(?=//)|(?<=\bwww)(?=\.)", re.IGNORECASE)


def inert(text: str) -> str:
    """Apprise escapes for HTML and Slack, but many chat services read even plain text as markup."""
    return _ACTIVE.sub("\N{ZERO WIDTH SPACE}", _BREAKS.sub(" ", text).strip())


def notification(store: Store, rule: str, alerts: Sequence[Alert], dashboard_url: str) -> tuple[str, str]:
    """Return a title and a body. Several alerts become one digest."""
    listed = alerts[:LISTED_ALERTS]
    verdicts = _verdicts(store, [alert.run_id for alert in listed if not alert.summary])
    paragraphs = [_paragraph(alert, verdicts, dashboard_url) for alert in listed]
    if more := len(alerts) - len(listed):
        paragraphs.append(f"And {more:,} more.")
    if more or not all(alert.run_id for alert in listed):
        paragraphs.append(_link(dashboard_url, "alerts", rule=rule))
    count = f": {len(alerts):,} alerts" if len(alerts) > 1 else ""
    return f"[spinwatch] {rule}{count}", "\n\n".join(filter(None, paragraphs)) or "The rule's query returned a row."


def fields(rule: str, alerts: Sequence[Alert], dashboard_url: str) -> dict[str, Any]:
    """Return what a webhook gets beside the words. A program reads it, so the values are left as they are."""
    listed = [
        {
            "id": alert.alert_id,
            "fired_at": datetime.fromtimestamp((alert.fired_us or 0) / SECOND_US, UTC).isoformat(timespec="seconds"),
            "run_id": alert.run_id or None,
            "link": _link(dashboard_url, "run", id=alert.run_id) or None if alert.run_id else None,
            "values": json.loads(alert.fields or "{}"),
        }
        for alert in alerts[:ALERTS_AS_FIELDS]
    ]
    return {"rule": rule, "count": len(alerts), "alerts": listed}


def trial(rule: str) -> tuple[str, str, dict[str, Any]]:
    body = f"This is a test. Alerts of the rule {rule} will arrive here."
    return f"[spinwatch] {rule}: test", body, fields(rule, [], "")


def _paragraph(alert: Alert, verdicts: dict[str, str], dashboard_url: str) -> str:
    sentence = alert.summary or verdicts.get(alert.run_id, alert.run_id and f"run_id: {alert.run_id}")
    link = alert.run_id and (_link(dashboard_url, "run", id=alert.run_id) or inert(f"Run {alert.run_id}"))
    return "\n".join(filter(None, [inert(sentence), inert(alert.details), link]))


def _verdicts(store: Store, run_ids: list[str]) -> dict[str, str]:
    """A run with no finding has no verdict, and is described instead."""
    query = """
        SELECT run_id, verdict, agent, llm_calls, cost_usd, cost_is_lower_bound, cost_is_estimate
        FROM runs WHERE run_id IN {ids:Array(String)}
    """
    runs = store.rows(dict, query, {"ids": run_ids})
    return {run["run_id"]: run["verdict"] or _described(run) for run in runs}


def _described(run: dict[str, Any]) -> str:
    calls = units.count(run["llm_calls"], "model call")
    spent = units.usd(run["cost_usd"], run["cost_is_lower_bound"], run["cost_is_estimate"])
    cost = "" if spent == units.UNKNOWN else f" for {spent}"
    return f"Run {run['run_id'][:8]} of {run['agent'] or 'an unnamed agent'} made {calls}{cost}."


def _link(dashboard_url: str, page: str, **parameters: str) -> str:
    return f"{dashboard_url.rstrip('/')}/{page}?{urlencode(parameters)}" if dashboard_url else ""
