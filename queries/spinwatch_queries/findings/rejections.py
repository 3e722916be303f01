"""What a run's guards rejected and released, for the kinds of finding that concern them and for their tallies.

An attempt is a turn with the guards that judge it, and a streak is rejected attempts in a row.
"""

import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from msgspec.structs import replace

from spinwatch.core.brakes import RELEASED
from spinwatch.core.progress.actions import likeness
from spinwatch.core.progress.records import Action
from spinwatch.core.progress.signs import VALIDATION
from spinwatch.core.vendors.programs import STOP_HOOK
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.turns.invocations import Invocation
from spinwatch_queries.turns.progress import was_refused
from spinwatch_queries.turns.turn import Turn

UNDECLARED = "undeclared guard"  # the name of a rejection that had no span of its own

_MAX_DETOUR = 2  # calls between two rejections that the rejecting guard did not see
_RELATED = 0.15  # the share of its words that a mended request keeps
_INSPECTS = re.compile(r"(?i)scan|audit|lint|validat|verif|check(?!_?out)")
_GIVES_UP = re.compile(
    r"\b(?:I|[Ww]e)(?:'m| am| was| are| were)? (?:still )?(?:can ?not|can.t|could not|couldn.t|unable|not able|give up)"
)

# `unconfirmed` means that no rejection of the last attempt was recorded, and no pass either.
Ending = Literal["", "accepted", "abandoned", "released", "unconfirmed"]


@dataclass(slots=True)
class Attempt:
    turn: Turn
    rejections: list[Span]
    following: list[Turn] = field(default_factory=list)  # up to and with the next attempt

    @property
    def call(self) -> Span:
        return self.turn.call

    @property
    def retry(self) -> list[Span]:
        return [turn.call for turn in self.following]


@dataclass(slots=True)
class Streak:
    attempts: list[Attempt]
    ending: Ending = ""  # empty while it goes on

    @property
    def rejections(self) -> list[Span]:
        return [guard for attempt in self.attempts for guard in attempt.rejections]

    @property
    def last_turn(self) -> Turn:
        last = self.attempts[-1]
        return last.following[-1] if last.following else last.turn


def streaks(run: RecordedRun) -> list[Streak]:
    """Find every streak, from one rejection up."""
    if not (any(guard.verdict == "reject" for guard in run.guards) or run.progress.heard_a_guard):
        return []
    found = [streak for thread in _threads(run) for streak in _streaks(run, thread)]
    for streak in found:
        if streak.ending == "unconfirmed" and _ended_in_error(run, streak.last_turn):
            streak.ending = "abandoned"
    return found


def quotable_reasons(run: RecordedRun, guards: list[Span]) -> list[str]:
    """Once a security check has objected in a run, another guard's reason may quote the secret that it found."""
    return [guard.reason for guard in guards if guard.reason and (guard.is_security or not run.security_objected)]


def releases(run: RecordedRun) -> list[Span]:
    """Find the guards that let an answer out although they objected, and the brakes that did so outside any guard."""
    guards = [guard for guard in run.guards if guard.verdict == "released"]
    brakes = [brake for brake in run.brakes if brake.reason.startswith(RELEASED)]
    brakes = [brake for brake in brakes if not any(g.start_ns <= brake.start_ns <= g.end_ns for g in guards)]
    stopped = {run.turn(brake) for brake in run.stops if brake.subject == "max_rejections"}
    return [span for span in (*guards, *brakes) if run.turn(span) not in stopped and not _is_overruled(run, span)]


def _is_overruled(run: RecordedRun, release: Span) -> bool:
    """Another guard may hold back the answer that one has released."""
    guards = run.turns[number - 1].guards if (number := run.turn(release)) else ()
    return any(g.verdict == "reject" and (g.end_ns > release.end_ns or g.is_security) for g in guards)


def _ended_in_error(run: RecordedRun, turn: Turn) -> bool:
    """A validator that is out of retries raises, and sends nothing."""
    owner = turn.invocation.owner
    return turn is run.chat_turns[-1] and owner is not None and bool(owner.error)


def ended_well(run: RecordedRun, turn: Turn) -> bool:
    """Say whether the agent is known to have ended without an error. A live loop outside any run never says so."""
    return bool(turn.invocation.owner or turn.call.source) and run.is_over(turn.call) and not _ended_in_error(run, turn)


def _threads(run: RecordedRun) -> list[list[Turn]]:
    """Group the turns by invocation. An agent that is run again after a rejection continues the thread."""
    every = dict.fromkeys(turn.invocation for turn in run.chat_turns)
    agents = {own: own.owner for own in every if own.owner and own.owner.kind == "agent"}
    thread_of: dict[Invocation, Invocation] = {}
    for reruns in grouped(agents, lambda own: (run.invocations[agents[own].span_id], own.agent)).values():
        if all(agents[first].end_ns <= agents[second].start_ns for first, second in pairwise(reruns)):
            thread_of |= dict.fromkeys(reruns, reruns[0])
    return list(grouped(run.chat_turns, lambda turn: thread_of.get(turn.invocation, turn.invocation)).values())


def _undeclared(run: RecordedRun, thread: list[Turn]) -> dict[Turn, list[Span]]:
    """Find the rejections that left no guard span: a validator's error, sent back as a tool's result or a message."""
    found: dict[Turn, list[Span]] = {}
    for turn in thread:
        for step in turn.steps:
            observed = run.progress.observed.get(step.span_id)
            if observed and observed.guard and not _is_a_report(observed.guard, step.subject):
                found.setdefault(turn, []).append(_as_guard(step, observed.guard))
    for before, turn in pairwise(thread):
        if (message := run.message(turn.call)) and (guard := message.guard):
            rejected = turn.earlier if turn.earlier and turn.edited_at is None else before
            if not rejected.steps and not any(_is_a_report(guard, tool.name) for tool in rejected.call.requested_tools):
                found.setdefault(rejected, [_as_guard(turn.call, guard)])
    return found


def _is_a_report(guard: str, tool: str) -> bool:
    """A tool that is asked to validate something finds fault with that, not with the call."""
    return guard == VALIDATION and bool(_INSPECTS.search(tool))


def _as_guard(carrier: Span, guard: str) -> Span:
    """The rejection keeps the id of the span that carried the error."""
    reason = carrier.error if carrier.error != "tool_error" else ""
    return replace(carrier, kind="guard", name=UNDECLARED, subject=guard, verdict="reject", reason=reason)


def _streaks(run: RecordedRun, thread: list[Turn]) -> Iterator[Streak]:
    streak = None
    undeclared = _undeclared(run, thread) if run.progress.heard_a_guard else {}
    for turn in thread:
        rejections = [guard for guard in turn.guards if guard.verdict == "reject"] or undeclared.get(turn, [])
        if streak:
            last = streak.attempts[-1]
            if turn.call.start_ns < last.call.end_ns:
                continue  # It was made in parallel, so it is no retry.
            last.following.append(turn)
            if not rejections and (ending := _ending(run, last, turn)):
                streak.ending, streak = ending, None
            elif not rejections and _has_moved_on(last):
                del last.following[1:]
                streak.ending, streak = "abandoned", None
            elif rejections and _is_next_task(run, last, rejections[0]):
                del last.following[1:]
                streak.ending, streak = "unconfirmed", None
        if rejections and streak:
            streak.attempts.append(Attempt(turn, rejections))
        elif rejections:
            streak = Streak([Attempt(turn, rejections)])
            yield streak


def _ending(run: RecordedRun, rejected: Attempt, turn: Turn) -> Ending:
    """Say how a turn that no guard rejected ends the streak, if it does. Only a pass or a working tool accepts it."""
    objectors = {guard.subject for guard in rejected.rejections}
    if verdicts := {guard.verdict for guard in turn.guards if guard.subject in objectors}:
        if "released" in verdicts:
            return "released"
        if verdicts.isdisjoint({"pass", "modify"}):
            return ""
        return "abandoned" if _gives_up(run, rejected, turn) else "accepted"
    # Many guards leave a record only when they reject.
    if turn.asked_for_tools:
        refused = _tools(rejected.turn)
        if not turn.steps:
            return "unconfirmed" if refused & _tools(turn) else ""
        if not any(step.subject in refused and not was_refused(step) for step in turn.steps):
            return ""
        return "abandoned" if _gives_up(run, rejected, turn) else "accepted"
    carries_rejection = any(guard.span_id == turn.call.span_id for guard in rejected.rejections)
    if turn.guards or (not carries_rejection and _is_side_call(rejected, turn)):
        return ""
    if rejected.turn.asked_for_tools or _gives_up(run, rejected, turn):
        return "abandoned"
    return "released" if _is_sent_again(run, rejected, turn) else "unconfirmed"


def _is_sent_again(run: RecordedRun, rejected: Attempt, turn: Turn) -> bool:
    """Say whether the same answer came again and stood, with no work in between that could have made it true."""
    if not turn.call.output or turn.call.output != rejected.call.output:
        return False
    # A validator with no span leaves no trace of its last rejection.
    if rejected.rejections[0].name == UNDECLARED or any(each.asked_for_tools for each in rejected.following):
        return False
    return ended_well(run, turn)


def _tools(turn: Turn) -> set[str]:
    return {tool.name for tool in turn.call.requested_tools} | {step.subject for step in turn.steps}


def _commands(run: RecordedRun, turn: Turn) -> list[Action]:
    steps = [run.progress.observed.get(step.span_id) for step in turn.steps]
    return [step.action for step in steps if step and step.action.words]


def _gives_up(run: RecordedRun, rejected: Attempt, turn: Turn) -> bool:
    """An answer that says that there is none passes most guards. So does an empty one, and an unrelated command."""
    if (now := _commands(run, turn)) and (before := _commands(run, rejected.turn)):
        declared = rejected.rejections[0].name != UNDECLARED
        return declared and all(likeness(action, earlier) < _RELATED for action in now for earlier in before)
    if _GIVES_UP.search(turn.call.output, 0, 200) and not _GIVES_UP.search(rejected.call.output, 0, 200):
        return True
    exchange = run.progress.exchanges.get(turn.call.span_id)
    return bool(exchange and exchange.said and not exchange.said.chars)


def _is_side_call(rejected: Attempt, turn: Turn) -> bool:
    """Where a second model judges the first, the verdicts follow its calls, and the first one's come in between."""
    if turn.call.model != rejected.call.model:
        return turn.earlier is not rejected.turn
    return bool(turn.prompt) and not turn.earlier


def _is_next_task(run: RecordedRun, rejected: Attempt, guard: Span) -> bool:
    """A Stop hook that asks for something else once the agent has worked is driving it, not refusing it."""
    if guard.subject != STOP_HOOK or not any(turn.asked_for_tools for turn in rejected.following):
        return False
    return _demand(run, guard) != _demand(run, rejected.rejections[0])


def _demand(run: RecordedRun, guard: Span) -> Hashable:
    return message.result if (message := run.message(guard)) else guard.reason or guard.fingerprint


def _has_moved_on(rejected: Attempt) -> bool:
    """After a rejected answer, any amount of tool use is work on the next answer."""
    if rejected.turn.asked_for_tools:
        return len(rejected.following) > _MAX_DETOUR
    if rejected.following[-1].asked_for_tools:
        return False
    return sum(not turn.asked_for_tools for turn in rejected.following) > _MAX_DETOUR
