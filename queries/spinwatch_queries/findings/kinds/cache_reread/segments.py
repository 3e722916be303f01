"""How a prompt differs from another, from the outlines of their segments and the few texts that were read."""

import re
from bisect import bisect_left
from collections import Counter
from typing import NamedTuple

from spinwatch.core.segments import PartOutline
from spinwatch_queries.findings.diagnosis import clip
from spinwatch_queries.run.run import RecordedRun
from spinwatch_queries.turns.turn import Turn

_SENTENCES = re.compile(r"[^\n.]*[\n.]?")
_QUOTED_CHARS = 30  # on each side of where a change begins


class Change(NamedTuple):
    """How a segment differs from the one that it replaced."""

    start: int  # characters before the first difference
    shared: int  # characters that both have
    quote: str = ""  # from both texts
    place: str = ""  # from the new text alone


class Segments:
    def __init__(self, run: RecordedRun) -> None:
        self.run, self._outlines = run, run.outlines
        self.texts: dict[str, str] = {}  # by segment id
        self.other_openings: list[tuple[Turn, int]] = []  # of the agent's previous runs, each with that run's end
        self.lacks_text = False  # Two openings could not be compared without it.
        self._changes: dict[tuple[str, str], Change | None] = {}
        self._latest: dict[str, tuple[int, Change]] = {}  # by role: the size of the last text compared, and how

    def parts(self, *segments: str) -> list[PartOutline]:
        return [part for segment in segments if segment in self._outlines for part in self._outlines[segment].parts]

    def has(self, segments: list[str], role: str, kind: str) -> bool:
        return any(part.kind == kind for segment in segments if segment[0] == role for part in self.parts(segment))

    def chars(self, *segments: str) -> int:
        return sum([part.chars for part in self.parts(*segments)])

    def tokens_per_char(self, turn: Turn) -> float:
        parts = self.parts(*turn.prompt.ids)
        # An image has many tokens and no characters, which says nothing about the text around it.
        most = 0.25 if turn.call.passes > 1 or any(part.kind == "media" for part in parts) else 1.0
        return min((turn.call.input_tokens or 0) / (sum([part.chars for part in parts]) or 1), most)

    def same_content(self, old: str, new: str) -> bool:
        before, after = self._outlines.get(old), self._outlines.get(new)
        return bool(before and after and before.content and before.content == after.content and old[0] == new[0])

    def change(self, old: str, new: str) -> Change | None:
        """Return None when the record does not show it."""
        if old and new and (old, new) not in self._changes:
            self._changes[old, new] = self._compare(old, new)
        return self._changes.get((old, new))

    def replaced_tokens(self, turn: Turn, earlier: Turn) -> int:
        """Count the tokens of the earlier prompt that are not in this one, and so were not read again."""
        old, new = earlier.prompt.ids, turn.prompt.ids
        old_set, new_set = set(old), set(new)
        # What comes after the earlier prompt's end is appended. Any other new segment stands in for an old one.
        end = new.index(old[-1]) if old[-1] in new_set else len(old)
        kept = self.chars(*[segment for segment in new[:end] if segment not in old_set])
        for edit in turn.edits:
            if change := self.change(edit.old, edit.new):
                kept -= self.chars(edit.new) - change.shared
        return round(max(0, self.chars(*old_set - new_set) - max(0, kept)) * self.tokens_per_char(earlier))

    def _compare(self, old: str, new: str) -> Change | None:
        before, after, size = self.parts(old), self.parts(new), self.chars(new)
        if (before != after and Counter(before) == Counter(after)) or self.same_content(old, new):
            return Change(0, size)
        if (old_text := self.texts.get(old)) and (new_text := self.texts.get(new)):
            change = _compare_texts(old_text, new_text)
            change = change._replace(shared=change.shared * size // len(new_text))  # A long text is recorded in part.
            self._latest[new[0]] = size, change
            return change
        # Only a run's first few texts are read. Later ones of the same size are taken to change in the same way.
        last_size, change = self._latest.get(new[0], (0, Change(0, 0)))
        sizes = last_size, size, self.chars(old)
        return Change(change.start, change.shared) if min(sizes) > 0.98 * max(sizes) else None


def _compare_texts(old: str, new: str) -> Change:
    start = _common_length(old, new)
    end = _common_length(old[start:][::-1], new[start:][::-1])
    removed, added = old[start : len(old) - end], new[start : len(new) - end]
    known = set(_SENTENCES.findall(removed))
    shared = start + end + sum([len(sentence) for sentence in _SENTENCES.findall(added) if sentence in known])
    if not (removed or added):
        return Change(start, shared)  # They differ in a part that was masked or cut.
    before, after = _around(old, start), _around(new, start)
    place = after and f'at "{after}"'
    if not removed.strip() and added.strip():
        quote = place = f'"{clip(added, 2 * _QUOTED_CHARS)}" was added'
    elif not added.strip() and removed.strip():
        quote = f'"{clip(removed, 2 * _QUOTED_CHARS)}" was removed'
    else:
        quote = f'"{before}" became "{after}"' if before != after else "only white space differs"
    return Change(start, shared, quote, place)


def _common_length(one: str, other: str) -> int:
    return bisect_left(range(min(len(one), len(other))), True, key=lambda last: one[: last + 1] != other[: last + 1])


def _around(text: str, position: int) -> str:
    """Quote the whole words that are near a position and on its line."""
    left = text[max(0, position - _QUOTED_CHARS) : position].rpartition("\n")[2]
    right = text[position : position + _QUOTED_CHARS].partition("\n")[0]
    if len(left) == _QUOTED_CHARS:
        left = "…" + left.split(" ", 1)[-1]
    if len(right) == _QUOTED_CHARS:
        right = right.rsplit(" ", 1)[0] + "…"
    return " ".join((left + right).split())
