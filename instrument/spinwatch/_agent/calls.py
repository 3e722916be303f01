"""Finds the run and the conversation that a model call, a tool or a guard belongs to, also in a bare loop."""

import sys
import time
from collections.abc import Callable

from spinwatch._agent import scopes, seen
from spinwatch._agent.scopes import Caller, Latest, Scope, latest, own_latest
from spinwatch._export import backlog, process
from spinwatch.core import attributes as attr
from spinwatch.core.conversations import Link, Turn, Turns
from spinwatch.core.prompt import Prompt
from spinwatch.core.recent import RecentRequests
from spinwatch.core.recorder.call import Attempt

_OPENINFERENCE_KIND = "openinference.span.kind"
_HANDOVER_NS = 1_000_000_000

recent = RecentRequests()
_bare_turns = Turns()


class Origin:
    """An origin is noted in the caller's own context. The call may be read later, on another thread."""

    def __init__(self) -> None:
        process.prepare()
        if process.is_sending():
            _mark_duplicate()
        self.scope = scopes.current()
        self._started_ns = time.time_ns()
        self._labels = self.scope.labels if self.scope else {}  # a handoff replaces them
        self._caller, self._earlier, self._latest = Caller(), own_latest(), Latest()
        latest.set(self._latest)
        if self._earlier and self._earlier.borrowed:
            self._earlier.successor = self._latest
        if (job := getattr(scopes.worker, "job", None)) and job.scope is self.scope:
            job.made = self._latest

    def begin(self, prompt: Prompt, provider: str, server: str = "") -> Attempt:
        place = self._place_aside if prompt.request.embedded_bytes else self._place
        scope, link = place(prompt, _turn_in(self.scope, self._earlier))
        seen.note_prompt(scope, prompt)
        for around in scope.outwards():
            around.has_called = True
        call = Attempt(scope, prompt, link, provider, server)
        call.span.attributes |= self._labels
        return call

    def withdraw(self) -> None:
        """The request was no turn of a conversation, so the call before it is still the latest."""
        if self._earlier:
            self._latest.turn, self._latest.borrowed = self._earlier.turn, self._earlier.borrowed

    def _place(self, prompt: Prompt, own: Turn | None) -> tuple[Scope, Link]:
        scope = self.scope
        link = _turns_of(scope).link(prompt, self._started_ns, self._caller, own)
        if scope is None:
            opener = link.previous or (own if own and own.blank and not own.continued else None)
            scope = link.turn.scope = (opener.scope if opener else None) or Scope()
            if opener:
                opener.continued = True
        link.turn.trace_id = scope.trace.id
        self._latest.turn = link.turn
        return scope, link

    def _place_aside(self, prompt: Prompt, own: Turn | None) -> tuple[Scope, Link]:
        """Embeddings serve the tool that the latest call asked for, or else the conversation that is about to begin."""
        self.withdraw()
        link = Link(Turns(), Turn(prompt, None, self._started_ns), None)
        if self.scope:
            return self.scope, link
        if not (own and (own.requests or (own.blank and not own.continued))):
            own = self._latest.turn = _blank_turn(self._caller)
        return own.scope, link


def locate(scope: Scope | None = None, concerns: Callable[[Turn], bool] | None = None) -> tuple[Scope, Turn | None]:
    """Give the scope of a tool or guard, and the turn that led to it. `concerns` recognises that turn by its reply."""
    backlog.settle()
    scope, own = scope or scopes.current(), own_latest()
    later = _turn_in(scope, own.successor) if own else None
    turn = later if later and later.ended_ns else _turn_in(scope, own)
    if not (turn and concerns and concerns(turn)):
        others = _turns_of(scope).newest_first()
        recognised = next(filter(concerns, others), None) if concerns else None
        turn = recognised or turn or _handed_back(others)
    if scope:
        return scope, turn
    if turn is None or turn.scope is None:
        turn = _blank_turn(Caller())
    if not own or turn is not own.turn:
        turn.lent = True
        latest.set(Latest(turn, borrowed=True))
    return turn.scope, turn


def _turns_of(scope: Scope | None) -> Turns:
    return scope.trace.turns if scope else _bare_turns


def _turn_in(scope: Scope | None, own: Latest | None) -> Turn | None:
    """Give the caller's latest turn, if it was in the same place: this run, or no run."""
    turn = own.turn if own else None
    return turn if turn and (turn.trace_id == scope.trace.id if scope else turn.scope) else None


def _blank_turn(caller: Caller) -> Turn:
    turn = Turn(None, caller)
    turn.scope = Scope()
    return turn


def _handed_back(turns: list[Turn]) -> Turn | None:
    """A call in a context of its own, as under `wait_for` or in a chain, cannot tell its caller, who goes on next."""
    since, caller = time.time_ns() - _HANDOVER_NS, Caller()
    recent = [turn for turn in turns if turn.ended_ns > since and turn.caller and turn.caller.may_work_for(caller)]
    return max(recent, key=lambda turn: (not turn.lent, turn.ended_ns), default=None)


def _mark_duplicate() -> None:
    """An SDK's own span of this call is in another trace. Should it reach the collector, it must not count again."""
    if get_current_span := getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None):
        theirs = get_current_span()
        known = getattr(theirs, "attributes", None) or {}
        is_call = known.get(attr.OPERATION) in ("chat", "generate_content") or known.get(_OPENINFERENCE_KIND) == "LLM"
        if is_call and theirs.is_recording():
            theirs.set_attribute(attr.RECORDED_IN, "spinwatch")
