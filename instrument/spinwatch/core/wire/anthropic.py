"""Anthropic's Messages API, also as Vertex AI serves it."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw

from spinwatch.core.json_text import as_list, decode_as, dig
from spinwatch.core.messages import read_message
from spinwatch.core.prompt import Request
from spinwatch.core.reply import Reply, error_in
from spinwatch.core.usage import Usage, count, total
from spinwatch.core.wire.counts import Fields, make_whole
from spinwatch.core.wire.openai_chat import region_of, reported_cost, tier_of

PATH = re.compile(r"/v1/messages/?$|/anthropic/models/(?!count-tokens)([^/]+):(?:rawPredict|streamRawPredict)$")
PROVIDER = "anthropic"
USAGE_KEYS = ("cache_read_input_tokens", "cache_creation_input_tokens", "iterations", "server_tool_use", "speed")
SERVER_TOOL_USES = ("server_tool_use", "mcp_tool_use")

_INPUTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_FIELDS = Fields(
    r"""(iterations\.(message|compaction|advisor_message|fallback_message)\.)?
    ( (input|output|total|cache_read_input|cache_creation_input)_tokens | output_tokens_details\.thinking_tokens
    | cache_creation\.ephemeral_(5m|1h)_input_tokens )
    | server_tool_use\.(web_fetch|tool_search)_requests | cost | cost_details\..*""",
    {"web_searches": r"server_tool_use\.web_search_requests"},
)
# A refusal that comes before any output is billed only in these categories.
_BILLED_REFUSALS = ("bio", "frontier_llm", "reasoning_extraction")


class _Body(msgspec.Struct):
    messages: list[Raw]
    max_tokens: Raw
    model: str = ""
    system: Raw = Raw()
    tools: Raw = Raw()
    tool_choice: Raw = Raw()
    thinking: Raw = Raw()
    speed: Raw = Raw()
    output_config: Raw = Raw()
    cache_control: Any = None
    thread: Any = None


def read_request(body: bytes, path: str) -> Request:
    given = decode_as(_Body, body)
    previous = dig(given.thread, "previous_message_id")  # the thread then holds the history, system prompt and tools
    return Request(
        given.model or path.rpartition("/")[2].partition(":")[0],
        given.messages,
        given.tools,
        given.system,
        settings=(given.tool_choice, given.thinking, given.speed, given.output_config),
        tools_known=bool(given.tools or not previous),
        previous_response_id=str(previous) if previous else None,
        cache_is_opt_in=True,
        cache_marker=given.cache_control,
    )


def read_reply(events: Iterable[dict[str, Any]]) -> Reply:
    message: dict[str, Any] = {}
    counts: dict[str, Any] = {}
    blocks: dict[int, dict[str, Any]] = {}
    for event in events:
        match event:
            case {"type": "content_block_start", "index": index, "content_block": block}:
                blocks[index] = block
            case {"type": "content_block_delta", "index": index, "delta": {"text": text}} if index in blocks:
                blocks[index]["text"] = blocks[index].get("text", "") + text
            case {"index": index, "delta": {"partial_json": text}} if index in blocks and text:
                blocks[index]["arguments"] = blocks[index].get("arguments", "") + text
            case {"type": "message_start", "message": update} | {"type": "message_delta", "delta": update}:
                message |= _given(update)
                latest = _given(update.get("usage")) | _given(event.get("usage"))
                # Counts in a stream are running totals, but some proxies end with zeros for the whole prompt.
                blank = _INPUTS if counts and not any(map(latest.get, _INPUTS)) else ()
                counts |= {key: value for key, value in latest.items() if key not in blank}
            case {"content": list()} | {"error": _}:
                message |= event
                counts |= _given(event.get("usage"))

    content = list(blocks.values()) or message.get("content") or []
    answer, types = read_message(content), [block["type"] for block in content]
    usage = read_usage(counts, message | {"content": content})
    make_whole(usage)
    if not counts.get("iterations") and any(kind in SERVER_TOOL_USES for kind in types):
        usage.passes = max(usage.passes, 2)
    return Reply(
        id=message.get("id"),
        model=dig(_fallback(counts), "model") or message.get("model"),
        text=answer.text,
        calls=answer.only("call"),
        stop_reason=message.get("stop_reason"),
        error=error_in(message),
        usage=usage,
        cache_miss_reason=dig(message, "diagnostics", "cache_miss_reason", "type"),
        compacted="compaction" in types,
    )


def _given(fields: dict[str, Any] | None) -> dict[str, Any]:
    return {key: value for key, value in (fields or {}).items() if value is not None}


def read_usage(usage: dict[str, Any], message: dict[str, Any] | None = None) -> Usage:
    """`message` is the whole reply, which tells whether a refusal was billed."""
    compactions, advisors = _iterations(usage, "compaction"), _iterations(usage, "advisor_message")
    messages = _iterations(usage, "message", "fallback_message")
    declined: list[dict[str, Any]] = []
    uncounted = None
    if messages and (fallback := _fallback(usage)):
        declined, uncounted = _declined(
            [step for step in messages if step.get("model") != fallback.get("model")], message
        )
        messages = [step for step in messages if step.get("model") == fallback.get("model")]
    server_tools = used.values() if isinstance(used := usage.get("server_tool_use"), dict) else ()

    def summed(*path: str) -> int | None:
        """The top-level counts leave out the tokens that a compaction took."""
        own = count(dig(usage, *path))
        return total(own, *[dig(part, *path) for part in compactions]) if compactions else own

    fresh, read, written = map(summed, _INPUTS)
    short = summed("cache_creation", "ephemeral_5m_input_tokens")
    long = summed("cache_creation", "ephemeral_1h_input_tokens")
    refusal = dig(message, "stop_details")
    unbilled = dig(refusal, "type") == "refusal" and refusal.get("category") not in _BILLED_REFUSALS
    shared = {"inference_geo": usage.get("inference_geo"), "service_tier": usage.get("service_tier")}
    return Usage(
        input_tokens=total(fresh, read, written),
        cache_read_tokens=read,
        cache_write_tokens=written,
        # A stream states the lifetimes at its start, and a server's tool or a fallback can change the sum after that.
        long_cache_write_tokens=count(written, long) if long and short == 0 else long,
        output_tokens=summed("output_tokens"),
        reasoning_tokens=count(dig(usage, "output_tokens_details", "thinking_tokens")),
        passes=len(compactions) + (len(messages) or 1 + (total(*server_tools) or 0)),
        context_tokens=total(*map(messages[-1].get, _INPUTS)) if messages else None,
        cost_usd=0.0 if unbilled and not summed("output_tokens") else reported_cost(usage),
        service_tier=tier_of(usage),
        region=region_of(usage),
        details=_FIELDS.details(usage),
        uncounted=uncounted,
        cache_ttl_seconds=300 if short else 3600 if long else None,
        advisors=tuple([(str(step.get("model") or ""), read_usage(shared | step)) for step in advisors + declined]),
    )


def _iterations(usage: dict[str, Any], *types: str) -> list[dict[str, Any]]:
    steps = usage.get("iterations")
    return [step for step in as_list(steps) if dig(step, "type") in types] if steps else []


def _fallback(usage: dict[str, Any]) -> dict[str, Any] | None:
    """Return the attempt of the model that took over, if the one that was asked declined."""
    return next(reversed(_iterations(usage, "fallback_message")), None)


def _declined(steps: list[dict[str, Any]], message: dict[str, Any] | None) -> tuple[list[dict[str, Any]], str | None]:
    """Return the declined attempts that were billed, and a few words if that is not known of one."""
    blocks = as_list(dig(message, "content"))
    triggers = [dig(block, "trigger", "category") for block in blocks if dig(block, "type") == "fallback"]
    categories = dict(zip(dict.fromkeys(str(step.get("model")) for step in steps), triggers, strict=False))
    billed, uncounted = [], None
    for step in steps:
        model = str(step.get("model"))
        wrote = any(each.get("output_tokens") for each in steps if str(each.get("model")) == model)
        if wrote or categories.get(model) in _BILLED_REFUSALS:
            billed.append(step)
        elif model not in categories:
            uncounted = "an attempt that a model declined may have been billed"
    return billed, uncounted
