"""Logfire's wrappers of providers' clients, and its bridge from the OpenAI Agents SDK."""

from spinwatch.core import attributes as names
from spinwatch.core.json_text import parsed_object
from spinwatch_collector.inputs.dialects._draft import Draft, dialect
from spinwatch_collector.inputs.dialects._prompts import take_request
from spinwatch_collector.inputs.dialects._usage import take_usage


@dialect("gen_ai.usage.raw", "request_data", "triggered")
def _read(draft: Draft) -> None:
    values = draft.values
    request, reply = parsed_object(values.get("request_data")), parsed_object(values.get("response_data"))
    take_usage(draft, parsed_object(values.get("gen_ai.usage.raw")) or reply.get("usage"))
    draft.offer(names.REQUEST_MODEL, request.get("model"))
    take_request(draft, "request_data")
    if "model" in request:
        draft.offer(names.OPERATION, "embeddings" if "embed" in str(request["model"]) else "chat")
    if "message" in reply:
        draft.offer(names.OUTPUT_MESSAGES, [reply["message"]])
    if isinstance(values.get("triggered"), bool) and "logfire.msg" in values:
        draft.offer(names.GUARD_NAME, values.get("name"))
        draft.offer(names.GUARD_VERDICT, "reject" if values["triggered"] else "pass")
