"""Finds the run of a call, tool or guard that no `run` encloses."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import NamedTuple

from spinwatch import _scope
from spinwatch._prompt import Prompt
from spinwatch._scope import Scope
from spinwatch._turns import Turn, Turns

_HANDOVER_NS = 1_000_000_000


class Latest(NamedTuple):
    turn: Turn
    borrowed: bool = False  # made by another thread or task, on this one's behalf as far as we can tell


latest: ContextVar[Latest | None] = ContextVar("spinwatch.turn", default=None)
_bare_turns = Turns()


def turns_of(scope: Scope | None) -> Turns:
    return scope.trace.turns if scope else _bare_turns


def _own(scope: Scope | None) -> Latest | None:
    """The caller's latest turn, if it was in the same place: this run, or no run."""
    own = latest.get()
    if own and (own.turn.trace_id == scope.trace.id if scope else own.turn.loop):
        return own
    return None


def place_call(turn: Turn, prompt: Prompt, scope: Scope | None) -> tuple[Scope, Turn | None]:
    """The scope of a model call, and the turn that it continues."""
    turns, own = turns_of(scope), _own(scope)
    previous = turns.continued_by(turn, prompt, own.turn if own else None)
    if scope is None:
        opener = previous or (own.turn if own and own.turn.blank and not own.turn.continued else None)
        scope = turn.loop = (opener.loop if opener else None) or Scope()
        if opener:
            opener.continued = True
    if previous:
        turn.follows = previous.follows or previous.messages != turn.messages
        previous.continued = True
    turn.trace_id = scope.trace.id
    turns.add(turn)
    latest.set(Latest(turn))
    return scope, previous


def locate(scope: Scope | None = None, concerns: Callable[[Turn], bool] | None = None) -> tuple[Scope, Turn | None]:
    """The scope of a tool or guard, and the turn that led to it. `concerns` recognises that turn by its reply."""
    scope = scope or _scope.current()
    own = _own(scope)
    turn = own.turn if own else None
    if not (turn and concerns and concerns(turn)):
        others = turns_of(scope).newest_first()
        recognised = next(filter(concerns, others), None) if concerns else None
        turn = recognised or (turn if own and not own.borrowed else _handed_back(others, turn))
    if scope:
        return scope, turn
    if turn is None or turn.loop is None:
        turn = Turn(None)
        turn.loop = Scope()
    if not own or turn is not own.turn:
        latest.set(Latest(turn, borrowed=True))
    return turn.loop, turn


def _handed_back(turns: list[Turn], borrowed: Turn | None) -> Turn | None:
    """A call made through `wait_for` or `to_thread` cannot tell its awaiter, who goes on just after it ends."""
    since = time.time_ns() - _HANDOVER_NS
    recent = [turn for turn in turns if turn.ended_ns > since and turn.caller_left()]
    same_loop = [turn for turn in turns if borrowed and turn.loop is borrowed.loop][:1]
    if same_loop and same_loop[0] in recent and same_loop[0] is not borrowed:
        return same_loop[0]
    return max(recent, key=lambda turn: turn.ended_ns, default=same_loop[0] if same_loop else borrowed)
