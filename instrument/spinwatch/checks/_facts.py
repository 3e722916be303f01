"""Numbers, amounts, percentages, dates, durations and codes come from the sources."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import partial
from itertools import accumulate
from typing import NamedTuple

from spinwatch._agent.guards import Verdict
from spinwatch.checks._firing import require
from spinwatch.checks._reading.codes import LOCATOR, SAMPLE, find_codes
from spinwatch.checks._reading.dates import TIME, find_dates, time_spellings
from spinwatch.checks._reading.evidence import Evidence
from spinwatch.checks._reading.figures import NUMBER, REACH, Figure, around, cells, join_myriads, read_figure
from spinwatch.checks._reading.text import URL, blank, fold, unescape, without_programs
from spinwatch.checks._reading.vocabulary import SECONDS, SIZES, Conversion, conversions
from spinwatch.checks._sources import check_against

_LABELS = (
    "step|option|part|phase|point|item|tip|example|question|approach|method|figure|table|schritt|etape|paso|passo|stap"
)
_LABELLED = re.compile(  # options 1, 2 or 3
    r"\b(?=[a-z]++ (?:with )?#?[0-9])"  # spares trying each label on each word
    rf"(?:(?:{_LABELS})s?|reply with|press) #?([0-9]{{1,2}}(?:(?:,? (?:or|and) |, |-)[0-9]){{0,9}})(?![.,:]?[0-9])",
    re.IGNORECASE,
)
_NUMBERING = re.compile(
    r"^[ \t>#*_+-]*+"
    r"(?:[0-9]{1,3}(?:[.):]|(?:\.[0-9]{1,2})+[.)]| -)(?=[\s*_]|[^\W\d])|[0-9]{1,2}、)"
    r"|^#++[ *]*+[0-9]{1,2}(?:\.[0-9]{1,2})*+(?= [A-Z])"  # a heading
    r"|\[(?:\^|(?i:source|doc|ref) ?)?[0-9]{1,3}(?:[,-] ?[0-9]{1,3}){0,9}\]|【[0-9][^【】]{0,60}】"  # citations
    r"|(?<!\S)\(?[0-9]\)(?= )|\b(?:1st|2nd|3rd|[4-9]th)\b",
    re.MULTILINE,
)
_SEQUENCES = [  # numbering only while they count up from 1
    re.compile(r"^\| *+([0-9]{1,3}) *+\|", re.MULTILINE),
    re.compile(r"([0-9](?<!\S.)[0-9]?)\.(?= [^\W\d])"),
]
_HEADED = re.compile(r"^[ \t>#*_+-]*+(?:[^\W\d]++ ){1,2}#?([1-9])(?=\*\*|:(?![0-9])| [(-])", re.MULTILINE)  # Flight 2:
_ITEM = re.compile(r"^(?:[-*•]|[0-9]{1,2}[.)]) ", re.MULTILINE)
_ENDING = re.compile(
    r"(?=[eExX*•])(?:(?i:ending(?: in| with)?|ends (?:in|with))[ :*]{1,4}"
    r"|(?<![\w*])(?:[xX*•]{3,12}+[ -]?){1,3})([0-9]{4})\b(?!\*{3})"
)
# How sure the model is, and an emergency number, which no warning may talk it out of giving.
_NO_CLAIM = re.compile(
    r"confidence\w{0,9}\W{1,4}[01]\.[0-9]+|(?:[cC]all|[dD]ial)[ *]{1,3}(?:911|112|999|988)\b(?![-. ][0-9])"
)
_SUPERSCRIPT = re.compile("[\u00b2\u00b3\u00b9\u00bc-\u00be\u2070-\u2089\u2150-\u215f\u2460-\u249b]|[0-9]\ufe0f?\u20e3")
_HEDGE = re.compile(
    r"(?:~|≈|\b(?:about|around|roughly|approx\w*\.?|nearly|almost|some|circa|ca\.|etwa|rund|knapp|environ|cerca de)"
    r"|(?P<bound>[<>]|\b(?:over|under|than|least|up to|uber|plus de|mas de)))[ *]*\Z",
    re.IGNORECASE,
)
_LINES = re.compile(r"[lL](?:ines?\b|OC\b|[0-9])|[:~][0-9]")
_LONG_NUMBER = re.compile(r"[0-9](?:[-. ()]{0,2}[0-9]){8,19}")


class Claim(NamedTuple):
    start: int  # in the folded answer
    end: int
    is_supported: Callable[[], bool]


def facts(answer: object, sources: object = None, *, shadow: bool = False, name: str = "facts") -> Verdict:
    """Passes when each figure, date and code is in the sources, in any format. Inside a run they default to its own."""
    require("facts", "babel", "babel")
    advice = "Answer again with figures as the sources give them, and leave out any that they do not."
    return check_against(sources, answer, _unsupported, advice=advice, shadow=shadow, name=name)


def _unsupported(answer: str, sources: list[str]) -> Iterator[str]:
    answer = unescape(answer)
    visible = join_myriads(without_programs(answer))
    for pattern in (URL, LOCATOR, SAMPLE, _NO_CLAIM, _SUPERSCRIPT):
        visible = pattern.sub(blank, visible)
    folded = fold(visible)
    evidence = Evidence(sources, of_lines=bool(_LINES.search(folded)))
    distinct: dict[str, Claim] = {}
    for claim in sorted(_claims(folded, evidence), key=lambda claim: claim.start):
        distinct.setdefault(folded[claim.start : claim.end], claim)
    ends: list[int] = []  # where each character of the answer ends, once it is folded
    for claim in distinct.values():
        if not claim.is_supported() and not any(map(evidence.has_ending, _long_numbers(folded, claim))):
            ends = ends or list(accumulate(len(fold(character)) for character in visible))
            yield answer[bisect_right(ends, claim.start) : bisect_left(ends, claim.end) + 1].strip()


def _claims(text: str, evidence: Evidence) -> Iterator[Claim]:
    """Each kind of claim is read from what the kinds before it have left."""
    rest = list(text)

    def take(start: int, end: int) -> bool:
        if free := "\0" not in rest[start:end]:
            rest[start:end] = "\0" * (end - start)
        return free

    for start, end, days in sorted(find_dates(text), key=lambda found: found[0] - found[1]):
        within_code = re.fullmatch("[A-Za-z0-9][-_.]", text[max(start - 2, 0) : start])
        if not within_code and take(start, end):
            rest[end : end + 1] = [" " if each == "T" else each for each in rest[end : end + 1]]
            yield Claim(start, end, partial(evidence.has_dates, days))
    for numbering in _numbering(text):
        take(*numbering)
    for ending in _ENDING.finditer("".join(rest)):
        take(*ending.span())
        yield Claim(*ending.span(1), partial(evidence.has_ending, ending[1]))
    for time in TIME.finditer("".join(rest)):
        take(*time.span())
        yield Claim(*time.span(), partial(evidence.has_any, time_spellings(time)))
    for start, end in find_codes("".join(rest)):
        take(start, end)
        evidence.expect(map(Decimal, re.findall("[0-9]+$", text[start:end])))
        yield Claim(start, end, partial(evidence.has_code, text[start:end]))
    yield from _figures(text, NUMBER.split("".join(rest)), evidence)


def _figures(text: str, parts: list[str], evidence: Evidence) -> Iterator[Claim]:
    offsets, items = list(accumulate(map(len, parts))), len(_ITEM.findall(text))
    numbers = [around(parts, place) for place in range(len(parts) // 2)]
    figures = [read_figure(*each) for each in numbers]
    spans = [(offsets[2 * at] - each.before, offsets[2 * at + 1] + each.after) for at, each in enumerate(figures)]
    measures = _measures(text, figures, spans)
    for place, figure in enumerate(figures):
        before, number, after = numbers[place]
        if items > 1 and number == str(items) and not figure.units:  # the answer counts its own list
            continue
        forms = measures.get(place, [])
        evidence.expect(figure.values)
        for form in forms:
            evidence.expect(form.values())
        if " " in number:
            evidence.expect(cells(number))
        hedge = _HEDGE.search(before[-16 - figure.before : len(before) - figure.before])
        kind = "bound" if after[:1] == "+" or (hedge and hedge["bound"]) else "about" if hedge else ""
        yield Claim(*spans[place], partial(evidence.has_figure, figure, number, kind, forms))


def _measures(text: str, figures: list[Figure], spans: list[tuple[int, int]]) -> dict[int, list[Conversion]]:
    """Map each measure's place to its forms in other units. Neighbours such as `1 hour 30 minutes` count as one."""
    groups: list[tuple[dict[str, float], dict[int, Decimal]]] = []
    last_end = 0
    for place, (figure, (start, end)) in enumerate(zip(figures, spans, strict=True)):
        if units := figure.units & SIZES.keys():
            sizes = SIZES[unit := min(units)]
            if not (groups and groups[-1][0] is sizes is SECONDS and text[last_end:start].strip() in ("", "and")):
                groups.append((sizes, {}))
            groups[-1][1][place], last_end = figure.values[0] * Decimal(str(sizes[unit])), end
    forms = [(amounts, list(conversions(sum(amounts.values(), Decimal(0)), sizes))) for sizes, amounts in groups]
    return {place: each for amounts, each in forms for place in amounts}


def _long_numbers(text: str, claim: Claim) -> Iterator[str]:
    """Yield the digits of the phone or account number that the claim is a part of, if any."""
    for match in _LONG_NUMBER.finditer(text, max(claim.start - REACH, 0), claim.end + REACH):
        if match.start() <= claim.start and claim.end <= match.end():
            yield re.sub("[^0-9]", "", match[0])


def _numbering(text: str) -> Iterator[tuple[int, int]]:
    yield from (match.span() for match in _NUMBERING.finditer(text))
    yield from (match.span(1) for pattern in (_HEADED, _LABELLED) for match in pattern.finditer(text))
    for pattern in _SEQUENCES:
        counted: list[re.Match[str]] = []
        for match in pattern.finditer(text):
            if int(match[1]) == 1:
                counted = [match]
            elif counted and int(match[1]) == len(counted) + 1:
                counted.append(match)
                yield from (counted[-2].span(1), match.span(1))
