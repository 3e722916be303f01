"""The Langfuse SDKs. `cost_details` is whatever the application worked out, so it is not read as the provider's."""

from typing import Any

from spinwatch.core import attributes as names
from spinwatch.core.json_text import as_list, as_text, dig, parsed, parsed_object
from spinwatch.core.usage import count, total
from spinwatch.core.vendors import models
from spinwatch_collector.inputs.dialects._draft import INPUT_MESSAGES, TOTAL_TOKENS, Draft, dialect
from spinwatch_collector.inputs.dialects._prompts import first, legacy_messages, take_request
from spinwatch_collector.inputs.dialects._usage import take_quantities, take_usage

_PREFIX = "langfuse.observation."
_RENAMES = {
    names.REQUEST_MODEL: [_PREFIX + "model.name"],
    names.CONVERSATION: ["langfuse.session.id"],
    names.AGENT_VERSION: ["langfuse.version"],
}
_VERCEL_KEYS = {"cachedInputTokens", "inputTokenDetails", "reasoningTokens"}


@dialect(_PREFIX + "type", _PREFIX + "model.name", renames=_RENAMES)
def _read(draft: Draft) -> None:
    kind = draft.text(_PREFIX + "type").lower() or "generation"
    draft.take_kind(kind, _PREFIX + "input", _PREFIX + "output")
    if draft.text(_PREFIX + "level") == "ERROR":
        draft.offer(names.ERROR_TYPE, draft.text(_PREFIX + "status_message") or "error")
    if kind in ("generation", "embedding"):
        usage = parsed_object(draft.values.get(_PREFIX + "usage_details"))
        if "input" in usage or "output" in usage:
            _read_buckets(draft, usage)
        else:
            take_usage(draft, _from_vercel(draft, dict(usage)) if _VERCEL_KEYS & usage.keys() else usage)
    if kind == "generation":
        if not take_request(draft, _PREFIX + "input") and names.SEGMENTS not in draft.values:
            draft.offer(INPUT_MESSAGES, _prompt(draft.take(_PREFIX + "input")))
        draft.offer(names.OUTPUT_MESSAGES, _reply(draft.values.get(_PREFIX + "output")))


def _prompt(given: object) -> list[Any] | None:
    """Langfuse's LangChain handler gives a tool's result the tool's name as its role."""
    messages, tools = legacy_messages(given, "user"), set[str]()
    for message in messages or ():
        tools.update(as_text(first(call, "function.name", "name")) for call in as_list(message.get("tool_calls")))
        if as_text(message.get("role", "")) in tools:
            message["name"], message["role"] = message["role"], "tool"
    return messages


def _reply(given: object) -> list[Any] | None:
    """The output may be the provider's whole response, which repeats the tools on offer."""
    match parsed(given):
        case {"output": list(items)} | {"choices": [{"message": dict(items)}, *_]}:
            return legacy_messages(items, "assistant")
        case [{"toolCallId": _, "toolName": _}, *_] as calls:  # Vercel's AI SDK
            return [{"role": "assistant", "content": [parsed_object(call) | {"type": "tool-call"} for call in calls]}]
    return legacy_messages(given, "assistant")


def _read_buckets(draft: Draft, usage: dict[str, Any]) -> None:
    """None of Langfuse's own flat buckets includes another."""
    take_quantities(draft, {f"langfuse.usage.{name}": number for name, number in usage.items()}, ("langfuse.",))

    def buckets(*words: str) -> int | None:
        return total(*(number for name, number in usage.items() if any(word in name for word in words)))

    if buckets("ephemeral"):  # These are LangChain's writes by lifetime, which some versions also give as a sum.
        usage.pop("input_cache_creation", None)
    is_whole = usage.get("total") == total(usage.get("input"), usage.get("output"))  # It was filled by hand.
    draft.offer(names.INPUT_TOKENS, usage.get("input") if is_whole else buckets("input", "cache"))
    draft.offer(names.OUTPUT_TOKENS, usage.get("output") if is_whole else buckets("output", "reasoning"))
    draft.offer(TOTAL_TOKENS, usage.get("total"))
    draft.offer(names.CACHE_READ_TOKENS, buckets("cache_read", "cached"))
    draft.offer(names.CACHE_WRITE_TOKENS, buckets("cache_creation", "cache_write", "ephemeral"))
    draft.offer(names.LONG_CACHE_WRITE_TOKENS, buckets("_1h"))
    draft.offer(names.REASONING_TOKENS, buckets("reasoning"))


def _from_vercel(draft: Draft, usage: dict[str, Any]) -> dict[str, Any]:
    """Applications pass on the usage object of Vercel's AI SDK as it is. Return it in OpenAI's shape."""
    inputs, outputs, _ = (usage.pop(name, None) for name in ("inputTokenDetails", "outputTokenDetails", "raw"))
    prompt, output, whole = (usage.pop(name, None) for name in ("inputTokens", "outputTokens", "totalTokens"))
    read = count(usage.pop("cachedInputTokens", None), dig(inputs, "cacheReadTokens"))
    reasoning = count(usage.pop("reasoningTokens", None), dig(outputs, "reasoningTokens"))
    if not inputs and models.model(draft.text(names.REQUEST_MODEL)).cache.strict:
        # Up to version 5, Claude's input leaves out the cache, and the writes are nowhere in the object.
        prompt = total(prompt, read)
        draft.offer(names.UNCOUNTED, "the sender leaves out cache writes")
    return usage | {
        "prompt_tokens": prompt,
        "completion_tokens": output,
        "total_tokens": whole,
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": dig(inputs, "cacheWriteTokens")},
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }
