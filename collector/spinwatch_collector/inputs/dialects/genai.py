"""The OpenTelemetry conventions: their events, their earlier and proposed names, and senders' own spellings."""

from itertools import chain, product
from typing import Any

from spinwatch.core import attributes as names
from spinwatch.core.json_text import parsed, parsed_object
from spinwatch.core.wire.openai_chat import read_usage
from spinwatch_collector.inputs.dialects._draft import INPUT_MESSAGES, SYSTEM_INSTRUCTIONS, Draft, dialect
from spinwatch_collector.inputs.dialects._prompts import legacy_messages
from spinwatch_collector.inputs.dialects._usage import printed_object
from spinwatch_collector.inputs.raw_span import RawEvent

_EVALUATION, _TEST_STATUS = "gen_ai.evaluation.result", "test.case.result.status"
# A score or any other label says nothing without a threshold that only its sender knows.
_PASSED = {"pass": True, "correct": True, "fail": False, "incorrect": False}


@dialect(_EVALUATION, _TEST_STATUS)
def _evaluations(draft: Draft) -> None:
    """Evaluation events and test results become end-state checks."""
    events = [event.attributes for event in draft.raw.events if event.name == _EVALUATION]
    results = [(each.get("gen_ai.evaluation.name"), each.get("gen_ai.evaluation.score.label")) for each in events]
    for name, label in [*results, (draft.values.get("test.case.name", draft.raw.name), draft.values.get(_TEST_STATUS))]:
        if (passed := _PASSED.get(str(label).lower())) is not None:
            check = {names.VERIFY_NAME: str(name), names.VERIFY_OK: passed}
            draft.imply(f"verify {name}", f"{draft.raw.span_id} verify {name}", draft.raw.end_ns, check)


_ROLES = {f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")}
_CHOICE, _PROMPT, _DETAILS = "gen_ai.choice", "gen_ai.content.prompt", "gen_ai.client.inference.operation.details"


@dialect(*_ROLES, _CHOICE, _PROMPT, _DETAILS, "gen_ai.content.completion")
def _message_events(draft: Draft) -> None:
    """Up to version 1.36 of the conventions, messages were span events."""
    prompt = [_message(event, _ROLES[event.name]) for event in draft.events if event.name in _ROLES]
    reply = [_message(event, "assistant") for event in draft.events if event.name == _CHOICE]
    if draft.text(names.OPERATION) == "execute_tool":
        draft.offer(names.TOOL_ARGUMENTS, prompt[0].get("content") if prompt else None)
        draft.offer(names.TOOL_RESULT, reply[0].get("content") if reply else None)
        return
    draft.offer(INPUT_MESSAGES, prompt or None)
    draft.offer(names.OUTPUT_MESSAGES, reply or None)
    for event in draft.events:
        draft.offer(INPUT_MESSAGES, legacy_messages(event.attributes.get("gen_ai.prompt"), "user"))
        draft.offer(names.OUTPUT_MESSAGES, legacy_messages(event.attributes.get("gen_ai.completion"), "assistant"))
        if event.name == _DETAILS:
            for name in (INPUT_MESSAGES, SYSTEM_INSTRUCTIONS, names.OUTPUT_MESSAGES):
                draft.offer(name, event.attributes.get(name))
    if draft.text(names.OPERATION) != "invoke_agent":
        draft.events = [event for event in draft.events if event.name not in (*_ROLES, _PROMPT)]


def _message(event: RawEvent, role: str) -> dict[str, Any]:
    body = parsed_object(event.attributes.get("gen_ai.event.content")) or event.attributes
    message = {"role": role, **body}
    if (inner := message.pop("message", None)) is not None:
        message |= parsed_object(inner) or {"content": inner}
    parts = parsed(message.get("content"))
    if isinstance(parts, list) and parts and all(isinstance(part, dict) for part in parts):
        message["content"] = parts
    return message


def _spellings(standard: str, *words: str) -> list[str]:
    """Senders that came before the conventions had a count each made up a name for it."""
    places = "", "details.", "input_tokens.", "input_token_details.", "output_tokens.", "output_token_details."
    units = ".input_tokens", "_input_tokens", "_tokens", ""
    return sorted({"gen_ai.usage." + "".join(parts) for parts in product(places, words, units)} - {standard})


_RENAMES = {
    names.PROVIDER: ["gen_ai.system"],
    names.INPUT_TOKENS: ["gen_ai.usage.prompt_tokens"],
    names.OUTPUT_TOKENS: ["gen_ai.usage.completion_tokens"],
    names.CACHE_READ_TOKENS: _spellings(names.CACHE_READ_TOKENS, "cache_read", "cached"),
    names.CACHE_WRITE_TOKENS: _spellings(names.CACHE_WRITE_TOKENS, "cache_creation", "cache_write"),
    names.REASONING_TOKENS: _spellings(names.REASONING_TOKENS, "reasoning", "thoughts", "thinking"),
    names.LONG_CACHE_WRITE_TOKENS: [
        "gen_ai.usage.cache_creation.ephemeral_1h_input_tokens",
        "gen_ai.usage.details.ephemeral_1h_input_tokens",
    ],
    names.SERVICE_TIER: [f"{sender}.response.service_tier" for sender in ("anthropic", "gen_ai", "gen_ai.openai")],
    names.FINISH_REASONS: ["anthropic.message.stop_reason"],
    names.AGENT: ["gen_ai.workflow.name"],
    names.GUARD_NAME: ["gen_ai.guardrail.component.name"],
    names.GUARD_REASON: ["gen_ai.guardrail.result.reason"],
    names.CONVERSATION: ["session.id"],
    names.USER: [
        "enduser.id",
        "langfuse.user.id",
        "traceloop.association.properties.user_id",
        "ai.telemetry.metadata.userId",
    ],
    names.TAGS: ["tag.tags", "langfuse.trace.tags", "langsmith.span.tags", "ai.telemetry.metadata.tags"],
}
_CACHE = "gen_ai.usage.input_token_details"  # LangSmith puts LangChain's object here.
_COST = "gen_ai.usage.cost."


@dialect(*chain(*_RENAMES.values()), _CACHE, _COST + "amount", renames=_RENAMES)
def _other_names(draft: Draft) -> None:
    values = draft.values
    if _CACHE in values:
        cache = read_usage({"input_token_details": printed_object(values[_CACHE])})
        draft.offer(names.CACHE_READ_TOKENS, cache.cache_read_tokens)
        draft.offer(names.CACHE_WRITE_TOKENS, cache.cache_write_tokens)
        draft.offer(names.LONG_CACHE_WRITE_TOKENS, cache.long_cache_write_tokens)
    if values.get(_COST + "source") == "provider" and values.get(_COST + "currency", "USD") == "USD":
        draft.offer(names.REPORTED_COST, values.get(_COST + "amount"))
