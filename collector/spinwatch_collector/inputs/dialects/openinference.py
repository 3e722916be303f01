"""OpenInference, the conventions of Arize Phoenix."""

from typing import Any

from spinwatch.core import attributes as names
from spinwatch.core.json_text import as_list, dig, parsed_object
from spinwatch_collector.inputs.dialects._draft import INPUT_MESSAGES, TOOL_DEFINITIONS, TOTAL_TOKENS, Draft, dialect
from spinwatch_collector.inputs.dialects._prompts import first, flattened, take_request, unflatten
from spinwatch_collector.inputs.dialects._usage import take_usage

_KIND = "openinference.span.kind"
_RENAMES = {
    names.PROVIDER: ["llm.provider", "llm.system"],
    names.RESPONSE_MODEL: ["llm.model_name", "embedding.model_name"],
    names.FINISH_REASONS: ["llm.finish_reason"],
    names.INPUT_TOKENS: ["llm.token_count.prompt"],
    names.OUTPUT_TOKENS: ["llm.token_count.completion"],
    TOTAL_TOKENS: ["llm.token_count.total"],
    names.CACHE_READ_TOKENS: ["llm.token_count.prompt_details.cache_read"],
    names.CACHE_WRITE_TOKENS: ["llm.token_count.prompt_details.cache_write"],
    names.REASONING_TOKENS: ["llm.token_count.completion_details.reasoning"],
    names.TOOL_NAME: ["tool.name"],
    names.TOOL_CALL_ID: ["tool.id", "tool_call.id"],
    names.AGENT: ["agent.name"],
}


@dialect(_KIND, renames=_RENAMES)
def _read(draft: Draft) -> None:
    draft.take_kind(kind := draft.text(_KIND).lower(), "input.value", "output.value")
    if kind == "llm":
        _read_prompt(draft)
        _read_reply(draft)


def _read_prompt(draft: Draft) -> None:
    parameters = parsed_object(draft.values.get("llm.invocation_parameters"))
    draft.offer(names.REQUEST_MODEL, parameters.get("model"))
    draft.offer(names.PREVIOUS_RESPONSE_ID, parameters.get("previous_response_id"))
    messages, tools = flattened(draft, "llm.input_messages", take=True), flattened(draft, "llm.tools", take=True)
    # The request itself is preferred: a long history overflows the span's attribute limit when flattened.
    if not take_request(draft, "input.value") and messages:
        draft.take("input.value")
        draft.offer(INPUT_MESSAGES, _messages(messages))
    if draft.values.get(TOOL_DEFINITIONS) is None:
        draft.offer(TOOL_DEFINITIONS, [dig(item, "tool", "json_schema") for item in unflatten(tools)] or None)


def _read_reply(draft: Draft) -> None:
    draft.offer(names.OUTPUT_MESSAGES, _messages(flattened(draft, "llm.output_messages", take=False)))
    reply = parsed_object(draft.values.get("output.value"))
    take_usage(draft, first(reply, "usage", "usage_metadata"), reply)
    draft.offer(names.RESPONSE_ID, reply.get("id") if "model" in reply else None)
    draft.offer(names.SERVICE_TIER, reply.get("service_tier"))
    draft.offer(names.FINISH_REASONS, first(reply, "stop_reason", "incomplete_details.reason"))
    match reply.get("choices"):
        case [{"finish_reason": reason}, *_]:
            draft.offer(names.FINISH_REASONS, reason)
    if draft.raw.scope.endswith(".anthropic") and names.INPUT_TOKENS in draft.values:
        draft.offer(names.CACHE_READ_TOKENS, 0)  # That instrumentor leaves out counts of zero.


def _messages(attributes: dict[str, Any]) -> list[dict[str, Any]] | None:
    return [_message(parsed_object(dig(item, "message"))) for item in unflatten(attributes)] or None


def _message(message: dict[str, Any]) -> dict[str, Any]:
    parts = [dig(item, "message_content") for item in as_list(message.get("contents"))]
    return {
        "role": message.get("role"),
        # A part of this type only marks the place of one of the tool calls.
        "content": message.get("content") or [part for part in parts if dig(part, "type") != "tool_use"],
        "tool_calls": [dig(item, "tool_call") for item in as_list(message.get("tool_calls"))],
        "tool_call_id": message.get("tool_call_id"),
    }
