"""The latest long requests. A conversation's next call starts with the same bytes, which need no second reading."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from msgspec import Raw

from spinwatch.core.prompt import Prompt, Segment, SegmentCache
from spinwatch.core.wire import Format

MAX_REQUESTS = 16
MAX_BYTES = 16_000_000

_MIN_MESSAGES = 12
_UNSETTLED = 3  # the last messages often change in the next call, as when a cache marker moves on


class _Opening(NamedTuple):
    """A request up to one of its messages."""

    wire: Format
    text: memoryview
    start: int  # where the first message lies in it
    messages: Sequence[Raw]
    segments: Sequence[Segment]

    def replaces(self, old: "_Opening") -> bool:
        """Say whether it goes on from the other, edited or not."""
        return len(old.segments) <= len(self.segments) and old.segments[-1] == self.segments[len(old.segments) - 1]


class RecentRequests:
    def __init__(self) -> None:
        self.segments = SegmentCache()
        self._openings: list[_Opening] = []

    def read(self, wire: Format, path: str, body: bytes) -> Prompt:
        known = next((old for old in self._openings if old.wire is wire and body.startswith(old.text)), None)
        request = wire.read_request(body[: known.start] + body[len(known.text) :] if known else body, path)
        if known:  # copies, or each message would hold on to a request of its own
            request.messages = [*known.messages, *[message.copy() for message in request.messages]]
        prompt = Prompt(request, self.segments, known.segments if known else ())
        if opening := _opening_of(wire, body, prompt, known):
            openings = [opening, *[old for old in self._openings if not opening.replaces(old)]][:MAX_REQUESTS]
            sizes = accumulate([len(old.text.obj) for old in openings])  # type: ignore[arg-type]
            self._openings = [old for old, size in zip(openings, sizes, strict=True) if size <= MAX_BYTES]
        return prompt


def _opening_of(wire: Format, body: bytes, prompt: Prompt, known: _Opening | None) -> _Opening | None:
    """Return None unless the messages lie in the body as they were read, evenly spaced."""
    messages = prompt.request.messages
    count, skipped = len(messages) - _UNSETTLED, len(known.messages) if known else 0
    if len(messages) < _MIN_MESSAGES or count < skipped or len(body) > MAX_BYTES:
        return None
    if (start := known.start if known else body.find(messages[0])) < 0:
        return None
    gap = body.find(messages[1], start + len(messages[0])) - start - len(messages[0])
    end = (len(known.text) if known else start) + sum(map(len, messages[skipped:count])) + gap * (count - skipped)
    if gap < 1 or not body.startswith(messages[count], end):
        return None
    segments = prompt.segments[-len(messages) : -_UNSETTLED]
    return _Opening(wire, memoryview(body)[:end], start, messages[:count], segments)
