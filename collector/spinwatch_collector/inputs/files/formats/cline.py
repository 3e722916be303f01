"""A task of Cline, or of its fork Roo Code, as one run.

`ui_messages.json` has the requests with their usage, and the history beside it has the replies and the tools' results.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import pairwise, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from spinwatch.core.call.records import StepRecord
from spinwatch.core.json_text import as_list, dig, parsed_object
from spinwatch.core.messages import Message, Part, read_message
from spinwatch.core.usage import Usage, amount, count, total
from spinwatch_collector.inputs.files.conversation import Conversation, span_id
from spinwatch_collector.inputs.files.source import File, Source, Unreadable
from spinwatch_collector.inputs.files.values import MS, Milliseconds, counts_of, first_of, text_at, text_of, usage_of
from spinwatch_collector.inputs.limits import LATEST_NS
from spinwatch_queries.span import Event

CLINE, ROO = "cline", "roo-code"
HISTORY, EVENTS = "api_conversation_history.json", "ui_messages.json"
_COUNTS = ("tokensIn", "tokensOut", "cacheReads", "cacheWrites")
CLAUDE_APIS = ("anthropic", "bedrock", "vertex", "claude-code")  # Their counts are known to be complete.
_ACTIONS = ("tool", "command", "use_mcp_server", "browser_action")
_ENVIRONMENT = "<environment_details>"
_PROJECT = re.compile(r"# Current Work(?:ing|space) Directory \((.+)\) Files")
_MODEL = re.compile(r"^<model>(.+)</model>", re.MULTILINE)
_RESULT = re.compile(r"\A\[(\w+).*?\] Result:\s*", re.DOTALL)
# Recent releases of Roo say these in JSON.
_DENIED = re.compile(r'The user denied this operation|\{"status":"denied"')
_FAILED = re.compile(rf'The tool execution failed|\{{"status":"error"|{_DENIED.pattern}')


class _Event(msgspec.Struct, rename="camel"):
    ts: Milliseconds
    say: str | None = None
    ask: str | None = None
    text: str | None = None
    model_info: Any = None
    conversation_history_index: int | None = None  # Cline's: the latest message, before a request adds its own
    conversation_history_deleted_range: Any = None  # Cline's: the messages that it no longer sends
    context_condense: Any = None  # Roo's
    about: Any = None  # what the text says of a request
    usage: Usage = msgspec.field(default_factory=Usage)  # as it is stated there

    def __post_init__(self) -> None:
        if self.say in ("api_req_started", "subagent_usage"):
            self.about = parsed_object(self.text)
            self.usage = usage_of(self.about, _COUNTS)
            self.usage.cost_usd = amount(counts_of(self.about).get("cost")) or None  # It is 0 where no price is known.


class _Request(NamedTuple):
    events: list[_Event]  # its own, and those up to the next request
    ts: int  # when it was answered
    provider: str
    model: str
    reply: Message
    answer: Message  # what was sent back


def from_document(document: object, path: Path) -> Source | None:
    first, history = first_of(document), path.with_name(HISTORY)
    if first.get("ts") and first.get("type") in ("say", "ask"):
        program = CLINE if "conversationHistoryIndex" in first or "claude-dev" in str(path.absolute()) else ROO
        return Source(path, partial(read, program), program, companions=(history,) * history.is_file())
    if first.get("role") != "user" or _ENVIRONMENT not in text_of(first.get("content")):
        return None
    if path == history and (beside := path.with_name(EVENTS)).is_file():
        events = File(beside).document()
        if first_of(events).get("say"):
            return from_document(events, beside)
    raise Unreadable(f"a task of Cline or Roo needs {HISTORY} and {EVENTS} side by side")


def read(program: str, file: File, history_file: File | None = None) -> None:
    history = as_list(history_file.document()) if history_file else []
    events = [event for _, event in file.parts(file.document(), _Event, "event")]
    if not events:
        return
    conversation, requests = Conversation(file.rows, program, str(events[0].ts)), dict(_requests(events, history))
    opening = text_of(dig(history[0], "content") if history else [dig(event.about, "request") for event in events[:9]])
    conversation.project = found[1] if (found := _PROJECT.search(opening)) else ""
    # Some providers count the cache within the input and some beside it, which shows when it is the larger.
    stated = [(each.model, each.events[0].usage) for each in requests.values()]
    beside = {model for model, usage in stated if _cached(usage) > (usage.input_tokens or 0)}
    dropped = None
    # A request is announced before the history is shortened for it, so it takes its place when it is answered.
    for index in sorted(range(len(events)), key=lambda index: (requests.get(index) or events[index]).ts):
        event, key = events[index], f"{conversation.session} {events[index].ts}"
        if request := requests.get(index):
            sent = next(each for each in reversed(request.events) if each.ts <= request.ts)
            conversation.compacted |= sent.conversation_history_deleted_range not in (None, dropped)
            dropped = sent.conversation_history_deleted_range
            _call(conversation, key, request, is_beside=request.provider in CLAUDE_APIS or request.model in beside)
        elif event.say == "user_feedback" or not index:
            conversation.user_says(key, event.ts * MS, event.text or "")
        elif event.say in ("deleted_api_reqs", "api_req_deleted"):
            conversation.events.add(Event.ROLLBACK)
            conversation.lacks(key, event.ts * MS, "calls were removed when a checkpoint was restored")
        elif event.say == "subagent_usage":
            conversation.add_rest(key, event.ts * MS, event.usage)
        elif event.say in ("condense_context", "sliding_window_truncation"):
            conversation.summary(key, event.ts * MS, text_at(event.context_condense, "summary"))
            conversation.add_rest(key, event.ts * MS, Usage(cost_usd=amount(dig(event.context_condense, "cost"))))
    if program == ROO and sum(map(_is_reply, history)) > sum(bool(each.reply.parts) for each in requests.values()):
        conversation.lacks(conversation.session, events[-1].ts * MS, "some replies have no record of their request")


def _is_reply(message: object) -> bool:
    return dig(message, "role") == "assistant" and not dig(message, "isSummary")


def _requests(events: list[_Event], history: list[Any]) -> Iterator[tuple[int, _Request]]:
    """Give each request with its place among the events. Cline says where its reply is, and Roo when it came."""
    starts, model = [index for index, event in enumerate(events) if event.say == "api_req_started"], ""
    replies = sorted((count(each.get("ts")) or 0, index) for index, each in enumerate(history) if _is_reply(each))
    for start, end in pairwise([*starts, len(events)]):
        request, own, at = events[start], events[start:end], len(history)
        ts = max([event.ts for event in own if event.say in ("text", "reasoning")] + [request.ts])
        if request.conversation_history_index is not None:
            if end == len(events) or events[end].conversation_history_index != request.conversation_history_index:
                at = max(request.conversation_history_index + 2, 1)  # Otherwise it failed, and was sent again.
        elif (first := bisect_left(replies, (request.ts,))) < len(replies):
            came, index = replies[first]
            if came < (events[end].ts if end < len(events) else LATEST_NS // MS):
                ts, at = came, index
        around = history[at - 1 : at + 2] if 0 < at < len(history) else []
        asked, reply, answer = map(read_message, [*around, None, None, None][:3])
        named = _MODEL.findall(f"{text_of(request.about.get('request'))}\n{asked.text}")
        model = text_at(request.model_info, "modelId") or (named[-1] if named else model)
        yield start, _Request(own, ts, text_at(request.model_info, "providerId"), model, reply, answer)


def _call(conversation: Conversation, key: str, request: _Request, *, is_beside: bool) -> None:
    about, end_ns = request.events[0].about, request.ts * MS
    call = conversation.begin_call(key, end_ns, request.provider, request.model, answered=False)
    call.start_ns, call.usage = request.events[0].ts * MS, request.events[0].usage
    if is_beside:
        call.usage.input_tokens = total(call.usage.input_tokens, _cached(call.usage) or None)
    else:  # Roo is known to count the cache within.
        call.usage_estimated = conversation.program == CLINE and _cached(call.usage) > 0
    if request.provider in CLAUDE_APIS:  # The counts of others can lack cache writes, so their stated cost is kept.
        call.usage.cost_usd = None
    if call.usage.input_tokens:
        conversation.note_what_preceded(call)
    thinking = any(part.kind == "thinking" for part in request.reply.parts)
    conversation.extend(call, end_ns, request.reply.text, thinking=thinking)
    said = [part.text for part in request.answer.only("text") if not part.text.startswith(_ENVIRONMENT)]
    done_ns = max(request.events[-1].ts * MS, end_ns)
    for tool, result in _tools(request, said):
        conversation.note_tool(call, tool.id, tool.name)
        if result is not None:
            step = StepRecord(tool.name, tool.id, tool.text, result)
            failed, denied = bool(_FAILED.match(result)), bool(_DENIED.match(result))
            conversation.step(f"{key} {len(call.tools)}", end_ns, done_ns, step, failed=failed, denied=denied)
    if not request.reply.parts:  # The history is missing, or was cut.
        call.heard = None
    if not call.tools:  # A step with no result makes the run say that its progress was not checked.
        actions = [name for event in request.events if (name := event.say or event.ask) in _ACTIONS]
        for number, name in enumerate(actions, 1):  # Under the same id, the whole step replaces it in a live task.
            conversation.add(span_id("tool", f"{key} {number}"), "tool", name, end_ns, done_ns, {"subject": name})
    conversation.end_call(call, text_of(about.get("streamingFailedMessage") or about.get("cancelReason")))
    conversation.hear(done_ns, "" if call.tools else "\n".join(said))


def _tools(request: _Request, said: list[str]) -> Iterator[tuple[Part, str | None]]:
    """Give each tool call with its result. Without native calls, the model writes XML, and results come as text."""
    written = [
        (found[1], text[found.end() :] or after)
        for text, after in pairwise([*said, ""])
        if (found := _RESULT.match(text))
    ]
    if calls := request.reply.only("call"):
        native = [_RESULT.sub("", part.text) for part in request.answer.only("result")]
        yield from zip_longest(calls, (native or [result for _, result in written])[: len(calls)])
        return
    rest = request.reply.text
    for number, (name, result) in enumerate(written):
        arguments, _, rest = rest.partition(f"<{name}>")[2].partition(f"</{name}>")
        if arguments:
            yield Part("call", arguments.strip(), f"{request.events[0].ts} {number}", name), result


def _cached(usage: Usage) -> int:
    return total(usage.cache_read_tokens, usage.cache_write_tokens) or 0
