"""Why a call missed its conversation's cache. Each answer is one of three sorts:

the prompt changed                  an edit, another model or setting, a resume, dropped thinking, a shorter prompt
it did not, and the cache missed    not enabled, expired, out of the look-back, evicted, or the provider's own miss
the record cannot say               unknown
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spinwatch.core.segments import ASSISTANT, RESULT, SYSTEM, TOOLS, USER
from spinwatch_queries import units
from spinwatch_queries.findings.diagnosis import clip, names
from spinwatch_queries.findings.kinds.cache_reread.segments import Segments
from spinwatch_queries.span import Event, Span
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.links import size_before
from spinwatch_queries.turns.turn import Edit, Turn


class Miss(NamedTuple):
    segments: Segments
    turn: Turn
    earlier: Turn  # the one whose tokens it read again
    tokens: int

    @property
    def call(self) -> Span:
        return self.turn.call

    @property
    def is_within_a_run(self) -> bool:
        """Another run may be another customer's, and can be deleted, so nothing that only it held is ever quoted."""
        return self.earlier.call.run_id == self.call.run_id

    def quoted(self, edit: Edit) -> str:
        change = self.segments.change(edit.old, edit.new)
        quote = change and (change.quote if self.is_within_a_run else change.place)
        return f" ({quote})" if quote else ""


class Fault(NamedTuple):
    cause: str
    because: str  # It is true of every finding with the same fix.
    detail: str = ""  # This one finding says it instead.
    variant: str = ""  # It picks the fix, where the cause alone does not.
    subject: str = ""  # the tool, guard or setting that the fix names
    edit: Edit | None = None

    @property
    def words(self) -> str:
        return self.detail or self.because


NOT_ENABLED = Fault("not_enabled", "caching was not turned on")
_TOOLS_CHANGED = Fault("tools_changed", "the tool definitions changed")
_SYSTEM_CHANGED = Fault("system_changed", "the system prompt changed")
_MESSAGES_CHANGED = Fault("messages_changed", "an earlier message changed")
_MODEL_CHANGED = Fault("model_changed", "the model changed")
_SETTINGS_CHANGED = Fault("settings_changed", "the request's settings changed")
_PROVIDER_REASONS = {
    **{fault.cause: fault for fault in (_MODEL_CHANGED, _SYSTEM_CHANGED, _TOOLS_CHANGED, _MESSAGES_CHANGED)},
    "input_changed": _MESSAGES_CHANGED,
    **{
        f"{name}_changed": _SETTINGS_CHANGED._replace(detail=f"the request's {name} changed", subject=name)
        for name in ("prompt_cache_key", "text_format", "reasoning_effort", "verbosity", "service_tier")
    },
}
_TOOL_SEARCH = re.compile(r"tool_?search", re.IGNORECASE)
_PAUSE_SECONDS = 600  # the longest that a provider keeps an unused prompt in memory, as a rule
_SLACK_TOKENS = 640  # Caches count in blocks, and a template adds a few tokens of its own.
_SLOWEST_TOKENS_PER_SECOND = 10
_NOMINAL_SECONDS = 0.002  # A reader gives less to a step that its file does not time.
_SHRANK_TOKENS = 200


def explain(miss: Miss) -> list[Fault]:
    """List every fault that would lose the cache by itself, in the order in which to mend them."""
    return [*_changes(miss), *_never_reachable(miss)] or [_inferred(miss)]


def _changes(miss: Miss) -> Iterator[Fault]:
    """Yield the changes that the record or the provider states."""
    turn, call, earlier = miss.turn, miss.call, miss.earlier.call
    stated, is_resumed = _PROVIDER_REASONS.get(call.cache_miss_reason), Event.RESUME in call.preceded_by
    if call.model and earlier.model and call.model != earlier.model:
        was = f" from {clip(earlier.model)}" * miss.is_within_a_run
        yield _MODEL_CHANGED._replace(detail=f"the model changed{was} to {clip(call.model)}")
        return  # Its prompt and settings may well be another model's too.
    for edit in turn.edits:
        fault = describe(miss, edit)
        rejection = edit.role != TOOLS and miss.earlier.rejection
        yield _corrected(fault, clip(rejection.subject)) if rejection else _resumed(fault) if is_resumed else fault
    if turn.new_tail and cache.rules_of(call).strict and cache.stored(earlier) != earlier.cache_read_tokens:
        because = "the last message, which holds the cache breakpoint, is replaced on each call"
        yield _MESSAGES_CHANGED._replace(because=because, variant="moving_tail")
    elif stated and not turn.edits:
        stated = _resumed(stated) if is_resumed else (stated is _TOOLS_CHANGED and _loaded_tools(miss)) or stated
        yield stated._replace(detail=f"{stated.words}, as the provider reports")
    recorded_alike = call.scope == earlier.scope and bool(turn.prompt) == bool(miss.earlier.prompt)
    if call.settings_hash != earlier.settings_hash and recorded_alike and (turn.edits or not stated):
        yield _SETTINGS_CHANGED._replace(detail="the reasoning effort changed" * _is_full_log(turn))


def describe(miss: Miss, edit: Edit) -> Fault:
    fault = {TOOLS: _tools, SYSTEM: _system}.get(edit.role, _history)(miss, edit)
    return fault._replace(edit=edit)


def _tools(miss: Miss, edit: Edit) -> Fault:
    old, new = miss.segments.parts(edit.old), miss.segments.parts(edit.new)
    before = [part.name for part in old if part.name] or list(miss.earlier.call.offered_tools)
    after = [part.name for part in new if part.name] or list(miss.call.offered_tools)
    added, removed = [name for name in after if name not in before], [name for name in before if name not in after]
    if removed and not miss.is_within_a_run:
        removed = ["some tools"]
    if added or removed:
        how = [f"{verb} {names(tools)}" for verb, tools in (("gained", added), ("lost", removed)) if tools]
        detail = f"the tool list {' and '.join(how)}"
        return _TOOLS_CHANGED._replace(detail=detail, variant="tool_set", subject=names(added + removed))
    if before != after:
        return Fault("tools_changed", "the tools came in another order", variant="tool_order")
    if miss.segments.same_content(edit.old, edit.new):
        return Fault("tools_changed", "a tool's schema had its keys in another order", variant="key_order")
    resized = names(part.name for part, other in zip(new, old, strict=False) if part != other and part.name)
    what = f"the definition of {resized} changed" if resized else _TOOLS_CHANGED.because
    return _TOOLS_CHANGED._replace(detail=what + miss.quoted(edit))


def _system(miss: Miss, edit: Edit) -> Fault:
    change = miss.segments.change(edit.old, edit.new)
    if change and change.shared < min(map(miss.segments.chars, (edit.old, edit.new))) / 10:
        return Fault("system_changed", "another system prompt took over the history", variant="hand_off")
    return _SYSTEM_CHANGED._replace(detail=_SYSTEM_CHANGED.because + miss.quoted(edit))


def _history(miss: Miss, edit: Edit) -> Fault:
    message = f"message {edit.position + 1 - miss.earlier.prompt.opens_with(TOOLS)}"
    old, new, cause = miss.segments.parts(edit.old), miss.segments.parts(edit.new), _MESSAGES_CHANGED.cause
    only_thinking = not edit.new and {part.kind for part in old} == {"thinking"}
    if only_thinking or miss.segments.same_content(edit.old, edit.new):
        if [part for part in old if part.kind == "thinking"] != [part for part in new if part.kind == "thinking"]:
            because = "earlier thinking was not sent back as it came"
            return Fault(cause, because, f"{because}, from {message} on", "thinking")
        how = "came back with its keys in another order, or spaced differently"
        return Fault(cause, f"JSON in the history {how}", f"the JSON in {message} {how}", "key_order")
    if not edit.old:
        return _MESSAGES_CHANGED._replace(detail=f"{message} was inserted", variant="inserted")
    if not edit.new:
        return _MESSAGES_CHANGED._replace(detail=f"{message} was removed", variant="trimmed")
    if edit.old[0] == RESULT and miss.segments.chars(edit.new) < miss.segments.chars(edit.old) / 2:
        calls = {part.id: part.name for part in miss.segments.parts(*miss.turn.prompt.ids) if part.kind == "call"}
        tool = names(filter(None, (result.name or calls.get(result.id) for result in new))) or "a tool"
        detail = f"the result of {tool} in {message} was shortened"
        return Fault(cause, "old tool results were shortened", detail, "shortened", tool)
    return _MESSAGES_CHANGED._replace(detail=f"{message} changed{miss.quoted(edit)}")


def _is_full_log(turn: Turn) -> bool:
    """Some transcripts have the whole history, and of the settings only the reasoning effort."""
    return turn.call.program.logs_history and not turn.prompt


def _corrected(fault: Fault, guard: str) -> Fault:
    if fault.variant in ("key_order", "thinking", "shortened"):
        return fault
    because = f"corrections rewrote {'the system prompt' if fault.cause == 'system_changed' else 'earlier messages'}"
    detail = f"{fault.words.partition(' (')[0]} after the {guard} guard's rejection"
    return Fault(fault.cause, because, detail, "correction", guard, fault.edit)


def _resumed(fault: Fault) -> Fault:
    return fault._replace(detail=f"{fault.words} when the session was resumed", variant="resumed")


def _loaded_tools(miss: Miss) -> Fault | None:
    """Some transcripts name the tools, and others show only the search for them."""
    because, tools = "tools were loaded mid-run", names(miss.call.loaded_tools)
    searches = [step.subject for step in miss.earlier.steps if _TOOL_SEARCH.fullmatch(step.subject)]
    if not (tools or (searches and not miss.turn.prompt.opens_with(TOOLS))):
        return None
    detail = f"{because} ({tools})" if tools else f"{because}, by {searches[0]}"
    return Fault("tools_changed", because, detail, "tool_set", tools or "the tools that the agent searched for")


def _never_reachable(miss: Miss) -> Iterator[Fault]:
    """Say why the earlier prompt was not in the cache, whatever this one looked like."""
    earlier, rules, owns_code = miss.earlier.call, cache.rules_of(miss.earlier.call), miss.call.program.owns_code
    stored = cache.stored(earlier) if rules.strict and earlier.passes <= 1 else None
    if stored == 0 and earlier.cache_requested is not False and not owns_code:
        # Coding agents ask for caching themselves, and a proxy that counts no cached tokens looks the same as none.
        yield Fault("unknown", "the call before it reported nothing cached", variant="not_enabled")
    elif earlier.cache_requested is False or (stored == 0 and not earlier.cache_requested):
        yield NOT_ENABLED
    elif stored == 0 or (stored and owns_code and _stayed_behind(miss, stored)):
        yield NOT_ENABLED._replace(because="caching was not turned on for the history", variant="history")
    elif rules.strict and miss.turn.idle_seconds > (rules.lifetime_seconds or 0):
        yield _expired(miss.turn.idle_seconds)


def _stayed_behind(miss: Miss, stored: int) -> bool:
    """The last breakpoint is short of the history's end, and either all before it was read or it has not moved."""
    call, now = miss.call, cache.stored(miss.call) or 0
    has_not_moved = abs(now - stored) < (call.input_tokens or 0) - now and not miss.turn.new_tail
    return miss.earlier.size - stored > miss.tokens / 10 and (stored <= (call.cache_read_tokens or 0) or has_not_moved)


def _expired(idle: float) -> Fault:
    return Fault("expired", "the cache had expired", f"the cache had expired after {units.seconds(idle)} idle")


def _inferred(miss: Miss) -> Fault:
    """With no change stated, go by what happened just before the call."""
    turn, call, rules, idle = miss.turn, miss.call, cache.rules_of(miss.earlier.call), _pause(miss)
    if Event.RESUME in call.preceded_by:
        return Fault("resumed", "the session was resumed, which rebuilt the prompt")
    if Event.ROLLBACK in call.preceded_by:
        return _MESSAGES_CHANGED._replace(because="the conversation was rewound", variant="rewound")
    if fault := _loaded_tools(miss) or _dropped_thinking(miss, idle):
        return fault
    if idle > (rules.lifetime_seconds or idle):
        return _expired(idle)
    added = turn.added if turn.compared and not turn.new_tail else []
    blocks = max(len(miss.segments.parts(*added)), len(added), 2 * len(miss.earlier.call.requested_tools))
    if rules.strict and blocks >= cache.LOOKBACK_BLOCKS:
        because = f"one turn added more than the {cache.LOOKBACK_BLOCKS} blocks that a cache breakpoint looks back"
        return Fault("lookback", because, f"one turn added {blocks} blocks, beyond a cache breakpoint's look-back")
    return _unseen(miss) or _provider_side(miss, idle)


def _pause(miss: Miss) -> float:
    """Count the idle seconds that can explain the miss. A cache that kept some of the history had outlived them."""
    call, opening, idle = miss.call, miss.earlier, miss.turn.idle_seconds
    is_timed = any(step.seconds > _NOMINAL_SECONDS for step in miss.earlier.steps)
    if call.first_chunk_seconds is None and not (call.is_local or is_timed):
        # A file that has one time for each step counts a tool's time in the call after it.
        idle += max(0.0, call.seconds - (call.output_tokens or 0) / _SLOWEST_TOKENS_PER_SECOND) * bool(opening.steps)
    while idle > cache.SHORT and opening.earlier and not opening.compacted:
        opening = opening.earlier
    return idle if (call.cache_read_tokens or 0) <= opening.size else 0.0


def _unseen(miss: Miss) -> Fault | None:
    """Say what a record short of the whole prompts can tell. Return None if the prompt was only added to."""
    turn, call, who = miss.turn, miss.call, miss.call.program
    because = "the cache missed for a reason that the record does not show"
    is_comparable = call.passes <= 1 and not turn.new_tail and size_before(turn) == miss.earlier.size
    shrank = miss.earlier.size - turn.size if is_comparable else 0
    shrunk = f"it shrank by {units.tokens(shrank)} tokens"
    if turn.compared or (turn.held and turn.prompt and miss.earlier.prompt):
        # A log of the history alone does not show what else was sent with it.
        if call.tools_known or turn.prompt.opens_with(TOOLS) or (who.owns_code and not miss.earlier.asked_for_tools):
            because = "the server removed something from the prompt"
            trimmed = Fault("prompt_shrank", because, f"{because}: the request only grew, yet {shrunk}", "server_trims")
            return trimmed if shrank >= _SHRANK_TOKENS else None
        return Fault("unknown", because, f"{because}: the messages are the same, but it lacks the rest of the request")
    asked = Event.USER_MESSAGE in call.preceded_by
    if _is_full_log(turn) and Event.RECONFIGURED not in call.preceded_by and (asked or shrank <= 0):
        return None
    if shrank >= _SHRANK_TOKENS and not who.owns_code:
        because = f"{who.name} removed something from the prompt"
        return Fault("prompt_shrank", because, f"{because}{' at a new user message' * asked}: {shrunk}")
    return Fault("unknown", because, f"{because}, at a new user message" * asked)


def _provider_side(miss: Miss, idle: float) -> Fault:
    call, who = miss.call, "server" if miss.call.is_local else "provider"
    unchanged = "the prompt was only added to" if miss.turn.prompt else "the transcript shows only additions"
    between = miss.segments.run.calls[miss.earlier.number : miss.turn.number - 1]
    if call.is_local and any(other.server == call.server for other in between):
        return Fault("evicted", "another conversation's call took the server's cache in between", variant="slots")
    if idle > _PAUSE_SECONDS and not cache.rules_of(call).strict:
        because = f"the {who} no longer had the cache after a pause"
        return Fault("evicted", because, f"{because} of {units.seconds(idle)}, though {unchanged}")
    return Fault("provider_missed", f"the {who} missed its cache, though {unchanged}")


def _dropped_thinking(miss: Miss, idle: float) -> Fault | None:
    """Some servers drop thinking from the history once a new user message follows it.

    It is named when the cache was read as far as the first thought. If it stopped earlier still, the model must be
    known to drop thinking.
    """
    call, rules, read = miss.call, cache.rules_of(miss.call), miss.call.cache_read_tokens or 0
    if not _follows_user(miss.segments, miss.turn):
        return None
    for kept, thought in _first_thoughts(miss.segments, miss.earlier):
        exact = abs(kept - read) <= _SLACK_TOKENS
        # A cache with breakpoints falls back to the last one that it still finds, however far back that is.
        mostly = size_before(miss.turn) - kept >= miss.tokens / 2 and idle <= _PAUSE_SECONDS
        explains = exact or (rules.drops_thinking and read < kept and (rules.strict or mostly))
        if call.is_local and (explains if thought else exact):
            what = "dropped the last turn's reasoning" if thought else "rewrote the last turn"
            because = f"the server's chat template {what} at a new user message"
            return Fault("thinking_dropped", because, variant="template")
        if thought and explains:
            what = "thinking" if rules.strict else "reasoning"
            return Fault("thinking_dropped", f"the API dropped the last turn's {what} at a new user message")
    return None


def _first_thoughts(segments: Segments, last: Turn) -> Iterator[tuple[int, bool]]:
    """Yield the prompt's size before an exchange's first thought, or at its start, and whether it had a thought.

    This takes the last two exchanges with the user, because a message typed while the agent works ends none.
    """
    turn, thinker, exchanges = last, None, 0
    while exchanges < 2:
        if not turn.earlier or _follows_user(segments, turn):
            if turn is not last:
                yield (thinker or turn).size, thinker is not None
            thinker, exchanges = None, exchanges + 1
        if not turn.earlier:
            return
        if turn.held or not turn.prompt:
            thought = Event.THINKING in turn.call.preceded_by or bool(turn.earlier.call.reasoning_tokens)
        else:
            thought = segments.has(turn.added, ASSISTANT, "thinking")
        thinker, turn = turn.earlier if thought else thinker, turn.earlier


def _follows_user(segments: Segments, turn: Turn) -> bool:
    """Text beside a tool's result counts as a user message too."""
    is_told = Event.USER_MESSAGE in turn.call.preceded_by or USER in turn.added_roles
    return is_told or segments.has(turn.added, RESULT, "text")
