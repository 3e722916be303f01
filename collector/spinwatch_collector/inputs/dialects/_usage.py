"""Reads a provider's usage object that a sender has passed on, and the counts that it gives beside the tokens."""

import re
from functools import lru_cache
from typing import Any

from spinwatch.core import attributes as names
from spinwatch.core.call.fields import CALL
from spinwatch.core.call.records import CallRecord
from spinwatch.core.call.values import as_amount, labels
from spinwatch.core.json_text import dig, parsed_object
from spinwatch.core.wire import gemini, openai_responses, read_usage
from spinwatch_collector.inputs.dialects._draft import Draft

_IN_JSON = {"'": '"', "None": "null", "True": "true", "False": "false"}
_PREFIXES = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "ai.usage.", "anthropic.usage.")
# Senders spell the same few counts in many ways. A name of only these words is a part of the tokens, or is free.
_PLAIN = frozenset(
    """input output prompt completion candidates total token tokens count details detail text content
    cache cached read write creation no hit miss uncached non ephemeral 5m 30m 1h reasoning thoughts thinking
    accepted rejected prediction compaction server tool use web fetch requests""".split()  # noqa: SIM905
)
_MEDIA = frozenset(("audio", "image", "video", "document"))


def printed_object(value: object) -> dict[str, Any]:
    """Read a dictionary of counts, as JSON or as Python prints it."""
    if isinstance(value, str):
        value = re.sub(r"'|\b(None|True|False)\b", lambda word: _IN_JSON[word[0]], value)
    return dict(parsed_object(value))


def take_usage(draft: Draft, given: object, reply: dict[str, Any] | None = None) -> None:
    """A provider's own usage object knows better than the counts that a sender took from it.

    Only Anthropic's counts the hosted tools. For the others that takes the whole `reply`.
    """
    if not given or not isinstance(given, dict):
        return
    usage, counts_tools = read_usage(given), True
    match reply:
        case {"output": list(items)}:
            openai_responses.add_tools(usage, reply or {}, [item for item in items if isinstance(item, dict)])
        case {"candidates": [answer, *_]} | ({"content": dict()} as answer):
            queries = labels(dig(answer, "grounding_metadata", "web_search_queries")) or ()
            usage.details |= gemini.searches({*queries} - {""}, draft.text(names.REQUEST_MODEL))
        case _:
            counts_tools = "server_tool_use" in given or "cache_creation" in given
    draft.counts_tools |= counts_tools
    draft.values |= CALL.write(usage.known())
    for index, advice in enumerate(CallRecord(usage=usage).advisors()):
        identity = f"{draft.raw.span_id} {index}"
        draft.imply("advisor", identity, draft.raw.end_ns, CALL.write(advice.known()), names.PROVIDER, names.SERVER)


def take_quantities(draft: Draft, attributes: dict[str, Any], prefixes: tuple[str, ...] = _PREFIXES) -> None:
    """Note audio, images, searches and any count that is not known. What the provider's own usage said comes first."""
    counts = [name for name in attributes if name.startswith(prefixes) and _quantity(name)]
    if found := {_quantity(name): attributes[name] for name in counts if as_amount(attributes[name])}:
        draft.values[names.USAGE_DETAILS] = found | parsed_object(draft.values.get(names.USAGE_DETAILS))


@lru_cache(maxsize=1024)
def _quantity(name: str) -> str:
    """Return the count's name in `Usage.details`. A plain count has none."""
    words = {word.lower() for word in re.split(r"[._]|(?<=[a-z])(?=[A-Z])", re.sub(r"^\w+\.\w+\.", "", name))}
    if "cost" in words or not (other := words - _PLAIN):
        return ""
    if other == {"search"} and "web" in words:
        return "web_searches"
    if len(other) == 1 and other <= _MEDIA:
        medium = other.pop().replace("document", "image")
        if words & {"cache", "cached"}:
            return f"cache_{medium}_read_tokens"
        if words & {"input", "prompt"}:
            return f"input_{medium}_tokens"
        if words & {"output", "completion", "candidates"}:
            return f"output_{medium}_tokens"
    return name
