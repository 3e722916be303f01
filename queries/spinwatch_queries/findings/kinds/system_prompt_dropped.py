"""A conversation began with a system prompt, and a later call of it had none.

turn 1   T S U
turn 2   T   U A R
"""

from collections import Counter
from collections.abc import Iterator

from spinwatch.core.segments import SYSTEM, TOOLS
from spinwatch_queries.findings.diagnosis import Diagnosis
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns.turn import Turn

TITLE = "System prompt dropped"


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis]:
    edited = [(turn.earlier, turn) for turn in run.chat_turns if turn.edits and turn.earlier]
    branches = Counter(turn.earlier for turn in (run.chat_turns if edited else ()))
    for earlier, turn in edited:
        dropped = not turn.prompt.opens_with(SYSTEM) and any(edit.role == SYSTEM for edit in turn.edits)
        is_side_call = branches[earlier] > 1 and turn not in run.next_turn  # about the history, such as for a title
        if dropped and _same_speaker(earlier, turn) and not is_side_call:
            who = turn.call.program
            yield Diagnosis(
                cause="missing",
                summary=f"Turn {turn.number} went on without the system prompt that its conversation had until then.",
                fix=who.in_code(
                    "Send `instructions` on every call: `previous_response_id` does not carry them over."
                    if turn.held
                    else "Send the system prompt on every call, and keep it when the history is trimmed or rebuilt."
                ),
                beyond_control=not who.owns_code,
                evidence=[turn.call, earlier.call] if earlier.number else [turn.call],
            )


def _same_speaker(earlier: Turn, turn: Turn) -> bool:
    """Another agent, or a summariser with no tools, may well be handed the history alone."""
    lost_tools = earlier.prompt.opens_with(TOOLS) and not turn.prompt.opens_with(TOOLS)
    return (earlier.call.agent, earlier.call.scope) == (turn.call.agent, turn.call.scope) and not lost_tools
