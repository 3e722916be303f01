"""The head of every page across runs: its title, its filters, and what to say when no run matches."""

from dataclasses import dataclass

import streamlit as st
from msgspec.structs import replace
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, context, url, words
from spinwatch_dashboard.ui import Content, aside, empty, heading, link_here, section, show, with_code
from spinwatch_queries import agent_folders, units
from spinwatch_queries.reads.scope import AgentRuns, ReadScope, agents, last_analysis
from spinwatch_queries.store import Store

WINDOWS = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", "all": "All time"}
WINDOW_HOURS = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}
DEFAULT_WINDOW = "7d"
WIDTH = 168  # of a control; two fit side by side on a phone


@dataclass(frozen=True)
class View:
    """A scope that holds at least one run."""

    store: Store
    scope: ReadScope
    agents: list[AgentRuns]  # those with runs in the scope
    title: DeltaGenerator

    @property
    def runs(self) -> int:
        return sum(agent.runs for agent in self.agents)

    @property
    def priced(self) -> bool:
        return any(agent.priced for agent in self.agents)


def open_view(title: str, subtitle: str = "", *, live: bool = False) -> View | None:
    """Draw the head, and return None if the page has nothing to add. A live page reloads when a run changes."""
    store = context.current.store
    seen = last_analysis(store)
    head = st.container(horizontal=True, vertical_alignment="top", gap="small")
    with (title_slot := head.container(key="title").empty()):
        heading(title, subtitle)
    labels = ReadScope(tag=url.get("tag"), user=url.get("user"), outcome=url.one_of("outcome", words.OUTCOMES))
    known = agents(store, scope := _within(labels, window := url.one_of("time", WINDOWS, DEFAULT_WINDOW)))
    named = [entry for entry in known if url.get("agent") in ("", entry.agent)] or known
    if not url.get("time") and any(entry.older_runs for entry in named) and not any(entry.runs for entry in named):
        url.pin(time=(window := "all"))  # as after an import of last month's files
        known = agents(store, scope := labels)
    if known:
        with head.container(horizontal=True, width="content"):
            scope = _choose(scope, known)
    else:
        _explain_connecting()
    chosen = [entry for entry in known if scope.agent in ("", entry.agent)]
    active, older = [entry for entry in chosen if entry.runs], sum(entry.older_runs for entry in chosen)
    left_out = [f"{units.count(older, 'older run')}. ", link_here("Show all time", time="all", page=None)]
    if older and active:
        show(aside(["This leaves out ", left_out]))
    elif older:
        empty(f"No runs in the {WINDOWS[window].lower()}", "The store has ", left_out)
    elif known and not active:
        empty("No run matches these filters", link_here("Clear them", **dict.fromkeys(url.CARRIED)))
    if live or not active:
        url.reload_on_change(lambda: last_analysis(store), seen, every_seconds=4)
    return View(store, scope, active, title_slot) if active else None


def _within(scope: ReadScope, window: str) -> ReadScope:
    hours = WINDOW_HOURS.get(window)
    return replace(scope, since_ns=clock.now_ns() - hours * 3600 * 10**9) if hours else scope


def _choose(scope: ReadScope, known: list[AgentRuns]) -> ReadScope:
    """Tags, users and outcomes get a control once a run has one."""
    names = {"": "All agents"} | {entry.agent: words.agent(entry.agent) for entry in known if entry.agent}
    agent = url.select("Agent", "agent", names, width=WIDTH)
    tags = {one for entry in known for one in entry.tag_names}
    users = {one for entry in known for one in entry.users}
    for name, values in ("tag", tags), ("user", users):
        if offered := sorted(filter(None, {*values, url.get(name)})):
            url.select(name.capitalize(), name, {"": f"All {name}s"} | {one: one for one in offered}, width=WIDTH)
    if scope.outcome or any(entry.outcomes for entry in known):
        url.select("Outcome", "outcome", {"": "Any outcome"} | words.OUTCOMES, width=WIDTH)
    url.select("Time", "time", WINDOWS, DEFAULT_WINDOW, width=WIDTH)
    return replace(scope, agent=agent)


def _explain_connecting() -> None:
    def way(title: str, note: Content, command: str) -> None:
        section(title, note)
        st.code(command, language=None, wrap_lines=True)

    if context.current.demo:
        empty("The demo agents are starting", "Their runs appear here in a few seconds.")
    else:
        empty("No runs yet", "Connect an agent in one of these ways. Its runs appear here within seconds.")
        if folders := agent_folders.existing():
            note = f"of {', '.join(folders)}; start again like this to follow them"
            way("Sessions on this machine", note, agent_folders.watch_command(folders))
    otlp_url = context.current.otlp_url
    option = "" if otlp_url.endswith(":4318") else f" --url {otlp_url}"
    endpoint = f"export OTEL_EXPORTER_OTLP_ENDPOINT={otlp_url}"
    way("Any program that calls a model", "such as claude, codex or node agent.js", f"spinwatch wrap{option} -- claude")
    one_import = with_code("run it like this, or add `import spinwatch.auto` to it")
    way("A Python agent", one_import, f"{endpoint}\npython -m spinwatch agent.py")
    way("Any other OpenTelemetry sender", "in any language", endpoint)
    formats = "OTLP files, coding agents' sessions, trajectories and lists of messages"
    way("Files that you already have", formats, f"spinwatch import ~/.claude/projects{option}")
