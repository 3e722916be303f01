"""What the evaluator has seen and sent. Rows are only ever inserted; the newest version of each counts."""

import threading
import time
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace

from spinwatch_queries.alerts.states import Alert
from spinwatch_queries.store import Store

# An evaluation writes again the alerts that it read, so one that overlapped a delete would bring their text back.
CHANGING = threading.Lock()
HEARTBEAT_SECONDS = 60

_OF_RULE = "FROM alert_rows FINAL WHERE rule = {rule:String}"


class Delivery(msgspec.Struct, frozen=True, kw_only=True):
    """A delivery says how far one destination of one rule has been told."""

    rule: str
    destination: str
    after_us: int = 0  # It has been told of every alert that fired after this,
    through_us: int  # and until then.
    delivered_us: int | None = None
    failures: int = 0  # since the last success
    error: str = ""
    removed: bool = False  # from its rule
    updated_us: int = 0


class Health(msgspec.Struct, frozen=True):
    rule: str
    evaluated_us: int
    error: str


def now_us() -> int:
    return time.time_ns() // 1000


def open_alerts(store: Store, rule: str) -> list[Alert]:
    return store.rows(Alert, f"SELECT * {_OF_RULE} AND resolved_us IS NULL", {"rule": rule})


def fired_alerts(store: Store, rule: str, after_us: int, through_us: int) -> list[Alert]:
    owed = f"fired_us > {after_us} AND fired_us <= {through_us} AND fired_us >= started_us"
    return store.rows(Alert, f"SELECT * {_OF_RULE} AND {owed} ORDER BY fired_us, alert_id", {"rule": rule})


def history(store: Store, rules: Sequence[str], limit: int) -> list[Alert]:
    """List the newest first, without alerts that cleared while they were pending."""
    query = """
        SELECT * FROM alert_rows FINAL
        WHERE rule IN {rules:Array(String)} AND (fired_us IS NOT NULL OR resolved_us IS NULL)
        ORDER BY coalesce(fired_us, started_us) DESC, rule, alert_id LIMIT {limit:UInt32}
    """
    return store.rows(Alert, query, {"rules": list(rules), "limit": limit})


def last_change_us(store: Store, rule: str) -> int:
    return int(store.column("SELECT max(updated_us) FROM alert_rows WHERE rule = {rule:String}", {"rule": rule})[0])


def deliveries(store: Store) -> dict[tuple[str, str], Delivery]:
    return {(row.rule, row.destination): row for row in store.rows(Delivery, "SELECT * FROM alert_deliveries FINAL")}


def open_deliveries(store: Store, rule: str, destinations: Collection[str]) -> dict[str, Delivery]:
    """A new destination is owed the alerts that are firing, and one that comes back only those that fire from now on.

    Either is also owed those that a removed one failed to get.
    """
    known = {destination: row for (name, destination), row in deliveries(store).items() if name == rule}
    gone = [row for row in known.values() if row.destination not in destinations]
    added = [destination for destination in destinations if destination not in known or known[destination].removed]
    for destination in added:
        earlier = known.get(destination)
        own_us = last_change_us(store, rule) if earlier else _before_firing_us(store, rule)
        start_us = min([own_us, *(row.through_us for row in gone if row.failures)])
        version = earlier.updated_us if earlier else 0
        row = Delivery(rule=rule, destination=destination, after_us=start_us, through_us=start_us, updated_us=version)
        known[destination] = save_delivery(store, row)
    for row in gone:
        closed = replace(row, removed=True, failures=0, error="") if added else replace(row, removed=True)
        if closed != row:
            save_delivery(store, closed)
    return known


def _before_firing_us(store: Store, rule: str) -> int:
    """Return the time just before the oldest alert that is still firing, or else one after everything so far."""
    oldest = "minIf(fired_us, resolved_us IS NULL AND fired_us >= started_us)"
    return int(store.column(f"SELECT coalesce({oldest} - 1, max(updated_us)) {_OF_RULE}", {"rule": rule})[0])


def forget(store: Store, rule: str) -> None:
    """Make a rule's alerts like those that cleared while pending, which are neither shown nor sent."""
    changed_us = max(now_us(), last_change_us(store, rule) + 1)
    alerts = history(store, [rule], 2**32 - 1)
    gone = [replace(alert, fired_us=None, resolved_us=changed_us, updated_us=changed_us) for alert in alerts]
    store.insert("alert_rows", gone)


def save_delivery(store: Store, row: Delivery) -> Delivery:
    saved = replace(row, updated_us=max(now_us(), row.updated_us + 1))
    store.insert("alert_deliveries", [saved])
    return saved


def health(store: Store) -> dict[str, Health]:
    return {row.rule: row for row in store.rows(Health, "SELECT * FROM alert_health FINAL")}
