"""AWS's binary event stream, in which Bedrock streams its replies."""

import re
import struct
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from spinwatch.core.json_text import parsed_object

METRICS = "amazon-bedrock-invocationMetrics"

_PRELUDE = struct.Struct(">II4x")  # the lengths of the frame and of its headers, and a checksum
_CHECKSUM = 4
_LAST_KEYS = {"metadata", "error", METRICS}
_KIND = re.compile(rb":(event|exception)-type\x07\0(.)", re.DOTALL)  # a text header, up to its length


def ends_reply(chunk: bytes) -> bool:
    return any(not _LAST_KEYS.isdisjoint(event) for event in read(chunk))


def read(body: bytes) -> Iterator[dict[str, Any]]:
    """Yield each whole event as `{its type: its payload}`. A `chunk` only wraps an event of the model's own."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        size, headers_size = _PRELUDE.unpack_from(body, start)
        headers, end = start + _PRELUDE.size, start + size
        if not headers + headers_size + _CHECKSUM <= end <= len(body):
            return
        start, payload = end, parsed_object(body[headers + headers_size : end - _CHECKSUM])
        if not (kind := _KIND.search(body, headers, headers + headers_size)):
            continue
        name = body[kind.end() : kind.end() + ord(kind[2])].decode(errors="replace")
        if kind[1] == b"exception":
            yield {"error": payload | {"type": name}}
        elif name == "chunk":
            with suppress(TypeError, ValueError):
                yield parsed_object(b64decode(payload.get("bytes", "")))
        else:
            yield {name: payload}
