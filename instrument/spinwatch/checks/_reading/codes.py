"""Codes that mix letters and digits, such as `INV-2041`, `HAT284`, `v1.2.3` or a commit's hash."""

import re
from collections.abc import Iterator

from spinwatch.checks._reading.text import Haystack

_CHUNK = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z_.-]{0,60}+[0-9])[A-Za-z0-9]++(?:[-_.][A-Za-z0-9]++)*+")
_ORDINARY_ENDS = re.compile(r"\A(?:[A-Z]?[a-z]+[-.])+(?=[A-Za-z]+[0-9]|[A-Z])|(?:[-.][A-Z]?[a-z]{2,}){1,4}\Z")
_LEADS = "top|mid|pre|post|sub|under|over|up|to|since|about|of|at|age|day|week|year|level|tier|step|phase|size|page"
_QUANTITY = re.compile(  # 10ms, 3rd, 5-10GB, 1h30m, top-10, EUR100
    rf"(?:(?i:{_LEADS})-|[A-Za-z]+\.|[a-z]+-(?=.*[a-zA-Z]))*(?:USD|EUR|GBP|CHF|JPY|x)?"
    r"(?:[0-9]+(?:\.[0-9]+)*+(?:h|m|min|x|-to-|[a-zA-Z]{0,3}-))*[0-9.]++(?:-?[A-Za-z]{2,}|[a-zKMBTXG])?(?:-[A-Za-z]+)*"
)
_DOTTED = re.compile(r"[0-9]+(?:\.[0-9]+){2,}")
_GROUPED = re.compile(r"[0-9]{1,3}(?:\.[0-9]{3})+")
_HASH = re.compile(r"[0-9a-f]{7,}")
_STANDARD = re.compile(r"(?:iso|rfc|sha|aes|rsa|ieee|utf|pep|[hx]\.?26|x86|u?int|float|base)[-_]?[0-9][\w.-]*")
_LONGEST = 200
# What the writer makes up to show a format.
SAMPLE = re.compile(
    r"\((?:e\.g\.|for example|z\. ?B\.|p\. ?e[jx]\.)[^()\n]*+\)|(?:[eE]\.g\.|[eE]xample)[:,* ]{1,5}`[^`\n]*+`"
    r"|(?:e\.g\.|for example|looks? like)[:,]? [\"*]{0,2}[A-Z#][A-Z-]{0,9}[0-9][\w-]*+"
)
# Agents count out the line of a file, so it is in no source.
LOCATOR = re.compile(r"(?<=\w)\.[a-z]{1,5}(?::|#L)[0-9]++(?:[-:]L?[0-9]++)?")


def find_codes(text: str) -> Iterator[tuple[int, int]]:
    """Yield where each stands in folded text, without the ordinary words joined to it, as in `S3-compatible`."""
    for match in _CHUNK.finditer(text):
        chunk = match[0]
        if chunk.isdigit() or len(chunk) > _LONGEST:
            continue
        if (_DOTTED.fullmatch(chunk) and not _GROUPED.fullmatch(chunk)) or _HASH.fullmatch(chunk):
            yield match.span()
        elif not _QUANTITY.fullmatch(chunk):
            code = _ORDINARY_ENDS.sub("", chunk)
            yield (start := match.start() + chunk.find(code)), start + len(code)


def is_name(sources: Haystack, code: str) -> bool:
    """`OAuth2` and `B2B` are words, but `KB-7` is a code where the sources have a `KB-2`."""
    is_booking = len(code) > 5 and code.isalnum() and code.isupper()
    code = code.lower()
    if (sum(map(str.isdigit, code)) > 2 or is_booking or _HASH.fullmatch(code)) and not _STANDARD.fullmatch(code):
        return False
    return not sources.has_like(code)


def has_code(sources: Haystack, code: str) -> bool:
    """Look for the code, with any separator, in sources folded to lower case. A hash may be cut short."""
    code = code.lower()
    if sources.has_word(code, prefix=bool(_HASH.fullmatch(code)) and not code.isdigit()):
        return True
    runs = re.findall(r"[a-z]+|[0-9]+(?:\.[0-9]+)*", code)
    spellings = {separator.join(runs) for separator in ("", " ", "-", "_")} | {re.sub("[-_]", " ", code)}
    if len(runs) == 2 and runs[0] in ("v", "l") and not sources.has_like(f"{runs[0]}1"):
        spellings.add(runs[1])  # a version or a line
    return any(map(sources.has_word, sorted(spellings - {code, ""})))
