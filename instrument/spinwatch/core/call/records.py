"""The record of a model call and that of a tool step. None means unknown."""

from collections.abc import Container
from typing import Any

import msgspec

from spinwatch.core.messages import Part
from spinwatch.core.prompt import Prompt
from spinwatch.core.reply import Reply, finish_reason
from spinwatch.core.segments import HASH_VERSION, DeliveredResult, Outline, RequestedTool, delivered_result, digest
from spinwatch.core.usage import ADVISOR, Usage


class Record(msgspec.Struct):
    def known(self) -> dict[str, Any]:
        """Return the fields that have a value."""
        return {name: value for name, value in msgspec.structs.asdict(self).items() if value is not None}


class StepRecord(Record):
    subject: str  # the tool's name
    tool_call_id: str | None = None
    input: str | None = None  # the arguments
    output: str | None = None  # the result
    fingerprint: str | None = None  # see progress/records.py
    result_chars: int | None = None  # before the result was cut, and only if the tool returned text
    result_edges: str | None = None  # see segments.edges


class CallRecord(Record, kw_only=True):
    """One attempt to call a model."""

    operation: str | None = None  # chat, embeddings, ...
    provider: str | None = None
    server: str | None = None
    request_model: str | None = None
    previous_response_id: str | None = None  # the provider holds the history, so the segments are only its end

    # The prompt
    segments: str | None = None  # see segments.py
    segment_changes: str | None = None  # in their place, for a long prompt: see changes.py
    outlines: dict[str, Outline] | None = None  # by id, for the segments that are new to the run
    texts: dict[str, str] | None = None  # likewise
    settings_hash: str | None = None  # of the request's settings that invalidate a cache
    hash_version: int | None = None
    offered_tools: list[str] | None = None
    delivered_results: list[DeliveredResult] | None = None
    cache_requested: bool | None = None  # only for APIs where caching is opt-in
    cache_ttl_seconds: int | None = None  # where the request sets one; one that the usage shows replaces it

    # What a transcript shows since the previous call, in place of the prompt
    preceded_by: list[str] | None = None
    loaded_tools: list[str] | None = None

    # The reply
    response_id: str | None = None
    model: str | None = None
    finish_reason: str | None = None
    usage: Usage = msgspec.field(default_factory=Usage)
    usage_partial: bool | None = None  # the counts are a lower bound, as after a cut stream
    usage_estimated: bool | None = None  # the provider did not give all the counts, and they were guessed
    first_chunk_seconds: float | None = None
    cache_miss_reason: str | None = None  # the provider's own diagnosis, in its words
    compacted: bool | None = None
    requested_tools: list[RequestedTool] | None = None
    output: str | None = None  # its text
    calls: list[Part] | None = None  # the requested tools with their arguments, which have no column
    fingerprint: str | None = None  # of how the prompt ends, and of the reply: see progress/records.py

    def known(self) -> dict[str, Any]:
        return super().known() | self.usage.known()

    def note_prompt(self, prompt: Prompt) -> None:
        settings = prompt.request.settings
        self.segments, self.hash_version = " ".join(prompt.ids) or None, HASH_VERSION
        self.settings_hash = digest(b"\n".join(settings)) if any(settings) else None
        self.offered_tools = prompt.tool_names
        self.delivered_results = [delivered_result(result.id, result.text) for result in prompt.results] or None
        self.cache_requested, self.cache_ttl_seconds = prompt.caching()

    def note_segments(self, prompt: Prompt, described: Container[str], *, with_texts: bool = True) -> None:
        """Describe the prompt's segments, except those that an earlier call of the run has described."""
        if new := {id_: index for index, id_ in enumerate(prompt.ids) if id_ not in described}:
            self.outlines = {id_: prompt.segments[index].outline for id_, index in new.items()}
            self.texts = {id_: prompt.message(index).readable for id_, index in new.items()} if with_texts else None

    def note_reply(self, reply: Reply) -> None:
        """Record all of the reply but its content."""
        self.response_id, self.model, self.usage = reply.id, reply.model, reply.usage
        self.finish_reason = finish_reason(reply.stop_reason or "error", bool(reply.calls))
        self.usage_partial = (reply.usage.counted and not reply.stop_reason) or None
        self.cache_miss_reason, self.compacted = reply.cache_miss_reason, reply.compacted or None
        self.requested_tools = [RequestedTool(call.id, call.name) for call in reply.calls] or None

    def advisors(self) -> list["CallRecord"]:
        """Return a call for each model that the provider consulted within this one, as each has its own price."""
        return [
            CallRecord(operation=ADVISOR, provider=self.provider, server=self.server, request_model=model, usage=usage)
            for model, usage in self.usage.advisors
        ]
