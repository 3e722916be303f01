"""Dates and times of day, in digits or with the month's name."""

import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from spinwatch.checks._reading.vocabulary import vocabulary


class Date(NamedTuple):
    """A part that is not stated is 0."""

    year: int
    month: int
    day: int

    def supports(self, claim: "Date") -> bool:
        same_year = self.year == claim.year or not (self.year and claim.year)
        return same_year and self.month == claim.month and claim.day in (0, self.day)


Found = tuple[int, int, list[tuple[Date, ...]]]

_NUMERIC = re.compile(r"([0-9](?<![0-9].)[0-9]{0,3})([-/]|\. ?)([0-9]{1,2})\2([0-9]{1,4})(?![0-9]|\.[0-9])")
_EAST_ASIAN = re.compile(
    r"(?:([0-9]{4}) ?(?:年|\u1102\u1167\u11ab) ?)?"  # Korean is folded to its letters
    r"(?<![0-9])(1[0-2]|0?[1-9]) ?(?:月|\u110b\u116f\u11af) ?(?:([0-9]{1,2}) ?(?:日|\u110b\u1175\u11af))?"
)
_DAY = r"(?<![0-9])(?<![0-9][.,:])(?P<day>[0-3]?[0-9])(?![0-9]|[.,:][0-9])(?:st|nd|rd|th|er|o)?+"
_YEAR = r"(?P<year>[12][0-9]{3})(?![0-9])"
_THEN_YEAR = rf"(?:,?[ /-](?:de |del |of )?{_YEAR})?"
_OTHER_DAY = (
    r"(?:(?:st|nd|rd|th|\.)? ?(?:-|to|and|bis|und|au|al) ?(?P<other>[0-3]?[0-9])(?![0-9]|[.,:][0-9])(?:st|nd|rd|th)?)?"
)
_BEFORE_MONTH = re.compile(rf"(?=[0-9]){_DAY}{_OTHER_DAY}\.?[ /-]?(?:of |de )?\Z")
_AFTER_MONTH = re.compile(rf"\.? (?:the )?{_DAY}{_OTHER_DAY}(?![a-zA-Z%]){_THEN_YEAR}")
_YEAR_AFTER_MONTH = re.compile(rf"\.?{_THEN_YEAR}")
_WORD = re.compile(r"[^\W\d_]{3,}+(?![\u0900-\u0963])|[\u0900-\u0963]+")  # Hindi's vowel signs are no letters
# Starting at a fixed character makes the scan of a long text many times faster.
_FROM_SEPARATOR = {
    mark: re.compile(
        rf"\{mark}(?=([0-9]{{1,2}})\{mark}([0-9]{{1,4}})(?![0-9]))(?:(?<=([0-9]{{4}}).)|(?<=([0-9]{{2}}).)|(?<=([0-9]).))"
    )
    for mark in "-/."
}
_UNIX = re.compile(r"\n(1[0-9]{9})(?:[0-9]{3})?\b")
TIME = re.compile(
    r"(?=[0-9])(?<![0-9:.])([012]?[0-9])"
    r"(?:(?::|\.(?=.. ?(?:[ap]\.?m|uhr|uur)\b))([0-5][0-9])(?::[0-5][0-9])?(?![0-9]) ?| ?(?=[ap]\.?m\b))"
    r"(?:([ap])\.?m\b)?",
    re.IGNORECASE,
)


def find_dates(text: str) -> Iterator[Found]:
    """Yield where each stands in folded text, and the readings of each day that it names. They may overlap."""
    for match in _NUMERIC.finditer(text):
        if readings := _numeric(*match.groups()):
            yield *match.span(), [readings]
    for match in _EAST_ASIAN.finditer(text) if "月" in text or "\u110b" in text else ():
        yield *match.span(), [(Date(*(int(part or 0) for part in match.groups())),)]
    months = vocabulary().months
    for word in _WORD.finditer(text):
        if word[0].lower() in months:
            yield from _named(text, word, months[word[0].lower()])


def _named(text: str, word: re.Match[str], months: frozenset[int]) -> Iterator[Found]:
    before = _BEFORE_MONTH.search(text, max(word.start() - 20, 0), word.start())
    after, year = _AFTER_MONTH.match(text, word.end()), _YEAR_AFTER_MONTH.match(text, word.end())
    end, stated = (year.end(), year["year"]) if year and year["year"] else (word.end(), None)
    forms = [(word.start(), after.end(), after["year"], after.group("day", "other"))] if after else []
    if before and not (after and after["year"]):
        forms.append((before.start(), end, stated, before.group("day", "other")))
    elif stated:
        forms.append((word.start(), end, stated, ("0",)))
    may_be_no_month = word[0].islower() and len(word[0]) == 3 and word[0] != "mai"  # "5 may fail", "set 3"
    for start, end, stated, days in forms:
        if not may_be_no_month or (stated and days != ("0",)):
            dates = [tuple(Date(int(stated or 0), month, int(day)) for month in months) for day in days if day]
            yield start, end, dates


def numeric_dates(text: str, mark: str) -> Iterator[Date]:
    """Yield every reading of the dates in digits with this separator, without their places."""
    for second, third, *first in set(_FROM_SEPARATOR[mark].findall(text)):
        yield from _numeric("".join(first), mark, second, third)


def unix_dates(numbers: str) -> Iterator[Date]:
    """Yield the days, in any time zone, of the timestamps among numbers that stand one to a line."""
    for hour in {int(stamp) // 3_600 for stamp in _UNIX.findall(numbers)}:
        yield from (Date(*time.gmtime((hour + offset) * 3_600)[:3]) for offset in (-12, 0, 14))


def _numeric(first: str, separator: str, second: str, third: str) -> tuple[Date, ...]:
    a, b, c = int(first), int(second), int(third)
    if len(first) == 4:
        readings = [Date(a, b, c)]
    elif len(third) == 4 or (len(third) == 2 and (separator == "/" or len(first) == len(second) == 2)):
        year = c if len(third) == 4 else c + (2000 if c < 70 else 1900)
        readings = [Date(year, b, a)] if separator[0] == "." else [Date(year, b, a), Date(year, a, b)]
    else:
        return ()
    return tuple(date for date in readings if 1 <= date.month <= 12 and 1 <= date.day <= 31)


def time_spellings(match: re.Match[str]) -> list[str]:
    """Give the ways in which a source may write the time that TIME matched, in lower case."""
    hour, minute, half = int(match[1]), match[2] or "00", (match[3] or "").lower()
    hours = [hour % 12 + 12 * (half == "p")] if half else [hour, hour + 12] if 0 < hour < 12 else [hour]
    spellings = [match[0].lower().strip()]
    for hour in hours:
        digits = dict.fromkeys([f"{hour:02}", f"{hour}"])
        spellings += [f"{each}{mark}{minute}" for mark in (*":.h時点", " h ") for each in digits]
        short, letter = hour % 12 or 12, "ap"[hour >= 12]
        clocks = [f"{short}:{minute}", f"0{short}:{minute}", *([f"{short}"] if minute == "00" else [])]
        spellings += [f"{clock}{gap}{letter}{dot}m" for clock in clocks for gap in (" ", "") for dot in ("", ".")]
        if minute == "00":
            spellings += [f"{hour} uhr", f"{hour}h", f"{hour} h", f"{short} o'clock"]
            spellings += {0: ["midnight"], 12: ["noon", "midday"]}.get(hour, [])
    return spellings
