"""What was wasted, in all and over time."""

from typing import TYPE_CHECKING

import msgspec

from spinwatch_queries.reads.scope import ReadScope, query
from spinwatch_queries.store import Store

if TYPE_CHECKING:  # Commands use this module, and polars takes a quarter of a second to load.
    import polars as pl


class Waste(msgspec.Struct, kw_only=True):
    usd: float | None = None
    tokens: float | None = None
    seconds: float | None = None
    usd_partial: bool = False  # whether a part of it is unknown
    usd_estimated: bool = False  # whether a price was assumed
    seconds_partial: bool = False
    estimated: bool = False


def trend(store: Store, scope: ReadScope, slice_seconds: int) -> "pl.DataFrame":
    """Add up runs, cost and waste by slice of time. Slices of up to 15 minutes make days in any time zone."""
    return store.frame(query("trend"), scope.bind(slice_ns=slice_seconds * 10**9))


def known_sum(values: "pl.Series") -> float | None:
    return float(values.sum()) if values.count() else None


def total(frame: "pl.DataFrame") -> Waste:
    """Add up a frame that has the fields of Waste as columns."""
    if frame.is_empty():
        return Waste(usd=0, tokens=0, seconds=0)
    return Waste(
        usd=known_sum(frame["usd"]),
        tokens=known_sum(frame["tokens"]),
        seconds=known_sum(frame["seconds"]),
        usd_partial=frame["usd_partial"].any(),
        usd_estimated=frame["usd_estimated"].any(),
        seconds_partial=frame["seconds_partial"].any(),
        estimated=frame["estimated"].any(),
    )
