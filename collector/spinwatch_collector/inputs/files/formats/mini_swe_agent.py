"""A mini-swe-agent trajectory as one run. Version 1 acts through a block of code in its text, version 2 by tools."""

import re
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from spinwatch.core.call.records import StepRecord
from spinwatch.core.json_text import as_list, dig, encode, parsed_object
from spinwatch.core.messages import read_message
from spinwatch.core.reply import Reply
from spinwatch.core.segments import digest
from spinwatch.core.usage import amount
from spinwatch.core.wire import openai_chat, openai_responses
from spinwatch_collector.inputs import limits
from spinwatch_collector.inputs.files.conversation import Conversation, Firing
from spinwatch_collector.inputs.files.history import History, said
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import Clock, counts_of, text_at

PROGRAM = "mini-swe-agent"
FORMAT_GUARD = "action format"
_ACTION = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.DOTALL)
_FAILED = re.compile(r"<returncode>(?!0<)|The last command .*?timed out", re.DOTALL)


def from_document(document: object, path: Path) -> Source | None:
    known = str(dig(document, "trajectory_format")).startswith(PROGRAM) or dig(document, "info", "mini_version")
    return Source(path, read, PROGRAM) if known else None


def read(file: File) -> None:
    for document in file.documents():
        messages = as_list(dig(document, "messages"))
        history = _history(file, document, messages)
        actions: list[str] | None = None  # of a reply that called no tool
        for number, message in enumerate(messages, 1):
            with file.part(f"message {number}"):
                actions = _take(history, parsed_object(message), actions)


def _history(file: File, document: Any, messages: list[Any]) -> History:
    config, first = dig(document, "info", "config"), next(filter(_response, messages), None)
    identity = [dig(_response(first), "id") or ascii(file.path.resolve()), dig(document, "instance_id"), _moment(first)]
    conversation = Conversation(file.rows, PROGRAM, digest(encode(identity)))
    conversation.version = text_at(document, "info", "mini_version")
    conversation.title = text_at(document, "instance_id")
    conversation.project = text_at(config, "environment", "cwd")
    model = text_at(config, "model", "model_name")
    provider = "openrouter" if "openrouter" in text_at(config, "model_type") else model.rpartition("/")[0]
    return History(conversation, Clock(file.path, _moment(first)), model, provider.partition("/")[0])


def _take(history: History, message: dict[str, Any], actions: list[str] | None) -> list[str] | None:
    extra, moment = parsed_object(message.get("extra")), _moment(message)
    sent = {key: value for key, value in message.items() if key != "extra"}
    if message.get("role") == "assistant" or message.get("object") == "response":
        items = as_list(message.get("output")) or [sent]
        history.call(answer := _answer(message, items), moment)
        history.keep(*items)
        return None if answer.calls else _ACTION.findall(answer.text)
    interrupt = extra.get("interrupt_type")
    if interrupt == "FormatError" and _response(message):  # The reply is billed, and left out of the history.
        history.call(_answer(message, []), moment)
    if interrupt == "FormatError" or (actions is not None and not interrupt and message.get("role") == "user"):
        history.keep(sent)
        text, time_ns = read_message(sent).text, history.clock.at(moment)
        if actions and len(actions) == 1 and not interrupt:
            failed = bool(extra.get("returncode") or _FAILED.match(text))
            history.step(StepRecord("bash", "", actions[0], text), time_ns, failed)
        else:
            history.conversation.hear(time_ns)
            history.conversation.guard(history.key(), time_ns, Firing(FORMAT_GUARD, "reject", text))
    elif message.get("role") != "exit":
        history.hear(sent, moment, failed=bool(extra.get("returncode")))
    return None


def _response(message: object) -> Any:
    return message if dig(message, "object") == "response" else dig(message, "extra", "response")


def _answer(message: dict[str, Any], items: list[Any]) -> Reply:
    if not isinstance(response := _response(message), dict):
        return said(items)
    try:
        read_reply = openai_responses.read_reply if "output" in response else openai_chat.read_reply
        return read_reply([response | {"usage": counts_of(response.get("usage"))}])
    except (AttributeError, TypeError):
        raise ValueError("its response is not in OpenAI's shape") from None


def _moment(message: object) -> datetime | None:
    response = _response(message)
    given = dig(message, "extra", "timestamp"), dig(message, "timestamp"), dig(response, "created")
    seconds = next(filter(None, map(amount, given)), 0)
    return datetime.fromtimestamp(seconds, UTC) if 0 < seconds * 1e9 < limits.LATEST_NS else None
