"""Sizes the parts of a prompt that was not recorded, as in a transcript.

The reported input grew by the earlier reply, whose size its own call reported, and by what answered that reply.
"""

from spinwatch.core.segments import USER
from spinwatch_queries.bill import SUMMARY, Part
from spinwatch_queries.span import Event, Span
from spinwatch_queries.turns.parts import CHARS_PER_TOKEN, FRAMING, HEAD, PROSE, Context, Item, estimated, fit
from spinwatch_queries.turns.turn import Turn

_TOOL_OUTPUT = 1.3  # like PROSE, for code, paths and line numbers
_USER_TOKENS = 30  # a message whose size nothing shows
_CALL_TOKENS = 60  # the least that asking for a tool takes
_CLEARED = 0.7  # a compaction that keeps more of the prompt than this only cleared old results


def first(turn: Turn, system_chars: int = 0) -> Context:
    """A transcript may hold the system prompt, though not the tools or the rest of what was sent with it."""
    system = min(round(PROSE * system_chars / CHARS_PER_TOKEN), turn.size)
    items = [Item("head", "", turn.size - system, turn.number), Item("system", "", system, turn.number)]
    items = [item for item in items if item.tokens]
    return Context.of(items, [item.tokens for item in items], turn.size)


def grown(before: Context, earlier: Turn, turn: Turn) -> Context:
    call, size = turn.call, turn.size
    if turn.compacted and size < _CLEARED * before.tokens:
        return _restarted(before, earlier.call, turn)
    growth, results = size - before.tokens, _results(earlier, call)
    expected = estimated(results)
    reply = _reply(earlier.call, growth - round(PROSE * expected), earlier.number)
    others = _others(earlier, turn) if call.preceded_by or call.loaded_tools or not results else []
    spoken = reply.tokens - reply.thinking
    if growth < 0 or (others and growth < spoken + expected):
        # Something older left the prompt, so the growth does not size what is new.
        reply.tokens, reply.thinking = spoken, 0
        new = [reply, *results, *others]
        fit(new, kept := min(estimated(new), max(growth, size // 2)))
        return before.shrunk(size - kept, results_first=turn.compacted).then(new)
    if earlier.call.usage_partial or earlier.call.output_tokens is None:
        if results:
            reply.tokens = max(reply.tokens, growth - round(_TOOL_OUTPUT * expected) - estimated(others))
        if Event.THINKING in call.preceded_by:
            reply.thinking = reply.tokens - spoken
        if others and results:
            others[0].tokens += (unsure := (reply.tokens - spoken) // 2)
            reply.tokens, reply.thinking = reply.tokens - unsure, min(reply.thinking, reply.tokens - unsure)
    reply.tokens = min(reply.tokens, growth)
    room = growth - reply.tokens
    fit(results, shown := min(room, round(_TOOL_OUTPUT * expected)) if others else room)
    if others:
        fit(others, room - shown)
    return before.then([reply, *results, *others])


def _restarted(before: Context, earlier: Span, turn: Turn) -> Context:
    """Size a prompt whose history was replaced. The head stays. Where the sender says so, the rest is a summary."""
    call, size = turn.call, turn.size
    if call.model != earlier.model and not call.compacted:
        return first(turn)
    if Event.ROLLBACK in call.preceded_by:
        head = before.only([end <= size for end in before.strand.bounds[1:]])
    else:
        head = before.only([item.part in HEAD for item in before.items])
    if head.tokens > size:
        return head.shrunk(size)
    part: Part = "assistant" if call.compacted else "unexplained"
    return head.then([Item(part, SUMMARY if call.compacted else "", size - head.tokens, turn.number)])


def _results(earlier: Turn, call: Span) -> list[Item]:
    framing, number = FRAMING["result"], earlier.number
    if not earlier.steps:
        return [Item("tool_result", tool.name, framing, number) for tool in earlier.call.requested_tools]
    delivered, results = {}, []
    for result in call.delivered_results:
        delivered[result.id or None] = result.chars
    for step in earlier.steps:
        chars = delivered.get(step.tool_call_id, step.result_chars or 0)
        results.append(Item("tool_result", step.subject, framing + chars // CHARS_PER_TOKEN, number))
    return results


def _reply(earlier: Span, room: int, turn: int) -> Item:
    output, reasoning = earlier.output_tokens or 0, earlier.reasoning_tokens or 0
    if earlier.usage_partial or earlier.output_tokens is None:
        shown = len(earlier.output) // CHARS_PER_TOKEN + _CALL_TOKENS * len(earlier.requested_tools)
        return Item("assistant", "", max(output, round(PROSE * shown)), turn)
    if reasoning and room < output - reasoning / 2:  # its reasoning was not carried over
        return Item("assistant", "", max(0, output - reasoning), turn)
    return Item("assistant", "", output, turn, min(reasoning, output))


def _others(earlier: Turn, turn: Turn) -> list[Item]:
    """Return what was added besides the reply and the results. Where there was no result, there must be something."""
    if turn.call.loaded_tools:
        return [Item("tools", name, _USER_TOKENS, turn.number) for name in turn.call.loaded_tools]
    return [Item(part, "", _USER_TOKENS, turn.number)] if (part := _what_followed(earlier, turn)) else []


def _what_followed(earlier: Turn, turn: Turn) -> Part | None:
    events = turn.call.preceded_by
    is_unseen = Event.RESUME in events or Event.RECONFIGURED in events
    if Event.USER_MESSAGE in events and not is_unseen:
        return "user"
    if Event.HOSTED_TOOL in events or turn.call.passes > 1 or earlier.call.passes > 1:
        return "tool_result"
    if is_unseen:
        return "unexplained"
    if earlier.asked_for_tools:
        return None if earlier.call.requested_tools or earlier.steps else "tool_result"
    answered = earlier.call.finish_reason == "stop" or earlier.call.output or earlier.rejection
    return "user" if answered or turn.prompt.last.startswith(USER) else "unexplained"
