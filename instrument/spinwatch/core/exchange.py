"""The bytes of one HTTP exchange with a model, as a prompt and a reply. It knows no HTTP client."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from io import BytesIO
from itertools import chain
from typing import Any

from spinwatch.core import aws_events, json_text
from spinwatch.core.prompt import Prompt
from spinwatch.core.recent import RecentRequests
from spinwatch.core.reply import Reply, error_in
from spinwatch.core.span import Span
from spinwatch.core.wire import FORMATS, Format, bedrock_invoke

_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_PROVIDERS = {
    "openai.azure.com": "azure.ai.openai",
    "cognitiveservices.azure.com": "azure.ai.openai",
    "services.ai.azure.com": "azure.ai.inference",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "api.anthropic.com": "anthropic",
    "openrouter.ai": "openrouter",
    "api.deepseek.com": "deepseek",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral_ai",
    "api.x.ai": "x_ai",
    "api.perplexity.ai": "perplexity",
    "api.moonshot.ai": "moonshot_ai",
    "api.together.xyz": "together",
    "api.fireworks.ai": "fireworks",
    "api.cerebras.ai": "cerebras",
}


@lru_cache(maxsize=64)
def format_of(method: str, path: str) -> Format | None:
    return next((wire for wire in FORMATS if wire.PATH.search(path)), None) if method == "POST" else None


def provider_at(host: str, wire: Format) -> str:
    return next((name for domain, name in _PROVIDERS.items() if host.endswith(domain)), wire.PROVIDER)


def read_prompt(wire: Format, path: str, body: bytes, recent: RecentRequests) -> Prompt | None:
    """Return None if the body is no model call."""
    try:
        return recent.read(wire, path, body)
    except (ValueError, RecursionError):
        return None


def is_stream(headers: Mapping[str, str]) -> bool:
    return any(word in headers.get("content-type", "") for word in ("event-stream", "ndjson", "amazon.eventstream"))


def read_reply(
    wire: Format, status: int, body: bytes, span: Span, headers: Mapping[str, str] | None = None
) -> Reply | None:
    """`body` is decompressed, and may be cut short. An error status gives no reply, and fails the span."""
    events = parse_events(body)
    if status >= 300:
        said = next(events, {})
        span.fail(str(status), ": ".join(error_in(said) or [str(said.get("message") or "")]))
    if headers and wire is bedrock_invoke:
        events = chain(events, bedrock_invoke.events_in(headers))
    try:
        reply = wire.read_reply(events) if 200 <= status < 300 else None
    except (AttributeError, LookupError, TypeError, ValueError):  # valid JSON, but not in this format's shape
        return None
    for name in ("id", "model", "stop_reason", "cache_miss_reason"):
        if reply and not isinstance(getattr(reply, name), str):
            setattr(reply, name, None)
    return reply


def parse_events(body: bytes) -> Iterator[dict[str, Any]]:
    """Yield the whole JSON objects in a body: one object, an array, a stream of events or JSON Lines.

    They come one at a time, since all of a long stream's together take ten times its size.
    """
    if body.startswith(b"\0"):
        yield from aws_events.read(body)
        return
    for document in [body] if body.lstrip().startswith((b"{", b"[")) else _event_data(body):
        value = json_text.parsed(document)
        if isinstance(value, dict):
            yield value
        else:
            items = map(json_text.parsed, BytesIO(document)) if value is None else json_text.as_list(value)
            yield from (each for each in items if isinstance(each, dict))


def _event_data(stream: bytes) -> Iterator[bytes]:
    start = 0
    for end in chain((match.end() for match in _EVENT_END.finditer(stream)), [len(stream)]):
        if data := b"\n".join([line[5:] for line in stream[start:end].splitlines() if line[:5] == b"data:"]):
            yield data
        start = end
