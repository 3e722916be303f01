"""Create or edit a rule, and try it before saving.

The address holds the draft and the version that it began from, so both outlast the server's session. Destinations are
secret, so changes to them are held only by their fields and by the session.
"""

import json
import re
from collections.abc import Sequence
from typing import Any

import streamlit as st

from spinwatch_dashboard import context, query_editor, url
from spinwatch_dashboard.pages.alerts import parts
from spinwatch_dashboard.ui import Content, aside, heading, link, show, tag, warning
from spinwatch_queries.alerts import rules, saved_rules
from spinwatch_queries.alerts.presets import PRESETS, finding_query
from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.alerts.saved_rules import Entry

_CONDITIONS = {name: preset.title for name, preset in PRESETS.items()} | {"": "My own SQL"}
_FIRST_QUERY = "SELECT run_id, cost_usd\nFROM runs\nWHERE cost_usd > 5 AND ended_at > now() - INTERVAL 1 DAY"
_DRAFT, _PRIVATE = "draft_", "private_"  # how the keys of the fields begin

Fields = dict[str, object]


def open_editor(entry: Entry) -> None:
    _forget_destinations()
    _start_from(entry.as_version())


def _start_from(version: rules.Version) -> None:
    st.query_params["edit"] = version.model_dump_json(exclude_defaults=True)  # url.update would set the fields too


def show_editor(entry: Entry | None, opened: rules.Version | None) -> None:
    """`opened` is the version that the edit began from, and `entry` is the rule as it is stored now."""
    start, is_new = opened.rule if opened else _proposed(), not (opened and url.get("rule"))
    merged, refusal = st.session_state.pop("refused_edit", (None, None))
    if merged:
        st.session_state.update({_DRAFT + name: value for name, value in _values(merged).items()})
    values = _values(start)
    show(aside(link("← All rules", "alerts")))
    heading("New rule" if is_new else f"Edit {start.name}")
    choices = list(_CONDITIONS)
    first = choices.index(start.preset)
    preset = st.selectbox("Alert on", choices, first, _CONDITIONS.__getitem__, width=320, **_bound("preset"))
    fields = _ask_preset(start, preset) if preset else _ask_query(values)
    left, right = st.columns(2)
    name = start.name if not is_new or preset == start.preset else _slug(preset, start.agent)
    if is_new:
        name = left.text_input("Name", placeholder=name, **_bound("name")).strip() or name
    with right if is_new else left:
        fields |= {"name": name, "notify": _ask_destinations(entry, start.name), "paused": start.paused}
    fields |= _ask_timing(values)
    if refusal:
        warning(refusal)
    with st.container(horizontal=True):
        saving = st.button("Save", type="primary")
        previewing = st.button("Preview", icon=":material/history:")
        trying = st.button("Send a test", icon=":material/send:")
    # The last preview stays while the draft is the same, so that it is still there after a look at one of its runs.
    previewed, outcome = st.session_state.get("previewed", (None, None))
    if not (saving or previewing or trying or previewed == fields):
        return
    rule = rules.parse(fields)
    with query_editor.showing_mistakes(rule.sql):
        if saving:
            _save(rule, entry, None if is_new else opened)
        elif trying:
            parts.send_trial(Entry.of(rule, "dashboard"))
        else:
            st.session_state["previewed"] = fields, parts.show_preview(rule, None if previewing else outcome)


def _save(rule: Rule, entry: Entry | None, opened: rules.Version | None) -> None:
    current = context.current
    if not opened:
        saved_rules.create(current.store, current.file_rules, rule)
    elif not entry:
        del st.query_params["rule"]
        _refuse(None, "deleted while you were editing it, with its destinations. Save creates it again.")
    elif changes := rules.changes(opened, now := entry.as_version()):
        _start_from(now)
        listed = tag("ul", (tag("li", change) for change in changes))
        advice = "The form now has these changes, except where you made your own. Check it, and save again."
        _refuse(rules.merged(opened.rule, rule, now.rule), "changed while you were editing it.", listed, advice)
    else:
        saved_rules.save(current.store, rule, entry.version)
    _forget_destinations()
    # The rule takes this page's place in the history, so that Back does not return to a draft that is already saved.
    address = json.dumps(url.to("alerts", rule=rule.name))
    script = f"history.replaceState(null, '', {address}); dispatchEvent(new PopStateEvent('popstate'))"
    st.html(f"<script>{script}</script>", unsafe_allow_javascript=True)


def _refuse(merged: Rule | None, *what_happened: Content) -> None:
    """A field can only be set before it is drawn, so the page starts again."""
    st.session_state["refused_edit"] = merged, ["Not saved: this rule was ", *what_happened]
    st.rerun()


def _proposed() -> Rule:
    """A new rule starts from the preset, the query or the kind of finding that the address names."""
    kind, agent = url.get("kind"), url.get("agent")
    if query := url.get("query").strip():
        return Rule(name="my-rule", query=query)
    by_kind = {preset.finding_kind: name for name, preset in PRESETS.items() if preset.finding_kind}
    if kind and kind not in by_kind:
        return Rule(name=_slug(kind, agent), query=finding_query(kind, agent))
    preset = by_kind.get(kind) or url.one_of("preset", PRESETS, "spiral")
    threshold = PRESETS[preset].threshold_met_by(context.current.store, url.get("run")) if kind else None
    return Rule(name=_slug(preset, agent), preset=preset, agent=agent, threshold=threshold)


def _slug(*words: str) -> str:
    return "-".join(re.findall(r"[^\W_]+", " ".join(words)))[:80] or "my-rule"


def _values(rule: Rule) -> dict[str, Any]:
    """Return what each field shows for a rule. Every preset has a threshold of its own, since their units differ."""
    timings = {name: getattr(rule, name) for name in rules.TIMINGS}
    if rule.query:
        return timings | {"preset": "", "query": rule.query, "key": ", ".join(rule.key)}
    threshold = PRESETS[rule.preset].or_default(rule.threshold)
    return timings | {"preset": rule.preset, "agent": rule.agent, rule.preset: float(threshold)}


def _bound(name: str) -> dict[str, Any]:
    """The browser itself writes such a field into the address, with no new step in its history."""
    return {"key": _DRAFT + name, "bind": "query-params"}


def _ask_preset(start: Rule, name: str) -> Fields:
    preset = PRESETS[name]
    show(tag("div.muted", preset.condition.format("N") + "."))
    left, right = st.columns(2)
    label = f"Threshold N, in {preset.unit}"
    first = float(_values(start).get(name, preset.default))
    threshold = left.number_input(label, 0.0, value=first, step=1.0, format="%g", **_bound(name))
    agent = right.text_input("Agent", start.agent, placeholder="Every agent", **_bound("agent"))
    return {"preset": name, "threshold": threshold, "agent": agent}


def _ask_query(values: dict[str, Any]) -> Fields:
    views = link("The SQL page", "sql"), " lists the views."
    show(tag("div.muted", "Each row is an alert, and a column named summary is its sentence. ", views))
    query = query_editor.edit(values.get("query", _FIRST_QUERY), 150, **_bound("query"))
    default = "run_id, or else the text and date columns"
    meaning = "Rows with the same key are one alert."
    key = st.text_input("Key columns", values.get("key", ""), placeholder=default, help=meaning, **_bound("key"))
    return {"query": query, "key": [name.strip() for name in key.split(",") if name.strip()]}


def _ask_destinations(entry: Entry | None, rule: str) -> Sequence[str]:
    """The stored ones are listed as they are now, by their labels, so one that somebody else added is kept."""
    stored = entry.destinations if entry else []
    added = st.text_input(
        "Notify",
        type="password",
        autocomplete="off",
        placeholder="Another destination" if stored else "slack://…  mailtos://…  jsons://…",
        help="Apprise URLs, separated by spaces, or `${SPINWATCH_NOTIFY_NAME}` for one in the collector's environment.",
        key=f"{_PRIVATE}{rule}",
        live="0ms",  # Otherwise Streamlit drops what was typed when Tab leaves the field through its eye button.
        on_change="ignore",
        persist_state="session",
    )
    kept = [
        place.url
        for place in stored
        if entry
        and st.checkbox(f"`{entry.labels[place.id]}`", True, f"{_PRIVATE}{rule}:{place.id}", persist_state="session")
    ]
    return kept + added.split()


def _forget_destinations() -> None:
    for key in st.session_state:
        if str(key).startswith((_PRIVATE, "previewed")):
            del st.session_state[key]


def _ask_timing(values: dict[str, Any]) -> Fields:
    """A link can carry timings that silence a rule, so only the usual ones, unchanged, start out of sight."""
    unusual = any(url.get(_DRAFT + name) or values[name] != Rule.model_fields[name].default for name in rules.TIMINGS)
    with st.expander("Timing", expanded=unusual):
        return {
            Rule.model_fields[name].alias or name: column.text_input(label, values[name], **_bound(name)).strip()
            for column, (name, label) in zip(st.columns(3), rules.TIMINGS.items(), strict=True)
        }
