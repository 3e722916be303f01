"""How each rule is doing, for a page or a terminal. Nothing here holds a URL."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from spinwatch_queries.alerts import history, saved_rules
from spinwatch_queries.alerts.rules import Rule, seconds
from spinwatch_queries.alerts.states import SECOND_US, Alert
from spinwatch_queries.store import Store

RuleHealth = Literal["ok", "error", "paused", "waiting", "overdue"]
_OPEN_COUNTS = """
    SELECT rule, countIf(fired_us IS NOT NULL) AS firing, countIf(fired_us IS NULL) AS pending
    FROM alert_rows FINAL WHERE resolved_us IS NULL GROUP BY rule
"""


class DestinationStatus(msgspec.Struct):
    label: str
    through_us: int = 0  # It has been told of the alerts that fired until then.
    delivered_us: int | None = None
    failures: int = 0
    error: str = ""


class RuleStatus(msgspec.Struct, kw_only=True):
    name: str
    condition: str
    every: str
    from_file: bool
    health: RuleHealth
    error: str
    evaluated_us: int | None
    firing: int
    pending: int
    destinations: list[DestinationStatus]
    told_between_us: list[tuple[int, int]]  # for each destination that it has ever had

    def notified(self, alert: Alert) -> tuple[int, int]:
        """Count the destinations that were told of an alert, and those that are still owed it."""
        if alert.fired_us is None:
            return 0, len(self.destinations)
        if alert.fired_us < alert.started_us:
            return 0, 0
        told = sum(after < alert.fired_us <= through for after, through in self.told_between_us)
        return told, sum(place.through_us < alert.fired_us for place in self.destinations)


def statuses(store: Store, file_rules: Sequence[Rule]) -> list[RuleStatus]:
    health, deliveries = history.health(store), history.deliveries(store)
    counts = {row.pop("rule"): row for row in store.rows(dict, _OPEN_COUNTS)}
    return [
        RuleStatus(
            name=name,
            condition=entry.rule.condition,
            every=entry.rule.every,
            from_file=entry.origin != "dashboard",
            health=_health(entry.rule, health.get(name)),
            error=health[name].error if name in health else "",
            evaluated_us=health[name].evaluated_us if name in health else None,
            **counts.get(name, {"firing": 0, "pending": 0}),
            destinations=[_destination(label, deliveries.get((name, place))) for place, label in entry.labels.items()],
            told_between_us=[(row.after_us, row.through_us) for row in deliveries.values() if row.rule == name],
        )
        for name, entry in saved_rules.by_name(store, file_rules).items()
    ]


def _health(rule: Rule, last: history.Health | None) -> RuleHealth:
    if rule.paused:
        return "paused"
    if not last:
        return "waiting"
    if history.now_us() - last.evaluated_us > (2 * seconds(rule.every) + 2 * history.HEARTBEAT_SECONDS) * SECOND_US:
        return "overdue"
    return "error" if last.error else "ok"


def _destination(label: str, delivery: history.Delivery | None) -> DestinationStatus:
    if not delivery:
        return DestinationStatus(label)
    return DestinationStatus(label, delivery.through_us, delivery.delivered_us, delivery.failures, delivery.error)
