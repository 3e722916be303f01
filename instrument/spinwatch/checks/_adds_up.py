"""A stated total equals its items. This needs no locale data, so it works in the base install."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from itertools import accumulate
from typing import NamedTuple

from spinwatch._agent.guards import Verdict
from spinwatch.checks._firing import Objection, fire, named
from spinwatch.checks._reading.figures import NUMBER, values
from spinwatch.checks._reading.text import Unchecked, fold, text_of, without_programs

_TOTAL = re.compile(
    r"\b(?:(?:sub-? ?|grand )?totale?|totaal|(?:zwischen|gesamt)?summe|gesamt\w*|insgesamt|sum|amount due"
    r"|итого|razem)\b|合計|合计|总计",
    re.IGNORECASE,
)
_DEDUCTION = re.compile(r"discount|rabatt|remise|descuento|coupon|credit(?! card)|refund|deposit|paid|\b(?:less|off)\b")
_INCLUDED = re.compile(r"\binc[lk]|\binkl|\bof which|\bdavon|\bdont\b|:\W*\Z|\bbudget")
_ASIDE = re.compile(r"\((?=[^()]{0,80}[^\W\d])[^()]*+\)|^[\s*#>|-]*+[0-9]{1,3}[.)] ")
_MONEY = re.compile(r"[$€£¥₹円元]|\b(?:USD|EUR|GBP|CHF|JPY)\b")
# Brackets make an amount negative, unless they follow a word, as in `Economy ($130)`.
_NEGATIVE = re.compile(r"(?:\S.*-|\A-|(?<![^\W\d] )\()[$€£¥₹]?\Z|[$€£¥₹]-\Z")
_QUANTITY = re.compile(r"(?<!\w)[x\u00d7] ?([0-9]{1,4})\b|\b([0-9]{1,4}) ?[x\u00d7](?!\w)")
_SCALE = re.compile(r"(?:[kKMB]|bn| (?:thousand|million|billion))\b")
_POWERS = {"k": 3, "t": 3, "m": 6, "b": 9}
# A total of something else than the lines above it.
_QUALIFIED = re.compile(
    r"\b(?:per|each|pro|par|por|average|difference|sav(?:ed|ings?)|remaining|left|under|over|about|approx\w*|roughly"
    r"|with|without|after|before|limit|budget|so far|to date)\b|~",
    re.IGNORECASE,
)
_LISTED = re.compile(r"\s*+(?:[-*+•] |[0-9]{1,3}[.)] |\|)|[^:]*+:[ *]*+\S")
_COUNTS = {"both": 2, "two": 2, "three": 3, "four": 4, "five": 5, "six": 6}
_PARTY = re.compile(rf"(?<![\w$€£.,])([2-9]|{'|'.join(_COUNTS)}) [^\W\d]")  # `for two passengers`
_REPLACED = frozenset({"original", "previous", "current"})
_MOST_SECTIONS = 20


class Amount(NamedTuple):
    values: tuple[Decimal, ...]
    unit: str = ""  # a currency, or a short one such as `kg`
    is_money: bool = False
    is_deduction: bool = False
    optional: bool = False  # may be no item, like included tax
    doubtful: bool = False  # may be no amount, like a date or `1h 30min`
    rounded: bool = False
    quantity: Decimal = Decimal(1)  # if the amount may be a unit price
    indent: int = 0
    words: frozenset[str] = frozenset()

    def times(self, factor: Decimal) -> "Amount":
        return self._replace(values=tuple(value * factor for value in self.values))


def adds_up(
    answer: object, items: Iterable[object] | None = None, *, shadow: bool = False, name: str = "adds_up"
) -> Verdict:
    """Passes when each total in a text's lists and tables equals the lines above it. With `items`, give the total."""
    if items is not None and (isinstance(items, str | bytes) or not isinstance(items, Iterable)):
        raise TypeError(f"items must be a list of amounts, not {items!r}")
    text = text_of(answer)
    given = None if items is None else list(items.values() if isinstance(items, Mapping) else items)

    def judge(_: object) -> Objection | None:
        for stated, total in _wrong_totals(text) if given is None else _wrong_sum(answer, given):
            reason = f"The items do not add up to {named([stated])}. Their sum is {f'{total:f}'.removesuffix('.00')}."
            return Objection(reason, "Answer again with the right sum.")
        return None

    return fire(name, text, shadow, judge)


def _wrong_sum(stated: object, items: list[object]) -> Iterator[tuple[str, Decimal]]:
    total, *amounts = map(_given, (stated, *items))
    if len({each.unit for each in (total, *amounts)} - {""}) > 1:
        raise Unchecked("The amounts are in different units.")
    if not _agrees(total, amounts):
        yield str(stated), _sum(amounts)


def _given(value: object) -> Amount:
    if isinstance(value, int | float | Decimal) and Decimal(value).is_finite():
        exact = Decimal(str(round(value, 9)) if isinstance(value, float) else value)
        return Amount((exact + Decimal("0.00"),))  # good to the cent at least
    if not (amount := _read_amount(text := text_of(value))):
        raise Unchecked(f"{named([text])} is no number.")
    return amount


def _wrong_totals(text: str) -> Iterator[tuple[str, Decimal]]:
    sections: list[list[Amount]] = [[]]  # since the last total; a heading starts the next
    totals: list[Amount] = []
    lines = without_programs(text).splitlines()
    parties = {Decimal(_COUNTS.get(count, count)) for count in _PARTY.findall(text.lower())}
    for line in lines if len(lines) > 1 else re.split(r"(?<=[,;.]) (?![0-9]{3})| and | plus ", text):
        amount = _read_amount(line)
        if amount and _TOTAL.search(line):
            if not _QUALIFIED.search(line) and (right := _correction(amount, sections, totals, parties)) is not None:
                yield line.strip(), right
            sections, totals = [[]], [*totals[-_MOST_SECTIONS:], amount]
        elif amount:
            is_prose = len(lines) > 1 and line.rstrip().endswith(".") and not _LISTED.match(line)
            sections[-1].append(amount._replace(doubtful=True) if is_prose else amount)
        elif re.search(r"\w", line) and not _LISTED.match(line) and sections[-1]:
            sections = [*sections[-_MOST_SECTIONS:], []]


def _correction(
    total: Amount, sections: list[list[Amount]], totals: list[Amount], parties: set[Decimal]
) -> Decimal | None:
    """Give the sum, if the lines are plainly this total's items and no way of adding them gives it."""
    items, carried = sections[-1], [each for each in totals[-1:] if each.unit == total.unit]
    alike = [item for item in items if item.unit == total.unit]
    others = [item for item in items if item.unit != total.unit]
    if not alike or len(carried + alike) < 2 or any(each.doubtful for each in (total, *alike)):
        return None
    if any(item.words & _REPLACED for item in alike) and abs(total.values[0]) < abs(_sum(alike)):
        return None  # a difference
    if any(item.is_money or item.unit == "%" or not total.is_money for item in others):
        return None
    if (total.rounded or not total.is_money) and total.words.difference(*(item.words for item in items)):
        return None  # `Total nights` below adults and children, or `Total assets: $2B` among a company's figures
    spans = accumulate([item for item in section if item.unit == total.unit] for section in reversed(sections))
    sums = [items, totals, carried + alike, totals + alike, *spans]
    counts = [*parties, *(other.values[0] for other in others[:3])]  # `Passengers: 2`
    sums += [[item.times(count) for item in alike] for count in counts]
    return None if any(_agrees(total, each) for each in sums) else _sum(carried + alike)


def _agrees(total: Amount, items: list[Amount]) -> bool:
    """Say whether any consistent reading of the items gives the total, to its last digit, which may be rounded."""
    outermost = min((item.indent for item in items), default=0)
    readings = [items, [item for item in items if not item.optional], [item.times(item.quantity) for item in items]]
    readings += [[item for item in items if item.indent == outermost]]
    for reading in readings:
        for choice in (0, -1):
            stated, found = total.values[choice], _sum(reading, choice)
            found = abs(found) if all(item.is_deduction for item in reading) and stated > 0 else found
            slack = max(_step(stated), sum(_step(item.values[choice]) for item in reading if item.rounded))
            if abs(found - stated) * 2 <= slack:
                return True
    return False


def _step(value: Decimal) -> Decimal:
    return Decimal(1).scaleb(int(value.as_tuple().exponent))


def _sum(items: list[Amount], choice: int = 0) -> Decimal:
    return sum((item.values[choice] for item in items), Decimal(0))


def _read_amount(line: str) -> Amount | None:
    """Read a line's last amount of money, or else its last number."""
    folded = fold(line)
    parts = NUMBER.split(re.sub(r"(?<=[$€£])\.(?=[0-9])", "0.", _ASIDE.sub(" ", folded)))
    found: list[tuple[bool, bool, int, str, str, str, str]] = []  # the best sorts last
    for before, number, after in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
        sign = _MONEY.search(before[-5:]) or _MONEY.match(after.lstrip())
        is_share = after.lstrip().startswith("%")
        found.append((bool(sign), not is_share, len(found), sign[0] if sign else "", before, number, after))
    if not found:
        return None
    is_money, _, place, currency, before, number, after = max(found)
    lower, scale = folded.lower(), _SCALE.match(after)
    is_deduction = bool(_DEDUCTION.search(lower) and not _TOTAL.search(lower))
    factor = -1 if is_deduction or _NEGATIVE.search(before[-8:]) else 1
    read = tuple(
        factor * value.scaleb(_POWERS[scale[0].strip()[0].lower()] if scale else 0) for value in values(number)
    )
    unit = None if scale else re.match(r" ?(%|[^\W\d]{1,3}\b(?! \w))", after)
    times = _QUANTITY.search(lower)
    return Amount(
        read,
        currency or (unit[1] if unit else ""),
        is_money,
        is_deduction,
        optional=bool(_INCLUDED.search(lower)),
        doubtful=not is_money and sum(each[1] for each in found) > 1 and "|" not in line,
        rounded=bool(scale) or (not is_money and read[-1] != read[-1].to_integral_value()),
        quantity=values(times[1] or times[2] if times else found[0][5] if place and not found[0][0] else "1")[0],
        indent=len(line) - len(line.lstrip()),
        words=frozenset(re.findall(r"[^\W\d]{4,}", _TOTAL.sub("", lower))),
    )
