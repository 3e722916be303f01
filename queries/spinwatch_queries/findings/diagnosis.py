"""What a detector gives back, and the words that detectors share."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spinwatch_queries import prose
from spinwatch_queries.span import Span
from spinwatch_queries.summary import Finding
from spinwatch_queries.units import total


class Waste(NamedTuple):
    """A finding claims a part of one span's tokens, dollars and time, so that overlapping findings count once."""

    span: Span
    tokens: int | None
    usd: float | None
    seconds: float | None


@dataclass(kw_only=True, slots=True)
class Diagnosis:
    cause: str
    summary: str  # one sentence
    fix: str
    evidence: Sequence[Span]
    subjects: Sequence[str] = ()  # With the agent, kind and cause, they decide which findings share a fingerprint.
    waste: Sequence[Waste] = ()
    cause_decides_fix: bool = True
    variant: str = ""  # It tells findings of one cause apart when they need different fixes.
    beyond_control: bool = False  # The reader can change nothing.
    minor: bool = False
    headline: str = ""  # the verdict's clause, if that is not the summary
    together: Callable[[list[Finding]], str] | None = None  # It words one clause for all that share the fingerprint.
    details: dict[str, Any] = field(default_factory=dict)  # further fields of the Finding


class BlindSpot(NamedTuple):
    """What could not be checked, and for lack of which evidence."""

    sentence: str  # It has no counts, so that the same gap in many runs is listed once.
    remedy: str = ""
    total: bool = False  # The kind could not be looked for at all, so a gate on it fails.


def whole(span: Span) -> Waste:
    return Waste(span, total([span.input_tokens, span.output_tokens]), span.cost_usd, max(span.seconds, 0.0))


def wasted(diagnoses: Iterable[Diagnosis]) -> dict[str, Waste]:
    """Find the largest claim on each span, by its id."""
    largest: dict[str, Waste] = {}
    for diagnosis in diagnoses:
        for waste in diagnosis.waste:
            if other := largest.get(waste.span.span_id):
                waste = Waste(waste.span, *map(_larger, waste[1:], other[1:]))
            largest[waste.span.span_id] = waste
    return largest


def _larger(one: Any, other: Any) -> Any:
    return other if one is None or (other is not None and other > one) else one


def elapsed(wastes: Iterable[Waste]) -> float | None:
    """Count seconds on the clock, so that time that parallel spans share counts once."""
    intervals = sorted((waste.span.start_ns, waste.seconds) for waste in wastes if waste.seconds is not None)
    nanoseconds = reached = 0
    for start, seconds in intervals:
        end = start + round(seconds * 1e9)
        nanoseconds += max(0, end - max(start, reached))
        reached = max(reached, end)
    return nanoseconds / 1e9 if intervals else None


def turns(first: int, last: int) -> str:
    if last < 1:
        return "before the first turn"
    return f"on turn {last}" if max(first, 1) == last else f"on turns {max(first, 1)} to {last}"


def names(values: Iterable[str], most: int = 3) -> str:
    """List the distinct names, as "a, b and c"."""
    distinct = [clip(value or "unnamed", 60) for value in dict.fromkeys(values)]
    if len(distinct) > most + 1:
        distinct[most:] = [f"{len(distinct) - most} others"]
    return prose.listed(distinct)


def clip(text: str, length: int = 80) -> str:
    line = " ".join(text[: length * 4].split())
    return line if len(line) <= length else line[: length - 1] + "…"
