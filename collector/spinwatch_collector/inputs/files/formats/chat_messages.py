"""A plain list of chat messages as one run: an array, a request with `messages`, or a message on each line."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

from spinwatch.core import wire
from spinwatch.core.json_text import as_list, dig, encode
from spinwatch.core.messages import read_message
from spinwatch.core.segments import ASSISTANT, digest
from spinwatch_collector.inputs.files.conversation import Conversation
from spinwatch_collector.inputs.files.history import History, said
from spinwatch_collector.inputs.files.source import File, Source, Unreadable
from spinwatch_collector.inputs.files.values import Clock, counts_of, text_of

PROGRAM = "messages"
_UNANSWERED_CALLS = 2
_ROLES = ("system", "developer", "user", "assistant")


def from_document(document: object, path: Path) -> Source | None:
    messages = document if isinstance(document, list) else dig(document, "messages") or [document]
    if not any(map(_is_message, as_list(messages)[:1])):
        return None
    # No provider takes a prompt whose tool calls have no results, so these are some program's notes of its own.
    parts = [{part.kind for part in read_message(message).parts} for message in messages]
    asked = sum("call" in kinds and "text" in after and "call" not in after for kinds, after in pairwise(parts))
    if asked >= _UNANSWERED_CALLS and not any("result" in kinds for kinds in parts):
        raise Unreadable("its tool calls have no results in a form that is known, so findings would be wrong")
    return Source(path, read)


def read(file: File) -> Iterator[None]:
    """Several conversations in one file, as in a set for fine-tuning, are a run each."""
    loose = []
    for number, document in enumerate(file.documents(), 1):
        if isinstance(document, list) or dig(document, "messages"):
            _run(file, number, {"messages": document} if isinstance(document, list) else document)
            yield
        else:
            loose.append(document)
    if loose:
        _run(file, 0, {"messages": loose})


def _is_message(value: object) -> bool:
    return isinstance(value, dict) and value.get("role") in _ROLES and ("content" in value or "tool_calls" in value)


def _run(file: File, number: int, request: dict[str, Any]) -> None:
    with file.part(f"conversation {number or 1}"):
        turns = _turns(file, as_list(request["messages"]))
        first = next((index for index, (is_models, _) in enumerate(turns) if is_models), None)
        if first is None:
            raise ValueError("it has no message from the model")
        # Two tries at one task can open alike, and a file can be used again for another.
        session = digest(encode([ascii(file.path.resolve()), number, turns[: first + 1]]))
        conversation = Conversation(file.rows, PROGRAM, session)
        history = History(conversation, Clock(file.path), tools=request.get("tools"), system=request.get("system"))
        for is_models, messages in turns:
            if is_models:
                answer = said(messages)
                answer.usage = wire.read_usage(counts_of(dig(messages[-1], "usage")))
                history.model = text_of(dig(messages[-1], "model") or request.get("model"))
                history.call(answer)
                history.keep(*messages)
            else:
                history.hear(messages[0])


def _turns(file: File, messages: list[Any]) -> list[tuple[bool, list[Any]]]:
    """Give each turn with whether it is the model's. Items without a role belong to the reply next to them."""
    turns: list[tuple[bool, list[Any]]] = []
    for number, message in enumerate(messages, 1):
        role = dig(message, "role")
        if not (role in (*_ROLES, "tool", "function") if role else dig(message, "type")):
            file.damage(None, f"message {number} has the unknown role {role!r:.40}")
            continue
        is_models = read_message(message).role == ASSISTANT
        if is_models and turns and turns[-1][0] and not (role and dig(turns[-1][1][-1], "role")):
            turns[-1][1].append(message)
        else:
            turns.append((is_models, [message]))
    return turns
