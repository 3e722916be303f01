"""What Claude Code says that a session used, against the calls that it logged.

It logs no call that writes a summary or a title, and none of a subagent whose file is gone. Its totals hold them all.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from spinwatch.core.usage import Usage
from spinwatch.core.wire import anthropic
from spinwatch_collector.inputs.files.values import counts_of, renamed, rest_of

_NAMES = {
    "inputTokens": "input_tokens",
    "outputTokens": "output_tokens",
    "cacheReadInputTokens": "cache_read_input_tokens",
    "cacheCreationInputTokens": "cache_creation_input_tokens",
    "cacheCreationEphemeral1hInputTokens": "cache_creation.ephemeral_1h_input_tokens",
    "webSearchRequests": "server_tool_use.web_search_requests",
    **dict.fromkeys(("costUSD", "contextWindow", "maxOutputTokens"), ""),
}

Calls = Iterable[tuple[str, Usage]]  # each with its model


def stated(model_usage: Mapping[str, dict[str, Any]]) -> list[tuple[str, Usage]]:
    """A model's name can end in an option, such as `[1m]`."""
    return [
        (model.partition("[")[0], anthropic.read_usage(renamed(counts_of(counts), _NAMES)))
        for model, counts in model_usage.items()
    ]


def unlogged(totals: Calls, logged: Calls) -> dict[str, Usage]:
    """Give each model's rest, or none if the two cannot be matched, because a call would then count twice."""
    by_model: dict[str, tuple[list[Usage], list[Usage]]] = {}
    for model, usage in totals:
        by_model.setdefault(model, ([], []))[0].append(usage)
    for model, usage in [billed for call in logged for billed in (call, *call[1].advisors)]:
        if not (listed := listed_as(model, by_model)):
            return {}
        by_model[listed][1].append(usage)
    return {model: rest_of(*sides) for model, sides in by_model.items()}


def listed_as(model: str, listed: Mapping[str, object]) -> str | None:
    """The totals have the name that was asked for, and a reply the provider's, with a date or without a region."""
    return model if model in listed else next((name for name in listed if name in model or model in name), None)
