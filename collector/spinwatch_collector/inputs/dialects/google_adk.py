"""Google's Agent Development Kit."""

from spinwatch.core import attributes as names
from spinwatch.core.json_text import parsed_object
from spinwatch_collector.inputs.dialects._draft import Draft, dialect
from spinwatch_collector.inputs.dialects._prompts import take_request
from spinwatch_collector.inputs.dialects._usage import take_usage

_PREFIX = "gcp.vertex.agent."


@dialect(_PREFIX + "llm_request", _PREFIX + "tool_call_args", renames={names.CONVERSATION: [_PREFIX + "session_id"]})
def _read(draft: Draft) -> None:
    if _PREFIX + "tool_call_args" in draft.values:
        if draft.text(names.TOOL_NAME) == "(merged tools)":
            draft.kind = "other"  # It only sums up parallel calls that have their own spans.
            return
        draft.offer(names.OPERATION, "execute_tool")
        draft.offer(names.TOOL_ARGUMENTS, draft.take(_PREFIX + "tool_call_args"))
        if draft.values.get(_PREFIX + "tool_response") != "{}":  # That is all that it sends with content off.
            draft.offer(names.TOOL_RESULT, draft.take(_PREFIX + "tool_response"))
        return
    if draft.text(names.PROVIDER) == "gcp.vertex.agent":
        draft.values[names.PROVIDER] = ""  # That is the kit's own name, whoever serves the model.
    take_request(draft, _PREFIX + "llm_request")
    reply = parsed_object(draft.values.get(_PREFIX + "llm_response"))
    take_usage(draft, reply.get("usage_metadata"), reply)
    if "gemini" not in draft.text(names.REQUEST_MODEL) and draft.values.get(names.CACHE_READ_TOKENS) == 0:
        del draft.values[names.CACHE_READ_TOKENS]  # Only Gemini's own missing count means zero.
    if "content" in reply:
        draft.offer(names.OUTPUT_MESSAGES, [reply["content"]])
