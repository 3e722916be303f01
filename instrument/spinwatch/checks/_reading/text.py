"""Text with the differences that do not matter taken out, and searches whose time stays linear."""

import html
import inspect
import json
import re
import string
import unicodedata
from collections.abc import AsyncIterable, Callable, Iterator
from functools import lru_cache
from itertools import islice

from spinwatch._agent.values import in_full

MOST_SEARCHES = 500  # through the whole of the sources, in one check
MOST_PLACES = 300  # looked at for one search

_ASCII = bytes(range(128))
_ASCII_FILLER = bytes(byte for byte in range(1, 128) if chr(byte) not in string.ascii_letters + string.digits + "$%")
_FEW_CHARACTERS = 40  # up to here, a `replace` for each is faster than one `translate`
_APOSTROPHES = "\u2018\u2019\u02bc\u00b4"
_SEPARATORS = {"\u066b": ".", "\u066c": ",", "\u066a": "%", "\u2212": "-"} | dict.fromkeys(_APOSTROPHES, "'")
_ESCAPE = re.compile(r"\\u[0-9a-fA-F]{4}(?:\\u[0-9a-fA-F]{4})*")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[_*\[\]$#])")
_FENCE = re.compile(r"(```{1,7}+|~~~{1,7}+)[\w +#.-]{0,40}+\r?\n.*?(?:^[ \t>]*+\1|\Z)", re.M | re.S)
_INLINE_CODE = re.compile(r"`[^`\n]++`")
MARKUP = re.compile(r"</?[a-zA-Z][^<>]*+>|\]\([^()\s]*+\)|\[[0-9]{1,3}\]|\n[ \t]*+[0-9]++[\t→:]")
URL = re.compile(
    r"(?:https?://|\bwww\.|(?<![\w.@/-])[a-z0-9.-]++(?<=\w\.(?:com|org|net|gov|edu))(?=/))"
    r"(?:[^\s<>\"`()\[\]|\\\u2000-\u206f\u3000-\u303f\uff00-\uff20]|\([^\s()]*+\))++"
)


class Unchecked(Exception):
    """The check cannot tell. The message says why."""


def text_of(value: object) -> str:
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="replace")
    if isinstance(value, Iterator | AsyncIterable) or inspect.isawaitable(value) or inspect.isroutine(value):
        raise TypeError(f"A check needs text, not a {type(value).__name__}: call, await or read it first")
    return "" if value is None else in_full(value)


def unescape(text: str) -> str:
    """A model reads the escapes of JSON, HTML and Markdown as the characters that they stand for."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda match: str(json.loads(f'"{match[0]}"')), text)
        text = text.replace("\\n", "\n").replace("\\t", "\t").replace("\\r", "\r").replace("\\/", "/")
        text = _MARKDOWN_ESCAPE.sub("", text)
    # Only with its semicolon: a link's `&copy=1` is no entity.
    return re.sub(r"&#?\w{1,8};", lambda match: html.unescape(match[0]), text) if "&" in text else text


def fold(text: str) -> str:
    """Give each letter, digit, space and dash one form, and drop accents and invisible characters."""
    return map_beyond_ascii(text, _fold_character)


def squeeze(text: str) -> str:
    """Keep only the letters, digits and currency signs, in lower case. A NUL stays, to keep texts apart."""
    bare = map_beyond_ascii(text, _squeeze_character)
    return bare.encode(errors="ignore").translate(None, _ASCII_FILLER).lower().decode()


def map_beyond_ascii(text: str, change: Callable[[str], str]) -> str:
    """Changing only the characters beyond ASCII is many times faster than normalising the whole text."""
    if text.isascii():
        return text
    present = set(text.encode(errors="ignore").translate(None, _ASCII).decode())
    changes = {character: changed for character in present if (changed := change(character)) != character}
    if len(changes) > _FEW_CHARACTERS:
        return text.translate(str.maketrans(changes))
    for character, changed in changes.items():
        text = text.replace(character, changed)
    return text


@lru_cache(maxsize=8192)
def _fold_character(character: str) -> str:
    category = unicodedata.category(character)
    if character in _SEPARATORS:
        return _SEPARATORS[character]
    if category == "Nd":
        return str(unicodedata.digit(character))
    if category in ("Pd", "Cf"):
        return "-" if category == "Pd" else ""
    plain = "".join(part for part in unicodedata.normalize("NFKD", character) if not "\u0300" <= part <= "\u036f")
    if plain != character:
        plain = "".join(map(_fold_character, plain))
    return f" {plain} " if category == "No" else plain  # a footnote's ² is no part of the number before it


@lru_cache(maxsize=8192)
def _squeeze_character(character: str) -> str:
    folded = fold(fold(character).casefold())
    kept = (
        part for part in folded if part == "%" or unicodedata.category(part).startswith(("L", "N", "Mc", "Mn", "Sc"))
    )
    return "".join(part for part in kept if not "\ufe00" <= part <= "\ufe0f")


def blank(match: re.Match[str]) -> str:
    """Take a match out, and keep the offsets of what follows."""
    return "\0" * len(match[0])


def without_programs(text: str) -> str:
    """Blank the fenced blocks, which hold programs and samples, unless the whole text is one block of data."""
    is_data = re.match(r"\s*+```(?:json|yaml|csv|text|markdown)?\s", text) and text.count("```") == 2
    return text if is_data and text.rstrip().endswith("```") else _FENCE.sub(blank, text)


def without_code(text: str) -> str:
    return _INLINE_CODE.sub(blank, _FENCE.sub(blank, text))


def unfenced(text: str) -> str:
    """Give the inside of a text that is one fenced block, or else the text."""
    text = text.strip().removeprefix("\ufeff")
    return fenced[1] if (fenced := re.fullmatch(r"```[\w-]*+(.*)```", text, re.DOTALL)) else text


def prose(text: str) -> str:
    """Reduce an answer in JSON to its string values, since its own quote marks and brackets are only syntax."""
    try:
        waiting = [json.loads(unfenced(text))]
    except (ValueError, RecursionError):
        return text
    if not isinstance(waiting[0], dict | list):
        return text
    for value in waiting:
        waiting.extend(value.values() if isinstance(value, dict) else value if isinstance(value, list) else ())
    return "\n\n".join(value for value in waiting if isinstance(value, str))


class Haystack:
    """A haystack is a text that is searched a bounded number of times."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._searches = 0

    def charge(self) -> None:
        self._searches += 1
        if self._searches > MOST_SEARCHES:
            raise Unchecked(f"The answer needs over {MOST_SEARCHES} searches of its sources.")

    def places(self, needle: str) -> Iterator[int]:
        self.charge()
        place = self.text.find(needle)
        while place >= 0:
            yield place
            place = self.text.find(needle, place + max(len(needle), 1))

    def matches(self, pattern: str) -> Iterator[re.Match[str]]:
        self.charge()
        return re.finditer(pattern, self.text)

    def has_like(self, code: str) -> bool:
        """Say whether a word differs from it only in its numbers."""
        alike = self.matches("[0-9]{1,9}+".join(map(re.escape, re.split("[0-9]+", code))) + "(?![a-z0-9])")
        return any(not self.text[match.start() - 1 : match.start()].isalnum() for match in islice(alike, MOST_PLACES))

    def has_word(self, word: str, *, prefix: bool = False) -> bool:
        """Say whether it stands there and does not run on. One that is part of very many others counts, in doubt."""
        for looked, start in enumerate(self.places(word)):
            end = start + len(word)
            runs_on = _joined(word[0], self.text[max(start - 2, 0) : start][::-1]) or (
                not prefix and _joined(word[-1], self.text[end : end + 2])
            )
            if not runs_on or looked == MOST_PLACES:
                return True
        return False


def _joined(edge: str, beyond: str) -> bool:
    if edge.isdigit():
        return beyond[:1].isdigit()
    # The scripts from Thai on are written without spaces.
    return edge.isalpha() and beyond[:1].isalpha() and edge < "\u0e00" and beyond < "\u0e00"
