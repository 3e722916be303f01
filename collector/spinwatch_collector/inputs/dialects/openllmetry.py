"""OpenLLMetry, the conventions of Traceloop, and the `gen_ai.prompt` attributes that it shares with early senders."""

from itertools import chain

from spinwatch.core import attributes as names
from spinwatch_collector.inputs.dialects._draft import INPUT_MESSAGES, TOOL_DEFINITIONS, TOTAL_TOKENS, Draft, dialect
from spinwatch_collector.inputs.dialects._prompts import flattened, legacy_messages, unflatten

_KIND, _REQUEST_TYPE, _GUARD_STATUS = "traceloop.span.kind", "llm.request.type", "gen_ai.guardrail.status"
_PROMPT, _REPLY = "gen_ai.prompt", "gen_ai.completion"
_MARKERS = _KIND, _REQUEST_TYPE, _GUARD_STATUS, _PROMPT, _REPLY, f"{_PROMPT}.0.role", f"{_PROMPT}.0.content"
_RENAMES = {
    TOTAL_TOKENS: ["llm.usage.total_tokens"],
    names.REASONING_TOKENS: ["llm.usage.reasoning_tokens"],
    names.CONVERSATION: [f"traceloop.association.properties.{of}_id" for of in ("session", "conversation", "thread")],
    names.AGENT: ["traceloop.workflow.name"],
}
_OPERATIONS = {
    "chat": "chat",
    "completion": "text_completion",
    "embedding": "embeddings",
    "tool": "execute_tool",
    "agent": "invoke_agent",
    "workflow": "invoke_workflow",
    "task": "execute_task",
}


@dialect(*_MARKERS, *chain(*_RENAMES.values()), renames=_RENAMES)
def _read(draft: Draft) -> None:
    kind = draft.text(_KIND)
    draft.offer(names.OPERATION, _OPERATIONS.get(draft.text(_REQUEST_TYPE)) or _OPERATIONS.get(kind))
    if _GUARD_STATUS in draft.values:
        _read_guard(draft)
    elif kind == "tool":
        draft.offer(names.TOOL_NAME, draft.values.get("traceloop.entity.name"))
        draft.take_step("traceloop.entity.input", "traceloop.entity.output")
    elif kind == "agent":
        draft.offer(names.AGENT, draft.values.get("traceloop.entity.name"))
    elif kind not in ("workflow", "task"):
        _read_messages(draft)


def _read_messages(draft: Draft) -> None:
    prompt = unflatten(flattened(draft, _PROMPT, take=True)) or legacy_messages(draft.take(_PROMPT), "user")
    reply = unflatten(flattened(draft, _REPLY, take=False)) or legacy_messages(draft.kept.get(_REPLY), "ai")
    for name, messages, role in ((INPUT_MESSAGES, prompt, "user"), (names.OUTPUT_MESSAGES, reply, "assistant")):
        if messages:
            draft.offer(name, [{"role": role, **each} if isinstance(each, dict) else each for each in messages])
    draft.offer(TOOL_DEFINITIONS, unflatten(flattened(draft, "llm.request.functions", take=True)) or None)


def _read_guard(draft: Draft) -> None:
    if draft.text(names.OPERATION) == "guardrail.run" or draft.raw.name.endswith(".guardrail"):
        draft.kind = "other"  # It only sums up the guards below it.
        return
    name = draft.values.get("gen_ai.guardrail.name") or draft.raw.name.removesuffix(".guard")
    crash = draft.values.get("gen_ai.guardrail.error.type")
    verdict = "error" if crash else {"PASSED": "pass", "FAILED": "reject"}.get(draft.text(_GUARD_STATUS).upper())
    draft.offer_guard(name, verdict, draft.values.get("gen_ai.guardrail.error.message") or crash)
