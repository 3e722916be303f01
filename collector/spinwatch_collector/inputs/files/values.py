"""Texts, counts and times, as logs write them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import msgspec

from spinwatch.core import json_text
from spinwatch.core.segments import digest
from spinwatch.core.usage import Usage, amount, count
from spinwatch_collector.inputs import limits

MS = 1_000_000  # nanoseconds
Milliseconds = Annotated[int, msgspec.Meta(gt=0, lt=limits.LATEST_NS // MS)]

_EPOCH = datetime.fromtimestamp(0, UTC)
_MICROSECOND = timedelta(microseconds=1)
_STATED = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
_COUNTS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "long_cache_write_tokens", "output_tokens")


def text_of(content: object) -> str:
    """Join the parts of some content. An image or a document stands as a digest, so that two still differ."""
    if isinstance(content, list):
        return "\n".join(map(text_of, content))
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        return str(content["text"])
    if isinstance(content, dict) and content.get("type") in ("image", "input_image", "document"):
        return f"[{content['type']} {digest(json_text.encode(content))}]"
    return "" if content is None else json_text.as_text(content)


def text_at(value: object, *path: str) -> str:
    return text_of(json_text.dig(value, *path))


def counts_of(given: object) -> dict[str, Any]:
    """Check an object of usage, and restore numbers that were saved as text. A bad count raises ValueError."""
    counts = dict(given) if isinstance(given, dict) else {}
    for name, value in counts.items():
        if value is None or (type(value) is int and 0 <= value < 2**63):
            continue
        if isinstance(value, dict):
            counts[name] = counts_of(value)
        elif isinstance(value, str) and value[:1].isdigit() and (number := json_text.parsed(value)) is not None:
            counts[name] = number
        if name.endswith("_tokens") and amount(counts[name]) is None:
            raise ValueError(f"{name} is {value!r:.40}, which is no number of tokens")
    return counts


def usage_of(given: object, names: Sequence[str]) -> Usage:
    """Read a program's counts by its `names` for input with the cache, output, cache reads, writes and reasoning."""
    counts = counts_of({name: json_text.dig(given, own) for name, own in zip(_STATED, names, strict=False)})
    usage: dict[str, Any] = {name: count(value) for name, value in counts.items()}
    return Usage(**usage)


def first_of(items: object) -> dict[str, Any]:
    """Give the first object of a list, or an empty one."""
    return json_text.parsed_object(next(iter(json_text.as_list(items)), None))


def renamed(counts: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Put a program's counts under a provider's names, where a dot nests and an empty name drops.

    Those that are not named are kept, for the provider's usage reader to judge.
    """
    usage = {name: value for name, value in counts.items() if name not in names}
    for name in filter(names.get, counts):
        outer, _, inner = names[name].partition(".")
        usage[outer] = json_text.parsed_object(usage.get(outer)) | {inner: counts[name]} if inner else counts[name]
    return usage


def rest_of(stated: Sequence[Usage], logged: Sequence[Usage]) -> Usage:
    """Give what a program's own totals hold beyond the calls that it logged, or nothing if the calls hold more."""
    known = [name for name in _COUNTS if any(getattr(usage, name) is not None for usage in stated)]
    left: Counter[str] = Counter()
    for usages, apply in ((stated, left.update), (logged, left.subtract)):
        for usage in usages:
            apply({name: getattr(usage, name) or 0 for name in known} | usage.details)
    prompt, read, written, long, output = (left[name] for name in _COUNTS)
    if min(prompt, read, written, prompt - read - written, output) < 0:
        return Usage()
    left["long_cache_write_tokens"] = min(max(long, 0), written)
    counts: dict[str, Any] = {name: left[name] for name in known}
    context = next(filter(None, (usage.context_tokens or usage.input_tokens for usage in reversed(logged))), 1)
    details = {name: float(quantity) for name, quantity in left.items() if quantity > 0 and name not in _COUNTS}
    # It is a sum of calls, which must not be priced as one long prompt.
    return Usage(**counts, details=details, passes=2, context_tokens=min(prompt, context))


def nanoseconds(moment: datetime) -> int:
    since_epoch = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH
    if not 0 < (time_ns := since_epoch // _MICROSECOND * 1000) < limits.LATEST_NS:
        raise ValueError(f"the time {moment} is not between 1970 and 2100")
    return time_ns


class Clock:
    """This times a format whose times are optional or coarse. It never stands still, so the file's order is kept."""

    def __init__(self, path: Path, first: datetime | None = None) -> None:
        """With no time at all, a run is dated by its file."""
        self._now_ns = (_plausible(first) or max(path.stat().st_mtime_ns // 1000 * 1000, 10**9)) - 1000 * MS
        self._is_set = False

    def at(self, moment: datetime | None = None) -> int:
        time_ns = _plausible(moment)
        if time_ns and not self._is_set:
            self._now_ns, self._is_set = 0, True
        self._now_ns = min(max(self._now_ns + MS, time_ns), limits.LATEST_NS - 1)
        return self._now_ns


def _plausible(moment: datetime | None) -> int:
    try:
        return nanoseconds(moment) if moment else 0
    except ValueError:
        return 0
