"""What to do about a re-read, in the terms of whoever reads it. A fix is looked up by its fault's variant or cause."""

from functools import cached_property
from typing import NamedTuple

from spinwatch.core.attributes import GATEWAY_SCOPE
from spinwatch.core.vendors.models import model
from spinwatch_queries import prose
from spinwatch_queries.findings.kinds.cache_reread.causes import Fault, Miss
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.span import Span
from spinwatch_queries.turns import cache
from spinwatch_queries.turns.cache import HOUR, SHORT, Request
from spinwatch_queries.turns.record import list_prices, rows_of


class Fix(NamedTuple):
    text: str
    beyond_control: bool = False


_COMPACT_FIRST = "Compact the history before a long pause: keeping the cache through it is impossible or dearer."
_OWN_CODE = {
    "system_changed": "Keep the system prompt fixed, and put what varies, such as the time, in the newest message.",
    "hand_off": "Give the agents one system prompt and append each one's instructions, or hand over only a summary.",
    "correction": "Append a guard's warning as a new message, and leave the earlier prompt as it is. "
    "This concerns the {subject} guard.",
    "tools_changed": "Keep each tool's definition fixed, and put what varies in a message or in the tool's result.",
    "tool_set": "Offer the same tools on every call, and refuse a call that is not allowed yet. "
    "This concerns {subject}.",
    "tool_order": "Sort the tools by name before every call.",
    "key_order": "Keep JSON exactly as it was first sent: store it as text, or sort its keys from the first call on.",
    "messages_changed": "Leave a message as it is once it has been sent, and append what is new.",
    "inserted": "Append new context after the history instead of inserting it.",
    "trimmed": "Trim the history rarely and by a lot, not a little on every call.",
    "shortened": "Shorten a tool's result before it is first sent, or clear old results rarely and many at once. "
    "This concerns {subject}.",
    "thinking": "Send thinking back exactly as it came, on every call, or leave it out from the start.",
    "moving_tail": "Put the {marker} on the message before the one that is replaced, or leave that one in the history.",
    "model_changed": "Keep a conversation on one model: each model has its own cache.",
    "settings_changed": "Keep {subject} the same through a conversation.",
    "prefix_varies": "Move what varies behind the shared text, to the end of the first user message{then_mark}.",
    "not_enabled": "Turn on prompt caching, with a {marker}{lifetime} on the last message.",
    "history": "Put a {marker}{lifetime} on the last message of every call, and check that no proxy drops it.",
    "shared_prefix": "Put a {marker} on the last block that conversations share, such as the system prompt.",
    "lookback": "Keep a second {marker} on the last block of the previous request, so that the look-back finds it.",
    "expired": _COMPACT_FIRST,
    "evicted": _COMPACT_FIRST,
    "template": 'Send `chat_template_kwargs: {{"preserve_thinking": true}}` if the template offers that, or leave the '
    "reasoning out of the history from the start.",
    "server_trims": "Have the server trim rarely and by a lot (`clear_at_least` in Anthropic's context editing), or "
    "give it a context window that holds the whole history.",
    "slots": "Give the server a cache slot for each conversation (llama.cpp's `--parallel`, `OLLAMA_NUM_PARALLEL`), or "
    "send the other calls to another server.",
}
_BEFORE_A_PAUSE = (
    "Before a long pause, run {compact}; after one, start a new session if the task is new. A cache that outlasts "
    "these pauses is not on offer, or would not pay."
)
_PAST_THE_HOUR = "before a pause of over an hour. The hour's dearer writes take back a part of the saving."
# A program's setting holds for all its sessions, and those without pauses only pay more.
_IF_IT_PAYS = (
    "before a pause of over an hour. The hour's dearer writes pay in sessions like this one, but perhaps not over all "
    "of yours: check first with `spinwatch what-if --cache-ttl 1h`."
)
_ANY_PROGRAM = {
    "model_changed": "Choose the model at the start of a session and keep it: each model has its own cache.",
    "settings_changed": "Choose the reasoning effort and similar settings at the start of a session, and keep them.",
    "tools_changed": "Connect MCP servers before a session starts, and leave them as they are until it ends.",
    "tool_set": "Have tools loaded when a session starts: connect MCP servers first, and leave them connected. "
    "This concerns {subject}.",
    "resumed": "Keep one session open instead of resuming for each prompt, and run {compact} before you leave.",
    "expired": _BEFORE_A_PAUSE,
    "evicted": _BEFORE_A_PAUSE,
    "not_enabled": "Check that neither a setting of {program} nor a proxy turns prompt caching off.",
    "history": "Check that neither a setting of {program} nor a proxy turns prompt caching off.",
    "template": "Start the server with a chat template that keeps earlier reasoning (`preserve_thinking`).",
    "slots": _OWN_CODE["slots"],
}
# A gateway sees the edit, but not who made it, nor that the session was resumed with other options.
_IF_YOURS = (
    "Keep {yours} the same through a session, also when you resume it, and put what varies in your message. "
    "If the text that changed is not yours, it is {program}'s own doing."
)
_SETTINGS = "tool choice, thinking, reasoning effort, response format and cache key"


class Fixes:
    def __init__(self, run: RecordedRun) -> None:
        self._run = run

    @cached_property
    def lifetime(self) -> int:
        """Find the lifetime with which a strict cache would make this run cheapest, or 0 if no cache is cheapest."""
        rows, readable = rows_of(self._run, list_prices()), {}
        for turn, row in zip(self._run.turns, rows, strict=True):
            if turn.is_chat and row.terms.rules.strict:
                # A miss soon after a write has some other cause, which no lifetime cures.
                was_written = turn.earlier and (cache.stored(turn.earlier.call) or 0) >= 0.9 * turn.earlier.size
                readable[row] = 0 if was_written and turn.idle_seconds <= SHORT else cache.reusable(turn)

        def bill(lifetime: int) -> float:
            def keep(request: Request) -> None:
                if request.was in readable:
                    request.lifetime, request.marked, request.readable = lifetime, True, readable[request.was]

            uses = [sent.use for sent in cache.simulate(rows, [keep]) if sent.marked] if lifetime else []
            return sum(0.25 * use.written + 0.75 * use.long - 0.9 * use.read for use in uses)  # in fresh tokens

        return min((0, SHORT, HOUR), key=bill)

    def by_cure(self, miss: Miss, fault: Fault) -> Fault:
        """A fault that a longer lifetime cures has its own variant, since one fingerprint means one fix."""
        is_pause = (fault.variant or fault.cause) in ("expired", "evicted")
        return fault._replace(variant="lifetime") if is_pause and self._longer_lifetime(miss) else fault

    def of(self, miss: Miss, faults: list[Fault]) -> Fix:
        fixes = [self._fix(miss, fault) for fault in faults]
        steps = list(dict.fromkeys(fix.text for fix in fixes if not fix.beyond_control))
        if len(steps) < 2:
            return Fix(steps[0]) if steps else fixes[0]
        too_early = "Caching alone would raise the bill, so turn it on last." * (faults[-1].cause == "not_enabled")
        return Fix(prose.joined([*steps, too_early]))

    def _fix(self, miss: Miss, fault: Fault) -> Fix:
        call, who, strict = miss.call, miss.call.program, cache.rules_of(miss.call).strict
        match fault.variant or fault.cause:
            case "unknown":
                remedy = who.record_requests
                return Fix(f"Only the prompts can tell an edit from the provider's own miss. {remedy}")
            case "provider_missed":
                return _provider_missed(call)
            case "thinking_dropped":
                return _thinking_dropped(call)
            case "lifetime":
                return Fix(self._longer_lifetime(miss))
        table = _OWN_CODE if who.owns_code else {**_ANY_PROGRAM, **who.cache_fixes}
        is_seen_edit = fault.cause == "system_changed" and call.scope == GATEWAY_SCOPE
        if not (text := table.get(fault.variant) or table.get(fault.cause) or _IF_YOURS * is_seen_edit):
            return Fix(who.cannot_change, beyond_control=True)
        return Fix(
            text.format(
                subject=fault.subject or _SETTINGS,
                program=who.name,
                compact=who.compact,
                yours=who.own_instructions,
                marker=_marker(call),
                then_mark=f", and end the shared text with a {_marker(call)}" * strict,
                lifetime=' with `"ttl": "1h"`' if "{lifetime}" in text and self.lifetime == HOUR else "",
            )
        )

    def _longer_lifetime(self, miss: Miss) -> str:
        """Say how to keep the cache through the run's pauses, if there is a way and it costs less than it saves."""
        call, who, rules = miss.call, miss.call.program, cache.rules_of(miss.earlier.call)
        if call.is_local:
            return "Keep the model loaded through pauses (`OLLAMA_KEEP_ALIVE`), and give its cache enough memory."
        if rules.strict and (rules.lifetime_seconds or 0) < HOUR and self.lifetime == HOUR:
            if who.owns_code:
                return f'Add `"ttl": "1h"` to each {_marker(call)}, and compact the history {_PAST_THE_HOUR}'
            return who.longer_cache and f"{who.longer_cache}, and run {who.compact} {_IF_IT_PAYS}"
        would_last = rules.extended_retention and rules.lifetime_seconds != 24 * HOUR >= miss.turn.idle_seconds
        return 'Send `prompt_cache_retention: "24h"`, which costs nothing extra.' * (who.owns_code and would_last)


def _marker(call: Span) -> str:
    if call.provider == "aws.bedrock":
        return "`cachePoint`"
    return "`cache_control` marker" if cache.rules_of(call).strict else "`prompt_cache_breakpoint`"


def _provider_missed(call: Span) -> Fix:
    owns_code = call.program.owns_code
    if call.is_local:
        return Fix(
            "Check that the server's prompt cache is on and holds the whole prompt; with a sliding-window model, "
            "llama.cpp also needs `--swa-full`."
        )
    if owns_code and call.provider == "openrouter":
        return Fix("Keep a conversation with one of OpenRouter's providers: each has its own cache.")
    has_key = owns_code and model(call.model).maker == "openai"
    hint = " One `prompt_cache_key` for each conversation makes it rarer." * has_key
    return Fix(f"There is nothing to change in the prompt: the miss was on the provider's side.{hint}", True)


def _thinking_dropped(call: Span) -> Fix:
    who, known = call.program, model(call.model, call.provider, call.server)
    if not who.owns_code:
        other = f"You cannot change this in {who.name}, except with a model that keeps it: {known.keeps_thinking}."
        return Fix(other if known.cache.drops_thinking and known.keeps_thinking else who.cannot_change, True)
    if known.maker == "anthropic":
        edit = '{"type": "clear_thinking_20251015", "keep": "all"}'
        return Fix(f"Keep earlier thinking, with `{edit}` among the edits of `context_management`.")
    if known.maker == "openai":
        return Fix('Keep earlier reasoning with `reasoning: {"context": "all_turns"}`, the default from GPT-5.6.')
    return Fix("Use the provider's option that keeps earlier reasoning, or leave reasoning out of the history.")
