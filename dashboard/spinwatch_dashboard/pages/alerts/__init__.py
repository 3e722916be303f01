"""Alert rules: the list, or one rule, with what has fired. The address says which, or opens the editor."""

from contextlib import suppress

import streamlit as st
from pydantic import ValidationError

from spinwatch_dashboard import context, query_editor, ui, url
from spinwatch_dashboard.pages.alerts import editor, parts
from spinwatch_dashboard.pages.alerts.parts import state_badge, when
from spinwatch_dashboard.ui import Content, aside, badge, link, section, show, table, tag, warning
from spinwatch_queries import units
from spinwatch_queries.alerts import history, saved_rules
from spinwatch_queries.alerts.presets import PRESETS
from spinwatch_queries.alerts.rules import Version
from spinwatch_queries.alerts.states import Alert
from spinwatch_queries.alerts.status import RuleStatus, statuses

HISTORY_ALERTS, CONDITION_CHARS, REFRESH_SECONDS = 50, 110, 10
HEALTH = {
    "ok": ("Healthy", "new"),
    "error": ("Query fails", "waste"),
    "paused": ("Paused", "other"),
    "waiting": ("Not run yet", "other"),
    "overdue": ("Not running", "waste"),
}


def draw() -> None:
    name = url.get("rule")
    entry = saved_rules.by_name(context.current.store, context.current.file_rules).get(name)
    editable = entry if entry and entry.origin == "dashboard" else None
    if editable and url.get("edit") and not _opened(name):  # a link can say just edit=1
        editor.open_editor(editable)
    if opened := _opened(name):
        editor.show_editor(editable, opened)
    elif entry:
        _show_rule(entry)
    elif any(map(url.get, ("preset", "kind", "query"))):
        editor.show_editor(None, None)
    else:
        if name:
            warning(f'No rule is named "{name[:80]}". It may have been deleted.')
        with st.container(horizontal=True, vertical_alignment="center"):
            ui.heading("Alerts", "A rule is a query. Each row that it returns is an alert, and notifies once.")
            new = {"rule": None, "edit": None, "preset": "spiral"}
            st.button("New rule", type="primary", icon=":material/add:", on_click=url.update, kwargs=new)
        _show_live()


def _opened(name: str) -> Version | None:
    with suppress(ValidationError):
        opened = Version.model_validate_json(url.get("edit"))
        return opened if name in ("", opened.rule.name) else None
    return None


def _show_rule(entry: saved_rules.Entry) -> None:
    rule = entry.rule
    show(aside(link("← All rules", "alerts")))
    ui.heading(rule.name, rule.condition if rule.preset else None)
    if rule.query:
        show(tag("pre", rule.query))
    with st.container(horizontal=True, vertical_alignment="center"):
        if entry.origin == "dashboard":
            st.button("Edit", icon=":material/edit:", on_click=editor.open_editor, args=(entry,))
        previewing = st.button("Preview", icon=":material/history:")
        trying = st.button("Send a test", icon=":material/send:", disabled=not entry.labels)
        if entry.origin == "dashboard":
            _show_controls(entry)
        else:
            show(aside("To change this rule, edit spinwatch.toml."))
    with query_editor.showing_mistakes(rule.sql):
        if previewing:
            parts.show_preview(rule)
        if trying:
            parts.send_trial(entry)
    _show_live(rule.name)


def _show_controls(entry: saved_rules.Entry) -> None:
    store = context.current.store
    rule = entry.rule
    label, icon = ("Resume", "play_arrow") if rule.paused else ("Pause", "pause")
    if st.button(label, icon=f":material/{icon}:"):
        saved_rules.set_paused(store, rule, not rule.paused)
        st.rerun()
    if st.popover("Delete", icon=":material/delete:").button("Delete this rule", type="primary"):
        saved_rules.delete(store, rule.name)
        url.update(rule=None)
        st.rerun()


@st.fragment(run_every=REFRESH_SECONDS)
def _show_live(name: str = "") -> None:
    """Draw the state and the history of the named rule, or else of all rules."""
    store = context.current.store
    rules = {rule.name: rule for rule in statuses(store, context.current.file_rules) if name in ("", rule.name)}
    if not rules:
        if not name:
            _show_presets()
        return
    if any(rule.health == "overdue" for rule in rules.values()):
        warning("No collector has evaluated the rules lately. One must run with evaluate_alerts on.")
    if name:
        _show_status(rules[name])
    else:
        table(["Rule", "Alerts", "Health", "Notifies"], map(_rule_row, rules.values()))
    alerts = history.history(store, list(rules), HISTORY_ALERTS)
    cut = f"The latest {HISTORY_ALERTS} alerts" if len(alerts) == HISTORY_ALERTS else None
    section("History", cut if alerts else "Nothing has fired yet.")
    if alerts:
        table(["Alert", "Since", "State", "Notified"], (_history_row(alert, rules) for alert in alerts))


def _show_presets() -> None:
    section("No rules yet", "Start from a ready-made one; it needs only a threshold.")
    cards = (
        tag("div.card", tag("b", link(preset.title, "alerts", preset=name)), aside(preset.describe(None, "")))
        for name, preset in PRESETS.items()
    )
    grid = "display: grid; gap: 0.75rem; grid-template-columns: repeat(auto-fill, minmax(16rem, 1fr))"
    show(tag("div", cards, style=grid))


def _show_status(rule: RuleStatus) -> None:
    if rule.error:
        warning(rule.error)
    ui.stats(
        ("Firing", f"{rule.firing:,}", f"{rule.pending:,} pending" if rule.pending else None),
        ("Health", _health(rule), None),
        ("Last checked", when(rule.evaluated_us), f"Runs every {rule.every}"),
    )
    section("Notifies", None if rule.destinations else "Nobody. Its alerts only show here.")
    rows = []
    for place in rule.destinations:
        problem = place.error and f"{place.error} Tried {units.count(place.failures, 'time')}; still retrying."
        rows.append([place.label, when(place.delivered_us), problem or tag("span.muted", "None")])
    if rows:
        table(["Destination", "Last delivery", "Problem"], rows)


def _health(rule: RuleStatus) -> Content:
    is_mute = rule.health == "ok" and any(place.error for place in rule.destinations)
    return tag("span.unbroken", badge("Cannot notify", "waste") if is_mute else badge(*HEALTH[rule.health]))


def _rule_row(rule: RuleStatus) -> list[Content]:
    condition = rule.condition if len(rule.condition) <= CONDITION_CHARS else f"{rule.condition[:CONDITION_CHARS]}…"
    counts = {"firing": rule.firing, "pending": rule.pending}
    open_alerts = [state_badge(state, f"{count:,} {state}") for state, count in counts.items() if count]
    return [
        [tag("b", link(rule.name, "alerts", rule=rule.name)), aside(condition)],
        open_alerts or tag("span.muted", "None"),
        [_health(rule), aside(when(rule.evaluated_us)) if rule.evaluated_us else None],
        [tag("div.small", place.label) for place in rule.destinations] or tag("span.muted", "Nobody"),
    ]


def _history_row(alert: Alert, rules: dict[str, RuleStatus]) -> list[Content]:
    told, owed = rules[alert.rule].notified(alert)
    unfinished = f"{told} of {told + owed}" if told else "Not yet"
    return [
        parts.sentence(alert),
        [when(alert.fired_us or alert.started_us), aside(alert.rule) if len(rules) > 1 else None],
        [state_badge(alert.state), aside(when(alert.resolved_us)) if alert.resolved_us else None],
        tag("span.unbroken", unfinished if owed else "Yes" if told else "No"),
    ]
