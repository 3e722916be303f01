"""A normalised span: one row of `span_rows`. Unknown is None or an empty string, never 0."""

from enum import StrEnum
from typing import Literal

import msgspec

from spinwatch.core.brakes import SECURITY
from spinwatch.core.changes import ids_in
from spinwatch.core.segments import ID_LENGTH, DeliveredResult, RequestedTool, digest
from spinwatch.core.usage import Usage
from spinwatch.core.vendors import models, programs

Kind = Literal["llm", "tool", "guard", "agent", "verify", "brake", "other"]
Verdict = Literal["", "pass", "reject", "modify", "error", "released", "shadow_pass", "shadow_reject"]
CostSource = Literal["", "provider", "catalog", "custom", "hourly"]


class Said(StrEnum):
    """The names of a transcript's spans that hold a text of the prompt in `input`."""

    PROMPT = "user prompt"
    SYSTEM = "system prompt"
    DEVELOPER = "developer message"
    CONTEXT = "added context"
    SKILL = "skill"
    SUMMARY = "summary"


class Event(StrEnum):
    """What a transcript shows between two calls of a conversation, in place of their prompts."""

    THINKING = "thinking"  # the earlier reply had some
    USER_MESSAGE = "user_message"  # any that is not a tool's result
    RESUME = "resume"
    ROLLBACK = "rollback"
    RECONFIGURED = "reconfigured"  # a setting changed that may or may not shape the prompt
    HOSTED_TOOL = "hosted_tool"  # the provider ran a tool within the earlier call


class Span(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    run_id: str
    span_id: str
    start_ns: int
    end_ns: int
    kind: Kind
    parent_id: str = ""
    name: str = ""
    error: str = ""  # never empty on a failed span
    service: str = ""
    scope: str = ""  # the instrumentation that made it
    agent: str = ""
    version: str = ""
    session_id: str = ""
    title: str = ""  # of the run; its latest span that has one decides
    project: str = ""  # the folder that the agent worked in
    user_id: str = ""
    tags: tuple[str, ...] = ()
    source: str = ""  # the file that it was imported from
    state: str = ""
    declared_guards: tuple[str, ...] = ()
    dropped_spans: int = 0  # on a sender's note of spans that it could not deliver
    uncounted: str = ""  # a few words on why its run cost more than its calls show
    received_us: int = 0  # set by the store

    # llm
    provider: str = ""
    model: str = ""
    operation: str = ""  # chat, embeddings, ...
    server: str = ""  # the host that was called
    service_tier: str = ""  # flex, priority, batch, ...: it changes the price
    region: str = ""  # where the model ran: so can this
    response_id: str = ""
    previous_response_id: str = ""
    recorded_in: str = ""  # another tracer that recorded this call, in another run
    finish_reason: str = ""  # stop, tool_calls, length, content_filter, error, or the sender's own word
    input_tokens: int | None = None  # includes cache reads and writes
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    long_cache_write_tokens: int | None = None
    output_tokens: int | None = None  # includes reasoning
    reasoning_tokens: int | None = None
    usage_details: dict[str, float] = {}  # see Usage.details
    usage_partial: bool = False
    usage_estimated: bool = False  # a gateway filled in counts that the provider did not give
    passes: int = 0  # above 1, the server read the prompt several times, and the counts are sums
    context_tokens: int | None = None  # of such a call: the prompt's size in its last pass
    cost_usd: float | None = None
    cost_source: CostSource = ""
    fee_usd: float = 0.0  # the part of the cost that is not for tokens, such as web searches
    cost_gap: str = ""  # a few words on what had no price, and so is missing from the cost
    cost_guess: str = ""  # a few words on what was priced at an assumed rate
    miss_usd_per_token: float | None = None  # what an uncached input token cost on this call, less a cached one
    first_chunk_seconds: float | None = None
    prefill_seconds: float | None = None
    segments: str = ""  # the prompt as it was sent, whole or as changes; the analysis reads `Turn.prompt`
    segment_changes: str = ""
    settings_hash: str = ""
    hash_version: int = 0  # of the two above: hashes of different versions cannot be compared
    compacted: bool = False
    cache_requested: bool | None = None
    cache_ttl_seconds: int | None = None
    cache_miss_reason: str = ""
    reread: str = ""  # from an export: a re-read that it took another run to find, in JSON
    preceded_by: tuple[str, ...] = ()  # each an Event
    loaded_tools: tuple[str, ...] = ()  # those that a transcript shows being loaded since the previous call
    tools_known: bool = False  # whether an empty offered_tools means "none"
    offered_tools: tuple[str, ...] = ()
    requested_tools: tuple[RequestedTool, ...] = ()
    delivered_results: tuple[DeliveredResult, ...] = ()

    # tool, guard, verify and brake
    subject: str = ""  # the name of the tool, guard, check or brake
    tool_call_id: str = ""
    fingerprint: str = ""
    result_chars: int | None = None
    result_edges: str = ""
    verdict: Verdict = ""  # a failed end-state check is `reject`
    reason: str = ""
    before_hash: str = ""
    after_hash: str = ""

    # Readable content: a tool's arguments and result, or the text of a model's reply in `output`
    input: str = ""
    output: str = ""

    # As sent, in JSON; content that moved to a column above or to `texts` is not repeated here
    attributes: str = ""
    resource: str = ""
    events: str = ""

    @property
    def seconds(self) -> float:
        return (self.end_ns - self.start_ns) / 1e9

    @property
    def is_security(self) -> bool:
        """Say whether this guard is a security check, which never lets a rejected answer out."""
        return self.name.endswith(SECURITY) or self.subject in ("no_leak", "allowed_tool")

    @property
    def program(self) -> programs.Program:
        """The profile of what sent this span, which says what its user can change."""
        return programs.of_sender(self.scope, self.service)

    @property
    def is_local(self) -> bool:
        """Say whether the user runs this call's model."""
        return self.cost_source == "hourly" or models.is_local(self.provider, self.server, self.model)

    @property
    def needs_price(self) -> bool:
        """Say whether someone bills this call's tokens at a price that is not known."""
        counted = self.input_tokens is not None or self.output_tokens is not None
        return self.cost_usd is None and counted and not self.is_local

    @property
    def why_lower_bound(self) -> str:
        """Why this call may have cost more than `cost_usd`. The `spans` view has the same rule."""
        if self.cost_usd is None:
            if self.needs_price:
                return f"no price for {self.model or 'an unnamed model'}"
            return "a local model's time is not priced" if self.is_local else "a call reported no usage"
        if self.usage_partial and not self.usage_estimated:
            return "some token counts are incomplete"
        return self.cost_gap or self.uncounted

    @property
    def why_estimate(self) -> str:
        if self.cost_usd is None:
            return ""
        return "some usage is estimated" if self.usage_estimated else self.cost_guess

    @property
    def cost_is_lower_bound(self) -> bool:
        return self.cost_usd is not None and bool(self.why_lower_bound)

    @property
    def cost_is_estimate(self) -> bool:
        return bool(self.why_estimate)

    @property
    def prompt_digest(self) -> str:
        """It is equal for equal prompts, however they were sent, and empty if none was recorded."""
        return digest(self.segments.encode()) if self.segments else self.segment_changes[: ID_LENGTH - 1]

    @property
    def named_segments(self) -> list[str]:
        """The ids that the span itself carries."""
        return self.segments.split() or ids_in(self.segment_changes)

    @property
    def usage(self) -> Usage:
        """The counts that a price is applied to."""
        return Usage(
            input_tokens=self.input_tokens,
            cache_read_tokens=self.cache_read_tokens,
            cache_write_tokens=self.cache_write_tokens,
            long_cache_write_tokens=self.long_cache_write_tokens,
            output_tokens=self.output_tokens,
            reasoning_tokens=self.reasoning_tokens,
            passes=self.passes,
            context_tokens=self.context_tokens,
            details=self.usage_details,
            prefill_seconds=self.prefill_seconds or self.first_chunk_seconds,
        )


class Text(msgspec.Struct, gc=False):
    """A prompt segment: one row of `texts`."""

    run_id: str
    segment: str
    text: str  # empty with text capture off
    outline: str = ""  # a segments.Outline, in JSON
