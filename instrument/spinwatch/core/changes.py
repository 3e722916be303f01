"""A long prompt's segment ids as changes to earlier prompts of its run, so that a span's size does not grow.

    9f2c41d07be3 204;5a01c7e2d9f4 0:202 A1b.. R7c..;e83b60aa12c5 0:200 A04.. R9e.. A1b.. R7c..

That is the prompt's digest and length, then two ways to build it. Each names an earlier prompt by its digest, and gives
slices of that prompt's ids, and new ids. The first starts from the previous call. The second reaches 2 calls back, on
every 4th call 8, on every 16th 32, and so on, and so bridges lost spans.
"""

import re
from typing import NamedTuple

from spinwatch.core.segments import ID_LENGTH, digest

ALWAYS_WHOLE = 64  # segments
MAX_SEGMENTS = 100_000  # a longer prompt is sent whole too, which limits what a few bytes can expand to

_STRIDES = (1, 4, 16, 64, 256, 1024, 4096)
_SEARCHES = 32
_WIDTH = ID_LENGTH + 1
_ID = "[TSUAR][0-9a-f]{12}"
_FORMAT = re.compile(
    rf"[0-9a-f]{{12}} [0-9]{{1,6}}(?:;[0-9a-f]{{12}}(?: (?:{_ID}|[0-9]{{1,6}}:[0-9]{{1,6}}))++){{1,4}}"
)
ids_in = re.compile(_ID).findall
bases_in = re.compile(";([0-9a-f]{12})").findall


class _Sent(NamedTuple):
    digest: str
    segments: str


class History(NamedTuple):
    """The prompts of a conversation that later ones may be told as changes to."""

    calls: int = 0
    bases: tuple[tuple[_Sent | None, _Sent | None], ...] = ((None, None),) * len(_STRIDES)  # two for each stride

    def after(self, segments: str) -> tuple["History", str | None]:
        """Return the history with one more prompt, and that prompt's changes, unless it is to be sent whole."""
        length = (len(segments) + 1) // _WIDTH
        if not ALWAYS_WHOLE < length <= MAX_SEGMENTS:
            return History(), None
        new = _Sent(digest(segments.encode()), segments)
        due = 1
        while due < len(_STRIDES) and self.calls % _STRIDES[due] == 0:
            due += 1
        history = History(self.calls + 1, (*[(newer, new) for _, newer in self.bases[:due]], *self.bases[due:]))
        near, far = self.bases[0][1], self.bases[due - 1][0]
        if not (near and far):
            return history, None
        changes = f"{new.digest} {length};{_recipe(near, segments)};{_recipe(far, segments)}"
        return history, changes if len(changes) < len(segments) else None


def _recipe(base: _Sent, segments: str) -> str:
    if segments.startswith(base.segments):
        return f"{base.digest} 0:{(len(base.segments) + 1) // _WIDTH}{segments[len(base.segments) :]}"
    old, new = f"{base.segments} ", f"{segments} "
    # Searching is fastest for a few edits, and an index for many.
    index: dict[str, int] = {}
    words, at = [base.digest], 0
    while at < len(new):
        if len(words) > _SEARCHES and not index:
            index = dict(zip(reversed(old.split()), range(len(old) - _WIDTH, -1, -_WIDTH), strict=True))
        id_ = new[at : at + ID_LENGTH]
        start = index.get(id_, -1) if index else old.find(id_)
        same = _same_ids(old, start, new, at) if start >= 0 else 0
        words.append(f"{start // _WIDTH}:{start // _WIDTH + same}" if same else id_)
        at += (same or 1) * _WIDTH
    return " ".join(words)


def _same_ids(old: str, start: int, new: str, at: int) -> int:
    """Count the ids in a row that match from these offsets, in steps that grow while they do."""
    same, step = 0, 1
    while step:
        part = old[start + same * _WIDTH : start + (same + step) * _WIDTH]
        if part and new.startswith(part, at + same * _WIDTH):
            same, step = same + len(part) // _WIDTH, step * 2
        else:
            step //= 2
    return same


class Changes(NamedTuple):
    digest: str
    length: int
    recipes: list[tuple[str, list[range | str]]]  # each a base's digest, with slices of that base and new ids


def parse(text: object) -> Changes | None:
    """Return None unless the text is well formed, and its parts add up to its length."""
    if not (isinstance(text, str) and _FORMAT.fullmatch(text)):
        return None
    (name, length), *ways = map(str.split, text.split(";"))
    changes = Changes(name, int(length), [])
    for base, *words in ways:
        parts: list[range | str] = [range(*map(int, word.split(":"))) if ":" in word else word for word in words]
        sizes = [len(part) if isinstance(part, range) else 1 for part in parts]
        if not all(sizes) or sum(sizes) != changes.length or changes.length > MAX_SEGMENTS:
            return None
        changes.recipes.append((base, parts))
    return changes
