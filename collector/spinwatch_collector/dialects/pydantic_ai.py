"""Pydantic AI. Its `operation.cost` is an estimate, not the provider's word, so it is not read."""

import re

from xxhash import xxh3_64_hexdigest

from spinwatch import _attributes as names
from spinwatch_collector.dialects._draft import INPUT_MESSAGES, SERVER, TOOL_DEFINITIONS, Draft
from spinwatch_collector.json_text import as_text, parsed, parsed_object
from spinwatch_collector.raw_span import RawSpan

_PARAMETERS = "model_request_parameters"
_TOOL_RETRY, _OUTPUT_RETRY = "pydantic_ai.tool.retry.cause", "pydantic_ai.output.retry.cause"
MARKERS = (_PARAMETERS, _TOOL_RETRY, _OUTPUT_RETRY, "agent_name", "tool_arguments", "gen_ai.agent.call.id")

_ALIASES = {
    "gen_ai.usage.details.cache_read_tokens": names.CACHE_READ_TOKENS,
    "gen_ai.usage.details.cache_write_tokens": names.CACHE_WRITE_TOKENS,
    "gen_ai.usage.details.reasoning_tokens": names.REASONING_TOKENS,
    "gen_ai.usage.details.thoughts_tokens": names.REASONING_TOKENS,
    "agent_name": names.AGENT,
}
_ALWAYS_REPORT_CACHE = re.compile(r"(anthropic|openai|amazonaws|googleapis|deepseek|azure)\.com$")
_FEEDBACK = re.compile(
    r"<pyai:(retry_feedback|validation_errors)\b[^>]{0,200}>(.*)</pyai:\1>|^Validation feedback:(.*)", re.S
)


def translate(draft: Draft) -> None:
    draft.alias(_ALIASES)
    if _PARAMETERS in draft.values:
        _read_call(draft)
    elif "final_result" in draft.values or "pydantic_ai.all_messages" in draft.values:
        draft.offer(names.OPERATION, "invoke_agent")
    elif names.TOOL_NAME in draft.values:
        draft.offer(names.TOOL_ARGUMENTS, draft.take("tool_arguments"))
        draft.offer(names.TOOL_RESULT, draft.take("tool_response"))
    if cause := draft.values.get(_TOOL_RETRY) or draft.values.get(_OUTPUT_RETRY):
        thrown = (event.attributes.get("exception.message") for event in draft.events if event.name == "exception")
        draft.offer(names.GUARD_VERDICT, "reject")
        draft.offer(names.GUARD_REASON, next(thrown, None) or draft.raw.status_message or cause)
        if draft.text(names.OPERATION) != "execute_tool" and names.TOOL_NAME not in draft.values:
            draft.kind = "guard"


def _read_call(draft: Draft) -> None:
    if names.INPUT_TOKENS in draft.values and _ALWAYS_REPORT_CACHE.search(draft.text(SERVER)):
        draft.offer(names.CACHE_READ_TOKENS, 0)  # Pydantic AI leaves out counts of zero
    if TOOL_DEFINITIONS not in draft.values:
        parameters = parsed_object(draft.values[_PARAMETERS])
        tools = [parameters.get("function_tools"), parameters.get("output_tools")]
        draft.offer(TOOL_DEFINITIONS, [tool for some in tools if isinstance(some, list) for tool in some] or None)
    prompt = as_text(draft.values.get(INPUT_MESSAGES))
    if "<pyai:" in prompt or "Validation feedback:" in prompt:
        _imply_rejection(draft, parsed(prompt))


def _imply_rejection(draft: Draft, messages: object) -> None:
    """An output validator's retry has no span. Its only trace is the feedback that ends the next prompt."""
    match messages:
        case [*_, {"role": "user", "parts": [*_, {"type": "text", "content": str(text)}]}] if (
            feedback := _FEEDBACK.search(text)
        ):
            raw = draft.raw
            rejection = RawSpan(
                trace_id=raw.trace_id,
                # The same for every attempt at this prompt, so that a retried request adds no rejection
                span_id=xxh3_64_hexdigest(f"{raw.parent_id} {as_text(messages)}".encode()),
                parent_id=raw.parent_id,
                name="guard output validator",
                start_ns=raw.start_ns - 1,
                end_ns=raw.start_ns - 1,
                attributes={
                    names.GUARD_NAME: "output validator",
                    names.GUARD_VERDICT: "reject",
                    names.GUARD_REASON: (feedback[2] or feedback[3] or "").strip(),
                    names.AGENT: draft.values.get(names.AGENT),
                },
                scope=raw.scope,
                source=raw.source,
            )
            draft.implied.append(rejection)
