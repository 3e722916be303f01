"""What changed in a prompt segment, word by word, with little of what did not."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from typing import Literal

from spinwatch_dashboard.ui import Content, tag

CONTEXT = 160  # characters on each side of a change
MOST_COMPARED = 1500  # words; the comparison is quadratic

Piece = tuple[Literal["same", "del", "ins"], str]

_WORDS = re.compile(r"\w+|\s+|\W")
_VISIBLE = str.maketrans({" ": "·", "\t": "→", "\r": "␍", "\n": "↵\n"})


def pieces(old: str, new: str) -> Iterator[Piece]:
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    head = _shared(before, after)
    tail = _shared(before[head:][::-1], after[head:][::-1])
    removed, added = before[head : len(before) - tail], after[head : len(after) - tail]
    yield "same", "".join(before[:head])
    matcher = SequenceMatcher(str.isspace, removed, added, autojunk=False)
    # Two unrelated texts share small words by chance, and read better whole.
    if max(len(removed), len(added)) <= MOST_COMPARED and matcher.ratio() > 0.6:
        for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
            yield "same" if change == "equal" else "del", "".join(removed[old_start:old_end])
            if change != "equal":
                yield "ins", "".join(added[new_start:new_end])
    else:
        yield "del", "".join(removed)
        yield "ins", "".join(added)
    yield "same", "".join(before[len(before) - tail :])


def render(old: str, new: str) -> Content:
    found = [piece for piece in pieces(old, new) if piece[1]]
    parts = (
        _shortened(text, first=place == 0, last=place == len(found) - 1)
        if change == "same"
        else tag(change, text.translate(_VISIBLE) if text.isspace() else text)
        for place, (change, text) in enumerate(found)
    )
    return tag("pre.diff", parts)


def _shared(one: list[str], other: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _shortened(text: str, *, first: bool, last: bool) -> Content:
    start, end = "" if first else text[:CONTEXT], "" if last else text[-CONTEXT:]
    hidden = len(text) - len(start) - len(end)
    return text if hidden < CONTEXT else [start, tag("span.gap", f"{hidden:,} unchanged characters"), end]
