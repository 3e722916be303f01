"""What Anthropic's SDK, which traces itself, adds to the GenAI conventions, and Claude Code's own traces."""

from spinwatch.core import attributes as names
from spinwatch.core.call.fields import CALL
from spinwatch.core.usage import total
from spinwatch.core.wire.anthropic import read_usage
from spinwatch_collector.inputs.dialects._draft import Draft, dialect
from spinwatch_collector.inputs.dialects._usage import take_usage

_WRITES = [f"anthropic.usage.cache_creation.ephemeral_{lifetime}_input_tokens" for lifetime in ("5m", "1h")]
_COMPACTION = {
    "anthropic.usage.compaction.input_tokens": names.INPUT_TOKENS,
    "anthropic.usage.compaction.output_tokens": names.OUTPUT_TOKENS,
}
_COUNTED = "anthropic.message.count_tokens.input_tokens"


@dialect(*_WRITES, *_COMPACTION, _COUNTED)
def _sdk(draft: Draft) -> None:
    values = draft.values
    if _COUNTED in values:
        draft.kind = "other"  # It names a model, but only counts a prompt's tokens.
    writes = read_usage({"cache_creation": {name.rpartition(".")[2]: values.get(name) for name in _WRITES}})
    values |= CALL.write(writes.known())
    if any(map(values.get, _COMPACTION)):  # The summary is billed on top of the call's own counts.
        values |= {names.COMPACTED: True, names.PASSES: 2, names.CONTEXT_TOKENS: values.get(names.INPUT_TOKENS)}
        values |= {whole: total(values.get(whole), values.get(part)) for part, whole in _COMPACTION.items()}


@dialect("span.type", "cache_creation_tokens")
def _claude_code(draft: Draft) -> None:
    """Its counts are the API's, so the input leaves out the cache."""
    if draft.raw.name != "claude_code.llm_request":
        return
    draft.offer(names.OPERATION, "chat")
    draft.offer(names.REQUEST_MODEL, draft.values.get("model"))
    draft.offer(names.FINISH_REASONS, draft.values.get("stop_reason"))
    if subagent := draft.text("agent_id"):  # It has a cache of its own.
        draft.offer(names.AGENT, f"claude-code/{subagent}")
    read, written = draft.values.get("cache_read_tokens"), draft.values.get("cache_creation_tokens")
    usage = {name: draft.values.get(name) for name in ("input_tokens", "output_tokens", "speed")}
    usage |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    if (lifetime := draft.text("cache_ttl")) in ("5m", "1h"):
        usage["cache_creation"] = {f"ephemeral_{lifetime}_input_tokens": written}
    elif written:  # Earlier versions do not say, and a subscription writes for an hour.
        draft.offer(names.UNCOUNTED, "it is not known which cache writes were long-lived")
    take_usage(draft, usage)
