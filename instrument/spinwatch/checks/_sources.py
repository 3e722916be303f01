"""The checks that hold an answer against its sources."""

import re
from collections.abc import Callable, Iterable, Mapping

from spinwatch._agent.guards import Verdict
from spinwatch._agent.seen import Seen
from spinwatch.checks._firing import LONGEST_NAMED, Objection, fire, named
from spinwatch.checks._reading.text import Unchecked, text_of, unescape

_MISSING = "Not in the sources: "
_ATTACHMENT = re.compile(r"^\[\w{1,30} [0-9a-f]{12}\]$", re.MULTILINE)  # as core.messages writes it
# Our own warning comes back as a user message, and must not vouch for the text that it names.
_NAMING = (_MISSING, "The items do not add up to ")
_OWN_REASON = re.compile(
    rf"(?:{'|'.join(_NAMING)})(?:“.{{1,{LONGEST_NAMED + 1}}}?”(?:, (?=“)|\.))+"
    r"|(?:does not fit its schema|Not JSON): .{1,2000}? Answer again",
    re.DOTALL,
)


def check_against(
    sources: object,
    answer: object,
    unsupported: Callable[[str, list[str]], Iterable[str]],
    *,
    advice: str,
    shadow: bool,
    name: str,
) -> Verdict:
    text, listed = text_of(answer), None if sources is None else _listed(sources)

    def judge(seen: Seen | None) -> Objection | None:
        given = listed if listed is not None else seen.read(system=True) + seen.read(system=False) if seen else []
        offending = named(unsupported(text, list(map(_readable, given))))
        if offending and sources is None and not seen:
            raise Unchecked("It has no sources: pass sources=, or import the checks before the run and call it inside.")
        if offending and sources is None and seen and not seen.complete:
            raise Unchecked("Some of the run's sources are not held in memory: pass sources=.")
        if offending and sources is None and any(map(_ATTACHMENT.search, given)):
            raise Unchecked("The run holds an image or a file, which it cannot read: pass their text in sources=.")
        return Objection(f"{_MISSING}{offending}.", advice) if offending else None

    return fire(name, text, shadow, judge)


def _readable(source: str) -> str:
    source = unescape(source)
    return _OWN_REASON.sub(" ", source) if _MISSING in source or ". Answer again" in source else source


def _listed(sources: object) -> list[str]:
    """Given the whole conversation, the answer would be its own source."""
    is_one = isinstance(sources, str | bytes | bytearray | Mapping) or hasattr(sources, "model_dump")
    each = sources if isinstance(sources, Iterable) and not is_one else [sources]
    return [text_of(source) for source in each if not (isinstance(source, dict) and source.get("role") == "assistant")]
