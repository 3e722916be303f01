"""The model asked for a tool, and the agent went on with no result.

chat → tool call c1          chat → text: {"call": {"name": "search", "arguments": {…}}}
chat, with no result for c1  the run ends
"""

import re
from collections.abc import Iterator

from spinwatch.core.progress.signs import is_json
from spinwatch.core.segments import ASSISTANT, RESULT
from spinwatch_queries.findings.diagnosis import BlindSpot, Diagnosis, names
from spinwatch_queries.findings.thresholds import Thresholds
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.turns.turn import Turn

TITLE = "Tool call never run"

# Matching keys rather than parsing finds a call at any depth, inside a JSON string, and in JSON that was cut short.
_NAMED = re.compile(r"""["'](name|tool|tool_name|function|action)\\*["']\s*:\s*\\*["']([\w.-]+)\\*["']""")
_KEYED = re.compile(r"""["']([\w.-]+)\\*["']\s*:\s*\{""")
_TAGGED = re.compile(r"""<(?:function=|invoke name=["'])([\w.-]+)""")
_EXAMPLE = re.compile(r"```[^`]*```(?=[^`]{200})")  # the reply goes on to explain it
_REMARK_CHARS = 80  # a longer message may be the result, from an agent that parses such calls itself
_ARGUMENTS = re.compile(r"""["']\w*(?:arguments|args|parameters|params|input)\\*["']\s*:""")


def detect(run: RecordedRun, thresholds: Thresholds) -> Iterator[Diagnosis | BlindSpot]:
    used = {step.subject for step in run.steps}
    if len(run.chats) > 1 and any(c.requested_tools for c in run.chats) and not run.prompts.of:
        remedy = run.chats[0].program.record_requests
        yield BlindSpot("Without prompts, unanswered tool calls cannot be found.", remedy, total=True)
    for turn in run.chat_turns:
        call, following = turn.call, run.next_turn.get(turn)
        if call.requested_tools:
            if following and (tools := _unanswered(run, turn, following)) and not turn.rejection:
                yield Diagnosis(
                    cause="no_result",
                    summary=f"Turn {turn.number} asked for {names(tools)}, and the agent went on with no result.",
                    fix=call.program.in_code(
                        f"Answer every call to {names(tools)}, parallel ones too, even if only with an error."
                    ),
                    beyond_control=not call.program.owns_code,
                    evidence=[call, following.call],
                    subjects=tools,
                )
        elif (tools := _written_calls(call, used)) and _was_ignored(run, turn):
            yield Diagnosis(
                cause="written_as_text",
                summary=f"Turn {turn.number} wrote a call to {names(tools)} as text, and nothing ran it.",
                fix="Start the server with this model's chat template and tool-call parser."
                if call.is_local
                else f"Add {call.program.check} that rejects such a reply and asks again, or use another model.",
                evidence=[call],
                subjects=tools,
            )


def _unanswered(run: RecordedRun, turn: Turn, following: Turn) -> list[str]:
    """The lack of a tool span proves nothing, since spans get lost: the next prompt must lack the result too."""
    call, steps, results = turn.call, turn.steps, following.call.delivered_results
    if max(len(steps), len(results)) >= len(call.requested_tools):
        return []
    if not (turn.prompt and (added := following.added_roles)):
        return []
    delivered = {result.id for result in results}
    are_named = steps and {step.subject for step in steps} <= {tool.name for tool in call.requested_tools}
    if RESULT in added and (not delivered or ("" in delivered and not are_named)):
        return []  # there are results, and no telling whose
    if RESULT not in added and _is_retold(run, call, following):
        return []
    answered = delivered - {""} | {step.tool_call_id or step.subject for step in steps}
    return [tool.name for tool in call.requested_tools if not answered & {tool.id, tool.name}]


def _is_retold(run: RecordedRun, call: Span, following: Turn) -> bool:
    """Some agents, as smolagents does, put both the call and its result in the next prompt as plain text."""
    answer = next((segment for segment in reversed(following.added) if segment[0] == ASSISTANT), "")
    parts = outline.parts if (outline := run.outlines.get(answer)) else ()
    return all(part.kind != "call" for part in parts) and sum(part.chars for part in parts) > len(call.output)


def _written_calls(call: Span, used: set[str]) -> list[str]:
    if "{" not in call.output and "<" not in call.output:
        return []
    known = set(call.offered_tools) or used
    text = _EXAMPLE.sub("", call.output)
    written = _TAGGED.findall(text)
    has_arguments = bool(written or _ARGUMENTS.search(text))
    written += [name for key, name in _NAMED.findall(text) if key != "name" or has_arguments]
    if is_json(text):
        written += _KEYED.findall(text)
    # With no arguments in sight, the name of a tool that did run is more likely a report of that.
    return [name for name in dict.fromkeys(written) if name in known and (has_arguments or name not in used)]


def _was_ignored(run: RecordedRun, turn: Turn) -> bool:
    if turn.asked_for_tools or turn.rejection:
        return False
    if (following := run.next_turn.get(turn)) and following.prompt:
        return RESULT not in following.added_roles and run.message_chars(following.call) <= _REMARK_CHARS
    return run.is_over(turn.call)
