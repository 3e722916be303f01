"""Who did what: a run's spans sorted into invocations, one for each agent at work.

    invoke_agent main            invocation 1
    ├─ chat                      invocation 1
    └─ execute_tool delegate     invocation 1
       └─ chat                   invocation 2

A parent arrives after its children, so one that is still missing is taken to open an invocation too.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush

from spinwatch_queries.span import Span

_OPENERS = frozenset({"agent", "tool", "guard", "verify"})
_MAX_DEPTH = 32
_RANKS = {"tool": 1, "guard": 2}


@dataclass(eq=False, slots=True)
class Invocation:
    parent: "Invocation | None" = None
    owner: Span | None = None  # the span around it, once that has arrived
    agent: str = ""
    is_judge: bool = False  # it is within a guard, so its replies are no answers of the agent's

    def __post_init__(self) -> None:
        self.is_judge = bool((self.owner and self.owner.kind == "guard") or (self.parent and self.parent.is_judge))

    def outwards(self) -> Iterator["Invocation"]:
        invocation: Invocation | None = self
        for _ in range(_MAX_DEPTH):
            if invocation is None:
                return
            yield invocation
            invocation = invocation.parent

    @property
    def is_private(self) -> bool:
        """A model call made inside a tool or a guard is not one that the agent around it acts on."""
        return self.owner is not None and self.owner.kind in ("tool", "guard", "verify")

    def listeners(self) -> Iterator["Invocation"]:
        """Those that may act on a model call of this one are itself, and those around it up to a private one."""
        for invocation in self.outwards():
            yield invocation
            if invocation.is_private:
                return


class Invocations:
    def __init__(self) -> None:
        self.of: dict[str, Invocation] = {}  # by span id
        self._below = {"": Invocation()}  # the invocation of each span's children
        self._named: dict[tuple[Invocation, str], Invocation] = {}
        self._missing: set[str] = set()  # parents

    def holds(self, by_id: Mapping[str, Span]) -> bool:
        """Say whether every parent that was missing still is."""
        return by_id.keys().isdisjoint(self._missing)

    def extend(self, by_id: Mapping[str, Span], spans: Sequence[Span]) -> None:
        below, named = self._below, self._named
        for span in spans:
            own = below.get(span.parent_id) or _invocation_below(span.parent_id, by_id, below)
            if span.agent and span.agent != own.agent:
                key = own, span.agent
                own = named.get(key) or named.setdefault(key, Invocation(own, own.owner, span.agent))
            self.of[span.span_id] = own
        self._missing = {span_id for span_id in below if span_id not in by_id}


def _invocation_below(span_id: str, by_id: Mapping[str, Span], below: dict[str, Invocation]) -> Invocation:
    path: dict[str, Span] = {}
    while span_id not in below and span_id not in path and span_id in by_id:
        path[span_id] = by_id[span_id]
        span_id = by_id[span_id].parent_id
    invocation = below.setdefault(span_id, Invocation(below[""]))
    for span in reversed(path.values()):
        if span.kind in _OPENERS or not span.parent_id:
            invocation = Invocation(invocation, span, span.agent)
        below[span.span_id] = invocation
    return invocation


def event_order(span: Span) -> tuple[int, int]:
    """At one instant, a step or a guard acts on a call that has ended, and not on one that only begins."""
    return span.start_ns, _RANKS.get(span.kind) or 3 * (span.end_ns > span.start_ns)


class Askers:
    """Tells which model call a tool step or a guard firing acts on. It is given them all in `event_order`.

    That is the latest call that gave the step's id, or else the latest call that its agent could have heard.
    """

    def __init__(self) -> None:
        self._by_id: dict[str, Span] = {}
        self._started: dict[Invocation, Span] = {}
        self._ended: dict[Invocation, Span] = {}
        self._unheard: list[tuple[Span, Invocation]] = []  # calls that are sorted out only once a step lacks an id
        self._running: list[tuple[int, int, str, Span, Invocation]] = []  # a heap, by their ends

    def add(self, call: Span, invocation: Invocation) -> None:
        for tool in call.requested_tools:
            self._by_id[tool.id] = call
        self._unheard.append((call, invocation))

    def behind(self, span: Span, invocation: Invocation) -> Span | None:
        if span.tool_call_id and (call := self._by_id.get(span.tool_call_id)):
            return call
        for call, own in self._unheard:
            self._started.update(dict.fromkeys(own.listeners(), call))
            heappush(self._running, (call.end_ns, call.start_ns, call.span_id, call, own))
        self._unheard.clear()
        while self._running and self._running[0][0] <= span.start_ns:
            *_, call, own = heappop(self._running)
            self._ended.update(dict.fromkeys(own.listeners(), call))
        for outer in invocation.outwards():
            if latest := self._started.get(outer):
                done = self._ended.get(outer)
                return done if done and done.end_ns > latest.start_ns else latest
        return None
