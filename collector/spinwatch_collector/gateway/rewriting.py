"""The only changes that the gateway makes to a body: it asks a stream for its usage, and masks a key that it holds."""

import re
from collections.abc import Callable
from functools import partial

from msgspec import Raw

from spinwatch.core import json_text
from spinwatch.core.exchange import parse_events

_EVENT_END = re.compile(rb"(?<=\n\n)|(?<=\r\n\r\n)")
_HAS_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_OPTIONS = re.compile(rb'"stream_options"\s*:\s*(null|\{[^{}]*\})')

Undo = Callable[[bytes], bytes]  # It gives the client's request back, so no second copy of the prompt is kept.


def ask_for_usage(body: bytes, fields: dict[str, Raw]) -> tuple[bytes, Undo | None]:
    """Set `include_usage`, without which a Chat Completions stream reports none. Every other byte is kept."""
    given = json_text.parsed(fields.get("stream_options"))
    options = given if isinstance(given, dict) else {}
    if options.get("include_usage"):
        return body, None
    new = json_text.encode(options | {"include_usage": True})
    if "stream_options" not in fields:
        start, old, new = body.rindex(b"}"), b"", b',"stream_options":' + new
    elif len(found := [match for match in _OPTIONS.finditer(body) if json_text.parsed(match[1]) == given]) == 1:
        start, old = found[0].start(1), found[0][1]
    else:  # A tool's schema has the same words.
        return body, None
    return _replaced(start, old, new, body), partial(_replaced, start, new, old)


def _replaced(start: int, old: bytes, new: bytes, body: bytes) -> bytes:
    return b"".join((memoryview(body)[:start], new, memoryview(body)[start + len(old) :]))


class UsageRemover:
    """The usage chunk has no choices, so code that did not ask for it would fail at `chunk.choices[0]`."""

    _unfinished = b""

    def feed(self, chunk: bytes, last: bool) -> bytes:
        """Return what can be passed on. An event that has only begun waits for its end."""
        data, self._unfinished = self._unfinished + chunk, b""
        usage = _HAS_USAGE.search(data)
        if not usage and data.endswith(b"\n\n"):
            return data
        start = max(data.rfind(b"\n\n", 0, usage.start() if usage else None), 0)  # Splitting all of it is slow.
        events = _EVENT_END.split(data[start:])
        if not last:
            self._unfinished = events.pop()
        return data[:start] + b"".join(event for event in events if not _is_only_usage(event))


def _is_only_usage(event: bytes) -> bool:
    return bool(_HAS_USAGE.search(event)) and any(not chunk.get("choices", True) for chunk in parse_events(event))


class KeyMask:
    """An error in a stream may quote the key. The mask is as long as the key, since the headers may give a length."""

    def __init__(self, secret: str) -> None:
        self._key, self._held = secret.encode(), b""

    def feed(self, chunk: bytes, last: bool) -> bytes:
        """An ending that may be the key's start waits for the next chunk. The end of an event never has to."""
        key, data = self._key, (self._held + chunk).replace(self._key, b"*" * len(self._key))
        start = -1 if last else data.find(key[:1], -len(key))
        while start >= 0 and not key.startswith(data[start:]):
            start = data.find(key[:1], start + 1)
        data, self._held = (data, b"") if start < 0 else (data[:start], data[start:])
        return data
