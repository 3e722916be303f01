"""A prompt is its parent plus the segments that were added, so a conversation of any length holds each id once.

turn 1   T S U
turn 2   (turn 1) A R
turn 3   (turn 2) A R R
"""

from itertools import chain, takewhile

from spinwatch.core.segments import ASSISTANT, SYSTEM, TOOLS, digest


class Prompt:
    """The ids of a prompt's segments. It is empty, and so false, where the prompt was not recorded."""

    __slots__ = ("added", "digest", "head", "length", "parent", "replies")

    def __init__(self, parent: "Prompt | None", added: tuple[str, ...], name: str) -> None:
        """`name` is the digest of all its ids, joined by spaces."""
        self.parent, self.added, self.digest = parent, added, name
        length, replies, head = (parent.length, parent.replies, parent.head) if parent is not None else (0, 0, ())
        if len(head) == length:
            head += tuple(takewhile(lambda segment: segment[0] in (TOOLS, SYSTEM), added))
        self.length: int = length + len(added)
        self.replies: int = replies + "".join(added).count(ASSISTANT)  # a role is an id's only capital
        self.head: tuple[str, ...] = head  # the tools and the system prompt

    @staticmethod
    def of(segments: str) -> "Prompt":
        return Prompt(None, tuple(segments.split()), digest(segments.encode()))

    def __len__(self) -> int:
        return self.length

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Prompt) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    @property
    def last(self) -> str:
        return self.added[-1] if self.added else ""

    @property
    def ids(self) -> list[str]:
        """This builds the whole list, which is slow if it is done for every turn of a long run."""
        return self.tail(self.length)

    def tail(self, count: int) -> list[str]:
        """Return the last `count` ids."""
        if count <= len(self.added):
            return list(self.added[len(self.added) - count :])
        start, prompt, pieces = max(self.length - count, 0), self, []
        while prompt.parent is not None and prompt.parent.length > start:
            pieces.append(prompt.added)
            prompt = prompt.parent
        pieces.append(prompt.added[start - prompt.length + len(prompt.added) :])
        return list(chain.from_iterable(reversed(pieces)))

    def opens_with(self, role: str) -> bool:
        """Say whether its head has the tools, or a system prompt."""
        return any(segment[0] == role for segment in self.head)

    def extends(self, other: "Prompt") -> bool:
        """Say whether it begins with all of the other."""
        if self.parent is other or not other.length:
            return True
        prompt = self
        while prompt.parent is not None and prompt.parent.length >= other.length:
            prompt = prompt.parent
        if prompt.length <= other.length:
            return prompt == other
        return prompt.added[other.length - prompt.length - 1] == other.last and prompt.ids[: other.length] == other.ids

    def after(self, other: "Prompt") -> list[str]:
        """Return the ids that follow the other prompt, or all of them if this one does not begin with it."""
        return self.tail(self.length - other.length) if self.extends(other) else self.ids


NO_PROMPT = Prompt.of("")
