"""What a model call cost: the provider's own figure, else the user's price, else the catalogue's."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Literal, Self

from spinwatch.core.prices.rates import Charge, Hourly, Tariff
from spinwatch.core.usage import Usage

if TYPE_CHECKING:  # it needs pydantic, which the base install lacks
    from spinwatch.core.prices.custom import CustomPrice

Source = Literal["catalog", "custom", "hourly"]
PERIOD_NS = 900 * 10**9  # prices change on a date, and off-peak rates on a quarter of an hour


class Prices:
    def __init__(self, custom: "Sequence[CustomPrice]" = ()) -> None:
        self.custom = custom
        self._tariff = lru_cache(maxsize=4096)(self._find_tariff)
        self._changes = 0

    @cached_property
    def _catalog(self) -> ModuleType:
        from spinwatch.core.prices import catalog  # takes 0.6 s, which a command that prices nothing should not

        return catalog

    def loaded(self) -> Self:
        """Load the catalogue now, so that the first call does not wait for it."""
        _ = self._catalog
        return self

    def replace(self, custom: "Sequence[CustomPrice]") -> None:
        self.custom = custom
        self._changes += 1

    @property
    def edition(self) -> object:
        """This changes whenever a price may have."""
        return self._changes, self._catalog.edition()

    def tariff(
        self, provider: str, server: str, model: str, service_tier: str, time_ns: int, region: str = ""
    ) -> tuple[Source, Tariff | Hourly | None]:
        return self._tariff(provider, server, model, service_tier, time_ns // PERIOD_NS, region, self.edition)

    def cost(self, provider: str, server: str, model: str, usage: Usage, start_ns: int, end_ns: int) -> float | None:
        return self.charge(provider, server, model, usage, start_ns, end_ns).usd

    def charge(self, provider: str, server: str, model: str, usage: Usage, start_ns: int, end_ns: int) -> Charge:
        if usage.cost_usd is not None:
            return Charge(usage.cost_usd)
        _, tariff = self.tariff(
            provider, server, str(model), str(usage.service_tier or ""), start_ns, usage.region or ""
        )
        return tariff.charge(usage, (end_ns - start_ns) / 1e9) if tariff else Charge()

    def _find_tariff(
        self, provider: str, server: str, model: str, service_tier: str, period: int, region: str, edition: object
    ) -> tuple[Source, Tariff | Hourly | None]:
        when = datetime.fromtimestamp(period * PERIOD_NS // 10**9, UTC)
        listed = self._catalog.tariff(provider, server, model, service_tier, when, region)
        if matches := [price for price in self.custom if price.covers(provider, model, when.date())]:
            tariff = max(matches, key=lambda price: price.since).tariff(listed)
            return "hourly" if isinstance(tariff, Hourly) else "custom", tariff
        return "catalog", listed
