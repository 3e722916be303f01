"""Who did what: a run's spans sorted into lanes, one for each agent at work.

    invoke_agent main            lane 1
    ├─ chat                      lane 1
    └─ execute_tool delegate     lane 1
       └─ chat                   lane 2

A parent arrives after its children, so one that is still missing is taken to open a lane too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from spinwatch_queries.span import Span

_OPEN_A_LANE = frozenset({"agent", "tool", "guard", "verify"})
_MAX_DEPTH = 32


@dataclass(eq=False, slots=True)
class Lane:
    parent: "Lane | None" = None
    owner: Span | None = None  # the span around it, once that has arrived
    agent: str = ""

    def outwards(self) -> Iterator["Lane"]:
        lane: Lane | None = self
        for _ in range(_MAX_DEPTH):
            if lane is None:
                return
            yield lane
            lane = lane.parent

    @property
    def is_private(self) -> bool:
        """A model call made inside a tool or a guard is not one that the agent around it acts on."""
        return self.owner is not None and self.owner.kind in ("tool", "guard", "verify")


def assign_lanes(by_id: Mapping[str, Span]) -> dict[str, Lane]:
    root = Lane()
    below = {"": root}  # the lane of each span's children
    named: dict[tuple[Lane, str], Lane] = {}
    lanes = {}
    for span in by_id.values():
        lane = below.get(span.parent_id) or _lane_below(span.parent_id, by_id, below)
        if span.agent and span.agent != lane.agent:
            key = lane, span.agent
            lane = named.get(key) or named.setdefault(key, Lane(lane, lane.owner, span.agent))
        lanes[span.span_id] = lane
    return lanes


def _lane_below(span_id: str, by_id: Mapping[str, Span], below: dict[str, Lane]) -> Lane:
    path: dict[str, Span] = {}
    while span_id not in below and span_id not in path and span_id in by_id:
        path[span_id] = by_id[span_id]
        span_id = by_id[span_id].parent_id
    lane = below.setdefault(span_id, Lane(below[""]))
    for span in reversed(path.values()):
        if span.kind in _OPEN_A_LANE or not span.parent_id:
            lane = Lane(lane, span, span.agent)
        below[span.span_id] = lane
    return lane


def calls_behind(spans: Iterable[Span], calls: Sequence[Span], lanes: Mapping[str, Lane]) -> dict[str, Span]:
    """For each tool step or guard firing, the model call whose reply it acts on."""
    end, act, start = range(3)  # the order of events at one instant
    events = [(call.end_ns, end, call) for call in calls] + [(call.start_ns, start, call) for call in calls]
    events += [(span.start_ns, act, span) for span in spans]
    events.sort(key=lambda event: event[:2])
    started: dict[Lane, Span] = {}
    ended: dict[Lane, Span] = {}
    audiences = {lane: _audience(lane) for lane in {lanes[call.span_id] for call in calls}}
    requesters: dict[str, Span] = {}
    behind = {}
    for _, event, span in events:
        lane = lanes[span.span_id]
        if event != act:
            for listener in audiences[lane]:
                (ended if event == end else started)[listener] = span
            for requested in span.requested_tools:
                requesters[requested.id] = span
        elif call := (span.tool_call_id and requesters.get(span.tool_call_id)) or _latest(lane, started, ended):
            behind[span.span_id] = call
    return behind


def _audience(lane: Lane) -> list[Lane]:
    audience = []
    for outer in lane.outwards():
        audience.append(outer)
        if outer.is_private:
            break
    return audience


def _latest(lane: Lane, started: Mapping[Lane, Span], ended: Mapping[Lane, Span]) -> Span | None:
    for outer in (lane,) if lane in started else lane.outwards():
        running, done = started.get(outer), ended.get(outer)
        if running and done:
            return done if done.end_ns > running.start_ns else running
        if running or done:
            return running or done
    return None
