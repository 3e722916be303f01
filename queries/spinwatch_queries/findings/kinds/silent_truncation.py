"""Text was cut short, and whoever read it was not told.

execute_tool → 9,000 characters            chat → finish reason: length
chat, with 2,000 of them and no marker     the reply is used as it is
"""

from collections.abc import Iterator

from spinwatch.core.progress.records import BRIEF_CHARS
from spinwatch.core.segments import ASSISTANT
from spinwatch_queries import units
from spinwatch_queries.findings.diagnosis import Diagnosis, names, turns
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.grouping import grouped
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.turns.turn import Turn

TITLE = "Silent truncation"

_MIN_LOST_CHARS, _MIN_LOST_SHARE = 100, 0.1  # less may be whitespace or escapes
_DELIBERATE_TOKENS = 8  # a limit this low is a probe or a classifier


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis]:
    for tool, cuts in grouped(_shortened_results(run), lambda cut: cut[0].subject).items():
        step, call, chars = cuts[0]
        again = f", and {units.count(len(cuts) - 1, 'later result')} went the same way" if len(cuts) > 1 else ""
        yield Diagnosis(
            cause="tool_result",
            summary=f"Turn {run.turn(call)} got {chars:,} of the {step.result_chars:,} characters that "
            f"{names([tool])} returned, with nothing to mark the cut{again}.",
            fix=f"End a shortened result of {names([tool])} with a marker that says what is missing and how to get it."
            if call.program.owns_code
            else f"Have {names([tool])} return less at a time.",
            evidence=[span for step, call, _ in cuts for span in (step, call)],
            subjects=[tool],
        )
    if cut := [turn.call for turn in run.chat_turns if turn.call.finish_reason == "length" and _was_used(run, turn)]:
        when = turns(run.turn(cut[0]), run.turn(cut[-1]))
        yield Diagnosis(
            cause="token_limit",
            summary=f"{units.count(len(cut), 'reply', 'replies')} {when} hit the token limit and "
            f"{'was' if len(cut) == 1 else 'were'} used unfinished.",
            fix="Check the finish reason, and raise the output limit or ask again when a reply is cut."
            if cut[0].program.owns_code
            else f"Ask for long output in parts, or raise {cut[0].program.name}'s limit on output tokens.",
            evidence=cut,
        )


def _shortened_results(run: RecordedRun) -> Iterator[tuple[Span, Span, int]]:
    for turn in run.chat_turns:
        call = turn.call
        if not (call.delivered_results and turn.earlier and (asked := turn.earlier.steps)):
            continue
        steps: dict[str, Span] = {}
        for result in call.delivered_results:
            if result.marked or not result.edges:
                continue
            steps = steps or {step.tool_call_id: step for step in asked}
            step = steps.get(result.id) if result.id or len(asked) == len(call.delivered_results) == 1 else None
            if step and step.result_chars and not step.error:
                lost = step.result_chars - result.chars
                is_slice = not set(result.edges.split()).isdisjoint(step.result_edges.split())
                if is_slice and lost >= max(_MIN_LOST_CHARS, _MIN_LOST_SHARE * step.result_chars):
                    yield step, call, result.chars


def _was_used(run: RecordedRun, turn: Turn) -> bool:
    if turn.rejection or (turn.call.output_tokens is not None and turn.call.output_tokens <= _DELIBERATE_TOKENS):
        return False
    if turn.steps:
        return not all(step.error for step in turn.steps)
    if not (following := run.next_turn.get(turn)):
        return turn is run.chat_turns[-1] and run.is_over(turn.call)
    if 0 < run.message_chars(following.call) <= BRIEF_CHARS:
        return False  # it may ask for the rest
    # A next prompt without the reply asks again; one that ends with it has the model finish it.
    return ASSISTANT in following.added_roles[:-1]
