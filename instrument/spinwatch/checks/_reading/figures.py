"""A written number in any country's format, with the magnitude and unit that stand on either side of it."""

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from spinwatch.checks._reading.vocabulary import vocabulary

# Folded text only. What follows the first digits is tried only after a separator, which keeps a scan fast.
NUMBER = re.compile(
    r"""([0-9][0-9]{0,39}+(?:(?=[.,'\ ][0-9])(?:
        (?<![0-9]{4})(?:
            (?:,[0-9]{2}){0,4}(?:,[0-9]{3}){1,8}(?![0-9])(?:\.[0-9]{1,40})?
          | (?:\.[0-9]{3}){1,8}(?![0-9])(?:,[0-9]{1,2}(?![0-9]|[.,][0-9]))?
          | (?:['\ ][0-9]{3}){1,8}(?![0-9])(?:[.,][0-9]{1,40})?
        )
      | \.[0-9]{1,40}
      | ,[0-9]{1,6}+(?![0-9]|[-.,/:][0-9])
    )|))""",
    re.VERBOSE,
)
SEPARATORS = str.maketrans("", "", ".,' ")
_MYRIADS = "兆億亿万조억만"
_COMPOUND = re.compile(rf"(?<![0-9.,])([0-9]{{1,4}})[{_MYRIADS}] ?([0-9],?[0-9]{{2,3}}(?![0-9])|[0-9](?=[千천]))")
REACH = 32  # characters on either side
_SIGN = r"[A-Z]{0,3}[^\w\s.,:;()\[\]\"'*|=/~<>+-][A-Z]{0,2}(?![a-z])"
_BEFORE = re.compile(rf"({_SIGN}|(?<![^\W\d])[^\W\d_]{{2,3}})\.? ?[-+(]?\Z")
_AFTER = re.compile(
    rf"(?:[,.]-+|\+|\)(?! ?[$£€¥]))?[ -]?(?:(?:business|working|calendar|full|more|de|of|US|U\.S\.) |d')?"
    rf"({_SIGN}|per cent|[^\W\d_]+)\.?"
)
_MENTION = re.compile(r"\b[A-Z]{3}\b|(?<![a-z])(?:usd|eur|gbp|jpy|chf)(?![a-z])|[$£¥€₹]")


class Figure(NamedTuple):
    written: tuple[Decimal, ...]
    values: tuple[Decimal, ...]  # with the magnitude applied
    units: frozenset[str]  # each that it may have; none for a bare number
    before: int  # how many characters on either side belong to it
    after: int


def join_myriads(text: str) -> str:
    """Write `1万2800` as one number, `012800`, of the same length."""

    def joined(match: re.Match[str]) -> str:
        rest = match[2].replace(",", "")
        return (match[1] + (rest.zfill(4) if len(rest) > 1 else rest)).zfill(len(match[0]))

    return _COMPOUND.sub(joined, text) if any(mark in text for mark in _MYRIADS) else text


@lru_cache(maxsize=4096)
def values(number: str) -> tuple[Decimal, ...]:
    """Give every value that a match of NUMBER may have, the likelier first: `1.030` is 1030 or 1.03."""
    whole = Decimal(number.translate(SEPARATORS))
    marks = [place for place, character in enumerate(number) if not character.isdigit()]
    if not marks or number[marks[-1]] in "' " or number.count(number[marks[-1]]) > 1 or number.endswith(",000"):
        return (whole,)
    places = len(number) - marks[-1] - 1
    fraction = Decimal(f"{whole}e-{places}")
    grouped = len(marks) == 1 and places == 3 and marks[0] <= 3 and number[0] != "0"
    return (whole, fraction) if grouped else (fraction,)


def cells(number: str) -> list[Decimal]:
    """Read a match of NUMBER such as `120 450` as numbers that stand side by side."""
    return [values(cell)[0] for cell in number.split()]


def significant(value: Decimal) -> str:
    """Give the digits that stay the same in every format and magnitude: 103 for `1.030,00` and for `1.03k`."""
    return f"{value:f}".replace(".", "").strip("0")


def around(parts: list[str], place: int) -> tuple[str, str, str]:
    """Give a number with the text on either side, from a split by NUMBER."""
    before, number, after = parts[2 * place : 2 * place + 3]
    return before[-REACH:], number, after[:REACH] if 2 * place + 3 < len(parts) else f"{after[:REACH]}\n"


@lru_cache(maxsize=4096)
def read_figure(before: str, number: str, after: str) -> Figure:
    words, written = vocabulary(), values(number)
    if before.endswith((" .", "$.")) and number.isdigit():
        before, written = before[:-1], values(f"0.{number}")
    if before.endswith(("$", "£")) and "," in number:  # $4,213 is never four dollars
        written = written[:1]
    scaled, units, start, end = written, frozenset[str](), 0, 0
    # A sign between two numbers, as in `5 € 7 €`, belongs to the one that it touches, or else to both.
    if (sign := _BEFORE.search(before[-8:])) and (units := _currency(sign[1])):
        start = len(sign[0])
    word = _AFTER.match(after)
    if word and word[1] == "m" and before.strip() == "h":  # 1h30m
        return Figure(written, written, frozenset({"minute"}), 0, word.end(1))
    if word and (scale := _lookup(words.scales, word[1])) and not word[1].startswith(("千克", "千米")):  # kg, km
        doubtful = not units and len(word[1]) == 1 and word[1].isascii()  # 5m may be metres
        scaled = tuple(value.scaleb(words.scales[scale]) for value in written) + (written if doubtful else ())
        end = word.start(1) + len(scale)
        word = _AFTER.match(after, end)
    if word and not (units and not before.endswith(" ")):
        known = word[1] if word[1] in words.signs else _lookup(words.units, word[1]) or _lookup(words.signs, word[1])
        leads_on = word.end() == len(after) < REACH and word[0].startswith(" ") and known in ("$", "£", "€", "¥")
        if known and not leads_on:
            units |= words.signs.get(known) or words.units[known]
            end = word.start(1) + len(known)
    return Figure(written, scaled, units, start, end)


def currencies_in(text: str) -> frozenset[str]:
    return frozenset().union(*map(_currency, _MENTION.findall(text)))


def _currency(sign: str) -> frozenset[str]:
    signs = vocabulary().signs
    return (
        signs.get(sign)
        or signs.get(sign[-1])
        or (signs.get(sign.upper()) if _MENTION.match(sign) else None)
        or frozenset()
    )


def _lookup(table: dict[str, int] | dict[str, frozenset[str]], word: str) -> str:
    """Give the word as the table has it. In a script without spaces, it is the start of a longer run."""
    word = word.lower()
    starts = [word] if word < "\u1100" else [word[:length] for length in range(6, 0, -1)]
    return next((start for start in starts if start in table), "")
