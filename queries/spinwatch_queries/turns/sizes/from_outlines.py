"""Sizes the parts of a recorded prompt, from the outlines of its segments."""

from collections.abc import Mapping
from itertools import chain, takewhile

from spinwatch.core.segments import ASSISTANT, RESULT, SYSTEM, TOOLS, Outline
from spinwatch_queries.bill import Part
from spinwatch_queries.span import Span
from spinwatch_queries.turns.parts import CHARS_PER_TOKEN, FRAMING, PROSE, Context, Item, estimated, fit, scaled
from spinwatch_queries.turns.turn import Turn

_PARTS: dict[str, Part] = {TOOLS: "tools", SYSTEM: "system", ASSISTANT: "assistant"}
_DENSEST = 4.5  # like PROSE, for a token to each character, as in Chinese
_SLACK = 30  # tokens that a template may add to any prompt


class Outlined:
    """Sizes prompts from outlines, and remembers the items of each segment."""

    def __init__(self) -> None:
        self.outlines: Mapping[str, Outline] = {}
        self._lacked: set[str] = set()
        self._items: dict[str, list[Item]] = {}  # by segment
        self._tools: dict[str, str] = {}  # by the id of a tool call

    def holds(self, outlines: Mapping[str, Outline]) -> bool:
        """Say whether these outlines say the same about every segment that was looked up."""
        is_same = outlines is self.outlines or self.outlines.items() <= outlines.items()
        return is_same and outlines.keys().isdisjoint(self._lacked)

    def covers(self, turn: Turn) -> bool:
        if turn.prompt.last not in self.outlines:
            self._lacked.add(turn.prompt.last)
            return False
        return not turn.held

    def parts(self, turn: Turn, sized: Turn | None) -> Context:
        """`sized` is the latest turn of its conversation that has a size."""
        before = sized.parts if sized else None
        if turn.earlier and sized and before and before.is_outlined and turn.prompt.extends(sized.prompt):
            parts = self._appended(before, turn.earlier, turn, turn.prompt.after(sized.prompt))
        else:
            parts = self._whole(before, turn)
        parts.is_outlined = True
        return parts

    def _appended(self, before: Context, earlier: Turn, turn: Turn, segments: list[str]) -> Context:
        """Size a prompt that only gained these segments, which share the growth of the reported input."""
        new = [item for segment in segments for item in self._read(segment, earlier.number, turn.number)]
        _name_results(new, earlier.call)
        size, growth = turn.size, turn.size - before.tokens
        is_short = new and new[-1].part == "user" and growth < 0.8 * estimated(new)
        if growth <= 0 or (is_short and any(item.thinking for item in before.items)):  # Something older has left.
            for item in new:
                item.tokens, item.thinking = item.tokens - item.thinking, 0
            fit(new, kept := min(estimated(new), size // 2) if growth else 0)
            if size - kept < before.tokens:
                return before.shrunk(size - kept, results_first=True).then(new)
        _size_growth(new, growth, earlier.call, turn.number)
        return before.then(new)

    def _whole(self, before: Context | None, turn: Turn) -> Context:
        """Size a first or an edited prompt. What was sized before keeps its size where the total allows."""
        segments, known, size, number = turn.prompt.ids, self._items, turn.size, turn.number
        unseen = [segment for segment in segments if segment not in known]
        new = [item for segment in dict.fromkeys(unseen) for item in self._read(segment, max(1, number - 1), number)]
        items = list(chain.from_iterable(map(known.__getitem__, segments)))
        total, expected = estimated(items), estimated(new)
        room = size - (total - expected)
        if _hides_a_head(before, turn, total) and room > PROSE * expected and not any(i.elastic for i in new):
            fit(new, round(PROSE * expected))
            items.insert(0, Item("head", "", max(0, size - estimated(items)), number))
        elif new and room >= expected / 2 and (room <= 2 * expected or any(item.elastic for item in new)):
            fit(new, room)
        elif expected == total:
            fit(new, size)
        items = items or [Item("unexplained", "", size, number)]
        sizes = [item.tokens for item in items]
        if sum(sizes) != size:
            sizes = scaled(sizes, size)
        fresh = list(takewhile(set(new).__contains__, reversed(items)))
        return Context.of(items, sizes, sum(sizes[len(sizes) - len(fresh) :]))

    def _read(self, segment: str, asked_turn: int, turn: int) -> list[Item]:
        """Return a segment's items, with estimated sizes: one for a reply, and else one for each part."""
        items = self._items[segment] = []
        part = _PARTS.get(segment[0], "user")
        if (outline := self.outlines.get(segment)) is None:  # the span that described it was lost
            self._lacked.add(segment)
            items.append(Item("tool_result" if segment[0] == RESULT else part, "", FRAMING["text"], turn, elastic=True))
            return items
        if part == "assistant":
            items.append(Item(part, "", 0, asked_turn))
        for piece in outline.parts:
            kind = piece.kind
            tokens = FRAMING[kind] + piece.chars // CHARS_PER_TOKEN
            if part == "assistant":
                items[0].tokens += tokens
                if kind == "call":
                    self._tools[piece.id] = piece.name
                elif kind == "thinking":
                    items[0].thinking += tokens
            elif kind == "result":
                items.append(Item("tool_result", piece.name or self._tools.get(piece.id, ""), tokens, asked_turn))
            else:
                items.append(Item(part, piece.name if part == "tools" else "", tokens, turn, elastic=kind == "media"))
        return items


def _hides_a_head(before: Context | None, turn: Turn, expected: int) -> bool:
    """Whether the prompt began with something unrecorded, such as tool definitions that its sender left out."""
    if before and before.length and before.strand.items[0].part == "head":
        return True
    call = turn.call
    lacks_tools = (call.offered_tools or call.requested_tools) and not turn.prompt.opens_with(TOOLS)
    return turn.size > (PROSE if lacks_tools else _DENSEST) * expected + _SLACK


def _name_results(new: list[Item], earlier: Span) -> None:
    """A segment that was stored as text alone names no tool, but the call before it does."""
    if unnamed := [item for item in new if item.part == "tool_result" and not item.name]:
        names = [tool.name for tool in earlier.requested_tools]
        if len(set(names)) == 1 or len(names) == len(unnamed):
            for place, item in enumerate(unnamed):
                item.name = names[place % len(names)]


def _size_growth(new: list[Item], growth: int, earlier: Span, turn: int) -> None:
    replies = [item for item in new if item.part == "assistant"]
    others = [item for item in new if item.part != "assistant"]
    said, thinking, rest = estimated(replies), sum([item.thinking for item in replies]), estimated(others)
    # A result may hold an image, and some senders cut what they record of one.
    may_be_larger = any(item.elastic or item.part == "tool_result" for item in others)
    taken = said and _reply_tokens(said, thinking, rest, growth, earlier)
    visible = [(item, item.tokens - item.thinking) for item in replies if item.thinking] if thinking else ()
    fit(replies, taken)
    for item, tokens in visible:
        item.thinking = max(0, item.tokens - tokens)
    room = growth - taken
    shown = room if may_be_larger or (others and room <= _DENSEST * rest + _SLACK) else round(PROSE * rest)
    fit(others, shown)
    if room > shown:
        new.append(Item("unexplained", "", room - shown, turn))


def _reply_tokens(said: int, thinking: int, rest: int, growth: int, earlier: Span) -> int:
    """Return the reply's share of the growth. Its own call's count holds if it is carried as it was written."""
    visible, output = said - thinking, 0 if earlier.usage_partial else earlier.output_tokens or 0
    if not rest:
        return min(growth, max(round(_DENSEST * said), output))
    if thinking:  # it may be summarised, encrypted or left out, so the others' sizes tell more
        return max(min(visible, growth * visible // (visible + rest)), min(max(said, output), growth - rest))
    counted, density = output - (earlier.reasoning_tokens or 0), growth / (said + rest)
    if 0.7 * said <= counted < growth and (counted <= 1.5 * said or counted <= said * min(_DENSEST, 1.2 * density)):
        return counted
    return int(said * min(density, 1.5))
