"""The agent's own Python values as text, without consuming or changing them."""

import json
import re
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import msgspec

from spinwatch.core.privacy import encodable
from spinwatch.core.segments import digest

UNREAD = re.compile(r'"<[^"]{1,300} object at 0x[0-9a-fA-F]+>"')  # what stands for a value of an unknown type

_LEAVES = {str, int, float, bool, type(None)}
_READERS: dict[type, Callable[[Any], object]] = {
    PurePath: str,
    deque: list,
    SimpleNamespace: vars,
    range: repr,
    complex: complex.__repr__,
    str: str.__str__,  # these three for their subclasses
    int: int.__int__,
    float: float.__float__,
}


def is_text(value: object) -> bool:
    """`isinstance` would ask the value for its class, and so wake a lazy proxy."""
    return issubclass(type(value), str)


def _holds_iterator(value: Any) -> bool:
    """Dumping a Pydantic model would use it up, and leave the agent nothing."""
    kind = type(value)
    if kind in _LEAVES:
        return False
    if hasattr(kind, "model_dump"):
        value, kind = getattr(value, "__dict__", {}), dict
    if kind in (dict, list, tuple):
        return any(map(_holds_iterator, value.values() if kind is dict else value))
    return issubclass(kind, Iterator)


def _plain(value: Any, unknown: Callable[[object], object] = object.__repr__) -> object:
    """An unknown value is only named, since its own `repr` may do anything, such as run a database query."""
    kind = type(value)
    if hasattr(kind, "model_dump") and not _holds_iterator(value):
        return value.model_dump(mode="json")
    return next((read for known, read in _READERS.items() if issubclass(kind, known)), unknown)(value)


def _fields(value: object) -> object:
    """A default repr holds an address, which stays the same when the object changes."""
    plain_object = type(value).__repr__ is object.__repr__ and hasattr(value, "__dict__")
    return vars(value) if plain_object else _plain(value, repr)


_as_sent = msgspec.json.Encoder(enc_hook=_plain).encode
_opened = msgspec.json.Encoder(enc_hook=_fields).encode
_canonical = msgspec.json.Encoder(enc_hook=_fields, order="deterministic").encode


def as_text(value: Any) -> str:
    """Give the value as a model would see it: text as it is, anything else as JSON."""
    return str.__str__(value) if is_text(value) else _json(value)  # a subclass of str could not be exported


def in_full(value: object) -> str:
    """The agent hands this value over to be read, so unlike `as_text` this may call its `repr`."""
    try:
        return as_text(value) if is_text(value) else _opened(value).decode()
    except Exception:
        return as_text(value)


def _json(value: Any, depth: int = 3) -> str:
    try:
        return _as_sent(value).decode()
    except RecursionError:  # a cycle
        depth = 0
    except Exception:  # odd keys, lone surrogates, or whatever the value's own code raises: keep the other parts
        pass
    if depth and type(value) is dict:
        pairs = (f"{_json(as_text(key))}:{_json(item, depth - 1)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if depth and type(value) in (list, tuple):
        return f"[{','.join(_json(item, depth - 1) for item in value)}]"
    return _as_sent(encodable(value if type(value) is str else object.__repr__(value))).decode()


def as_json(value: object) -> bytes:
    return json.dumps(value, default=lambda item: _plain(item, repr), ensure_ascii=False).encode(errors="replace")


def digest_of(value: object) -> str:
    """The agent hands this value over to be compared, so its `repr` may be called."""
    try:
        return digest(value.encode(errors="replace") if isinstance(value, str) else _canonical(value))
    except Exception:
        return digest(repr(value).encode(errors="replace"))
