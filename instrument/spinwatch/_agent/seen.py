"""What each run was told, for the checks to compare its answers with. It never leaves the process."""

import time
from weakref import WeakKeyDictionary

from spinwatch._agent.scopes import Scope
from spinwatch.core.prompt import Prompt
from spinwatch.core.recorder.trace import Trace
from spinwatch.core.segments import RESULT, SYSTEM, USER

RUN_LIMIT = 4_000_000  # characters
PROCESS_LIMIT = 32_000_000
_ENTRY = 100  # about what holding a text costs, beyond its characters
_KNOWN_SEGMENTS = 4_000  # beyond those of the current prompt

wanted = False  # set by importing the checks, so that other agents pay nothing
_runs: "WeakKeyDictionary[Trace, Seen]" = WeakKeyDictionary()
_added = 0  # since the process's total was last counted


class Seen:
    """It takes no lock: a race can only miscount `size`, which every trim counts afresh."""

    def __init__(self) -> None:
        self.texts: dict[tuple[bool, str], None] = {}  # whether it is a system prompt, and the text; oldest first
        self.segments: set[str] = set()
        self.complete = True
        self.lost_system = False
        self.size = 0
        self.used = 0.0

    def read(self, *, system: bool) -> list[str]:
        return [text for is_system, text in list(self.texts) if is_system == system]

    def add(self, text: str, *, system: bool = False) -> None:
        global _added
        self.used = time.monotonic()
        if text and (system, text) not in self.texts:
            self.texts[system, text] = None
            self.size += len(text) + _ENTRY
            _added += len(text) + _ENTRY
        if self.size > RUN_LIMIT:
            self.trim(RUN_LIMIT * 3 // 4)
        if _added > PROCESS_LIMIT // 16:
            _added = 0
            _trim_idle_runs()

    def trim(self, limit: int) -> None:
        """Drop the oldest texts, and the system prompts last."""
        entries = sorted(self.texts.copy(), key=lambda entry: entry[0])
        self.size = sum(len(text) + _ENTRY for _, text in entries)
        for entry in entries:
            if self.size > limit:
                self.texts.pop(entry, None)
                self.size -= len(entry[1]) + _ENTRY
                self.complete = False
                self.lost_system |= entry[0]


def of(scope: Scope) -> Seen | None:
    return _runs.get(scope.trace)


def note_result(scope: Scope, text: str | None) -> None:
    if wanted and text is not None and not scope.in_guard:
        _runs.setdefault(scope.trace, Seen()).add(text)


def note_prompt(scope: Scope, prompt: Prompt) -> None:
    # A model that a guard consults is shown the answer, which must not become its own source.
    if not wanted or scope.in_guard:
        return
    seen = _runs.setdefault(scope.trace, Seen())
    if prompt.request.previous_response_id and not seen.segments:
        seen.complete = False  # the provider holds what came before this run
    if len(seen.segments) > len(prompt.ids) + _KNOWN_SEGMENTS:
        seen.segments = seen.segments.intersection(prompt.ids)
    for index, (id_, role) in enumerate(zip(prompt.ids, prompt.roles, strict=True)):
        if role in (SYSTEM, USER, RESULT) and id_ not in seen.segments:
            seen.segments.add(id_)
            for part in prompt.message(index).parts:
                seen.add(part.text, system=role == SYSTEM)


def _trim_idle_runs() -> None:
    runs = [seen for ref in _runs.keyrefs() if (trace := ref()) and (seen := _runs.get(trace))]
    room = PROCESS_LIMIT
    for seen in sorted(runs, key=lambda seen: -seen.used):
        if seen.size > room:
            seen.trim(room)
        room -= seen.size
