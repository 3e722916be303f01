"""A trajectory in Harbor's Agent Trajectory Interchange Format, with its subagents, as one run."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, Literal

import msgspec

from spinwatch.core.call.records import StepRecord
from spinwatch.core.json_text import as_text, dig, parsed_object
from spinwatch.core.prices import Prices
from spinwatch.core.usage import Usage, amount, count
from spinwatch.core.wire import anthropic, openai_chat
from spinwatch_collector.inputs.files.conversation import Conversation, LoggedCall
from spinwatch_collector.inputs.files.formats.claude_code.thread import NO_MODEL
from spinwatch_collector.inputs.files.formats.claude_code.transcript import PROGRAM
from spinwatch_collector.inputs.files.source import File, Source
from spinwatch_collector.inputs.files.values import Clock, counts_of, renamed, rest_of, text_at, text_of
from spinwatch_queries.span import Event

_COUNTS = {
    "cached_tokens": "prompt_tokens_details.cached_tokens",
    "cache_write_input_tokens": "prompt_tokens_details.cache_write_tokens",
    "reasoning_output_tokens": "completion_tokens_details.reasoning_tokens",
    "reasoning_tokens": "completion_tokens_details.reasoning_tokens",
}
_OWN_COUNTS = ("prompt_tokens", "cached_tokens", "completion_tokens")
_SUBAGENT_TOOLS = ("Agent", "Task")  # Claude Code's
_ROUNDING_USD = 0.0005
_ERROR_FLAGS = ("is_error", "tool_result_is_error")
# Terminus goes on in a new file after a summary, which subagents write in files of their own.
_SEQUEL = re.compile(r"(?:-cont-\d+)?(?:-(summarization-.+))?$")


class _ToolCall(msgspec.Struct):
    tool_call_id: str = ""
    function_name: str = ""
    arguments: Any = None


class _Result(msgspec.Struct):
    source_call_id: str | None = None
    content: Any = None
    subagent_trajectory_ref: Any = None
    extra: Any = None


class _Observation(msgspec.Struct):
    results: list[_Result] = []


class _Step(msgspec.Struct):
    source: Literal["system", "user", "agent"]
    timestamp: datetime | None = None
    model_name: str | None = None
    message: Any = None
    reasoning_content: Any = None
    tool_calls: list[_ToolCall] | None = None
    observation: _Observation | None = None
    metrics: dict[str, Any] | None = None
    is_copied_context: bool | None = None
    llm_call_count: int | None = None
    extra: Any = None

    def __post_init__(self) -> None:
        self.metrics = counts_of(self.metrics)

    @property
    def results(self) -> list[_Result]:
        return self.observation.results if self.observation else []


class _Agent(msgspec.Struct):
    name: str
    version: str | None = None
    model_name: str | None = None
    extra: Any = None


class _Trajectory(msgspec.Struct):
    agent: _Agent
    steps: list[Any]
    session_id: str | None = None
    trajectory_id: str | None = None
    final_metrics: dict[str, Any] | None = None
    subagent_trajectories: "list[_Trajectory] | None" = None


def from_document(document: object, path: Path) -> Source | None:
    known = str(dig(document, "schema_version")).startswith("ATIF")
    return Source(path, read, text_at(document, "agent", "name")) if known else None


def read(file: File) -> None:
    for number, document in enumerate(file.documents()):
        with file.part("the trajectory"):
            trajectory = msgspec.convert(document, _Trajectory, strict=False)
            session = trajectory.session_id or ""
            if not re.search(r"\d", session):  # none, or a placeholder that other runs share
                session = f"{file.path.resolve()!a} {number}"
            run, subagent = _SEQUEL.split(session, maxsplit=1)[:2]
            program = trajectory.agent.name.partition("-summarization")[0]
            _read(file, trajectory, Conversation(file.rows, program, run, subagent or ""), session)


def _read(file: File, trajectory: _Trajectory, conversation: Conversation, key: str) -> None:
    key = f"{key} {trajectory.trajectory_id}"
    conversation.version = trajectory.agent.version or ""
    conversation.project = text_at(trajectory.agent.extra, "cwd")
    steps = [(f"{key} {number}", step) for number, step in file.parts(trajectory.steps, _Step, "step")]
    clock = Clock(file.path, next((step.timestamp for _, step in steps if step.timestamp), None))
    model, calls = trajectory.agent.model_name or "", list[LoggedCall]()
    metered = [step.metrics for _, step in steps if step.metrics]
    if any(metrics.get("cached_tokens") for metrics in metered):  # Then a step without that count had none.
        for metrics in metered:
            metrics["cached_tokens"] = metrics.get("cached_tokens") or 0
    for step_key, step in steps:
        if step.is_copied_context:
            conversation.compacted = True
        elif step.source != "agent" or step.model_name == NO_MODEL:
            _hear(conversation, step_key, clock.at(step.timestamp), step)
        else:
            time_ns = clock.at(step.timestamp)
            # Some converters spread one call over several steps, and give the counts once.
            if step.metrics or step.llm_call_count or (step.llm_call_count is None and not metered):
                calls.append(call := conversation.open_call(step_key, time_ns, model=step.model_name or model))
                call.usage = _usage(step.metrics or {})
                call.usage.passes = max(call.usage.passes, min(step.llm_call_count or 0, 2**16))
            _act(conversation, step_key, time_ns, step, clock)
    conversation.end_open_calls()
    # Totals can include subagents and earlier files, whose calls are counted there.
    refers = any(result.subagent_trajectory_ref for _, step in steps for result in step.results)
    if not (trajectory.subagent_trajectories or refers or any(step.is_copied_context for _, step in steps)):
        is_claude, time_ns = conversation.program == PROGRAM, clock.at()
        rest = _rest(counts_of(trajectory.final_metrics), calls, is_claude)
        delegated = is_claude and any(tool.name in _SUBAGENT_TOOLS for call in calls for tool in call.tools.values())
        is_short = delegated and not any(dig(step.extra, "is_sidechain") for _, step in steps)
        if not conversation.add_rest(key, time_ns, rest, model, id_kind="call") and is_short:
            conversation.lacks(key, time_ns, "a subagent's calls are not logged")
    for index, inner in enumerate(trajectory.subagent_trajectories or ()):
        name = inner.trajectory_id or f"{inner.agent.name} {index}"
        _read(file, inner, Conversation(file.rows, conversation.program, conversation.session, name), f"{key} {index}")


def _hear(conversation: Conversation, key: str, time_ns: int, step: _Step) -> None:
    conversation.end_open_calls()
    conversation.hear(time_ns)
    conversation.compacted |= bool(dig(step.extra, "context_management") or step.observation)
    if step.source == "user" and (text := text_of(step.message)).strip():
        conversation.user_says(key, time_ns, text)


def _act(conversation: Conversation, key: str, time_ns: int, step: _Step, clock: Clock) -> None:
    tools, text = step.tool_calls or [], text_of(step.message)
    if call := conversation.latest:
        conversation.extend(call, call.end_ns, text)
        for tool in tools:
            conversation.note_tool(call, tool.tool_call_id, tool.function_name)
    if step.reasoning_content:
        conversation.events.add(Event.THINKING)
    for index, (record, failed) in enumerate(_steps(step, tools, text)):
        conversation.step(f"{key} {index}", time_ns, clock.at(), record, failed=failed)


def _rest(totals: dict[str, Any], calls: list[LoggedCall], is_claude: bool) -> Usage:
    """Claude Code's steps lack its subagents and side calls, and so do the totals' tokens, but not their cost."""
    stated = _usage({name: totals.get(f"total_{name}") for name in (*_OWN_COUNTS, "cost_usd")})
    rest = rest_of([stated], [call.usage for call in calls])
    costs = [_list_price(call) if is_claude else call.usage.cost_usd for call in calls if call.usage.counted]
    if stated.cost_usd and None not in costs and (rest.input_tokens or rest.output_tokens or is_claude):
        usd = stated.cost_usd - sum(filter(None, costs))
        rest.cost_usd = usd if usd > _ROUNDING_USD else None
    return rest


def _steps(step: _Step, calls: list[_ToolCall], text: str) -> Iterator[tuple[StepRecord, bool]]:
    results = [result for result in step.results if result.content is not None]
    by_id = {call.tool_call_id: call for call in calls}
    unnamed = [result for result in results if result.source_call_id not in by_id]
    rest = [call for call in calls if all(result.source_call_id != call.tool_call_id for result in results)]
    pairs = [([by_id[result.source_call_id]], result) for result in results if result.source_call_id in by_id]
    # Results that name no call go in order, unless one answers them all, as a terminal's screen does.
    pairs += [([rest[index]] if len(rest) == len(unnamed) else rest, result) for index, result in enumerate(unnamed)]
    for asked, result in pairs:
        failed = any(dig(extra, flag) is True for extra in (result.extra, step.extra) for flag in _ERROR_FLAGS)
        arguments = "\n".join(as_text(call.arguments) for call in asked) or text
        call = asked[0] if asked else _ToolCall(function_name="action")
        yield StepRecord(call.function_name, call.tool_call_id, arguments, text_of(result.content)), failed


def _usage(metrics: dict[str, Any]) -> Usage:
    """`extra` holds what else the provider's usage did. The prompt's count includes the cache, unlike Anthropic's."""
    extra, (prompt, cached, output) = parsed_object(metrics.get("extra")), map(count, map(metrics.get, _OWN_COUNTS))
    written = count(extra.get("cache_creation_input_tokens"))
    if written is not None and prompt and (fresh := prompt - (cached or 0) - written) >= 0:
        counts = {"input_tokens": fresh, "cache_read_input_tokens": cached, "output_tokens": output}
        usage = anthropic.read_usage(extra | counts)
    else:
        usage = openai_chat.read_usage(renamed(extra | {name: metrics.get(name) for name in _OWN_COUNTS}, _COUNTS))
    usage.cost_usd = amount(metrics.get("cost_usd")) or None  # 0 is written for a model that has no price.
    return usage


def _list_price(call: LoggedCall) -> float | None:
    return _catalogue().cost("anthropic", "", call.request_model or "", call.usage, call.start_ns, call.end_ns)


_catalogue = cache(Prices)
