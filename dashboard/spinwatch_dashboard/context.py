"""What the hosting process gives the pages."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from spinwatch_queries.alerts.rules import Rule
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.store import Store

if TYPE_CHECKING:
    from spinwatch.core.prices import Prices


class Context(NamedTuple):
    store: Store
    file_rules: Sequence[Rule]
    otlp_url: str
    demo: bool
    prices: "Prices"
    folder: Path  # the data folder
    analysis: AnalysisSettings


current: Context  # `create_app` sets it. Streamlit hosts one app per process, so there is one.
