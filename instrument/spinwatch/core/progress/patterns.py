"""Ways to search text that are quick to import and quick to run."""

import re
from typing import AnyStr, cast


class _Deferred:
    def __init__(self, pattern: str | bytes, flags: int) -> None:
        self.pattern, self._flags = pattern, flags

    def __getattr__(self, name: str) -> object:
        setattr(self, name, method := getattr(re.compile(self.pattern, self._flags), name))
        return method


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Compile on first use. This package's patterns would add 35 ms to every process's start."""
    return cast(re.Pattern[AnyStr], _Deferred(pattern, flags))


class AnyOf:
    """This searches for patterns one by one, since one that starts with a literal is found faster than a choice."""

    def __init__(self, *patterns: str) -> None:
        self._patterns = list(map(regex, patterns))

    def is_in(self, text: str) -> bool:
        for pattern in self._patterns:  # noqa: SIM110 (a generator would take longer than most searches)
            if pattern.search(text):
                return True
        return False


def word(literal: str) -> str:
    """Match the literal at the start of a word, as `\\b` before it would, with a pattern that still starts with it."""
    return rf"{literal}(?<!\w{literal})"


def only(kept: str) -> bytes:
    """Make a table for `bytes.translate` that turns every other character into a space."""
    return bytes(code if chr(code) in kept else ord(" ") for code in range(256))
