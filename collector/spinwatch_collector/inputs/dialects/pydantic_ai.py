"""Pydantic AI. Its `operation.cost` is an estimate, not the provider's word, so it is not read."""

import re

from spinwatch.core import attributes as names
from spinwatch.core.json_text import as_list, as_text, parsed, parsed_object
from spinwatch_collector.inputs.dialects._draft import INPUT_MESSAGES, TOOL_DEFINITIONS, Draft, dialect

_PARAMETERS = "model_request_parameters"
_TOOL_RETRY, _OUTPUT_RETRY = "pydantic_ai.tool.retry.cause", "pydantic_ai.output.retry.cause"
_ALWAYS_REPORT_CACHE = re.compile(r"(anthropic|openai|amazonaws|googleapis|deepseek|azure)\.com$")
_VALIDATOR = "output validator"
_FEEDBACK = re.compile(
    r"[^<]{0,300}<pyai:(retry_feedback|validation_errors)>\s*+(.*?)\n?</pyai:\1>|Validation feedback:\s*(.*)", re.S
)


@dialect(_PARAMETERS, _TOOL_RETRY, _OUTPUT_RETRY, "agent_name", "tool_arguments", "gen_ai.agent.call.id")
def _read(draft: Draft) -> None:
    draft.offer(names.AGENT, draft.values.get("agent_name"))
    if _PARAMETERS in draft.values:
        _read_call(draft)
    elif "final_result" in draft.values or "pydantic_ai.all_messages" in draft.values:
        draft.offer(names.OPERATION, "invoke_agent")
    elif names.TOOL_NAME in draft.values:
        draft.take_step("tool_arguments", "tool_response")
    if cause := draft.values.get(_TOOL_RETRY) or draft.values.get(_OUTPUT_RETRY):
        thrown = (event.attributes.get("exception.message") for event in draft.events if event.name == "exception")
        reason = next(thrown, None) or draft.raw.status_message or cause
        _imply_rejection(draft, draft.text(names.TOOL_NAME) or _VALIDATOR, reason, draft.raw.end_ns, draft.raw.span_id)


def _read_call(draft: Draft) -> None:
    if names.INPUT_TOKENS in draft.values and _ALWAYS_REPORT_CACHE.search(draft.text(names.SERVER)):
        draft.offer(names.CACHE_READ_TOKENS, 0)  # Pydantic AI leaves out counts of zero.
    if TOOL_DEFINITIONS not in draft.values:
        given = parsed_object(draft.values[_PARAMETERS])
        draft.offer(TOOL_DEFINITIONS, as_list(given.get("function_tools")) + as_list(given.get("output_tools")) or None)
    prompt = as_text(draft.values.get(INPUT_MESSAGES))
    if "<pyai:" in prompt or "Validation feedback:" in prompt:
        _read_feedback(draft, prompt)


def _read_feedback(draft: Draft, prompt: str) -> None:
    """An output validator's retry has no span. Its only trace is the feedback that ends the next prompt."""
    match parsed(prompt):
        case [*_, {"role": "user", "parts": [*_, {"type": "text", "content": str(text)}]}]:
            if feedback := _FEEDBACK.match(text):
                # It is known by the prompt, so that a second attempt at the same request adds no rejection.
                identity = draft.raw.parent_id + prompt
                _imply_rejection(draft, _VALIDATOR, feedback[2] or feedback[3], draft.raw.start_ns - 1, identity)


def _imply_rejection(draft: Draft, guard: str, reason: object, time_ns: int, identity: str) -> None:
    attributes = {names.GUARD_NAME: guard, names.GUARD_VERDICT: "reject", names.GUARD_REASON: reason}
    draft.imply(f"guard {guard}", identity, time_ns, attributes, names.TOOL_CALL_ID)
