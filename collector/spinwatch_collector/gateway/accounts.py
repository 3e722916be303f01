"""An account is a wrapped command or a key. It has a budget and runs, and a run has subagents."""

import hashlib
import os
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from spinwatch.core import attributes as attr
from spinwatch.core.brakes import Brakes, Stopped
from spinwatch.core.conversations import Link, Turn, Turns
from spinwatch.core.privacy import Privacy
from spinwatch.core.prompt import Prompt
from spinwatch.core.recorder.trace import Placement, Trace
from spinwatch.core.segments import ASSISTANT
from spinwatch.core.span import Span
from spinwatch.core.vendors import programs
from spinwatch_collector.gateway.budget import Budget, Unpriced
from spinwatch_collector.gateway.outbox import GatewayOutbox
from spinwatch_queries import units
from spinwatch_queries.analysis.settings import AnalysisSettings

_SESSION_HEADERS = *(each.session_header for each in programs.PROGRAMS if each.session_header), "x-session-id"
_SUBAGENT_HEADERS = dict(each.subagent_headers for each in programs.PROGRAMS if each.subagent_headers)
_REMEMBERED_SESSIONS = 1_000
_ID_CHARS = 64


@dataclass
class Account:
    budget: Budget
    outbox: GatewayOutbox
    analysis: AnalysisSettings  # Patience skips the tools that the finding skips.
    remedy: str  # what to do when a limit is reached
    agent: str = ""  # Without it, a run has the client's name.
    program: str = "agent"  # the name of a client that is not known
    run_id: str | None = None  # An agent's key has none, since each session or conversation is a run.
    root_id: str = ""  # the span that holds the run's others, if there will be one
    id: str = ""
    privacy: Privacy = field(default_factory=lambda: Privacy(os.environ))
    runs: dict[str, "GatewayRun"] = field(default_factory=dict)  # by id, the least recently used first
    unmetered: Counter[str] = field(default_factory=Counter)  # by path: requests that may have cost something
    recorded_upstream: Counter[str] = field(default_factory=Counter)  # by run: calls left to a gateway behind this one
    last_refusal: str = ""  # the limit behind it, even if calls went on afterwards
    _turns: Turns = field(default_factory=Turns)

    def place(self, prompt: Prompt, headers: Mapping[str, str]) -> tuple["GatewayRun", Link]:
        if self.run_id or _session_in(headers):
            run = self.named_run(headers)
            return run, run.trace.turns.link(prompt, time.time_ns())
        link = self._turns.link(prompt, time.time_ns())
        link.turn.scope = link.previous.scope if link.previous else GatewayRun(self, "", headers)
        return link.turn.scope, link

    def run_of_refused(self, prompt: Prompt, headers: Mapping[str, str]) -> "GatewayRun":
        """A refusal belongs to the conversation that it stops. One that stops a first call starts no run of its own."""
        if not (self.run_id or _session_in(headers)):
            _, turn, previous = self._turns.link(prompt, time.time_ns())
            self._turns.discard(turn)
            if previous:
                previous.continued = False
                return previous.scope  # type: ignore[no-any-return]
        return self.named_run(headers)

    def named_run(self, headers: Mapping[str, str]) -> "GatewayRun":
        """Return the account's one run, or the session's, or else a run for the refusals of this period."""
        name = f"{self.id} {_session_in(headers) or self.budget.used.period}"
        run_id = self.run_id or hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]
        run = self.runs[run_id] = self.runs.pop(run_id) if run_id in self.runs else GatewayRun(self, run_id, headers)
        if len(self.runs) > _REMEMBERED_SESSIONS:
            del self.runs[next(iter(self.runs))]
        return run

    def check_patience(self) -> None:
        """An account whose one run has stalled stays stopped, after a restart too."""
        if self.run_id and self.budget.used.stopped_by == "patience":
            repeats = units.count(self.budget.limits.patience or 0, "repeat")
            raise Stopped("patience", f"Stopped after {repeats} with nothing new.")

    def refuse(self, run: "GatewayRun", stopped: Stopped) -> str:
        """Return what the client is told. The run gets one span for each cause, however often the client asks again."""
        limit, reason, used = stopped.brake, self.privacy.scrub(stopped.reason), self.budget.used
        cause, remedy, no_price = limit, self.remedy, used.no_price
        if isinstance(stopped, Unpriced):
            cause, remedy, no_price = "unpriced", stopped.remedy, reason
        self.last_refusal = limit
        self.budget.note_stop(limit, no_price)
        if cause not in run.noted:
            run.noted.add(cause)
            run.note_brake(limit, reason)
        spent = "" if limit == "max_cost" or used.unpriced else f" Spent: {used.cost}."
        return f"{stopped.reason} ({limit}){spent} {remedy}"

    def note_unmetered(self, run: "GatewayRun", route: str) -> None:
        """The request goes on uncounted, which makes the cost of its run a lower bound."""
        self.unmetered[route] += 1
        self.budget.note_unpriced()
        run.finish(run.start("unmetered request", {attr.UNCOUNTED: "the gateway could not meter some requests"}))


class GatewayRun(Placement):
    """A run is also the sink of its own trace."""

    sent = withheld = _subagents = 0
    _main_tools: frozenset[str] = frozenset()

    def __init__(self, account: Account, run_id: str, headers: Mapping[str, str]) -> None:
        super().__init__(Trace(self, account.privacy, run_id))
        known = programs.by_user_agent(headers.get("user-agent", ""))
        self.outbox, self._service = account.outbox, known.id if known else account.agent or account.program
        self.span_id = account.root_id
        self.labels = {attr.AGENT: account.agent or self._service, attr.CONVERSATION: _session_in(headers)}
        self.noted: set[str] = set()  # the causes whose refusal has a span, since the latest call that went on
        if patience := account.budget.limits.patience:
            exempt_tools = account.analysis.for_agent(self.labels[attr.AGENT]).exempt_tools
            self.brakes = (Brakes(patience=patience, exempt_tools=exempt_tools),)
            self.noted = self.brakes[0].reported
        self._subagent_of: WeakKeyDictionary[Turn, str] = WeakKeyDictionary()

    def submit(self, span: Span) -> None:
        self.sent += 1
        self.outbox.put(self._service, span)

    def losses(self) -> int:
        return self.outbox.lost + self.withheld

    def subagent_of(self, prompt: Prompt, link: Link, headers: Mapping[str, str]) -> str:
        """Where no header names one, a subagent is what opens a conversation with tools of its own."""
        for sign, holder in _SUBAGENT_HEADERS.items():
            if sign in headers:
                return headers.get(holder, "")[:_ID_CHARS]
        tools, name = frozenset(prompt.tool_names or ()), ""
        if link.previous:
            name = self._subagent_of.get(link.previous, "")
        elif tools and self._main_tools and tools != self._main_tools and ASSISTANT not in prompt.roles:
            self._subagents += 1
            name = str(self._subagents)
        if name:
            self._subagent_of[link.turn] = name
        elif tools:
            self._main_tools = tools
        return name


class CallScope(Placement):
    """A call's spans wait here until its reply shows whether a gateway behind this one has recorded them."""

    is_recorded_upstream = False

    def __init__(self, run: GatewayRun, subagent: str) -> None:
        super().__init__(run)
        self.run = run
        self._held: list[tuple[Span, int]] = []
        if subagent:  # It has seen other things, so its progress is judged apart.
            self.labels = self.labels | {attr.AGENT: f"{self.labels[attr.AGENT]}/{subagent}"}

    def finish(self, span: Span, end_ns: int | None = None) -> None:
        self._held.append((span, end_ns or time.time_ns()))

    def release(self) -> None:
        held, self._held = self._held, []
        for span, end_ns in held:
            if self.is_recorded_upstream:
                self.run.withheld += 1
                self.run.outbox.forget([span.span_id])
            else:
                self.run.finish(span, end_ns)


def _session_in(headers: Mapping[str, str]) -> str | None:
    return next((headers[name] for name in _SESSION_HEADERS if headers.get(name)), None)
