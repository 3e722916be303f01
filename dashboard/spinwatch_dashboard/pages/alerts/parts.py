"""What a rule's page and its editor share: a preview of its alerts, and a test of its destinations."""

import streamlit as st

from spinwatch_dashboard import clock, context, words
from spinwatch_dashboard.ui import Content, aside, badge, notice, section, show, table, tag, warning
from spinwatch_queries.alerts import saved_rules
from spinwatch_queries.alerts.preview import Preview, preview
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.alerts.states import Alert

PREVIEWED_ALERTS = 20
_STATE_COLOURS = {"firing": "cache_reread", "pending": "waste", "resolved": "other"}


def when(time_us: int | None) -> Content:
    return tag("span.unbroken", clock.when(time_us * 1000)) if time_us else tag("span.muted", "Never")


def state_badge(state: str, text: str = "") -> Content:
    return tag("span.unbroken", badge(text or state.capitalize(), _STATE_COLOURS[state]))


def sentence(alert: Alert) -> Content:
    run = words.run_link(f"Run {alert.run_id[:8]}", alert.run_id) if alert.run_id else None
    return [tag("div", alert.summary or alert.details or "The query returned a row."), aside(run)]


def show_preview(rule: Rule, outcome: Preview | None = None) -> Preview:
    with st.spinner("Replaying"):
        outcome = outcome or preview(context.current.store, rule)
    section("Preview", outcome.sentence)
    if listed := outcome.alerts[:PREVIEWED_ALERTS]:
        rows = ([sentence(alert), when(alert.fired_us), state_badge(alert.state)] for alert in listed)
        table(["Alert", "Firing by", "State now"], rows)
    more = len(outcome.alerts) - len(listed)
    identity = f"One alert per {' and '.join(outcome.key)}" if outcome.key else "All rows make one alert"
    show(aside(f"And {more:,} more" if more else None, identity if rule.query else None))
    return outcome


def send_trial(entry: saved_rules.Entry) -> None:
    with st.spinner("Sending"):
        outcomes = saved_rules.send_trial(entry)
    for label, error in outcomes:
        if error:
            warning(f"{label}: {error}")
        else:
            notice(f"A test was sent to {label}")
