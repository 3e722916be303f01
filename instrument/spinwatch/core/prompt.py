"""A request to a model, whatever its wire format, and its prompt as hashed segments."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any

import msgspec
from msgspec import Raw
from xxhash import xxh3_128_digest

from spinwatch.core import json_text
from spinwatch.core.messages import Message, Part, read_message, read_system, read_tools
from spinwatch.core.segments import (
    ASSISTANT,
    ID_LENGTH,
    SYSTEM,
    TOOLS,
    USER,
    Outline,
    PartOutline,
    digest,
    segment_id,
)

_MARKER = re.compile(rb'"(?:cache_control|cacheControl|cachePoint|prompt_cache_breakpoint)"\s*:\s*(\{[^{}]{0,200}\})')
_HEAD_ROLE = re.compile(f"[{TOOLS}{SYSTEM}]")
_OFFER = re.compile(TOOLS)
_sorted = msgspec.json.Encoder(order="sorted").encode


class Request(msgspec.Struct):
    """What a wire format holds, still as JSON text."""

    model: str
    messages: Sequence[Raw]
    tools: Raw = Raw()
    system: Raw = Raw()
    settings: Sequence[Raw] = ()  # those that invalidate a cache
    tools_known: bool = True  # not when the provider holds some of them
    previous_response_id: str | None = None
    session: str | None = None
    cache_is_opt_in: bool = False
    cache_marker: Any = None  # one that stands for the whole request
    cache_ttl_seconds: int | None = None
    embedded_bytes: int = 0  # above 0, it asks for embeddings of this much text, and is no turn of a conversation


class Segment(msgspec.Struct, frozen=True, gc=False):
    id: str
    outline: Outline
    markers: tuple[int, ...]  # the lifetime that each cache marker asks for; 0 for the default
    chars: int  # This and the next are the outline's sums, which a budget asks for at every call.
    attachments: int


class SegmentCache(dict[bytes, Segment]):
    """Holds segments by the hash of their bytes, so that a call that repeats the history parses only what is new."""

    limit = 20_000


class Prompt:
    """Hashes the tools, the system prompt and each message, and reads one only when asked."""

    def __init__(self, request: Request, cache: SegmentCache, known: Sequence[Segment] = ()) -> None:
        """`known` are the segments of the first messages, where the caller has them."""
        self.request = request
        self._head_readers: list[Callable[[Any], Message]] = []
        self._raw: list[Raw] = []
        self._messages: dict[int, Message] = {}
        head_keys = []
        for seed, read, raw in ((2, read_tools, request.tools), (1, read_system, request.system)):
            if raw and _given(raw):
                self._head_readers.append(read)
                self._raw.append(raw)
                head_keys.append(xxh3_128_digest(raw, seed))
        self._raw += request.messages

        if len(cache) > cache.limit + len(self._raw):
            cache.clear()
        keys = map(xxh3_128_digest, request.messages[len(known) :])
        self.segments = self._cached(cache, head_keys, 0) if head_keys else []
        self.segments += known
        self.segments += self._cached(cache, keys, len(self.segments))
        self.ids = [segment.id for segment in self.segments]
        self.roles = self._own_roles = "".join(self.ids)[::ID_LENGTH]
        turns = self.roles.lstrip(TOOLS + SYSTEM)
        self.head = len(self.roles) - len(turns)
        # Only leading tools and system messages are the head; a later one is a turn like any other.
        if TOOLS in turns or SYSTEM in turns:
            for late in _HEAD_ROLE.finditer(self.roles, self.head):
                self.ids[late.start()] = USER + self.ids[late.start()][1:]
            self.roles = self.roles[: self.head] + _HEAD_ROLE.sub(USER, turns)

    def message(self, index: int) -> Message:
        if index not in self._messages:
            read = self._head_readers[index] if index < len(self._head_readers) else read_message
            self._messages[index] = read(json_text.parsed(self._raw[index]))
        return self._messages[index]

    def forget_messages(self) -> None:
        """Free what was parsed, for a prompt that is held while many others are."""
        self._messages.clear()

    @cached_property
    def last_answer(self) -> Message:
        """The model's latest turn, which some formats spread over several messages."""
        end = self.roles.rfind(ASSISTANT) + 1
        indexes = range(len(self.roles[:end].rstrip(ASSISTANT)), end)
        return Message(ASSISTANT, [part for index in indexes for part in self.message(index).parts])

    @cached_property
    def results(self) -> list[Part]:
        """These are the tool results that follow the model's latest turn."""
        start = max(self.roles.rfind(ASSISTANT) + 1, self.head)
        return [result for index in range(start, len(self.ids)) for result in self.message(index).only("result")]

    @property
    def tool_names(self) -> list[str] | None:
        if not self.request.tools_known:
            return None
        offers = _OFFER.finditer(self._own_roles)
        return [part.name for offer in offers for part in self.segments[offer.start()].outline.parts]

    def caching(self) -> tuple[bool | None, int | None]:
        """Say whether the prompt asks for caching, and for how long. It lasts as long as its shortest-lived part."""
        request = self.request
        markers = [ttl for segment in self.segments if segment.markers for ttl in segment.markers]
        markers += [_lifetime_of(request.cache_marker)] if request.cache_marker else []
        if markers:
            return True, min(markers) or request.cache_ttl_seconds
        return False if request.cache_is_opt_in else None, request.cache_ttl_seconds

    def _cached(self, cache: SegmentCache, keys: Iterable[bytes], first: int) -> list[Segment]:
        return [cache.get(key) or cache.setdefault(key, self._segment(index)) for index, key in enumerate(keys, first)]

    def _segment(self, index: int) -> Segment:
        message = self.message(index)
        exact, content, parts, chars, attachments = [message.readable], [], [], 0, 0
        for part in message.parts:
            if part.id:
                exact.append(part.id)
            if part.kind != "thinking":
                content.append(_unordered(part))
            parts.append(PartOutline(part.kind, len(part.text), part.name, part.id))
            chars += len(part.text)
            attachments += part.kind == "media"
        raw = bytes(self._raw[index])
        markers = tuple(map(_lifetime_of, _MARKER.findall(raw))) if raw.find(b"cache") >= 0 else ()
        outline = Outline(tuple(parts), digest(b"\0".join(content)), bool(markers) and message.role in (TOOLS, SYSTEM))
        return Segment(segment_id(message.role, "\0".join(exact).encode()), outline, markers, chars, attachments)


def _given(raw: Raw) -> bool:
    return len(raw) > 4 or bytes(raw) not in (b"", b"null", b"[]", b'""')


def _unordered(part: Part) -> bytes:
    structure = json_text.parsed(part.text) if part.kind != "text" and part.text.startswith("{") else None
    return part.id.encode() + (part.text.encode() if structure is None else _sorted(structure))


def _lifetime_of(marker: object) -> int:
    return lifetime(json_text.parsed_object(marker).get("ttl")) or 0


def lifetime(ttl: object) -> int | None:
    """Convert a lifetime such as `5m` or `24h` to seconds."""
    match = re.fullmatch(r"(\d{1,4})([mh])", str(ttl)) if ttl else None
    return int(match[1]) * (60 if match[2] == "m" else 3600) if match else None


def as_items(items: Raw) -> list[Raw]:
    """Split a JSON list into its items. A bare text or message is a list of one."""
    if bytes(memoryview(items)[:1]) == b"[":
        return msgspec.json.decode(items, type=list[Raw])
    return [items] if _given(items) else []
