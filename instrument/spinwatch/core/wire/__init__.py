"""One reader for each wire format. To add one, write a module shaped like `Format` and list it here."""

import re
from collections.abc import Iterable
from typing import Any, Protocol

from spinwatch.core.prompt import Request
from spinwatch.core.reply import Reply
from spinwatch.core.usage import Usage
from spinwatch.core.wire import (
    anthropic,
    bedrock,
    bedrock_invoke,
    embeddings,
    gemini,
    gemini_interactions,
    ollama,
    openai_chat,
    openai_responses,
)


class Format(Protocol):
    PATH: re.Pattern[str]
    PROVIDER: str  # whose format it is; a known host overrides it

    def read_request(self, body: bytes, path: str) -> Request:
        """Raises ValueError when the body is not a model call."""

    def read_reply(self, events: Iterable[dict[str, Any]]) -> Reply:
        """`events` are those of a stream, perhaps cut short, or the whole reply as the only one."""


FORMATS: tuple[Format, ...] = (
    openai_chat,
    openai_responses,
    anthropic,
    gemini,
    gemini_interactions,
    ollama,
    bedrock,
    bedrock_invoke,
    embeddings,
)
# In this order, because gateways add Anthropic's keys to OpenAI's shape.
_USAGE_READERS = [
    (frozenset(wire.USAGE_KEYS), wire.read_usage)
    for wire in (openai_chat, gemini, gemini_interactions, bedrock, anthropic)
]


def read_usage(usage: object) -> Usage:
    """Read a provider's own usage object, in whichever format its keys show."""
    if not isinstance(usage, dict):
        return Usage()
    read = next((read for keys, read in _USAGE_READERS if not keys.isdisjoint(usage)), openai_chat.read_usage)
    return read(usage)
