"""A prompt as a list of hashed segments: the tools, the system prompt, then each message.

A segment's id is a letter for its role and twelve hex digits. A prompt is its ids joined by spaces, so "only appended
to" is `later.startswith(earlier)`.
"""

import re
from typing import Literal

import msgspec
import xxhash

TOOLS, SYSTEM, USER, ASSISTANT, RESULT = "T", "S", "U", "A", "R"
ID_LENGTH = 13
HASH_VERSION = 2  # raise it with any change that gives the same prompt other ids

PartKind = Literal["text", "thinking", "call", "result", "tool", "media"]

_EDGE_CHARS = 48
_CUT_MARKERS = ("...", "…", "truncat", "omitted", "elided", "clipped", "[cut")
_NOTE = re.compile(r"\A[\[(【][^\n]{5,200}[\])】]\n|\s[\[(【<][^\n\[(【<]{5,200}[\])】>]\Z")  # in any language
_MORE = re.compile(r"more (?:lines|char|rows|results)")


class RequestedTool(msgspec.Struct, frozen=True):
    """A tool call in a model's reply. The id is empty where the API gives none."""

    id: str
    name: str


class DeliveredResult(msgspec.Struct, frozen=True):
    """A tool's result as a prompt carries it, after the prompt's last assistant message."""

    id: str
    chars: int
    marked: bool
    edges: str = ""


class PartOutline(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    kind: PartKind
    chars: int
    name: str = ""  # of the tool, where the part itself gives it
    id: str = ""  # of a call or its result


class Outline(msgspec.Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """What a segment is made of. It holds no content, so it is recorded with text capture off too."""

    parts: tuple[PartOutline, ...]
    content: str = ""  # a digest that ignores thinking, and the order and spacing of JSON keys
    breakpoint: bool = False  # it is the tools or the system prompt, and carried a cache marker


def digest(content: bytes | memoryview) -> str:
    return xxhash.xxh3_64_hexdigest(content)[: ID_LENGTH - 1]


def segment_id(role: str, content: bytes | memoryview) -> str:
    return role + digest(content)


def edges(text: str) -> str:
    """Hash how a text starts and ends. A cut keeps one of the two; a summary or another encoding keeps neither."""
    return " ".join([digest(edge.encode(errors="replace"))[:6] for edge in (text[:_EDGE_CHARS], text[-_EDGE_CHARS:])])


def delivered_result(call_id: str, text: str) -> DeliveredResult:
    lowered = text.lower()  # plain searches are ten times faster than one pattern that ignores case
    marked = any(map(lowered.__contains__, _CUT_MARKERS)) or bool(_MORE.search(lowered))
    if not marked and (text.startswith(("[", "(", "【")) or text.endswith(("]", ")", "】", ">"))):
        marked = bool(_NOTE.search(text[:210] + text[-210:]))
    return DeliveredResult(call_id, len(text), marked, edges(text))
