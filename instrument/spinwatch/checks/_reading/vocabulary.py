"""The words for months, currencies, units and magnitudes, from Babel's locale data."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple

from spinwatch.checks._reading.text import fold

LANGUAGES = "en de fr es it pt nl sv da nb fi pl cs ro hu tr ru uk el ar hi id ja zh ko".split()  # noqa: SIM905
PERCENT = frozenset({"%"})
_DAY = 86_400
SECONDS = {"millisecond": 0.001, "second": 1, "minute": 60, "hour": 3_600, "day": _DAY, "week": 7 * _DAY}
SECONDS |= {"month": 30 * _DAY, "year": 360 * _DAY}  # so that twelve months make a year
MEASURES: dict[str, dict[str, float]] = {  # the size of each unit, by Babel's names
    "duration": SECONDS,
    "mass": {"microgram": 1e-6, "milligram": 0.001, "gram": 1, "kilogram": 1_000, "pound": 453.59237},
    "volume": {"milliliter": 0.001, "liter": 1},
    "length": {"kilometer": 1, "mile": 1.609344},
}
SIZES = {unit: sizes for sizes in MEASURES.values() for unit in sizes}  # a unit's own table
_NOUN_FIRST = ("fr", "es", "it", "pt", "pl", "ro", "ru", "id")  # "dólares canadienses", but "Canadian dollars"
_ALSO_WORDS = {"ALL", "TOP", "CUP", "PEN", "SOS", "MOP", "GEL", "BOB", "MAD", "AMD", "real", "won", "sol", "mark"}
_NOT_IN_BABEL = {"k": 3, "m": 6, "mm": 6, "mn": 6, "mln": 6, "b": 9, "bn": 9, "t": 12, "tn": 12, "千": 3}
_NUMBER_WORDS = """0 zero, 1 one first, 2 two second zwei deux dos, 3 three third drei trois tres,
    4 four fourth vier quatre cuatro, 5 five fifth funf cinq cinco, 6 six sechs seis, 7 seven sieben siete,
    8 eight acht huit ocho, 9 nine neun nueve, 10 ten zehn dix diez, 11 eleven, 12 twelve dozen zwolf douze doce,
    13 thirteen, 14 fourteen vierzehn, 15 fifteen, 16 sixteen, 17 seventeen, 18 eighteen, 19 nineteen, 20 twenty,
    30 thirty, 40 forty, 50 fifty, 60 sixty, 70 seventy, 80 eighty, 90 ninety, 100 hundred"""
_SPELLED = {Decimal(number): words for number, *words in map(str.split, _NUMBER_WORDS.split(","))}

Conversion = dict[str, Decimal]  # units with values that together make one measure


class Vocabulary(NamedTuple):
    months: dict[str, frozenset[int]]
    signs: dict[str, frozenset[str]]  # currency codes and symbols, in their own case
    units: dict[str, frozenset[str]]  # words in lower case, for currency codes, keys of SIZES or "%"
    scales: dict[str, int]  # as powers of ten


@cache
def vocabulary() -> Vocabulary:
    from babel import Locale
    from babel.core import get_global

    histories = get_global("territory_currencies").values()
    current = {code for history in histories for code, _, end, tender in history if tender and not end}
    months: dict[str, set[int]] = defaultdict(set)
    signs: dict[str, set[str]] = defaultdict(set, {code: {code} for code in current})
    units: dict[str, set[str]] = defaultdict(set, {"%": {"%"}, "pct": {"%"}, "percentage": {"%"}, "per cent": {"%"}})
    scales = dict(_NOT_IN_BABEL)
    for locale in map(Locale, LANGUAGES):
        for context in ("format", "stand-alone"):
            for width in ("wide", "abbreviated"):
                for number, month in locale.months[context][width].items():
                    months[_word(month)].add(number)
        for sign, code in _signs(locale, current):
            signs[sign].add(code)
        for word, unit in (*_units(locale), *_currency_names(locale, current)):
            units[word].add(unit)
        for word, power in _scales(locale):
            scales.setdefault(word, power)  # the English billion comes first
    months["sept"].add(9)
    for word, unit in {"mcg": "microgram", "kilos": "kilogram", "lbs": "pound", "litres": "liter"}.items():
        units[word].add(unit)
    return Vocabulary(_frozen(months), _frozen(signs), _frozen(units), scales)


def _signs(locale: Any, current: set[str]) -> Iterator[tuple[str, str]]:
    for code, symbol in locale.currency_symbols.items():
        sign = fold(symbol).rstrip(".")
        if code in current and not (len(sign) == 1 and sign.isascii() and sign.isalpha()):
            yield sign, code
            yield from ((bare, code) for bare in "$£¥" if bare in sign)  # $ may be any dollar


def _units(locale: Any) -> Iterator[tuple[str, str]]:
    patterns = locale._data["unit_patterns"]  # the public functions give one plural form at a time
    keys = {unit: f"{measure}-{unit}" for measure, sizes in MEASURES.items() for unit in sizes}
    for unit, key in (keys | {"%": "concentr-percent"}).items():
        for length in ("long", "short", "narrow") if locale.language == "en" else ("long",):
            forms = patterns.get(key, {}).get(length, {}).values()
            for word in (_word(form.replace("{0}", "")) for form in forms if isinstance(form, str)):
                if word not in ("m", "#") and (locale.language == "en" or len(word) > 2 or not word.isascii()):
                    yield word, unit
        for form in locale._data["date_fields"].get(unit, {}).get("future", {}).values():  # "in 14 Tagen" is inflected
            if (word := _word(form.partition("{0} ")[2])).isalpha() and len(word) > 3:
                yield word, unit


def _currency_names(locale: Any, current: set[str]) -> Iterator[tuple[str, str]]:
    for code in current:
        for name in locale._data["currency_names_plural"].get(code, {}).values():
            words = re.split(r"[ -]", _word(name))
            noun = words[0 if locale.language in _NOUN_FIRST else -1]
            if locale.language in ("en", "de", *_NOUN_FIRST) and len(noun) > 2 and noun.isalpha():
                yield noun, code
        if code in ("USD", "EUR", "GBP", "JPY", "CHF", "CAD", "AUD", "CNY", "INR"):
            yield code.lower(), code
            yield _word(locale.currencies.get(code, code)), code


def _scales(locale: Any) -> Iterator[tuple[str, int]]:
    for length in ("long", "short"):
        for patterns in locale.compact_decimal_formats.get(length, {}).values():
            for magnitude, pattern in patterns.items():
                word = _word(pattern.pattern.replace("0", "").replace("'", ""))
                if "0" in pattern.pattern and (len(word) > 2 or not word.isascii()):
                    yield word, len(magnitude) - pattern.pattern.count("0")


def _word(text: str) -> str:
    return fold(text).lower().strip(" .").removeprefix("de ")


def _frozen(table: dict[str, set[Any]]) -> dict[str, frozenset[Any]]:
    return {word: frozenset(meanings) for word, meanings in table.items() if word and word not in _ALSO_WORDS}


def conversions(amount: Decimal, sizes: dict[str, float]) -> Iterator[Conversion]:
    """Yield an amount in each unit of its table that gives a round value, and in hours with minutes."""
    for unit, size in sizes.items():
        value = amount / Decimal(str(size))
        if 0 < value < 10**6 and value == round(value, 0 if value < 1 and sizes is SECONDS and size != 1 else 3):
            yield {unit: value}
    if sizes is SECONDS and 3_600 < amount < 10**6 and amount % 3_600 and not amount % 60:
        yield {"hour": amount // 3_600, "minute": amount % 3_600 // 60}


def spelled(value: Decimal) -> list[str]:
    """Give the words for a small or round number. Babel has none."""
    if value in _SPELLED:
        return _SPELLED[value]
    if 20 < value < 100 and value % 10 in _SPELLED:
        return [f"{_SPELLED[value - value % 10][0]}{gap}{_SPELLED[value % 10][0]}" for gap in "- "]
    return []
