"""Stacked charts, and the periods of those over time, which are cut in the viewer's time zone."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, NamedTuple

import altair as alt
import polars as pl
import streamlit as st

from spinwatch_dashboard import clock
from spinwatch_dashboard.theme import COLOURS
from spinwatch_dashboard.ui import legend, show
from spinwatch_queries import units
from spinwatch_queries.reads.spend import add_up

MOST_BARS, FEWEST_BARS, MOST_LABELS = 60, 14, 7
QUARTER_HOUR = 900


class Period(NamedTuple):
    name: str
    every: str  # as polars writes it
    seconds: int
    label: str


class Unit(NamedTuple):
    in_words: Callable[[float], str]
    axis_label: str  # a Vega expression
    least_top: float  # so that a small amount looks small


RUNS = Unit("{:,.0f}".format, "format(datum.value, ',d')", 3)
MINUTES = Unit(lambda minutes: units.seconds(minutes * 60), "format(datum.value, ',~r')", 1)
DOLLARS = Unit(units.usd, "format(datum.value, '$,.2f')", 0.03)
TOKENS = Unit(units.tokens, "replace(format(datum.value, '~s'), 'G', 'B')", 1000)

DAY = Period("day", "1d", 86_400, "%-d %b")
MONTH = Period("month", "1mo", 31 * 86_400, "%b %Y")
PERIODS = [
    Period("minute", "1m", 60, "%H:%M"),
    Period("15 minutes", "15m", QUARTER_HOUR, "%H:%M"),
    Period("hour", "1h", 3600, "%-d %b %H:%M"),
    Period("6 hours", "6h", 21_600, "%-d %b %H:%M"),
    DAY,
    Period("week", "1w", 7 * 86_400, "%-d %b %Y"),
    MONTH,
    Period("year", "1y", 366 * 86_400, "%Y"),
]


def period_for(first_ns: int, last_ns: int, shortest_seconds: int = 60) -> Period:
    needed = max((last_ns - first_ns) / 1e9 / MOST_BARS, shortest_seconds)
    return next((period for period in PERIODS if period.seconds >= needed), PERIODS[-1])


def period_of(quarters: pl.DataFrame) -> Period:
    return period_for(min(quarters["time_ns"]), max(quarters["time_ns"]), QUARTER_HOUR)


def by_period(frame: pl.DataFrame, period: Period) -> pl.DataFrame:
    """Add up rows with a `time_ns` into rows with a `period`, which is its start on the viewer's clock."""
    moment = pl.col("time_ns").cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(clock.zone().key)
    start = moment.dt.replace_time_zone(None).dt.cast_time_unit("us").dt.truncate(period.every)
    return add_up(frame.with_columns(period=start).drop("time_ns"), "period").sort("period")


def stacked(amounts: Mapping[Any, Any], series: Mapping[str, str], in_words: Callable[[Any], str], x: str) -> alt.Chart:
    """Stack amounts, which are keyed by the field `x` and then by colour. `series` labels the colours, bottom first."""
    rows = [
        (at, label, layer, float(own[colour]), in_words(own[colour]))
        for layer, (colour, label) in enumerate(series.items())
        for at, own in amounts.items()
        if own.get(colour) is not None
    ]
    data = pl.DataFrame(rows, {x: None, "part": str, "layer": int, "amount": float, "text": str}, orient="row")
    colours = alt.Scale(domain=list(series.values()), range=[COLOURS[colour] for colour in series])
    return alt.Chart(data).encode(alt.Color("part:N", legend=None, scale=colours), alt.Order("layer:Q"))


def over_time(frame: pl.DataFrame, period: Period, series: Mapping[str, str], unit: Unit) -> None:
    """Draw a bar for each row of `by_period`. The columns that `series` labels are named after their colours."""
    first, last = frame["period"][0], frame["period"][-1]
    first = min(first, last - timedelta(seconds=period.seconds * (FEWEST_BARS - 1)))
    starts = pl.datetime_range(pl.lit(first).dt.truncate(period.every), last, period.every)
    labels = pl.select(starts.dt.strftime(period.label)).to_series().to_list()
    ticks = labels[:: -(len(labels) // MOST_LABELS + 1)]
    amounts = dict(zip(frame["period"].dt.strftime(period.label), frame.to_dicts(), strict=True))
    x = alt.X("when:O", title=None).scale(domain=labels, paddingInner=0.25).axis(values=ticks, labelAngle=0)
    axis = alt.Axis(labelExpr=unit.axis_label, tickCount=3)
    y = alt.Y("amount:Q", title=None, axis=axis).scale(domain={"unionWith": [0, unit.least_top]})
    bars = stacked(amounts, series, unit.in_words, "when").mark_bar().properties(height=190)
    chart = bars.encode(x, y, tooltip=tooltip(when="From", part="Part", text="Amount"))
    with st.container(gap="xsmall"):
        show(legend(series))
        st.altair_chart(chart, alt=f"{' and '.join(series.values())}, per {period.name}")


def tooltip(**titles: str) -> list[alt.Tooltip]:
    return [alt.Tooltip(f"{field}:O", title=title) for field, title in titles.items()]
