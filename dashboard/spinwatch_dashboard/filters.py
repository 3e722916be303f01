"""The head of every page across runs: its title, the time and agent filters, and what to say when no run matches."""

from dataclasses import dataclass

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from spinwatch_dashboard import clock, context, url, words
from spinwatch_dashboard.live import reload_on_change
from spinwatch_dashboard.markup import join, show, tag
from spinwatch_dashboard.widgets import aside, empty, heading, link, section
from spinwatch_queries import units
from spinwatch_queries.reads.scope import AgentRuns, Scope, agents, last_analysis
from spinwatch_queries.store import Store

WINDOWS = {"1h": "Last hour", "24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days", "all": "All time"}
WINDOW_HOURS = {"1h": 1, "24h": 24, "7d": 7 * 24, "30d": 30 * 24}
DEFAULT_WINDOW = "7d"


@dataclass(frozen=True)
class View:
    """A scope that holds at least one run."""

    store: Store
    scope: Scope
    agents: list[AgentRuns]  # those with runs in the scope
    title: DeltaGenerator

    @property
    def runs(self) -> int:
        return sum(agent.runs for agent in self.agents)


def open_view(title: str, subtitle: str = "", *, live: bool = False) -> View | None:
    """Draws the head. With None the page has nothing to add. A live page reloads when a run changes."""
    store = context.current().store
    seen = last_analysis(store)
    with st.container(horizontal=True, vertical_alignment="top", gap="small"):
        with st.container(), (title_slot := st.empty()):
            heading(title, subtitle)
        controls = st.container(horizontal=True, width="content")
    window = url.one_of("time", WINDOWS, DEFAULT_WINDOW)
    since_ns = clock.now_ns() - WINDOW_HOURS[window] * 3600 * 10**9 if window in WINDOW_HOURS else 0
    known = agents(store, since_ns)
    agent = ""
    if known:
        with controls:
            names = {"": "All agents"} | {entry.agent: words.agent(entry.agent) for entry in known if entry.agent}
            agent = url.select("Agent", "agent", names, width=170)
            url.select("Time", "time", WINDOWS, DEFAULT_WINDOW, width=150)
    chosen = [entry for entry in known if agent in ("", entry.agent)]
    active = [entry for entry in chosen if entry.runs]
    _point_to_older(sum(entry.older_runs for entry in chosen), WINDOWS[window].lower(), alone=not active)
    if not known:
        _explain_connecting()
    if live or not active:
        reload_on_change(lambda: last_analysis(store), seen, every_seconds=4)
    return View(store, Scope(since_ns, agent), active, title_slot) if active else None


def _point_to_older(older: int, window: str, *, alone: bool) -> None:
    everything = link("Show all time", url.here(time="all", page=None))
    if older and alone:
        empty(f"No runs in the {window}", f"The store has {units.count(older, 'older run')}. ", everything)
    elif older:
        show(aside([f"This leaves out {units.count(older, 'older run')}. ", everything]))


def _explain_connecting() -> None:
    current = context.current()
    if current.demo:
        empty("The demo agents are starting", "Their runs appear here in a few seconds.")
    else:
        empty("No runs yet", "Connect an agent in one of these ways. Its runs appear here within seconds.")
    endpoint = f"export OTEL_EXPORTER_OTLP_ENDPOINT={current.otlp_url}"
    section("A Python agent", join(["run it like this, or add ", tag("code", "import spinwatch.auto"), " to it"]))
    st.code(f"{endpoint}\npython -m spinwatch agent.py", language="bash")
    section("Any other OpenTelemetry sender", "in any language")
    st.code(endpoint, language="bash")
    section("Files that you already have", "OTLP files, Claude Code transcripts and Codex rollouts")
    st.code("spinwatch import ~/.claude/projects", language="bash")
