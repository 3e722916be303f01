"""Quoted passages are in the sources."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from spinwatch._agent.guards import Verdict
from spinwatch.checks._reading.text import MARKUP, Haystack, blank, fold, prose, squeeze, unescape, without_code
from spinwatch.checks._sources import check_against

SHORTEST = 3  # words; fewer are more often a term or irony than a quotation
_COMPARED = 40  # words, and places, when looking for a misquotation
_LONGEST_WORD = 16
_QUOTED = re.compile(
    "|".join(
        [
            r"„([^„“”\"]++)[“”\"]",
            r"“([^“”]++)”",
            # An unclosed straight mark reaches no further than its paragraph.
            r'(?<![A-Za-z0-9\\])["“”\uff02]((?:[^"“”\uff02\n]|\n(?![ \t]*+\n))++)["”\uff02](?![A-Za-z0-9])',
            r"«([^«»]++)»|»([^«»]++)«|\u2039([^\u2039\u203a]++)\u203a|「([^「」]++)」|『([^『』]++)』",
            r"\u201a([^\u201a\u2018\n]++)\u2018",
            r"(?<!\w)['\u2018](?!\s|[0-9]0s)((?:[^'\u2018\u2019\n]|\n(?!\n)|(?<=\w)['\u2019](?=\w))++)(?<!\s)['\u2019](?!\w)",
        ]
    )
)
_BLOCK = re.compile(r"(?:^ {0,3}>(?! *+(?:[\u2014\u2013]|--))[^\n]*+\n?)++", re.MULTILINE)
_GAP = re.compile(r"\.\s?\.\s?\.|[…⋯\0]|\[[^\[\]]{0,60}\](?:\([^()\s]*+\))?")  # an ellipsis, or an editor's [words]
# Where a script has no spaces, two characters count as a word.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]{1,2}|[^\s\u0e00-\u0eff\u3040-\u9fff]+")
# Words that the writer offers, which nobody is said to have used.
_OFFERED = re.compile(
    r"\b(?:e\.g|example|try|type|go to|reply|respond|click|select|choose|suggest\w*|draft|search for|subject(?=:)"
    r"|(?:can|could|just|please) (?:say|ask|tell|write))\b",
    re.IGNORECASE,
)
_ATTRIBUTION = re.compile(
    r"\b(?:(?:state|write|read|note|describe|call|promise|claim|tell|report|mention|explain|warn|confirm|conclude|declare"
    r"|add|ask|offer|guarantee|allow|require|praise)(?:s|e?d)|says?|said|wrote|told|quot\w+|cite\w*|specifie[sd]"
    r"|according|per|words?|phrase|line|sentence|passage|statement|clause|policy|terms|reviews?"
    r"|laut|sagte?|schreibt|schrieb|steht|heißt|selon|dit|indique|précise|según|dice|dijo|indica|segundo|diz|secondo"
    r"|volgens|zegt|согласно|сказа\w+|говорится)\b|とあ|と書|と述|と記|によると|表示|指出|规定|写道|说|称",
    re.IGNORECASE,
)
_CITATION = re.compile(r"[.,* ]{0,4}(?:[\[【\u2014\u2013]|\((?:[A-Z\[]|p\.|http))")
_CALLOUT = re.compile(r"[*_]*+(?:[\u2139\u2600-\u27bf\U0001f300-\U0001faff]|\[!|\w++[*_]*+:)")
_NUMBER = re.compile(r"[0-9]+(?:[.,][0-9]+)*")


def quotes(answer: object, sources: object = None, *, shadow: bool = False, name: str = "quotes") -> Verdict:
    """Passes when each quotation of three words or more is in one source. Inside a run they default to its own."""
    advice = "Answer again, and quote word for word or paraphrase without quote marks."
    return check_against(sources, answer, _unsupported, advice=advice, shadow=shadow, name=name)


def _unsupported(answer: str, sources: list[str]) -> Iterator[str]:
    pages = _Pages(sources)
    for passage, doubtful in dict.fromkeys(_passages(prose(answer))):
        plain = unescape(passage)
        if len(_WORD.findall(plain)) >= SHORTEST and not pages.hold(plain) and (not doubtful or pages.resemble(plain)):
            yield passage


def _passages(answer: str) -> Iterator[tuple[str, bool]]:
    """Yield each quoted passage, and whether it may be the writer's own words."""
    visible = without_code(answer)
    outside = _QUOTED.sub(blank, visible)
    for match in _QUOTED.finditer(visible):
        before, after = outside[max(match.start() - 80, 0) : match.start()], outside[match.end() : match.end() + 40]
        if not before.endswith("="):  # an attribute of a tag
            passage = answer[slice(*match.span(match.lastindex or 0))].strip()
            yield passage, _may_be_own(before, passage, after)
    for block in _BLOCK.finditer(visible):
        if not _QUOTED.search(block[0]):
            text = "\n".join(line.lstrip("> ") for line in answer[slice(*block.span())].splitlines())
            lead = _lead(outside[max(block.start() - 80, 0) : block.start()])
            own = bool(_CALLOUT.match(text) or _OFFERED.search(lead))
            yield re.split(r" [\u2014\u2013] [A-Z][^.]{0,60}\Z", text)[0], own


def _may_be_own(before: str, passage: str, after: str) -> bool:
    """Quote marks also set off a term or an idea, which takes the place of a word in the writer's own sentence."""
    lead = _lead(before)
    ends_itself = passage.endswith((",", "!", "?", ".")) or not re.match(r"\** [^\W\d]", after)
    trail = " ".join(re.split(r"[.!?\n\0]", after)[0].split()[:4]) if ends_itself else ""  # "Never," she said.
    if _OFFERED.search(lead) or before.endswith("\0 ("):  # a translation follows its original in brackets
        return True
    if _ATTRIBUTION.search(f"{lead} {trail}") or _CITATION.match(after):
        return False
    is_set_off = ends_itself and not re.search(r"[\w\0],?[ *]*\Z", before)  # by a colon, or as a sentence of its own
    return not is_set_off or passage.endswith("?")


def _lead(before: str) -> str:
    """Give the last words of the sentence so far, or of the line that introduces this one with a colon."""
    return " ".join(re.split(r"(?<!e\.g)[.!?]\s|(?<![:*\s])[ *]*\n", before)[-1].replace("\0", "").split()[-7:])


class _Pages:
    def __init__(self, sources: list[str]) -> None:
        self._text = "\0".join(source.replace("\0", "") for source in sources)

    def hold(self, passage: str) -> bool:
        pieces = [piece for piece in _GAP.split(passage) if squeeze(piece)]
        squeezed = list(map(squeeze, pieces))
        if not (_in_order(squeezed, self._squeezed) or _in_order(squeezed, self._without_markup)):
            return False
        # Squeezing loses where a number ends, and its decimal point.
        numbers = dict.fromkeys(_NUMBER.findall(fold(" ".join(pieces))))
        return all(map(self._folded.has_word, numbers))

    def resemble(self, passage: str) -> bool:
        """Say whether a source has it but for one word that was changed, added or left out, as in a misquotation."""
        words, text = list(filter(None, map(squeeze, passage.split()[:_COMPARED]))), self._squeezed.text
        half, reach = len(words) // 2, sum(map(len, words)) + _LONGEST_WORD
        if len(words) <= SHORTEST:  # two words in a row are found by chance
            return False
        near = [  # one of the halves is intact
            text[max(place + len(anchor) - reach, 0) : place + reach]
            for anchor in ("".join(words[:half]), "".join(words[half:]))
            for place in islice(self._squeezed.places(anchor), _COMPARED)
        ]
        for changed in range(len(words)):
            head, tail = "".join(words[:changed]), "".join(words[changed + 1 :])
            for each in near:
                start = each.find(head) + len(head)
                if head in each and tail in (each[start : start + _LONGEST_WORD + len(tail)] if head else each):
                    return True
        return False

    @cached_property
    def _squeezed(self) -> Haystack:
        return Haystack(squeeze(self._text))

    @cached_property
    def _without_markup(self) -> Haystack:
        return Haystack(squeeze(MARKUP.sub("", self._text)))

    @cached_property
    def _folded(self) -> Haystack:
        return Haystack(fold(self._text))


def _in_order(pieces: list[str], pages: Haystack) -> bool:
    """Say whether one page has them all, in this order."""
    pages.charge()
    text, end = pages.text, 0
    while pieces and (place := text.find(pieces[0], end)) >= 0:
        end = found if (found := text.find("\0", place)) >= 0 else len(text)
        for piece in pieces:
            if (place := text.find(piece, place, end)) < 0:
                break
            place += len(piece)
        else:
            return True
    return not pieces
