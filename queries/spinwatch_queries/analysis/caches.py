"""What providers promise about their prompt caches."""

import re
from functools import lru_cache
from typing import NamedTuple

from spinwatch_queries.span import Span


class CacheRules(NamedTuple):
    minimum_tokens: int = 0  # a shorter prompt is never cached
    lifetime_seconds: int | None = None  # since the last use
    strict: bool = False  # caches only what the request marks, and drops it exactly on time
    block_tokens: int = 0  # the end of a prompt is cached only once it fills a block


# The first match wins. A local server matches none: it keeps a prompt until it needs the room.
_RULES = {
    r"(opus|haiku)-4[-.]5|opus-4[-.]6": CacheRules(4096, 300, strict=True),
    r"opus-4[-.]7|3([-.]5)?-haiku": CacheRules(2048, 300, strict=True),
    r"claude-[a-z]+-[5-9]\b": CacheRules(512, 300, strict=True),
    r"claude|opus|sonnet|haiku": CacheRules(1024, 300, strict=True),
    r"gemini-2": CacheRules(2048, block_tokens=2048),
    r"gemini": CacheRules(4096, block_tokens=4096),
    r"gpt-(5\.[6-9]|[6-9])": CacheRules(1024, 1800),
    r"gpt-\d|\bo\d\b|codex": CacheRules(1024, 300),
}


@lru_cache(maxsize=1024)
def _rules_of(model: str) -> CacheRules:
    return next((rules for pattern, rules in _RULES.items() if re.search(pattern, model, re.I)), CacheRules())


def cache_rules(call: Span) -> CacheRules:
    """The rules for what this call left in the cache."""
    rules = _rules_of(call.model)
    if call.cache_ttl_seconds:
        return rules._replace(lifetime_seconds=call.cache_ttl_seconds)
    if call.long_cache_write_tokens:
        return rules._replace(lifetime_seconds=3600 if rules.strict else 12 * 3600)
    return rules
