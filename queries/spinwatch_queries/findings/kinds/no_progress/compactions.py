"""Compactions, one after another, between which the agent gained nothing."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from operator import attrgetter

from spinwatch.core.progress.verdicts import Reason
from spinwatch_queries.findings.diagnosis import Diagnosis, turns, whole
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns.progress import Progress
from spinwatch_queries.turns.turn import Turn

_STILL_FULL = 0.8  # of the prompt before a compaction


def compaction_loops(run: RecordedRun, progress: Progress, length: int) -> Iterator[Diagnosis]:
    if len([turn for turn in run.chat_turns if turn.compacted]) < length:
        return
    reasons = {verdict.span_id: verdict.reason for verdict in progress.verdicts}
    for own in grouped(run.chat_turns, attrgetter("invocation")).values():
        starts = [at for at, turn in enumerate(own) if at and turn.compacted]
        # Each stretch is the turn before a compaction, and the turns from there to the next.
        stretches = [(own[start - 1], own[start:end]) for start, end in pairwise([*starts, len(own)])]
        for is_loop, group in groupby(stretches, key=lambda stretch: _is_fruitless(reasons, *stretch)):
            if is_loop and len(loop := [after for _, after in group]) >= length:
                yield _diagnose(loop)


def _stayed_full(before: Turn, compacted: Turn) -> bool:
    """A sender may mark every call after a compaction, and those prompts grow."""
    return 0 < _STILL_FULL * before.size <= compacted.size <= 1.05 * before.size


def _is_fruitless(reasons: dict[str, Reason], before: Turn, after: list[Turn]) -> bool:
    steps = [reasons[step.span_id] for turn in after for step in turn.steps if step.span_id in reasons]
    gained = any(not reason.is_stale and reason is not Reason.LOOK for reason in steps)
    if _stayed_full(before, after[0]):
        is_brief = all((turn.call.output_tokens or len(turn.call.output) // 4) <= 500 for turn in after)
        answered = any(reasons.get(turn.call.span_id) in (Reason.NEW_RESULT, Reason.CHANGE) for turn in after)
        return len(after) <= 2 and is_brief and not (gained or answered)
    return after[0].size < before.size and bool(steps) and not gained


def _diagnose(loop: list[list[Turn]]) -> Diagnosis:
    calls = [turn.call for after in loop for turn in after]
    reader, when = calls[0].program, turns(loop[0][0].number, loop[-1][-1].number)
    outcome = "and the agent only read again what it had lost"
    if _stayed_full(loop[-2][-1], loop[-1][0]):
        outcome = "and stayed nearly as large"
        then = "Then stop whatever continues the session when nothing is pending."
        fix = f"{reader.trim_prompt}: compaction cannot shrink them. {then}"
    elif reader.owns_code:
        fix = "Cap the size of tool results, and keep in the summary what has been read and what it showed."
    else:
        fix = f"Ask {reader.name} to read large files in parts, or split the task over several sessions."
    return Diagnosis(
        cause="compaction_loop",
        summary=f"The conversation was compacted {len(loop):,} times {when} {outcome}, with nothing new between.",
        fix=fix,
        evidence=calls,
        waste=[whole(call) for call in calls],
    )
