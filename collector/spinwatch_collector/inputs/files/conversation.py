"""What every format comes down to: prompts, model calls, tool steps and guard firings, as rows."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

import msgspec
import xxhash

from spinwatch.core.attributes import TRANSCRIPT_SCOPE
from spinwatch.core.call import fields
from spinwatch.core.call.records import CallRecord, StepRecord
from spinwatch.core.call.values import label
from spinwatch.core.json_text import as_text
from spinwatch.core.messages import Message
from spinwatch.core.privacy import TEXT_LIMIT, fit, scrub
from spinwatch.core.progress import fingerprint, observe
from spinwatch.core.progress.records import Heard
from spinwatch.core.prompt import Prompt
from spinwatch.core.segments import RequestedTool, digest
from spinwatch.core.usage import UNLOGGED, Usage
from spinwatch_collector.inputs.normalise.rows import Row, make_row
from spinwatch_queries.span import Event, Kind, Said

PERMISSION = "permission"
SUMMARY_UNLOGGED = "the call that wrote a summary is not logged"
CONTENT_CHARS = 16_000
REASON_CHARS = 500
TITLE_CHARS = 120
LOADED_TOOLS = 20
UNPAIRED_TOOLS = 200  # Requests and results whose other half never comes must not pile up.
HEARD_MESSAGES = 20
_NO_TITLE = re.compile(r"\s*(?:<|/[\w:-]+\s*\Z)")  # a program's own note, which is in tags, or a bare slash command

_Heard = Heard | Callable[[], Heard] | None  # A function leaves the work until the row is made.


def span_id(kind: str, key: str) -> str:
    """The id comes from the file's own ids, so reading it again, or a copy of its history, gives the same spans."""
    return xxhash.xxh3_64_hexdigest(f"{kind} {key}".encode())


class LoggedCall(CallRecord, kw_only=True):
    """A model call whose lines are still being read."""

    key: str
    start_ns: int
    end_ns: int
    heard: _Heard = None
    said: dict[str, None] = msgspec.field(default_factory=dict)  # its texts, as an ordered set
    tools: dict[str, RequestedTool] = msgspec.field(default_factory=dict)
    chars: int = 0  # of its text and its tools' arguments

    def forget_text(self) -> None:
        self.said, self.output, self.heard = {}, None, _worked_out(self.heard)


class Firing(NamedTuple):
    subject: str  # the guard's name
    verdict: str
    reason: str = ""
    tool_call_id: str = ""  # empty when it judged the reply as a whole


class _Waiting(msgspec.Struct):
    kind: Kind
    known: fields.Values  # from the file, and yet to be checked
    columns: fields.Values
    fingerprint: Callable[[], str] | None


class RowQueue:
    """The rows that are yet to be made, in order. None stands where part of a file was left out as damaged."""

    def __init__(self) -> None:
        self.waiting: list[_Waiting | None] = []
        self.unfinished: dict[Conversation, None] = {}  # those with open calls, as an ordered set

    def pause(self) -> None:
        """Add the open calls as they stand, since the files have no more lines for now."""
        for conversation in self.unfinished:
            for call in conversation.calls.values():
                conversation.end_call(call, final=False)

    def drain(self) -> list[Row | None]:
        """Each stage goes over all the rows before the next begins. Its code then stays in the processor's caches."""
        waiting, self.waiting = self.waiting, []
        for row in sorted(filter(None, waiting), key=lambda row: row.kind):
            if row.fingerprint:
                row.known["fingerprint"] = row.fingerprint()
        return [make_row(fields.BY_KIND[row.kind].check(row.known) | row.columns) if row else None for row in waiting]


@dataclass(eq=False)
class Conversation:
    """One agent's thread: the main one or a subagent's. Each has its own cache, and so its own agent name."""

    rows: RowQueue
    program: str
    session: str = ""
    subagent: str = ""
    parent_id: str = ""
    seen: set[int] = field(default_factory=set)  # its finished rows, since a log can repeat its own lines
    most_open: int = 1  # how many calls can be open at once
    calls: dict[str, LoggedCall] = field(default_factory=dict)  # the open ones, which may get more lines
    latest: LoggedCall | None = None  # of those, the one that was last asked for
    version: str = ""
    title: str = ""  # the program's own; until it gives one, the first prompt stands in
    project: str = ""
    # Since the last call
    compacted: bool = False
    events: set[Event] = field(default_factory=set)
    loaded_tools: list[str] = field(default_factory=list)
    _told: dict[str, None] = field(default_factory=dict)  # an ordered set, since a log may hold a message twice
    _answer: LoggedCall | None = None  # the latest call that said or asked for anything
    _opening: list[tuple[str, Said, str]] | None = field(default_factory=list)  # texts to keep once the work begins
    _depth: int = 0
    _latest_ns: int = 0
    _first_prompt: str = ""
    _described: set[str] = field(default_factory=set)  # segments
    _requests: dict[str, tuple[str, str, int]] = field(default_factory=dict)
    _results: dict[str, tuple[str, bool, int]] = field(default_factory=dict)

    def hear(self, time_ns: int, message: str = "") -> None:
        """Note something that goes into the next prompt. A request is taken to leave after the last such thing."""
        self._latest_ns = max(self._latest_ns, time_ns)
        if message.strip() and len(self._told) < HEARD_MESSAGES:
            self._told[message] = None

    def prompt(self, key: str, time_ns: int, text: str) -> None:
        self._begin(time_ns)
        self.hear(time_ns, text)
        if not self._first_prompt and not _NO_TITLE.match(text):
            self._first_prompt = text[:CONTENT_CHARS]
        self.add(span_id("prompt", key), "other", Said.PROMPT, time_ns, time_ns, {"input": fit(text, CONTENT_CHARS)})

    def user_says(self, key: str, time_ns: int, text: str) -> None:
        self.events.add(Event.USER_MESSAGE)
        if text.strip():
            self.prompt(key, time_ns, text)

    def summary(self, key: str, time_ns: int, text: str) -> None:
        """Note that a summary took the place of the history."""
        self.compacted = True
        self.keep(key, time_ns, Said.SUMMARY, text)

    def keep(self, key: str, time_ns: int, what: Said, text: str) -> None:
        """Keep a text that the program itself put into the prompt."""
        if self._opening is not None:
            self._opening.append((key, what, text))
        elif text.strip():
            values = {"input": fit(text, TEXT_LIMIT), "result_chars": len(text)}
            self.add(span_id(what, key), "other", what, time_ns, time_ns, values)

    def begin_call(
        self, key: str, time_ns: int, provider: str | None = None, model: str | None = None, *, answered: bool = True
    ) -> LoggedCall:
        """An attempt that got no answer leaves what preceded it to the next call."""
        # The microsecond puts the call after the result or rejection that it answers.
        start_ns = min(self._latest_ns + 1000, time_ns) if self._latest_ns else time_ns
        self._begin(start_ns)
        call = LoggedCall(key=key, start_ns=start_ns, end_ns=time_ns, heard=self._heard())
        call.operation, call.provider, call.request_model = "chat", provider, model
        if answered:
            self.note_what_preceded(call)
        return call

    def open_call(self, key: str, time_ns: int, provider: str | None = None, model: str | None = None) -> LoggedCall:
        """Give the call with this key, where a log spreads one over several lines. Later calls end it."""
        if key not in self.calls:
            self.calls[key] = self.begin_call(key, time_ns, provider, model)
            self.rows.unfinished[self] = None
            if len(self.calls) > self.most_open:
                self.end_call(self.calls.pop(next(iter(self.calls))))
        self.latest = self.calls[key]
        return self.latest

    def end_open_calls(self) -> None:
        for call in self.calls.values():
            self.end_call(call)
        self.calls, self.latest = {}, None

    def note_what_preceded(self, call: LoggedCall) -> None:
        call.compacted, call.loaded_tools = self.compacted or None, self.loaded_tools[:LOADED_TOOLS] or None
        call.preceded_by = sorted(event.value for event in self.events) or None
        self.compacted, self.events, self.loaded_tools = False, set(), []

    def note_prompt(self, call: LoggedCall, prompt: Prompt) -> None:
        """Record the prompt, where a format shows it as it was sent."""
        call.note_prompt(prompt)
        call.note_segments(prompt, self._described)
        call.texts = call.texts and {id_: fit(text, TEXT_LIMIT) for id_, text in call.texts.items()}
        call.heard = observe.Ending(prompt, with_results=False).heard
        self._described.update(call.outlines or ())

    def extend(self, call: LoggedCall, time_ns: int, text: str = "", *, thinking: object = None) -> None:
        """Add to a call's reply. `thinking` is anything that shows that the model thought."""
        call.end_ns = max(call.end_ns, time_ns)
        self.hear(time_ns)
        if thinking:
            self.events.add(Event.THINKING)
        if text.strip():
            call.said[text.strip()] = None
            call.chars += len(text)
            self._note_answer(call)

    def reply(self, call: LoggedCall, message: Message) -> None:
        """End a call with its whole reply."""
        self.extend(call, call.end_ns, message.text, thinking=any(part.kind == "thinking" for part in message.parts))
        for tool in message.only("call"):
            self.request_tool(call, tool.id, tool.name, tool.text, call.end_ns)
        self.end_call(call)

    def note_tool(self, call: LoggedCall, call_id: str, name: str) -> None:
        call.tools[call_id or str(len(call.tools))] = RequestedTool(call_id, name)
        self._note_answer(call)

    def request_tool(self, call: LoggedCall, call_id: str, name: str, arguments: object, time_ns: int) -> None:
        """The result comes later, through `tool_result`."""
        self.note_tool(call, call_id, name)
        self._requests[call_id] = name, (text := as_text(arguments)), time_ns
        call.chars += len(text)
        self._pair(call_id)

    def tool_result(self, call_id: str, time_ns: int, result: str, *, failed: bool) -> None:
        self.hear(time_ns)
        self._results[call_id] = result, failed, time_ns
        self._pair(call_id)

    def end_call(self, call: LoggedCall, error: str = "", *, final: bool = True) -> None:
        """A call that is not final is as much as a growing file has of it, and may come again."""
        said = "\n\n".join(call.said)
        observed = partial(_fingerprint, call.heard, said if said and not call.tools else None)
        call.requested_tools = list(call.tools.values()) or None
        call.output, name = fit(said, CONTENT_CHARS), f"chat {call.request_model or ''}".strip()
        about = {} if self.subagent else {"title": _title(self.title or self._first_prompt), "project": self.project}
        id_, known = span_id("call", call.key), call.known() | about
        self.add(id_, "llm", name, call.start_ns, call.end_ns, known, error, final, observed)
        for index, advice in enumerate(call.advisors()):
            id_ = span_id(f"advisor {index}", call.key)
            self.add(id_, "llm", "advisor", call.end_ns, call.end_ns, advice.known(), final=final)

    def add_rest(
        self,
        key: str,
        time_ns: int,
        usage: Usage,
        model: str = "",
        provider: str | None = None,
        *,
        estimated: bool = False,
        id_kind: str = UNLOGGED,
    ) -> bool:
        """Bill what a program's totals hold beyond its calls, and say whether they hold anything."""
        if not (usage.input_tokens or usage.output_tokens or usage.cost_usd):
            return False
        rest = CallRecord(operation=UNLOGGED, provider=provider, request_model=model, usage=usage)
        known, name = rest.known() | {"usage_estimated": estimated}, f"unlogged calls {model}".strip()
        self.add(span_id(id_kind, key), "llm", name, time_ns, time_ns, known, final=False)
        return True

    def lacks(self, key: str, time_ns: int, why: str) -> None:
        """Say why the run cost more than its calls show. With no reason, it withdraws an earlier one."""
        name = why or "totals agree"
        self.add(span_id("lacks", key), "other", name, time_ns, time_ns, {"uncounted": why}, final=False)

    def step(
        self, key: str, start_ns: int, end_ns: int, step: StepRecord, *, failed: bool = False, denied: bool = False
    ) -> None:
        self.hear(end_ns)
        arguments, result = step.input or "", step.output or ""
        observed, step.result_chars = partial(fingerprint, arguments, result, failed=failed), len(result)
        step.input, step.output = fit(arguments, CONTENT_CHARS), fit(result, CONTENT_CHARS)
        error = (result.strip() or "The tool failed.") if failed else ""
        name = f"execute_tool {step.subject}"
        self.add(span_id("tool", key), "tool", name, start_ns, end_ns, step.known(), error, observed=observed)
        if denied:
            self.deny(key, end_ns, result, step.tool_call_id or "")

    def deny(self, key: str, time_ns: int, reason: str, call_id: str) -> None:
        self.guard(key, time_ns, Firing(PERMISSION, "reject", reason, call_id))

    def guard(self, key: str, time_ns: int, firing: Firing) -> None:
        name, values = firing.subject, firing._asdict() | {"reason": fit(firing.reason.strip(), REASON_CHARS)}
        self.add(span_id("guard", f"{key} {name} {firing.verdict}"), "guard", f"guard {name}", time_ns, time_ns, values)

    def add(
        self,
        id_: str,
        kind: Kind,
        name: str,
        start_ns: int,
        end_ns: int,
        known: fields.Values,
        error: str = "",
        final: bool = True,
        observed: Callable[[], str] | None = None,
    ) -> None:
        run = _run(self.program, self.session)
        if (key := xxhash.xxh3_64_intdigest(f"{run['run_id']}{id_}".encode())) in self.seen:
            return
        if final:
            self.seen.add(key)
        agent = f"{self.program}/{self.subagent}" if self.subagent else self.program
        columns = {
            **run,
            "span_id": id_,
            "parent_id": self.parent_id,
            "start_ns": start_ns,
            "end_ns": max(start_ns, end_ns),
            "kind": kind,
            "name": label(name),
            "agent": label(agent),
            "version": label(self.version),
            "error": error and fit(error, REASON_CHARS),
            "output": known.get("output", ""),
        }
        self.rows.waiting.append(_Waiting(kind, known, columns, observed))

    def _begin(self, time_ns: int) -> None:
        """A program may write its instructions long before the first prompt, and that wait is no part of the run."""
        opening, self._opening = self._opening or [], None
        for place, (key, what, text) in enumerate(opening, -len(opening)):
            self.keep(key, time_ns + place, what, text)

    def forget_text(self) -> None:
        """Keep only ids, counts and hashes, so that what was read can be saved."""
        self.title = self.project = self._first_prompt = ""
        self._told, self._requests, self._results = {}, {}, {}
        self._opening = self._opening and []
        for call in filter(None, (self._answer, *self.calls.values())):
            call.forget_text()

    def _note_answer(self, call: LoggedCall) -> None:
        if call is not self._answer:
            self._answer, self._told, self._depth = call, {}, self._depth + 2

    def _heard(self) -> _Heard:
        """Say how the next prompt ends, from what the model said last and was told since, if the log shows it."""
        if self._answer and self._answer.tools:
            return Heard(self._depth + 1, has_answer=True, has_results=True, note=observe.note("\n".join(self._told)))
        if not (message := "\n".join(self._told)):
            return None
        if not self._answer:
            return observe.heard_alone(message, [digest(message.encode(errors="replace"))])
        return partial(observe.heard_after, "\n\n".join(self._answer.said), message, self._depth + 1)

    def _pair(self, call_id: str) -> None:
        """A quick tool's result can be written before the request for it."""
        if call_id in self._requests and call_id in self._results:
            name, arguments, start_ns = self._requests.pop(call_id)
            result, failed, end_ns = self._results.pop(call_id)
            self.step(call_id, start_ns, end_ns, StepRecord(name, call_id, arguments, result), failed=failed)
        for halves in (self._requests, self._results):
            if len(halves) > UNPAIRED_TOOLS:
                del halves[next(iter(halves))]


def _worked_out(heard: _Heard) -> Heard | None:
    return heard() if callable(heard) else heard


def _fingerprint(heard: _Heard, answer: str | None) -> str:
    return observe.call_fingerprint(_worked_out(heard), answer)


@lru_cache(maxsize=64)
def _run(program: str, session: str) -> fields.Values:
    """Give the columns that all the rows of a run share."""
    return {
        "run_id": xxhash.xxh3_128_hexdigest(f"{program} {session}".encode()),
        "session_id": label(session),
        "service": label(program),
        "resource": as_text({"service.name": label(program)}),
        "scope": TRANSCRIPT_SCOPE,
    }


@lru_cache(maxsize=64)
def _title(text: str) -> str:
    line = " ".join(scrub(text, CONTENT_CHARS).split())
    return line[: TITLE_CHARS - 1] + "…" if len(line) > TITLE_CHARS else line
