"""A model's reply, whatever its wire format."""

from typing import Any

import msgspec

from spinwatch.core.json_text import dig
from spinwatch.core.messages import Part
from spinwatch.core.usage import Usage

_FINISH_REASONS = {
    "stop": "end_turn stop_sequence complete completed",
    "tool_calls": "tool_call tool_use function_call requires_action",
    "length": "max_tokens max_output_tokens model_context_window_exceeded incomplete",
    "content_filter": """content_filtered guardrail_intervened refusal safety recitation blocklist prohibited_content
        spii model_armor""",
}
_STANDARD = {word: standard for standard, words in _FINISH_REASONS.items() for word in words.split()}


class Reply(msgspec.Struct, kw_only=True):
    id: str | None = None
    model: str | None = None
    text: str = ""
    calls: list[Part] = []
    stop_reason: str | None = None  # in the provider's words; None when the reply stopped before its last event
    error: tuple[str, str] | None = None  # the type and message of an error that came with status 200
    usage: Usage = msgspec.field(default_factory=Usage)
    cache_miss_reason: str | None = None
    compacted: bool = False


def finish_reason(word: object, asked_for_tools: bool = False) -> str:
    """Translate a provider's word to `stop`, `tool_calls`, `length` or `content_filter`. Any other word is kept."""
    reason = str(word).lower().replace("-", "_")
    reason = _STANDARD.get(reason, reason)
    return "tool_calls" if reason == "stop" and asked_for_tools else reason


def error_in(event: Any) -> tuple[str, str] | None:
    match dig(event, "error"):
        case dict(error) if error:
            kind = error.get("type") or error.get("status") or error.get("code") or "error"
            return str(kind), str(error.get("message") or "")
        case str(message) if message:
            return "error", message
    return None
