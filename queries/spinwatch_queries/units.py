"""Quantities as people read them. None is "unknown", never zero."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath
from typing import Protocol, TypeVar

UNKNOWN = "unknown"
_MARKS = {(False, False): "", (True, False): "≥", (False, True): "≈", (True, True): "≳"}
Number = TypeVar("Number", int, float)


class Priced(Protocol):
    @property
    def cost_usd(self) -> float | None: ...
    @property
    def cost_is_lower_bound(self) -> bool: ...
    @property
    def cost_is_estimate(self) -> bool: ...


def mark(lower_bound: bool = False, estimate: bool = False) -> str:
    """Return the sign that says how sure a figure is. It is empty for an exact one."""
    return _MARKS[bool(lower_bound), bool(estimate)]


def cost(priced: Priced) -> str:
    return usd(priced.cost_usd, priced.cost_is_lower_bound, priced.cost_is_estimate)


def usd(value: float | None, lower_bound: bool = False, estimate: bool = False) -> str:
    if value is None or (lower_bound and not value):
        return UNKNOWN
    if 0 < value < 0.0001:
        return UNKNOWN if lower_bound else "<$0.0001"
    if value and (sign := mark(lower_bound, estimate)):
        return f"{sign} {usd(value)}"
    decimals = 4 if 0 < value < 0.00995 else 3 if 0 < value < 0.0995 else 2  # two digits, so that cents can be compared
    return f"${value:,.{decimals}f}"


def tokens(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if value < 10_000:
        return f"{value:,.0f}"
    if value < 999_500:
        return f"{value / 1e3:.0f}k"
    return f"{value / 1e6:.1f}M" if value < 999_950_000 else f"{value / 1e9:,.1f}B"


def seconds(value: float | None) -> str:
    if value is None:
        return UNKNOWN
    if 0 < value < 0.9995:
        return f"{value * 1000:.0f} ms" if value >= 0.001 else "<1 ms"
    if value < 119.5:
        return f"{value:.1f} s" if 0 < value < 9.95 else f"{value:.0f} s"
    if value < 7170:
        return f"{value / 60:.1f} min" if value < 597 else f"{value / 60:.0f} min"
    return f"{value / 3600:,.1f} h"


def count(number: int, noun: str, plural: str = "") -> str:
    """`count(1, "run")` is "1 run"; `count(2, "retry", "retries")` is "2 retries"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def about(title: str, project: str) -> str:
    """Say what a run was for: its project's name and its title, as far as it has them."""
    path = PureWindowsPath(project)  # that kind of path takes either slash
    # A worktree is often only numbered, and is then known by its repository.
    named = [part for part in path.parts[bool(path.anchor) :] if part[0] != "." and "worktrees" not in part]
    name = "/".join(named[-2:]) if path.name.isdigit() else path.name
    return ": ".join(filter(None, (name, title)))


def short_paths(paths: Sequence[str]) -> list[str]:
    """Give each folder the shortest end of its path that tells it from the others."""
    split = [PureWindowsPath(path).parts for path in paths]
    ends = Counter(parts[start:] for parts in split for start in range(len(parts)))
    return [
        next(("/".join(parts[start:]) for start in range(len(parts) - 1, 0, -1) if ends[parts[start:]] == 1), path)
        for path, parts in zip(paths, split, strict=True)
    ]


def total(values: Iterable[Number | None]) -> Number | None:
    """Return the sum of what is known, or None when nothing is."""
    known = [value for value in values if value is not None]
    return sum(known) if known else None
