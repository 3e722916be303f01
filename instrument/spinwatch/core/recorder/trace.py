"""A run being recorded, and a place within it."""

import re
import time
from collections import deque
from collections.abc import Collection
from typing import Any, Protocol

from spinwatch.core import attributes as attr
from spinwatch.core.brakes import Brakes
from spinwatch.core.conversations import Turns
from spinwatch.core.estimates import Measured
from spinwatch.core.prices import Prices
from spinwatch.core.privacy import NOTE_LIMIT, Privacy
from spinwatch.core.span import Span, new_id


class Sink(Protocol):
    def submit(self, span: Span) -> None:
        """Take a finished span, and call its `complete` before reading it."""

    def losses(self) -> int:
        """Return a count that grows whenever spans are dropped."""


class Trace:
    """What all the spans of one run share."""

    def __init__(self, sink: Sink, privacy: Privacy, id: str = "", guards: Collection[str] = ()) -> None:
        self.id = id or new_id(16)
        self.gateway_run = ""  # once a gateway has recorded one of its calls, its spans go to that run
        self.sink, self.privacy = sink, privacy
        self.prices: Prices | None = None  # set where calls must be priced as they end
        self.measured: dict[str, Measured] = {}  # by model, in a run that has limits
        self.state: str | None = None
        self.turns = Turns()
        self.timed_tools: deque[tuple[str, str, int]] = deque(maxlen=256)  # name, call id and start
        self.results_due: dict[str, int] = {}  # by call id, which some servers give to every call
        self.sent_segments: set[str] = set()
        self.losses = 0  # the sink's count when sent_segments was last true
        self.guards = guards  # those that should run
        self.guards_reported = 0

    def join(self, gateway_run: str, call: Span) -> None:
        """A gateway recorded this call too. Within one run, the analysis counts the two spans once."""
        if not re.fullmatch(r"[0-9a-f]{32}", gateway_run):
            return
        if not self.gateway_run:
            self.gateway_run, self.sent_segments, self.guards_reported = gateway_run, set(), 0
        elif gateway_run != self.gateway_run:
            call.attributes[attr.RECORDED_IN] = gateway_run


class Placement:
    """Where a span belongs: its run, its parent, its agent, and the brakes around it."""

    def __init__(self, within: "Trace | Placement") -> None:
        parent = within if isinstance(within, Placement) else None
        self.trace: Trace = within.trace if isinstance(within, Placement) else within
        self.span_id: str = parent.span_id if parent else ""
        self.labels: dict[str, Any] = parent.labels if parent else {}
        self.brakes: tuple[Brakes, ...] = parent.brakes if parent else ()
        self.judging: int = parent.judging if parent else 0  # how many of the brakes are outside an enclosing guard

    def start(self, name: str, attributes: dict[str, Any], start_ns: int | None = None) -> Span:
        return Span(
            trace_id=self.trace.id,
            span_id=new_id(8),
            parent_id=self.span_id,
            name=name,
            start_ns=start_ns or time.time_ns(),
            attributes=self.labels | attributes,
        )

    def finish(self, span: Span, end_ns: int | None = None) -> None:
        trace = self.trace
        span.trace_id = trace.gateway_run or trace.id
        span.end_ns = max(end_ns or time.time_ns(), span.start_ns)
        span.attributes[attr.STATE] = trace.state
        if span.error is not None:
            span.error = trace.privacy.content(span.error, NOTE_LIMIT) or span.attributes[attr.ERROR_TYPE]
        if len(trace.guards) != trace.guards_reported:
            trace.guards_reported = len(trace.guards)
            span.attributes[attr.DECLARED_GUARDS] = list(trace.guards)
        trace.sink.submit(span)

    def note_brake(self, brake: str, reason: str) -> None:
        self.finish(self.start(f"brake {brake}", {attr.BRAKE: brake, attr.BRAKE_REASON: reason}))


def agent_of(span: Span) -> tuple[str, str | None]:
    """Say which agent made a call or step. The spans within a subagent or a tool are another agent's."""
    return span.parent_id, span.attributes.get(attr.AGENT)
