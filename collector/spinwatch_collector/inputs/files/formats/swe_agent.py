"""A SWE-agent trajectory as one run. It has each action with its result, but only totals for the usage."""

from pathlib import Path
from typing import Any

import msgspec

from spinwatch.core.call.records import StepRecord
from spinwatch.core.json_text import as_list, dig, encode, parsed_object
from spinwatch.core.segments import digest
from spinwatch.core.usage import Usage
from spinwatch_collector.inputs.files.conversation import Conversation
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import Clock, first_of, rest_of, text_at, text_of
from spinwatch_queries.span import Said

PROGRAM = "swe-agent"
_GAVE_UP = "Exit due to "  # The program writes such a step itself.


class _Step(msgspec.Struct):
    action: str
    observation: str | None = None
    thought: str | None = None
    state: Any = None


class _Totals(msgspec.Struct):
    """`total_cost` is left out, since it is that of the whole batch."""

    instance_cost: float = 0
    tokens_sent: int = 0
    tokens_received: int = 0


def from_document(document: object, path: Path) -> Source | None:
    first = first_of(dig(document, "trajectory"))
    return Source(path, read, PROGRAM) if first.keys() >= {"action", "observation", "response", "thought"} else None


def read(file: File) -> None:
    for document in file.documents():
        steps, clock = as_list(dig(document, "trajectory")), Clock(file.path)
        session = digest(encode([ascii(file.path.resolve()), dig(steps and steps[0], "response")]))
        conversation, config = Conversation(file.rows, PROGRAM, session), parsed_object(dig(document, "replay_config"))
        conversation.version = text_at(document, "info", "swe_agent_version")
        conversation.title = text_at(config, "problem_statement", "id") or file.path.name.partition(".traj")[0]
        model = text_at(config, "agent", "model", "name")
        _open(conversation, as_list(dig(document, "history")), clock.at())
        for number, step in file.parts(steps, _Step, "step"):
            if not (step.thought or "").startswith(_GAVE_UP):
                _act(conversation, f"{session} {number}", step, model, clock)
        with file.part("model_stats"):
            totals = msgspec.convert(dig(document, "info", "model_stats") or {}, _Totals, strict=False)
            rest = rest_of([Usage(input_tokens=totals.tokens_sent, output_tokens=totals.tokens_received)], [])
            # The program counts the tokens itself, and knows nothing of the cache. Its cost is the better figure.
            rest.cost_usd = totals.instance_cost or None
            conversation.add_rest(session, clock.at(), rest, model, estimated=True)


def _open(conversation: Conversation, history: list[Any], time_ns: int) -> None:
    """Keep the messages up to the task. Later ones may have been shortened before they were sent."""
    for number, message in enumerate(history):
        key, text = f"{conversation.session} {number}", text_at(message, "content")
        if dig(message, "role") != "system" and not dig(message, "is_demo"):
            conversation.user_says(key, time_ns, text)
            return
        conversation.keep(key, time_ns, Said.CONTEXT if dig(message, "is_demo") else Said.SYSTEM, text)


def _act(conversation: Conversation, key: str, step: _Step, model: str, clock: Clock) -> None:
    conversation.project = conversation.project or text_of(parsed_object(step.state).get("working_dir"))
    call = conversation.begin_call(key, clock.at(), model=model)
    conversation.extend(call, call.end_ns, step.thought or "")
    if action := step.action.strip():
        conversation.note_tool(call, key, "bash")  # The program's own tools are commands too.
        conversation.step(key, call.end_ns, clock.at(), StepRecord("bash", key, action, step.observation))
    conversation.end_call(call)
