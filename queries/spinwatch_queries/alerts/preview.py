"""Try a rule on past data. Nothing is saved or sent.

A query that reads the clock is replayed: run at past moments, with the clock set back and later rows hidden.
"""

import re
import time
from contextlib import closing
from dataclasses import replace

import msgspec

from spinwatch_queries import sql_files, units
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.alerts.states import SECOND_US, Alert, advance, key_columns, matches
from spinwatch_queries.store import Store
from spinwatch_queries.user_sql import reader
from spinwatch_queries.user_sql.functions import CLOCKS
from spinwatch_queries.user_sql.syntax import QUOTED
from spinwatch_queries.user_sql.views import VIEWS

REPLAY_SECONDS = 7 * 86400
STEP_SECONDS = 6 * 3600
BUDGET_SECONDS = 10

_CLOCK = re.compile(
    rf"{QUOTED.pattern}|\b(?P<name>{'|'.join(CLOCKS)})(?P<call>\(\)|\(|(?<=_date)\b|(?<=_timestamp)\b)", re.IGNORECASE
)
_READINGS = {"now64": "toDateTime64({}, 3)", "yesterday": "toDate(toDateTime({} - 86400))"}
_READINGS |= dict.fromkeys(("today", "curdate", "current_date"), "toDate(toDateTime({}))")


class Preview(msgspec.Struct, kw_only=True):
    alerts: list[Alert]  # newest first
    key: list[str]
    replayed_since_us: int | None  # None when the query does not read the clock, and so was run once
    truncated: bool

    @property
    def sentence(self) -> str:
        firing = sum(alert.state == "firing" for alert in self.alerts)
        at_least = "at least " if self.truncated else ""
        if self.replayed_since_us is None:
            return f"On the stored data, this rule would fire {at_least}{units.count(firing, 'alert')}."
        days = (time.time() - self.replayed_since_us / SECOND_US) / 86400
        period = units.count(round(days), "day") if days >= 2 else units.seconds(days * 86400)
        if not self.alerts:
            return f"Over the last {period}, this rule would not have fired."
        return (
            f"Over the last {period}, this rule would have fired {at_least}{units.count(len(self.alerts), 'alert')}; "
            f"{firing or 'none'} would be firing now."
        )


def preview(store: Store, rule: Rule) -> Preview:
    now = int(time.time())
    with closing(reader.Reader(store)) as session:
        checked = session.check(rule.sql)
        results = {now: session.fetch(checked, reader.MAX_ROWS)}
        since = now - REPLAY_SECONDS if checked.reads_clock else None
        deadline = time.monotonic() + BUDGET_SECONDS
        for moment in _moments(store, since, now) if since else ():
            if time.monotonic() > deadline:
                since = min(results)
                break
            results[moment] = session.fetch(_as_of(checked, moment), reader.MAX_ROWS)
    return Preview(
        alerts=_play(rule, {moment: matches(rule, result) for moment, result in results.items()}),
        key=key_columns(rule, results[now]),
        replayed_since_us=since and since * SECOND_US,
        truncated=any(result.truncated for result in results.values()),
    )


def _moments(store: Store, since: int, now: int) -> list[int]:
    """List the moments to replay: the newest first, and none before the store had any run."""
    [first] = store.column("SELECT toInt64(toUnixTimestamp(minOrNull(started_at))) FROM runs")
    moments = {
        *range(since, now, STEP_SECONDS),
        *store.column(sql_files.load(__package__, "replay_moments"), {"since": since}),
    }
    return sorted(
        (moment for moment in moments if max(since, now if first is None else first) <= moment < now), reverse=True
    )


def _as_of(query: reader.Checked, moment: int) -> reader.Checked:
    """A run that arrived later, as by an import, is taken to have arrived as it ran."""
    then = f"toDateTime({moment})"
    arrivals = {
        view: f"REPLACE (if(received_at > {then}, {ran}, received_at) AS received_at)"
        for view, ran in (("runs", "ended_at"), ("findings", "started_at"))
    }
    times = dict.fromkeys(VIEWS, "started_at") | {"spend": "spent_at"}
    views = {view: f"SELECT * {arrivals.get(view, '')} FROM {view} WHERE {times[view]} <= {then}" for view in VIEWS}
    return replace(query, canonical=_set_clock(query.canonical, moment)).over(views)


def _set_clock(canonical: str, moment: int) -> str:
    def replacement(found: re.Match[str]) -> str:
        name = (found["name"] or "").lower()
        if found["call"] == "(":  # A precision or a time zone follows.
            return f"toDateTime64({moment}, " if name == "now64" else f"toDateTime({moment}, "
        return _READINGS.get(name, "toDateTime({})").format(moment) if name else found[0]

    return _CLOCK.sub(replacement, canonical)


def _play(rule: Rule, matched: dict[int, dict[str, Alert]]) -> list[Alert]:
    """The moments are hours apart, so the rule's delays are left out."""
    prompt = rule.model_copy(update={"pending_for": "0s", "keep_firing_for": "0s"})
    alerts: dict[tuple[str, int], Alert] = {}
    for moment in sorted(matched):
        still_open = [alert for alert in alerts.values() if alert.state != "resolved"]
        for alert in advance(prompt, still_open, matched[moment], moment * SECOND_US):
            alerts[alert.alert_id, alert.started_us] = alert
    return sorted(alerts.values(), key=lambda alert: -alert.started_us)
