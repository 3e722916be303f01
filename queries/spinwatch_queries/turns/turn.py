"""A turn: one model call, with what is known of its place in its conversation."""

from collections import Counter
from typing import NamedTuple

import msgspec

from spinwatch.core.usage import ADVISOR, UNLOGGED
from spinwatch_queries.span import Span
from spinwatch_queries.turns.invocations import Invocation
from spinwatch_queries.turns.parts import Context
from spinwatch_queries.turns.prompt import Prompt

NOT_CHATS = frozenset({"embeddings", ADVISOR, UNLOGGED})  # operations that are no step of a conversation


class Edit(NamedTuple):
    """The first difference from the earlier prompt in the tools, in the system prompt or in the history."""

    role: str  # TOOLS, SYSTEM, or empty for the history
    position: int  # in the earlier prompt
    old: str  # empty when a segment was added
    new: str  # empty when one was removed


class Turn(msgspec.Struct, eq=False):
    number: int  # from 1; 0 for a turn of the session's earlier runs
    call: Span
    prompt: Prompt
    invocation: Invocation
    steps: list[Span] = []  # the tool calls that it asked for
    guards: list[Span] = []  # the firings that judged it

    # From its call
    is_chat: bool = False
    held: bool = False  # the provider holds the history, so the prompt shows only the head and what is new
    is_whole: bool = False  # all of its prompt was recorded
    size: int = 0  # the prompt's tokens, or 0 if they are unknown
    cached_at: int = 0  # a prompt can be read from the cache once its reply has begun

    # Set by `links`
    earlier: "Turn | None" = None  # the turn that it continues
    edits: tuple[Edit, ...] = ()  # in the order in which a provider reads them
    edited_at: int | None = None  # of two compared prompts, the index of the first segment that differs
    new_tail: bool = False  # only the earlier prompt's last message is gone, as with a reminder that moves along
    compacted: bool = False

    # Set by `sizes`, unless the call reported no input or belongs to an earlier run
    parts: Context | None = None

    def __post_init__(self) -> None:
        call = self.call
        self.is_chat, self.held = call.operation not in NOT_CHATS, bool(call.previous_response_id)
        self.is_whole = self.prompt.length > 0 and not self.held
        self.size = call.context_tokens or call.input_tokens if call.input_tokens else 0
        began = call.first_chunk_seconds
        self.cached_at = call.start_ns + int(began * 1e9) if began else call.end_ns

    def __repr__(self) -> str:
        return f"Turn({self.number})"

    @property
    def compared(self) -> bool:
        return self.earlier is not None and self.is_whole and self.earlier.is_whole

    @property
    def added(self) -> list[str]:
        """The segments that the earlier prompt lacked."""
        if self.earlier is None or self.held:
            return self.prompt.ids
        if self.prompt.extends(self.earlier.prompt):
            return self.prompt.after(self.earlier.prompt)
        known, added = Counter(self.earlier.prompt.ids), []  # counted, since a user can say the same thing twice
        for segment in self.prompt.ids:
            known[segment] -= 1
            if known[segment] < 0:
                added.append(segment)
        return added

    @property
    def added_roles(self) -> str:
        """The roles of those segments, such as "ARR" for a reply and two results."""
        return "".join(segment[0] for segment in self.added)

    @property
    def idle_seconds(self) -> float:
        """How long the earlier turn's prompt had lain in the cache."""
        return (self.call.start_ns - self.earlier.cached_at) / 1e9 if self.earlier else 0.0

    @property
    def rejection(self) -> Span | None:
        return next((guard for guard in self.guards if guard.verdict == "reject"), None)

    @property
    def asked_for_tools(self) -> bool:
        return bool(self.call.requested_tools or self.steps) or self.call.finish_reason == "tool_calls"
