"""Reads the shapes in which several dialects give a prompt: a provider's request, bare text, or a flattened list."""

from collections import defaultdict
from typing import Any

from spinwatch.core import attributes as names
from spinwatch.core.json_text import as_list, as_text, dig, parsed, parsed_object
from spinwatch.core.prompt import lifetime
from spinwatch_collector.inputs import limits
from spinwatch_collector.inputs.dialects._draft import (
    CACHE_MARKER,
    INPUT_MESSAGES,
    SYSTEM_INSTRUCTIONS,
    TOOL_DEFINITIONS,
    Draft,
)

_MESSAGES = ("messages", "contents", "input")
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction", "config.system_instruction")
_TOOLS = ("tools", "functions", "config.tools", "toolConfig.tools")
_PROMPT_KEYS = {"toolConfig", *_MESSAGES, *_SYSTEM, *_TOOLS}


def first(structure: object, *paths: str) -> Any:
    """Return the first value that is not empty at these dotted paths."""
    for path in paths:
        if value := dig(structure, *path.split(".")):
            return value
    return None


def take_request(draft: Draft, name: str) -> bool:
    """Move the prompt out of an attribute that holds a provider's request body, and say whether it had one."""
    request = parsed_object(draft.values.get(name))
    draft.offer(names.PREVIOUS_RESPONSE_ID, first(request, "previous_response_id", "thread.previous_message_id"))
    messages = first(request, *_MESSAGES)
    if isinstance(messages, str) and "model" in request and "embed" not in str(request["model"]):
        messages = [{"role": "user", "content": messages}]
    if not _are_messages(messages):
        return False
    draft.offer(INPUT_MESSAGES, messages)
    draft.offer(SYSTEM_INSTRUCTIONS, first(request, *_SYSTEM))
    draft.offer(TOOL_DEFINITIONS, first(request, *_TOOLS))
    draft.offer(names.CACHE_TTL_SECONDS, lifetime(first(request, "prompt_cache_options.ttl", "prompt_cache_retention")))
    draft.offer(CACHE_MARKER, request.get("cache_control"))
    rest = {key: value for key, value in request.items() if key not in _PROMPT_KEYS}
    if isinstance(config := rest.get("config"), dict):
        rest["config"] = {key: value for key, value in config.items() if key not in _PROMPT_KEYS}
    draft.kept[name] = as_text(rest)
    return True


def legacy_messages(value: object, role: str) -> list[Any] | None:
    """Read a prompt or reply that may be a list of messages, one message, or bare text."""
    structure = parsed(value)
    items = structure if isinstance(structure, list) else [structure]
    if _are_messages(items):
        return items
    return None if value is None else [{"role": role, "content": as_text(value)}]


def _are_messages(items: object) -> bool:
    if not (items and isinstance(items, list)):
        return False
    # LangChain's serialised objects have a `type` too, but are no messages of any API.
    return all(isinstance(item, dict) and ("role" in item or "type" in item) and "lc" not in item for item in items)


def flattened(draft: Draft, prefix: str, *, take: bool) -> dict[str, Any]:
    """Return the attributes of a list, `prefix.0.role`, `prefix.1.role` and so on, without the prefix."""
    prefix, start = prefix + ".", len(prefix) + 1
    found = [name for name in draft.kept if name.startswith(prefix) and name[start : start + 1].isdecimal()]
    return {name[start:]: draft.kept.pop(name) if take else draft.kept[name] for name in found}


def unflatten(attributes: dict[str, Any]) -> list[Any]:
    return as_list(_nested(attributes, limits.NESTING))


def _nested(attributes: dict[str, Any], depth_left: int) -> object:
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, value in attributes.items():
        key, _, rest = name.partition(".")
        groups[key][rest] = value
    tree = {}
    for key, group in groups.items():
        is_value = next(reversed(group)) == "" or not depth_left  # Of a value and a deeper name, the later one wins.
        value = group.pop("", None)
        tree[key] = value if is_value else _nested(group, depth_left - 1)
    if all(map(str.isdecimal, tree)):
        return [tree[key] for key in sorted(tree, key=lambda key: (len(key), key))]
    return tree
