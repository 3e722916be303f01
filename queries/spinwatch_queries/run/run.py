"""One run: its spans in order and counted once, and its turns."""

from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from operator import attrgetter

from spinwatch.core.attributes import GATEWAY_SCOPE
from spinwatch.core.brakes import RELEASED
from spinwatch.core.progress.records import Step
from spinwatch.core.segments import Outline
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.duplicates import count_once, has_usage, time_order
from spinwatch_queries.run.prompts import Prompts
from spinwatch_queries.span import Span
from spinwatch_queries.turns.fold import AnyFollower, Turns
from spinwatch_queries.turns.invocations import Invocation
from spinwatch_queries.turns.progress import Progress
from spinwatch_queries.turns.turn import NOT_CHATS, Turn


def first_given(spans: Iterable[Span], field: str) -> str:
    return next(filter(None, map(attrgetter(field), spans)), "")


class RecordedRun:
    """Every list is in time order. Turn N is `turns[N - 1]`, and its call is `calls[N - 1]`."""

    def __init__(self, spans: Iterable[Span], before: "RecordedRun | None" = None) -> None:
        """`before` is the same run as it was last analysed. This one takes over its work, and it is then spent."""
        self.by_id = {span.span_id: span for span in sorted(spans, key=attrgetter("received_us"))}
        self.spans = sorted(self.by_id.values(), key=time_order)
        self.start_ns = self.spans[0].start_ns if self.spans else 0
        self.end_ns = max([span.end_ns for span in self.spans], default=0)
        self.prompts: Prompts = before.prompts if before else Prompts()
        self.prompts.add(self.spans)
        noted = [span.dropped_spans for span in self.spans if span.dropped_spans and span.parent_id not in self.by_id]
        self.dropped_spans = min(max(sum(noted), self.prompts.lost), 2**53)  # At least this many never arrived.
        self._kept: Turns | None = before._kept if before else None

        # The loader sets these before the turns are read.
        self.earlier_runs: list[RecordedRun] = []  # of its session
        self.outlines: dict[str, Outline] = {}  # by segment id, those of the earlier runs too

        kinds = grouped(self.spans, attrgetter("kind"))
        # A hosted agent reports its usage on its own span, with no model call in sight.
        model_spans = kinds["llm"] or [span for span in kinds["agent"] if has_usage(span)]
        attempts = [call for call in count_once(model_spans, self.by_id) if call.recorded_in in ("", call.run_id)]
        self.calls = [call for call in attempts if not call.error or has_usage(call)]
        self.failed_calls = [call for call in attempts if call.error and not has_usage(call)]
        self.chats = [call for call in self.calls if call.operation not in NOT_CHATS]
        self.steps = count_once(kinds["tool"], self.by_id)
        firings = count_once(kinds["guard"], self.by_id)
        self.guards = [guard for guard in firings if not guard.verdict.startswith("shadow")]
        self.shadows = [guard for guard in firings if guard.verdict.startswith("shadow")]  # They changed nothing.
        self.agents = kinds["agent"]
        self.checks = kinds["verify"]
        self.brakes = kinds["brake"]
        # A gateway may refuse one call, such as that of a model with no price, and let the run go on.
        latest_ns = self.calls[-1].start_ns if self.calls else 0
        refusals = [brake for brake in self.brakes if not brake.reason.startswith(RELEASED)]
        self.stops = [brake for brake in refusals if brake.scope != GATEWAY_SCOPE or brake.start_ns >= latest_ns]

    @cached_property
    def agent(self) -> str:
        """A run is named after its outermost agent, or else after its service."""
        if len(names := {span.agent for span in self.spans} - {""}) < 2:
            return names.pop() if names else self.spans[0].service
        named = [span for span in self.spans if span.agent]
        outermost = min(named, key=lambda span: (bool(span.parent_id), span.parent_id in self.by_id, "/" in span.agent))
        return outermost.agent

    @cached_property
    def session_id(self) -> str:
        return first_given(self.spans, "session_id")

    @cached_property
    def _fold(self) -> Turns:
        kept, self._kept = self._kept, None  # One that fails on the way is not kept.
        self._kept = kept if kept and kept.extend(self) else Turns(self)
        return self._kept

    @property
    def turns(self) -> list[Turn]:
        return self._fold.all

    @property
    def chat_turns(self) -> list[Turn]:
        return self._fold.chats

    @property
    def events(self) -> list[Span]:
        return self._fold.events

    @property
    def earlier_turns(self) -> list[Turn]:
        """These are the chats of the session's previous runs."""
        return self._fold.earlier

    @cached_property
    def turn_of(self) -> dict[str, Turn]:
        """A call's span id gives its own turn, and that of a step or a guard firing gives the turn that it acts on."""
        return self._fold.of

    @cached_property
    def next_turn(self) -> dict[Turn, Turn]:
        """Each turn gives the first that continues it."""
        return self._fold.next

    @cached_property
    def invocations(self) -> dict[str, Invocation]:
        """Each span's id gives the agent that was at work."""
        return self._fold.invocations.of

    def follow(self, kind: Callable[..., AnyFollower], *settings: Hashable) -> AnyFollower:
        return self._fold.follow(self, kind, *settings)

    def turn(self, span: Span) -> int:
        """Give the number of the turn that a span belongs to, which is 0 before the first call."""
        turn = self.turn_of.get(span.span_id)
        return turn.number if turn else bisect_right(self.calls, span.start_ns, key=attrgetter("start_ns"))

    def is_over(self, span: Span) -> bool:
        """Say whether the work around a span has ended, so that what is missing from it will not come later."""
        if self.dropped_spans:
            return False
        owners = [invocation.owner for invocation in self.invocations[span.span_id].outwards() if invocation.owner]
        outermost = owners[-1] if owners else span
        # The root's parent may be in a service that reports elsewhere.
        spans_it_all = outermost.start_ns == self.start_ns and outermost.end_ns == self.end_ns
        return bool(span.source) or not outermost.parent_id or (outermost.kind == "agent" and spans_it_all)

    @cached_property
    def progress(self) -> Progress:
        """Its steps and calls are judged here with no tool exempt."""
        return self.follow(Progress)

    @cached_property
    def security_objected(self) -> bool:
        return any(guard.verdict.endswith("reject") and guard.is_security for guard in (*self.guards, *self.shadows))

    def message(self, call: Span, *, with_results: bool = True) -> Step | None:
        """Give what a call's fingerprint holds of the message that it answers."""
        heard = exchange.heard if (exchange := self.progress.exchanges.get(call.span_id)) else None
        return heard.step if heard and (with_results or not heard.has_results) else None

    def message_chars(self, call: Span) -> int:
        """Measure the message that a call answers. Tool results give 0, as an unknown message does."""
        return message.chars if (message := self.message(call, with_results=False)) else 0
