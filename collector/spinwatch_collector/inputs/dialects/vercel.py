"""The Vercel AI SDK before version 7, which took up the GenAI conventions."""

import re

from spinwatch.core import attributes as names
from spinwatch.core.json_text import dig, parsed, parsed_object
from spinwatch.core.usage import total
from spinwatch_collector.inputs.dialects._draft import INPUT_MESSAGES, TOOL_DEFINITIONS, TOTAL_TOKENS, Draft, dialect
from spinwatch_collector.inputs.dialects._prompts import first
from spinwatch_collector.inputs.dialects._usage import take_usage

_OPERATION = "ai.operationId"
_OPERATIONS = {"doGenerate": "chat", "doStream": "chat", "doEmbed": "embeddings", "toolCall": "execute_tool"}
_RENAMES = {
    names.REQUEST_MODEL: ["ai.model.id"],
    names.RESPONSE_MODEL: ["ai.response.model"],
    names.RESPONSE_ID: ["ai.response.id"],
    names.FINISH_REASONS: ["ai.response.finishReason"],
    names.INPUT_TOKENS: ["ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"],
    names.OUTPUT_TOKENS: ["ai.usage.outputTokens", "ai.usage.completionTokens"],
    TOTAL_TOKENS: ["ai.usage.totalTokens"],
    names.CACHE_READ_TOKENS: ["ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"],
    names.CACHE_WRITE_TOKENS: ["ai.usage.inputTokenDetails.cacheWriteTokens"],
    names.REASONING_TOKENS: ["ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"],
    names.AGENT: ["ai.telemetry.functionId"],
    names.CONVERSATION: ["ai.telemetry.metadata.sessionId"],
    names.TOOL_NAME: ["ai.toolCall.name"],
    names.TOOL_CALL_ID: ["ai.toolCall.id"],
}
_METADATA = {
    "anthropic.cacheCreationInputTokens": names.CACHE_WRITE_TOKENS,
    "anthropic.cacheReadInputTokens": names.CACHE_READ_TOKENS,
    "bedrock.usage.cacheWriteInputTokens": names.CACHE_WRITE_TOKENS,
    "bedrock.usage.cacheReadInputTokens": names.CACHE_READ_TOKENS,
    "openai.cachedPromptTokens": names.CACHE_READ_TOKENS,
    "openai.serviceTier": names.SERVICE_TIER,
    "openrouter.usage.cost": names.REPORTED_COST,
}
_CACHE_OUTSIDE_INPUT = re.compile(r"\bai/[1-5]\.")  # with Anthropic and Bedrock, up to version 5 of the SDK


@dialect(_OPERATION, "ai.model.id", "ai.toolCall.name", renames=_RENAMES)
def _read(draft: Draft) -> None:
    step = (draft.text(_OPERATION) or draft.raw.name).rpartition(".")[2]
    draft.offer(names.OPERATION, _OPERATIONS.get(step, "invoke_agent"))
    if provider := draft.text("ai.model.provider").partition(".")[0]:  # as in "openai.responses"
        draft.values[names.PROVIDER] = provider
    if step == "toolCall":
        draft.offer(names.TOOL_ARGUMENTS, draft.take("ai.toolCall.args"))
        result = draft.take("ai.toolCall.result")
        draft.offer(names.TOOL_RESULT, text if isinstance(text := parsed(result), str) else result)
    elif step in ("doGenerate", "doStream"):
        _read_usage(draft, provider)
        _read_messages(draft)


def _read_usage(draft: Draft, provider: str) -> None:
    values = draft.values
    metadata = parsed_object(values.get("ai.response.providerMetadata"))
    for path, name in _METADATA.items():
        draft.offer(name, dig(metadata, *path.split(".")))
    if isinstance(milliseconds := values.get("ai.response.msToFirstChunk"), int | float) and abs(milliseconds) < 1e9:
        draft.offer(names.FIRST_CHUNK_SECONDS, milliseconds / 1000)
    if exact := first(metadata, "anthropic.usage", "google.usageMetadata"):
        output = values.get(names.OUTPUT_TOKENS)
        take_usage(draft, exact)
        if "anthropic" in metadata and output is not None:
            values[names.OUTPUT_TOKENS] = output  # A stream's copy of the usage can date from its first event.
    elif dig(metadata, "anthropic", "cacheCreationInputTokens") is not None or (  # Version 6 gives the usage beside it.
        provider in ("anthropic", "amazon-bedrock")
        and _CACHE_OUTSIDE_INPUT.search(draft.text("ai.request.headers.user-agent"))
    ):
        fresh = values.get("ai.usage.inputTokens", values.get("ai.usage.promptTokens"))
        cached = values.get(names.CACHE_READ_TOKENS), values.get(names.CACHE_WRITE_TOKENS)
        values[names.INPUT_TOKENS] = total(fresh, *cached)


def _read_messages(draft: Draft) -> None:
    draft.offer(TOOL_DEFINITIONS, draft.take("ai.prompt.tools"))
    if (prompt := draft.take("ai.prompt.messages")) is not None and INPUT_MESSAGES not in draft.values:
        draft.values[INPUT_MESSAGES] = draft.kept[INPUT_MESSAGES] = prompt  # It stays if it proves unreadable.
    text = draft.values.get("ai.response.text") or draft.values.get("ai.response.object")
    calls = draft.values.get("ai.response.toolCalls")
    if text or calls:
        draft.offer(names.OUTPUT_MESSAGES, [{"role": "assistant", "content": text, "tool_calls": calls}])
