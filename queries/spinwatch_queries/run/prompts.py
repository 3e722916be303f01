"""The prompts of one run's calls. A span lists its prompt's segments whole, or as changes to other prompts."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, KeysView

from spinwatch.core import changes
from spinwatch.core.segments import digest
from spinwatch_queries.span import Span
from spinwatch_queries.turns.prompt import Prompt

# A few bytes of changes can stand for a long prompt, so these limit the segments that one run's changes expand to.
MAX_HELD = 70_000_000  # about 8,000 turns that each edit a history that is never cut
MAX_TOTAL = 700_000_000  # about 26,000 turns that only add to it

_MOST_ADDED = 24  # a whole prompt's parent is looked for this many segments from its end


class Prompts:
    def __init__(self) -> None:
        self.of: dict[str, Prompt] = {}  # by span id
        self.held = 0  # segments in memory
        self.late = 0  # prompts that could be rebuilt only from spans that were added after theirs
        self._total = 0
        self._ids: dict[str, str] = {}  # so that equal ids share their memory
        self._seen: set[str] = set()  # span ids
        self._sizes: set[int] = set()  # in bytes, of the prompts that came whole
        # All by a prompt's digest
        self._known: dict[str, Prompt] = {}
        self._told: dict[str, list[Span]] = defaultdict(list)  # the spans whose changes have yet to give it
        self._built_on: dict[str, list[str]] = defaultdict(list)  # the changes that start from it

    @property
    def segments(self) -> KeysView[str]:
        return self._ids.keys()

    @property
    def lost(self) -> int:
        """Count the prompts that others were built on, and that have not arrived."""
        return len(self._built_on.keys() - self._known.keys() - self._told.keys())

    def add(self, spans: Iterable[Span]) -> None:
        """Read those that are new. Their order decides only how much memory the prompts share."""
        new = [span for span in spans if (span.segments or span.segment_changes) and span.span_id not in self._seen]
        for span in new:
            if span.segments:
                self.of[span.span_id] = self._whole(span.segments)
            else:
                self._told[span.prompt_digest].append(span)
                for base in changes.bases_in(span.segment_changes):
                    self._built_on[base].append(span.segment_changes)
        due = deque(self._told if new else ())
        while due and self._has_room():
            name = due.popleft()
            if name in self._told and (prompt := self._known.get(name) or self._rebuilt(name)):
                self._total += prompt.length
                for span in self._told.pop(name):
                    self.of[span.span_id] = prompt
                    self.late += span.span_id in self._seen
                    due += changes.bases_in(span.segment_changes)
                due += [text[: len(name)] for text in self._built_on.get(name, ())]
        self._seen.update([span.span_id for span in new])

    def _whole(self, segments: str) -> Prompt:
        text = segments.encode()
        if known := self._known.get(name := digest(text)):
            return known
        self._sizes.add(end := len(text))
        for _ in range(_MOST_ADDED):
            if (end := text.rfind(b" ", 0, end)) < 0:
                break
            if end in self._sizes and (parent := self._known.get(digest(memoryview(text)[:end]))) is not None:
                return self._keep(parent, text[end:].decode().split(), name)
        return self._keep(None, segments.split(), name)

    def _has_room(self) -> bool:
        return self.held <= MAX_HELD and self._total <= MAX_TOTAL

    def _rebuilt(self, name: str) -> Prompt | None:
        for parent, ids in self._candidates(name):
            self._total += len(ids)
            # Checking one that only adds to its parent would take as long as the whole prompt is.
            if parent or (ids and digest(" ".join(ids).encode()) == name):
                return self._keep(parent, ids, name)
            if not self._has_room():
                break
        return None

    def _candidates(self, name: str) -> Iterator[tuple[Prompt | None, list[str]]]:
        """Yield a parent and ids that may give this prompt, from a known one that it is built on or is the base of."""
        ways = [own for span in self._told[name] if (own := changes.parse(span.segment_changes))]
        for own in ways:
            for base, parts in own.recipes:
                if (known := self._known.get(base)) is None:
                    continue
                added = [part for part in parts if isinstance(part, str)]
                if parts[0] == range(known.length) and len(added) == len(parts) - 1 > 0:
                    yield known, added
                source = known.ids
                pieces = [[part] if isinstance(part, str) else source[part.start : part.stop] for part in parts]
                yield None, [segment for piece in pieces for segment in piece]
        for later in map(changes.parse, self._built_on.get(name, ()) if ways else ()):
            if later and (known := self._known.get(later.digest)):
                source, ids = known.ids, [""] * ways[0].length
                for place, part in [placed for base, own in later.recipes if base == name for placed in _placed(own)]:
                    if isinstance(part, range):
                        ids[part.start : part.stop] = source[place : place + len(part)]
                for place, part in [placed for way in ways for _, own in way.recipes for placed in _placed(own)]:
                    if isinstance(part, str):
                        ids[place : place + 1] = [part]
                yield None, ids

    def _keep(self, parent: Prompt | None, added: list[str], name: str) -> Prompt:
        self.held += len(added)
        prompt = self._known[name] = Prompt(parent, tuple(map(self._ids.setdefault, added, added)), name)
        return prompt


def _placed(parts: list[range | str]) -> Iterator[tuple[int, range | str]]:
    """Yield each part of a recipe, after the index at which it lies in the prompt."""
    place = 0
    for part in parts:
        yield place, part
        place += len(part) if isinstance(part, range) else 1
