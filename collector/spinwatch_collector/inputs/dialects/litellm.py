"""LiteLLM's own spans, whose cache counts are only in a copy of the usage, written as Python prints it."""

from spinwatch.core import attributes as names
from spinwatch.core.call.values import flag
from spinwatch_collector.inputs.dialects._draft import Draft, dialect
from spinwatch_collector.inputs.dialects._usage import printed_object, take_usage

_USAGE = "metadata.usage_object"


@dialect(_USAGE)
def _read(draft: Draft) -> None:
    usage = printed_object(draft.values[_USAGE])
    if "openrouter" not in draft.text(names.PROVIDER):
        usage.pop("cost", None)  # LiteLLM can add its own estimate here.
    take_usage(draft, usage)
    if flag(draft.values.get("litellm.cache_hit")):  # It answered from its own cache, and called no provider.
        draft.values[names.REPORTED_COST] = 0.0
