"""What a model call cost: the provider's own figure, else the user's price, else the catalogue's."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from spinwatch_collector.prices.custom import CustomPrice
from spinwatch_collector.prices.rates import Hourly, Tariff
from spinwatch_queries.span import CostSource, Span

__all__ = ["CustomPrice", "Prices"]

_PERIOD_SECONDS = 900  # prices change on a date, and off-peak rates on a quarter of an hour


class Prices:
    def __init__(self, custom: Sequence[CustomPrice] = ()) -> None:
        from spinwatch_collector.prices import catalog  # takes 0.6 s, which reading the settings should not

        self._catalog_tariff = catalog.tariff
        self._custom = custom
        self._tariff = lru_cache(maxsize=4096)(self._find_tariff)

    def apply(self, span: Span) -> None:
        """Set the span's cost in place. A stored span may be priced again."""
        if span.kind not in ("llm", "agent"):
            return
        period = span.start_ns // (_PERIOD_SECONDS * 10**9)
        source, tariff = self._tariff(span.provider, span.server, span.model, span.service_tier, period)
        cost, span.miss_usd_per_token = tariff.charge(span) if tariff else (None, None)
        if span.cost_source != "provider":
            span.cost_usd = cost
            span.cost_source = "" if cost is None else source
        elif span.cost_usd == 0:
            span.miss_usd_per_token = 0.0  # a free call cannot have wasted money

    def _find_tariff(
        self, provider: str, server: str, model: str, service_tier: str, period: int
    ) -> tuple[CostSource, Tariff | Hourly | None]:
        when = datetime.fromtimestamp(period * _PERIOD_SECONDS, UTC)
        if matches := [price for price in self._custom if price.covers(provider, model, when.date())]:
            tariff = max(matches, key=lambda price: price.since).tariff()
            return "hourly" if isinstance(tariff, Hourly) else "custom", tariff
        return "catalog", self._catalog_tariff(provider, server, model, service_tier, when)
