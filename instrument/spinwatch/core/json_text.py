"""JSON as providers and senders write it, which is not always as the standard allows."""

import json
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

Value = TypeVar("Value")

_TEXT = (str, bytes, msgspec.Raw)
_ANY = msgspec.json.Decoder()
_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)
encode = msgspec.json.Encoder().encode


def decode(decoder: msgspec.json.Decoder[Value], data: bytes | str | msgspec.Raw) -> Value:
    """Half an emoji or a bad byte becomes U+FFFD, and a bare NaN a string. Any other fault is a ValueError."""
    try:
        try:
            return decoder.decode(data)
        except msgspec.ValidationError:
            raise
        except ValueError:
            text = data if isinstance(data, str) else bytes(data).decode("utf-8-sig", "replace")
            text = json.dumps(json.loads(text, parse_constant=str), ensure_ascii=False)
            return decoder.decode(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def decode_as(kind: type[Value], data: bytes) -> Value:
    decoder: msgspec.json.Decoder[Value] = _decoder(kind)
    return decode(decoder, data)


def parsed(value: object) -> Any:
    """Return a structure that is given either as one or as JSON text. Any other text gives None."""
    if not isinstance(value, _TEXT):
        return value
    try:
        return decode(_ANY, value)
    except ValueError:
        return None


def parsed_object(value: object) -> dict[str, Any]:
    structure = parsed(value)
    return structure if isinstance(structure, dict) else {}


def as_text(value: object) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def dig(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []
