"""The parts of a prompt with their sizes, as a line of tokens that shares its past with the prompts before it.

    strand   | tools | system | user | reply | result | reply | result |
    turn 1   [-----------------------)
    turn 3   [---------------------------------------------------------)

A turn holds only its length, so an item is stored once however many turns carry it. Only an edit or a branch starts
another strand. The sizes add up to the tokens that the provider counted, and characters only give the proportions.
"""

from collections.abc import Sequence
from itertools import accumulate, compress
from operator import sub

import msgspec

from spinwatch_queries.bill import PROMPT_PARTS, Part

CHARS_PER_TOKEN = 4
# The tokens that a chat template puts around each kind of part. An image has no characters to go by.
FRAMING = {"text": 6, "thinking": 6, "call": 20, "result": 12, "tool": 2, "media": 1000}
PROSE = 1.1  # the tokens that are counted for each one estimated
HEAD, _HISTORY = ("system", "tools", "head"), ("user", "assistant", "tool_result", "unexplained")
_PLACE = {part: place for place, part in enumerate(PROMPT_PARTS)}


class Item(msgspec.Struct, eq=False, gc=False):
    """One thing in a prompt, such as a tool's definition or one result."""

    part: Part
    name: str
    tokens: int  # when it entered the prompt
    turn: int
    thinking: int = 0  # those of its tokens that a chat template may leave out
    elastic: bool = False  # its size cannot be told from its characters, as with an image


class Strand(msgspec.Struct, eq=False):
    """A line of items that the prompts of one conversation share. It only grows."""

    items: list[Item]
    bounds: list[int]  # item i lies between bounds i and i + 1


class Context(msgspec.Struct, gc=False):
    """One call's prompt: the first `length` items of a strand."""

    strand: Strand
    length: int
    tokens: int
    split: list[int]  # its tokens by part, in the order of PROMPT_PARTS
    added: int  # the tokens at its end that no earlier prompt had
    is_outlined: bool = False  # it was made from the outlines of the prompt's segments

    @staticmethod
    def of(items: list[Item], sizes: list[int], added: int = 0) -> "Context":
        split = [0] * len(PROMPT_PARTS)
        for item, size in zip(items, sizes, strict=True):
            split[_PLACE[item.part]] += size
        bounds = list(accumulate(sizes, initial=0))
        return Context(Strand(items, bounds), len(items), bounds[-1], split, added)

    @property
    def items(self) -> list[Item]:
        return self.strand.items[: self.length]

    @property
    def sizes(self) -> list[int]:
        return list(map(sub, self.strand.bounds[1 : self.length + 1], self.strand.bounds))

    def then(self, items: list[Item]) -> "Context":
        strand, tokens, split = self.strand, self.tokens, self.split.copy()
        if self.length < len(strand.items):
            strand = Strand(self.items, strand.bounds[: self.length + 1])
        for item in items:
            tokens += item.tokens
            split[_PLACE[item.part]] += item.tokens
            strand.bounds.append(tokens)
        strand.items += items
        return Context(strand, len(strand.items), tokens, split, tokens - self.tokens)

    def only(self, kept: Sequence[bool]) -> "Context":
        return Context.of(list(compress(self.items, kept)), list(compress(self.sizes, kept)))

    def shrunk(self, room: int, *, results_first: bool = False) -> "Context":
        """Cut the prompt down to `room`. Thinking leaves it first, then the history as a whole, and the head last."""
        items, sizes = self.items, self.sizes
        shown = [item.tokens - item.thinking if item.tokens > item.thinking else 0 for item in items]
        sizes = _cut(sizes, [more if more > 0 else 0 for more in map(sub, sizes, shown)], room)
        for parts in (("tool_result",), _HISTORY, HEAD) if results_first else (_HISTORY, HEAD):
            if sum(sizes) > room:
                spare = [size if item.part in parts else 0 for item, size in zip(items, sizes, strict=True)]
                sizes = _cut(sizes, spare, room)
        return Context.of(list(compress(items, sizes)), list(filter(None, sizes)))

    def newest(self, tokens: int) -> tuple[list[int], int]:
        """Return the sizes of the tool results among its last `tokens`, and how many of those are not theirs."""
        items, bounds, end, results = self.strand.items, self.strand.bounds, self.length, []
        middle = 2 * (self.tokens - tokens)
        while end and bounds[end - 1] + bounds[end] > middle:
            end -= 1
            if items[end].part == "tool_result":
                results.append(size := bounds[end + 1] - bounds[end])
                tokens -= size
        return results[::-1], tokens if tokens > 0 else 0


def _cut(sizes: list[int], spare: list[int], room: int) -> list[int]:
    taken = min(sum(sizes) - room, sum(spare))
    return list(map(sub, sizes, scaled(spare, taken))) if taken else sizes


def scaled(weights: Sequence[int], room: int) -> list[int]:
    """Return whole numbers of tokens, in the proportions of the weights, that add up to `room`."""
    if not (whole := sum(weights)):
        weights, whole = [1] * len(weights), len(weights)
    reached = [room * so_far // whole for so_far in accumulate(weights, initial=0)]
    return list(map(sub, reached[1:], reached))


def estimated(items: Sequence[Item]) -> int:
    return items[0].tokens if len(items) == 1 else sum([item.tokens for item in items])


def fit(items: Sequence[Item], room: int) -> None:
    """Resize the items to fill `room`. If some are elastic, the others keep about their estimates."""
    if len(items) < 2:
        for item in items:
            item.tokens = room
        return
    shown = [item for item in items if not item.elastic]
    if 0 < len(shown) < len(items) and (taken := round(estimated(shown) * PROSE)) < room:
        fit(shown, taken)
        fit([item for item in items if item.elastic], room - taken)
    else:
        for item, size in zip(items, scaled([item.tokens for item in items], room), strict=True):
            item.tokens = size
