"""The one fold over a run: it appends turns, and so can go on from where a live run's last analysis stopped.

    last analysis   call step call step
    this one        call step call step | call step      only these two are added

It keeps no reference to the run, which is made anew for each analysis.
"""

from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from spinwatch_queries.span import Span
from spinwatch_queries.turns.invocations import Askers, Invocation, Invocations, event_order
from spinwatch_queries.turns.links import Linker
from spinwatch_queries.turns.prompt import NO_PROMPT
from spinwatch_queries.turns.sizes import Sizer
from spinwatch_queries.turns.turn import Turn

if TYPE_CHECKING:
    from spinwatch_queries.run.run import RecordedRun


class Follower(Protocol):
    """Keeps a tally that depends on settings, such as the bill."""

    def extend(self, run: "RecordedRun") -> None:
        """Take the turns or events that it has not had. What it makes of one must not depend on later ones."""


AnyFollower = TypeVar("AnyFollower", bound=Follower)


class Turns:
    def __init__(self, run: "RecordedRun") -> None:
        self._given = _given(run)
        self.earlier = [Turn(0, call, prompt, Invocation()) for call, prompt in self._given[0]]
        self.all: list[Turn] = []
        self.chats: list[Turn] = []
        self.of: dict[str, Turn] = {}  # by the span id of a call, a step or a guard firing
        self.events: list[Span] = []  # the calls, steps and guard firings, in the order in which they acted
        self.invocations = Invocations()
        self._askers, self._linker, self._sizer = Askers(), Linker(self.earlier), Sizer()
        self.next = self._linker.next
        self._read: tuple[list[Span], ...] = ([], [], [], [])
        self._followers: dict[Hashable, Any] = {}
        self.extend(run)

    def extend(self, run: "RecordedRun") -> bool:
        """Append what the run has gained. Return False if its past has changed, which makes this fold useless."""
        lists = run.spans, run.calls, run.steps, run.guards
        if not (
            all(now[: len(read)] == read for read, now in zip(self._read, lists, strict=True))
            and self._given == _given(run)
            and self.invocations.holds(run.by_id)
            and self._sizer.outlined.holds(run.outlines)
        ):
            return False
        spans, calls, steps, guards = (now[len(read) :] for read, now in zip(self._read, lists, strict=True))
        events = sorted([*calls, *steps, *guards], key=event_order)
        if events and self.events and event_order(events[0]) < event_order(self.events[-1]):
            return False
        self._read, done, linked = lists, len(self.all), len(self.chats)
        self.events += events
        self.invocations.extend(run.by_id, spans)
        if not (self._gather(run, events) and self._linker.extend(self.chats, linked)):
            return False
        self._sizer.outlined.outlines = run.outlines
        self._sizer.extend(spans, self.all[done:])
        return True

    def follow(self, run: "RecordedRun", kind: Callable[..., AnyFollower], *settings: Hashable) -> AnyFollower:
        """Return `kind(*settings)` once it has caught up with the run. One that fails on the way is not kept."""
        follower: AnyFollower = self._followers.pop((kind, settings), None) or kind(*settings)
        follower.extend(run)
        self._followers[kind, settings] = follower
        return follower

    def _gather(self, run: "RecordedRun", events: list[Span]) -> bool:
        """Make a turn of each call, with its steps and guards. Return False if one comes for a settled turn."""
        settled = self.chats[-1].number if self.chats else 0
        for span in events:
            invocation = self.invocations.of[span.span_id]
            if span.kind not in ("tool", "guard"):
                turn = Turn(len(self.all) + 1, span, run.prompts.of.get(span.span_id, NO_PROMPT), invocation)
                self.all.append(turn)
                self.of[span.span_id] = turn
                if turn.is_chat:
                    self.chats.append(turn)
                    self._askers.add(span, invocation)
            elif call := self._askers.behind(span, invocation):
                turn = self.of[span.span_id] = self.of[call.span_id]
                if turn.number < settled:
                    return False
                (turn.steps if span.kind == "tool" else turn.guards).append(span)
        return True


def _given(run: "RecordedRun") -> tuple[list[Any], object]:
    """Return what the turns are built from besides the run's own spans."""
    session = [(call, own.prompts.of.get(call.span_id, NO_PROMPT)) for own in run.earlier_runs for call in own.chats]
    return session, (run.prompts, run.prompts.late)
