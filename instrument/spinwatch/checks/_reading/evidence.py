"""Says whether the sources hold a figure, a date or a code. Only numbers with a claim's digits are read closely."""

import re
import string
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from decimal import Decimal
from functools import cached_property
from itertools import chain, compress, count, islice, repeat

from spinwatch.checks._reading import codes, dates, figures
from spinwatch.checks._reading.dates import Date
from spinwatch.checks._reading.figures import NUMBER, REACH, Figure, around, read_figure
from spinwatch.checks._reading.text import MOST_PLACES, Haystack, fold
from spinwatch.checks._reading.vocabulary import PERCENT, SIZES, Conversion, spelled

_MOST_DAYS = 4 * MOST_PLACES  # small numbers are everywhere
_LINE_NUMBER = re.compile(r"\n *\|→|\n +\|\t|\.[a-z]{1,4}[:-]\|[:-]")  # in a listing of a file
_HEX = re.compile("[a-f]{1,6}")  # between two runs of digits, it makes them a hash
_IN_CODE = re.compile(r"(?:[A-Z]{2}-|[A-Z]{3})\Z")
_IN_DATE = re.compile(r"[12][0-9]{3}-(?:\|-[0-9]{2}|[0-9]{2}-\|)")  # with | for the number
_CLOCK = frozenset({"hour", "minute", "second"})
_LIST_EDGE = re.compile(r"[\[,]\||\|(?:\]|,\S)|\n\|\r?\n")  # with | for the number


class Evidence:
    """A place is the position of a number among all the numbers of the sources."""

    def __init__(self, sources: list[str], *, of_lines: bool) -> None:
        """The line numbers of a listing count only if the answer speaks `of_lines`."""
        self._sources, self._of_lines = sources, of_lines
        self._dates: dict[str, dict[tuple[int, int], set[Date]]] = {}
        self._wanted: set[str] = set()

    def expect(self, values: Iterable[Decimal]) -> None:
        """Name every value before the first question. To index all the numbers would take half as long again."""
        self._wanted.update(map(figures.significant, values))

    def has_figure(self, claim: Figure, number: str, hedge: str, conversions: list[Conversion]) -> bool:
        """`hedge` is "about", "bound" or empty."""
        return (
            any(self._states(claim, value) for value in claim.values)
            or any(all(self._measures(value, unit) for unit, value in each.items()) for each in conversions)
            or any(self._rounds_to(claim, value, hedge) for value in claim.values)
            or any(self._spells(value, claim.units) for value in claim.values)
            or self._lists(number)
            or (" " in number and not claim.units and all(self._states(claim, cell) for cell in figures.cells(number)))
        )

    def has_code(self, code: str) -> bool:
        """A code such as `INV-2041` is found by its number, with no search."""
        stem = code.rstrip(string.digits)
        number = code[len(stem) :]
        for place in self._index[number.strip("0")].get(number, [])[:MOST_PLACES] if number else ():
            before = around(self._parts, place)[0]
            if before.endswith(stem) and not before.removesuffix(stem)[-1:].isalpha():
                return True
        return codes.has_code(self._words, code) or codes.is_name(self._words, code)

    def has_ending(self, digits: str) -> bool:
        """Say whether a number ends in the digits, however they are grouped."""
        return any(self._words.matches("[-. ()]{0,2}".join(digits) + "(?![0-9])"))

    def has_any(self, words: Iterable[str]) -> bool:
        return any(map(self._words.has_word, words))

    def has_dates(self, days: list[tuple[Date, ...]]) -> bool:
        """Say whether some reading of each day is there."""
        return all(any(map(self._has_date, readings)) for readings in days)

    def _states(self, claim: Figure, value: Decimal) -> bool:
        """Say whether the value stands there with the claim's unit, or with none."""
        alike = 0
        for place in self._places_of(value, *claim.written):
            figure = self._figure(place)
            if (value in figure.values or _implies(figure, claim)) and self._fits(claim, place):
                return True
            alike += not {value, *claim.written}.isdisjoint(figure.written)
        return alike == MOST_PLACES  # so common a number is in doubt

    def _measures(self, value: Decimal, unit: str) -> bool:
        """Say whether the value stands there with this very unit, if only in a field's name such as `term_months`."""
        for place in self._places_of(value):
            figure, field = self._figure(place), around(self._parts, place)[0][-14:].lower()
            if value in figure.values and unit in (figure.units or field):
                return True
        return self._spells(value, {unit})

    def _rounds_to(self, claim: Figure, value: Decimal, hedge: str) -> bool:
        """`3.14`, `12%`, `1.2 million` and `about 1,200` may be rounded. A plain `1,200` may not."""
        exponent = int((value.normalize() if hedge else value).as_tuple().exponent)
        is_plain = (exponent == 0 and claim.units != PERCENT) or value != claim.values[0]
        if not value or (is_plain and not hedge):
            return False
        step = Decimal(1).scaleb(exponent)
        steps, reach = int(value / step), step if hedge == "bound" else step / 2
        for start in {steps, max(steps - 1, 1)}:
            for place in self._holding(self._digit_lines, f"\n{start}"):
                figure = self._figure(place)
                shares = [each * 100 for each in figure.written if claim.units == PERCENT and not figure.units]
                if any(abs(each - value) <= reach for each in (*figure.values, *shares)) and self._fits(claim, place):
                    return True
        return False

    def _spells(self, value: Decimal, units: Set[str]) -> bool:
        """Say whether the value stands there in words, as in `three days`."""
        if value == 1 and self.has_any(f"{one} {unit}" for unit in units for one in ("a", "an")):
            return True
        text = self._words.text
        for word in spelled(value):
            for start in islice(self._words.places(word), MOST_PLACES):
                after = text[start + len(word) : start + len(word) + REACH]
                runs_on = text[start - 1 : start].isalpha() or after[:1].isalpha()
                if not runs_on and (not units or units & read_figure("", "1", after).units):
                    return True
        return False

    def _lists(self, number: str) -> bool:
        """Say whether it is a cell in a row that reads like one number, such as `[120,450]` or `120 450`."""
        for place in self._holding(self._number_lines, number):
            before, row, after = around(self._parts, place)
            cells = re.split("[, ]" if _LIST_EDGE.search(f"{before[-1:]}|{after[:2]}") else " ", row)
            if len(cells) > 1 and number in cells and not self._figure(place).units:
                return True
        return False

    def _fits(self, claim: Figure, place: int) -> bool:
        """A bare number fits any unit, unless another currency is named beside it, as in a JSON record."""
        units = self._figure(place).units
        before, _, after = around(self._parts, place)
        if not self._of_lines and _LINE_NUMBER.search(f"{before[-8:]}|{after[:1]}"):
            return False
        if not units and (_HEX.fullmatch(before) or _HEX.fullmatch(after)):
            return False
        if not claim.units:
            return True
        units = units or self._role(place)
        if not units and _is_money(claim):
            units = figures.currencies_in(f"{before} {after}")
        return not units or bool(units & claim.units)

    def _role(self, place: int) -> frozenset[str]:
        """A date, time or code stands in for a unit: neither `2024-05-20` nor `INV-20` supports `$20`."""
        before, _, after = around(self._parts, place)
        if ":" in (before, after):
            return _CLOCK
        if "-" in (before, after):
            left, right = self._parts[max(2 * place - 3, 0) : 2 * place + 1], self._parts[2 * place + 2 : 2 * place + 4]
            if _IN_DATE.search("".join(part[-4:] for part in (*left, "|", *right))):
                return frozenset({"date"})
        return frozenset({"code"} if _IN_CODE.search(before[-3:]) else ())

    def _has_date(self, claim: Date) -> bool:
        if any(date.supports(claim) for date in self._dates_on(claim.month, claim.day)):
            return True
        anchor = claim.day or claim.year or claim.month
        for digits in dict.fromkeys((f"{anchor}", f"{anchor:02}")):
            for looked, place in enumerate(self._holding(self._number_lines, f"\n{digits}\n", _MOST_DAYS), 1):
                if looked == _MOST_DAYS or any(date.supports(claim) for date in self._dates_near(place)):
                    return True
        if any(date.supports(claim) for date in self._unix_dates):
            return True
        year, month, day = claim
        if day:
            short = [f"{year}{month:02}{day:02}", f"{day}.{month}.", f"{day:02}.{month:02}."]
            short += [f"{month}/{day}", f"{day}/{month}", f"{month:02}/{day:02}", f"{day:02}/{month:02}"]
        else:
            short = [f"{year}-{month:02}", f"{month:02}/{year}", f"{month}/{year}", f"{month:02}/{year % 100}"]
        in_other_year = bool(day and any(self._dates_on(month, day)))
        return not in_other_year and self.has_any(short)

    def _dates_on(self, month: int, day: int) -> Iterator[Date]:
        """Yield the dates in digits one format after another, so that the usual one spares the scans for the others."""
        for mark in "-/.":
            if mark not in self._dates:
                found = self._dates[mark] = defaultdict(set)
                for date in dates.numeric_dates(self._text, mark):
                    found[date.month, date.day].add(date)
                    found[date.month, 0].add(Date(date.year, date.month, 0))
            yield from self._dates[mark].get((month, day), ())

    def _dates_near(self, place: int) -> Iterator[Date]:
        parts = self._parts[max(2 * place - 4, 0) : 2 * place + 7]
        beside = "".join(part if len(part) < 2 * REACH else f"{part[:REACH]}\n{part[-REACH:]}" for part in parts)
        found = [date for _, _, days in dates.find_dates(beside) for readings in days for date in readings]
        years = {date.month for date in found if date.year and date.day}
        yield from (date for date in found if date.year or date.month not in years)

    def _figure(self, place: int) -> Figure:
        return read_figure(*around(self._parts, place))

    def _places_of(self, value: Decimal, *written: Decimal) -> Iterator[int]:
        """Give the places of the numbers with the value's digits. Those that are written as one of these come first."""
        by_number, wanted = self._index[figures.significant(value)], {value, *written}
        numbers = sorted(islice(by_number, MOST_PLACES), key=lambda number: wanted.isdisjoint(figures.values(number)))
        return islice(chain.from_iterable(map(by_number.__getitem__, numbers)), MOST_PLACES)

    def _holding(self, lines: Haystack, digits: str, most: int = MOST_PLACES) -> Iterator[int]:
        """Yield the places of the numbers whose line holds these digits. Each line starts with its line break."""
        place, counted = -1, 0
        for found in islice(lines.places(digits), most):
            place, counted = place + lines.text.count("\n", counted, found + 1), found + 1
            yield place

    @cached_property
    def _text(self) -> str:
        return fold(figures.join_myriads("\n\0\n".join(self._sources)))

    @cached_property
    def _words(self) -> Haystack:
        return Haystack(self._text.encode(errors="replace").lower().decode())

    @cached_property
    def _parts(self) -> list[str]:
        """The parts are the text between numbers, and the numbers, in turn."""
        return NUMBER.split(self._text)

    @cached_property
    def _number_lines(self) -> Haystack:
        return Haystack("\n".join(["", *self._parts[1::2], ""]))

    @cached_property
    def _unix_dates(self) -> set[Date]:
        return set(dates.unix_dates(self._number_lines.text))

    @cached_property
    def _digits(self) -> list[str]:
        return self._number_lines.text.translate(figures.SEPARATORS).split()

    @cached_property
    def _digit_lines(self) -> Haystack:
        return Haystack("\n".join(["", *map(str.lstrip, self._digits, repeat("0"))]))

    @cached_property
    def _index(self) -> dict[str, dict[str, list[int]]]:
        """It holds the places of the expected numbers, by their significant digits and then by how they are written."""
        index: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
        keys = list(map(str.strip, self._digits, repeat("0")))
        for place in compress(count(), map(self._wanted.__contains__, keys)):
            index[keys[place]][self._parts[2 * place + 1]].append(place)
        return index


def _is_money(figure: Figure) -> bool:
    return bool(figure.units) and figure.units != PERCENT and figure.units.isdisjoint(SIZES)


def _implies(bare: Figure, claim: Figure) -> bool:
    """A number with no unit may be a share, an amount in cents, or a cell of a table "in millions"."""
    if bare.units or bare.values != bare.written:
        return False
    if claim.units == PERCENT:
        return any(value * 100 in claim.values for value in bare.values)
    has_cents = _is_money(claim) and claim.written[0].as_tuple().exponent == -2
    in_cents = has_cents and any(value / 100 in claim.values for value in bare.values)
    return bool(in_cents) or not set(bare.values).isdisjoint(claim.written)
