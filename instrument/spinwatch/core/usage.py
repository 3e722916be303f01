"""What a model call used, with the same meaning for every provider. Unknown is None, never 0."""

from typing import Any

import msgspec

ADVISOR = "advisor"  # the operation of a second model that the provider consulted within a call
UNLOGGED = "unlogged"  # that of what a program's own totals hold beyond the calls in its log


class Usage(msgspec.Struct, kw_only=True):
    input_tokens: int | None = None  # includes cache reads and writes
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    long_cache_write_tokens: int | None = None
    output_tokens: int | None = None  # includes reasoning
    reasoning_tokens: int | None = None
    passes: int = 0  # above 1, the server read the prompt several times, and the counts are sums
    context_tokens: int | None = None  # of such a call: the prompt's size in its last pass
    cost_usd: float | None = None  # only what the provider itself stated
    service_tier: str | None = None
    region: str | None = None  # where the model ran
    # Other quantities, by their names in genai-prices. A count that no reader knows keeps the provider's name for it.
    details: dict[str, float] = {}
    uncounted: str | None = None  # a few words on what was billed beyond these counts
    prefill_seconds: float | None = None
    cache_ttl_seconds: int | None = None  # where the writes show it
    advisors: "tuple[tuple[str, Usage], ...]" = ()  # each with its model; they are billed on top

    @property
    def counted(self) -> bool:
        return self.input_tokens is not None or self.output_tokens is not None

    def known(self) -> dict[str, Any]:
        """Return the fields that have a value, by their names in the field table."""
        values = msgspec.structs.asdict(self)
        values["usage_details"] = values.pop("details") or None
        if self.passes <= 1:
            del values["passes"], values["context_tokens"]
        return {name: value for name, value in values.items() if value is not None}


def amount(value: Any, unit: float = 1.0) -> float | None:
    return value * unit if type(value) in (int, float) and 0 <= value < 2**63 else None


def count(*candidates: Any) -> int | None:
    """Return the first candidate that is a plausible number of tokens."""
    for value in candidates:
        if type(value) in (int, float) and 0 <= value < 2**53:
            return int(value)
    return None


def total(*parts: Any) -> int | None:
    """Add up the parts that are plausible numbers of tokens, if any is."""
    known = None
    for part in parts:
        if part is not None and (number := count(part)) is not None:
            known = (known or 0) + number
    return known
