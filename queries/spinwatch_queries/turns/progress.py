"""A verdict on each step of a run, from the tracker that the brake uses too."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from spinwatch.core.progress.records import Exchange, Step, read_exchange, read_step
from spinwatch.core.progress.tracker import Tracker
from spinwatch.core.progress.verdicts import Verdict
from spinwatch_queries.span import Span
from spinwatch_queries.turns.turn import Turn

if TYPE_CHECKING:
    from spinwatch_queries.run.run import RecordedRun

_MESSAGE_CHARS = 300  # A longer result may only mention an error.


class Progress:
    def __init__(self, *exempt_tools: str) -> None:
        self.verdicts: list[Verdict] = []
        self.stale: list[Verdict] = []
        self.refused_at: list[Turn] = []  # the turn that a patience of 1 would refuse, then one of 2, and so on
        self.observed: dict[str, Step] = {}  # by span id, what the fingerprints hold
        self.exchanges: dict[str, Exchange] = {}
        self.heard_a_guard = False  # a known validator asked for another try
        self._tracker = Tracker(exempt_tools)
        self._done = 0

    def extend(self, run: "RecordedRun") -> None:
        tracker, invocations, turn_of = self._tracker, run.invocations, run.turn_of
        for span in run.events[self._done :]:
            span_id = span.span_id
            if span.kind == "tool":
                if step := read_step(span.fingerprint):
                    self.observed[span_id] = step
                    self.heard_a_guard |= step.guard != ""
                self._keep(tracker.step(invocations[span_id], span_id, span.subject, step, span.state))
            elif span.kind != "guard" and (turn := turn_of[span_id]).is_chat:
                if exchange := read_exchange(span.fingerprint):
                    self.exchanges[span_id] = exchange
                    self.heard_a_guard |= bool((heard := exchange.heard) and heard.step and heard.step.guard)
                if not (agent := turn.invocation).is_judge:
                    exchange = exchange or Exchange(None)
                    self._keep(tracker.prompt(agent, span_id, exchange.heard, span.state))
                    if self.stale:
                        self.refused_at += [turn] * (tracker.stalled - len(self.refused_at))
                    tool = span.requested_tools[0].name if span.requested_tools else ""
                    self._keep(tracker.reply(agent, span_id, exchange, tool))
        self._done = len(run.events)

    def _keep(self, verdict: Verdict | None) -> None:
        if verdict:
            self.verdicts.append(verdict)
            if verdict.reason.is_stale:
                self.stale.append(verdict)


def progress_of(run: "RecordedRun", exempt_tools: Sequence[str] = ()) -> Progress:
    return run.follow(Progress, *exempt_tools)


def reasons(run: "RecordedRun", exempt_tools: Sequence[str] = ()) -> dict[str, str]:
    """Say, by span id, why a tool step, or a reply with no tool steps, was or was not progress."""
    progress = progress_of(run, exempt_tools)
    return {verdict.span_id: verdict.reason.value for verdict in (*progress.verdicts, *progress.stale)}


def was_refused(step: Span) -> bool:
    """Say whether a tool step failed, or answered with an error."""
    if step.error or step.result_chars is None or step.result_chars > _MESSAGE_CHARS:
        return bool(step.error)
    observed = read_step(step.fingerprint)
    return observed is not None and observed.opens_with_error
