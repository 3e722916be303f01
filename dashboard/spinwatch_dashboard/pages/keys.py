"""The gateway's keys: what each has used, a form for a new one, and revoking."""

import re
from pathlib import Path
from typing import Any

import streamlit as st

from spinwatch_dashboard import clock, context, ui, url, words
from spinwatch_dashboard.ui import Content, aside, badge, empty, notice, show, tag, warning
from spinwatch_queries.errors import UserError
from spinwatch_queries.keys.ledger import FILE, Key, NewKey, check_owner, open_ledger
from spinwatch_queries.keys.limits import Limits, Period

LISTED_KEYS = 100
REFRESH_SECONDS = 5
LIMITS = {
    "Dollars": "max_cost",
    "Tokens": "max_tokens",
    "Calls": "max_calls",
    "Seconds": "max_seconds",
    "Repeats": "patience",
}
OWNERS: dict[str, Period | None] = {"One run": None, "An agent, each day": "day", "An agent, each month": "month"}


def draw() -> None:
    ui.heading("Keys", "An agent uses one in place of the provider's key, and cannot spend past its limits.")
    folder = context.current.folder
    if not (folder / FILE).exists():
        start = tag("code", "spinwatch up --gateway-port 4319")
        empty("No gateway has used this data folder", "Name its upstreams in spinwatch.toml, and start it with ", start)
        return
    with st.container():  # The list keeps its place at each step, or the browser would show it twice for a moment.
        if "key_made" in st.session_state:
            _new_key(folder, st.session_state["key_made"])
        elif "key_draft" in st.session_state:
            _confirmation(folder, *st.session_state["key_draft"])
        else:
            _form()
    ui.section("What each has used", "an agent's key shows the current day or month, in UTC")
    _listing(folder)
    if key_id := url.get("revoke"):
        _revoking(folder, key_id)


def _form() -> None:
    typed = st.session_state.get("key_typed", {})  # kept for "Change it"
    with st.form("new_key"):
        with st.container(horizontal=True):
            owners = list(OWNERS)
            owner = st.selectbox("For", owners, owners.index(typed.get("For", "One run")), width=220)
            agent = st.text_input("Agent", typed.get("Agent", ""), width=220)
        with st.container(horizontal=True, vertical_alignment="bottom"):
            # A number field would drop the comma of "0,50" without a word.
            given = {
                name: st.text_input(name, typed.get(name, ""), placeholder="No limit", width=130) for name in LIMITS
            }
            if not st.form_submit_button("Next", type="primary"):
                return
    try:
        numbers: dict[str, Any] = {LIMITS[label]: _number(label, text.strip()) for label, text in given.items()}
        limits = Limits(**numbers, per=OWNERS[owner])
        check_owner(limits, agent)
    except UserError as error:
        warning(str(error))
    else:
        st.session_state.update(key_draft=(limits, agent.strip()), key_typed=given | {"For": owner, "Agent": agent})
        st.rerun()


def _number(label: str, text: str) -> float | None:
    if label == "Dollars" and re.fullmatch(r"\$?(\d{1,12}|\d{0,12}(\.\d+|,\d\d?))", text):
        return float(text.removeprefix("$").replace(",", "."))
    if text and not re.fullmatch(r"\d{1,14}", text):
        raise UserError(f"{label} must be a plain number, such as {'0.50' if label == 'Dollars' else 1000}.")
    return int(text) if text else None


def _confirmation(folder: Path, limits: Limits, agent: str) -> None:
    def create() -> None:
        if st.session_state.pop("key_draft", None):  # the second click of a double one finds none
            with open_ledger(folder) as ledger:
                st.session_state.update(key_made=ledger.create(limits, agent), key_typed={})

    owner = ["the agent ", tag("bdi", agent)] if limits.per else ["one run", agent and [" of ", tag("bdi", agent)]]
    if said := limits.in_words():
        notice("This key is for ", owner, ". Its calls are refused at ", tag("strong", said), ".")
    else:
        warning("This key is for ", owner, ". It has ", tag("strong", "no limit"), ", so it can spend any amount.")
    with st.container(horizontal=True):
        st.button("Create key", type="primary", icon=":material/add:", on_click=create)
        st.button("Change it", on_click=st.session_state.pop, args=("key_draft", None))


def _new_key(folder: Path, new: NewKey) -> None:
    notice("Copy the key below now: it cannot be shown again. Its id is ", tag("code", new.id), ".")
    st.code(new.key, language=None, wrap_lines=True)
    with open_ledger(folder) as ledger:
        if urls := ledger.base_urls():
            show(tag("p", "Give it to the agent as its API key, with the base URL of its provider:"))
        for base_url in urls:
            st.code(base_url, language=None, wrap_lines=True)
    st.button("Done", on_click=st.session_state.pop, args=("key_made", None))


@st.dialog("Revoke this key?", on_dismiss=lambda: url.update(revoke=None))
def _revoking(folder: Path, key_id: str) -> None:
    try:
        with open_ledger(folder) as ledger:
            key = ledger.get(key_id)
            owner = key.agent and [" of ", tag("bdi", key.agent)]
            show(tag("p", "The key ", tag("code", key.id), owner, " is refused from its next call on, for good."))
            if st.button("Revoke this key", type="primary"):
                ledger.revoke(key.id)
                url.update(revoke=None)
                st.rerun()
    except UserError as error:
        warning(str(error))


@st.fragment(run_every=REFRESH_SECONDS)
def _listing(folder: Path) -> None:
    with open_ledger(folder) as ledger:
        keys = ledger.listed(LISTED_KEYS + 1)
    if not keys:
        empty("No keys yet")
        return
    ui.table(["Key", "State", "Limits", "Calls", "Tokens", "Spent"], map(_row, keys[:LISTED_KEYS]), range(3, 6))
    if len(keys) > LISTED_KEYS:
        show(aside(ui.with_code("Older keys are in `spinwatch keys list`.")))


def _row(key: Key) -> list[Content]:
    used = key.used
    run = key.run_id and f"Run {key.run_id[:8]}"
    if key.run_id and (used.calls or used.stopped_by):
        run = words.run_link(run, key.run_id)
    colour = {"active": "new", "revoked": "other"}.get(key.state, "waste")
    refusal = used.no_price and f"A request was refused. {used.no_price}"
    revoke = None if key.revoked_ns else tag("a", badge("Revoke"), href=url.here(revoke=key.id), role="button")
    return [
        [tag("code", key.id), " ", tag("b", key.agent), " ", revoke, aside(clock.when(key.created_ns), run, refusal)],
        badge(key.state.capitalize(), colour),
        key.limits.in_words() or tag("span.muted", "None"),
        f"{used.calls:,}",
        words.tokens(used.tokens, estimated=used.estimated),
        words.usd(used.cost_usd, partial=used.unpriced, estimated=used.estimated),
    ]
