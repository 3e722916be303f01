"""Trace text as a person would write it, and not as JSON escapes it, with the words of a search marked."""

import re
from contextlib import suppress

import msgspec

from spinwatch_dashboard import url
from spinwatch_dashboard.ui import Content, is_saving, tag
from spinwatch_queries.reads import search

DEEPEST = 12
BEFORE, AFTER = 60, 130  # the characters of an excerpt on each side of the match's start
LONGEST = 50_000  # characters; longer JSON would make too many elements, and is only unescaped

_decode = msgspec.json.Decoder(float_hook=str).decode  # so that 1.10 stays 1.10
_JSON = re.compile(r'[\[{\s]*"')  # how any JSON that has a string near its start begins
_ESCAPES = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/nrt]')

# Claude Code writes the user's commands, and what they print, between these tags.
_TAGS = (
    "command-(?:name|message|args)|local-command-(?:stdout|stderr|caveat)|bash-(?:input|stdout|stderr)|tool_use_error"
)
_TAGGED = re.compile(rf"<({_TAGS}|system-reminder)>((?:(?!<\1>).)*?)</\1>\s*", re.DOTALL)
_AS_TYPED = {"command-name": "{} ", "command-message": "", "bash-input": "! {}\n"}


def readable(text: str) -> Content:
    """JSON becomes names and values; other text stays as it is."""
    if _JSON.match(text) and len(text) <= LONGEST:
        with suppress(msgspec.DecodeError, RecursionError):
            return _nested(_decode(text), 0)
    return _marked(unescaped(text))


def unescaped(text: str) -> str:
    """Undo the escapes in JSON that may be cut short, and so cannot be parsed, and the tags around a command."""

    def character(escape: re.Match[str]) -> str:
        try:
            return msgspec.json.decode(f'"{escape[0]}"', type=str)
        except msgspec.DecodeError:  # half of a surrogate pair
            return escape[0]

    return _ESCAPES.sub(character, text) if _JSON.match(text) else _untagged(text)


def excerpt(text: str) -> Content:
    """Return the text around the longest match, which is likely to be the rarest, or None if there is none."""
    text = " ".join(text.split())
    if not (found := max(search.any_word(url.get("q")).finditer(text), key=lambda found: len(found[0]), default=None)):
        return None
    start = found.start()
    before, after = text[max(start - BEFORE, 0) : start], text[start : start + AFTER]
    if start > BEFORE:
        before = "…" + re.sub(r"^\S* ", "", before)
    return _marked(before + after + "…" * (len(text) > start + AFTER))


def _untagged(text: str) -> str:
    """Only the tags that a text begins with are the program's. Any later ones are being quoted."""
    typed, end = [], 0
    while found := _TAGGED.match(text, end):
        name, inside, end = found[1], found[2].strip(), found.end()
        typed.append(found[0] if name == "system-reminder" else _AS_TYPED.get(name, "{}\n").format(inside))
    return ("".join(typed) + text[end:]).strip() if end else text


def _nested(value: object, depth: int) -> Content:
    if isinstance(value, dict) and value and depth < DEEPEST:
        return [_entry(f"{name}: ", item, depth) for name, item in value.items()]
    if isinstance(value, list) and value and depth < DEEPEST:
        return [_entry("- ", item, depth) for item in value]
    return _marked(value if isinstance(value, str) else msgspec.json.encode(value).decode())


def _entry(label: str, value: object, depth: int) -> Content:
    own_lines = "\n" in value if isinstance(value, str) else isinstance(value, dict | list) and bool(value)
    inside = tag("span.inside" if own_lines else "bdi", _nested(value, depth + 1))
    return tag("span.entry", tag("bdi.muted", _marked(label)), inside)


def _marked(text: str) -> Content:
    if is_saving() or not (words := url.get("q")):
        return text
    pieces = search.any_word(words).split(text)
    return [tag("mark", piece) if place % 2 else piece for place, piece in enumerate(pieces)]
