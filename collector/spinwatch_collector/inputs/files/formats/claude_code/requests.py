"""The prompts in a Claude Code transcript.

A request names an earlier one, how many of its messages it keeps, and the hashes of those that it adds. A message is
written under its hash, unless it was sent just as the conversation's own lines have it.
"""

import hashlib
from collections import deque
from typing import Any, TypeVar

import msgspec
from msgspec import Raw

from spinwatch.core.json_text import encode, parsed_object
from spinwatch.core.prompt import Prompt, Request, SegmentCache, lifetime
from spinwatch.core.wire import anthropic

REQUEST_LINES = ("api-request", "api-request-blob", "api-request-shape")
KEPT_BYTES = 64 * 2**20  # of messages: many times what a context holds
UNHASHED_BYTES = 8 * 2**20  # of lines that wait for a request; older releases log none
KEPT_REQUESTS = 64

_sorted = msgspec.json.Encoder(order="sorted").encode

Value = TypeVar("Value")


class _Shape(msgspec.Struct):
    system: Raw = Raw()
    tools: Raw = Raw()


class _Marker(msgspec.Struct):
    value: dict[str, Any] = {}


class RequestLine(msgspec.Struct, rename="camel"):
    type: str
    shape_hash: str = ""
    shape: _Shape | None = None
    hash: str = ""
    message: Raw = Raw()
    id: str = ""
    base: str | None = None
    keep: int = 0
    tail: list[str] = []
    params: dict[str, Any] = {}
    cache_control: list[_Marker] = []


class Requests:
    def __init__(self) -> None:
        self._shapes: dict[str, _Shape] = {}
        self._messages: dict[str, Raw] = {}
        self._message_bytes = 0
        self._requests: dict[str, Request | None] = {}  # None where a part is missing
        self._segments = SegmentCache()
        self._unhashed: deque[bytes] = deque()
        self._unhashed_bytes = 0
        self._reply: tuple[object, list[Any]] = None, []

    def said(self, line: bytes) -> None:
        """Hold a line of the user or the model, in case a request names it."""
        self._unhashed.append(line)
        self._unhashed_bytes += len(line)
        while self._unhashed_bytes > UNHASHED_BYTES:
            self._unhashed_bytes -= len(self._unhashed.popleft())

    def take(self, line: RequestLine) -> None:
        if line.shape:
            _keep(self._shapes, line.shape_hash, line.shape)
        elif line.id:
            _keep(self._requests, line.id, self._request(line))
        else:
            self._remember(line.hash, line.message)

    def prompt(self, request_id: str) -> Prompt | None:
        try:
            return Prompt(request, self._segments) if (request := self._requests.get(request_id)) else None
        except RecursionError:
            return None

    def _remember(self, hash_: str, message: Raw) -> None:
        if hash_ not in self._messages:
            self._messages[hash_] = message
            self._message_bytes += len(message)
            while self._message_bytes > KEPT_BYTES:
                self._message_bytes -= len(self._messages.pop(next(iter(self._messages))))

    def _hash_what_was_said(self) -> None:
        for line in self._unhashed:
            record = parsed_object(line)
            role, given = record.get("type"), parsed_object(record.get("message"))
            content = given.get("content")
            if role == "assistant" and isinstance(content, list):  # Each block has a line of its own.
                content = [*self._reply[1], *content] if given.get("id") == self._reply[0] else content
                self._reply = given.get("id"), content
            for form in [content, [{"type": "text", "text": content}]] if isinstance(content, str) else [content]:
                message = {"role": role, "content": form}
                self._remember(hashlib.sha256(_sorted(message)).hexdigest(), Raw(encode(message)))
        self._unhashed, self._unhashed_bytes = deque(), 0

    def _request(self, line: RequestLine) -> Request | None:
        self._hash_what_was_said()
        base, shape = self._requests.get(line.base or ""), self._shapes.get(line.shape_hash)
        kept = base.messages[: line.keep] if base else ()
        added = [self._messages.get(hash_) or _stand_in(hash_) for hash_ in line.tail]
        if not shape or len(kept) != line.keep:
            return None  # Part of a prompt would pass for an edited one.
        try:
            request = anthropic.read_request(encode({"max_tokens": 0} | line.params | {"messages": []}), "")
        except ValueError:
            return None
        request.messages, request.system, request.tools = [*kept, *added], shape.system, shape.tools
        markers = [marker.value for marker in line.cache_control]
        request.cache_marker = min(markers, key=lambda marker: lifetime(marker.get("ttl")) or 0, default=None)
        return request


def _stand_in(hash_: str) -> Raw:
    """Stand in for a message whose line is damaged. This stays the same from call to call, as the message did."""
    return Raw(encode({"role": "user", "content": f"[message {hash_[:12]}, which the transcript lacks]"}))


def _keep(latest: dict[str, Value], key: str, value: Value) -> None:
    latest[key] = value
    if len(latest) > KEPT_REQUESTS:
        del latest[next(iter(latest))]
