"""The settings and prices that `check` would use. Loading them takes half a second, so their answers are saved."""

import os
import time
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spinwatch.core.prices import PERIOD_NS, Source
from spinwatch.core.prices.rates import FREE, Hourly, Tariff
from spinwatch_collector.inputs.files.formats.claude_code.transcript import PROGRAM
from spinwatch_collector.inputs.pricing import Prices
from spinwatch_collector.service.live_session import saved

if TYPE_CHECKING:
    from spinwatch_collector.service.config import Config

_AHEAD_NS = 86_400 * 10**9
_MOST_TARIFFS = 2000


class Settings(Prices):
    """Newer prices are never fetched here, since any repository that Claude Code opens could name a mirror."""

    def __init__(self) -> None:
        self._named = os.environ.get("SPINWATCH_CONFIG")
        file = Path(self._named or "spinwatch.toml")
        variables = [os.environ.get(f"SPINWATCH_{name}") for name in ("PRICES", "ANALYSIS")]
        self.name = saved.name(file.is_file() and file.read_bytes(), variables)
        self._tariffs: dict[tuple[object, ...], tuple[Source, Tariff | Hourly | None] | Source]
        if known := saved.load(self.name):
            self.stall_steps, self.exempt_tools, self._tariffs = known
        else:
            thresholds = self._config.analysis.for_agent(PROGRAM)
            self.stall_steps = float("inf") if "no_progress" in thresholds.disabled else thresholds.stall_steps
            self.exempt_tools, self._tariffs = thresholds.exempt_tools, {}

    def save(self) -> None:
        if "_config" in vars(self):  # Otherwise nothing was learnt.
            latest = dict(list(self._tariffs.items())[-_MOST_TARIFFS:])
            saved.save(self.name, (self.stall_steps, self.exempt_tools, latest))

    def tariff(
        self, provider: str, server: str, model: str, service_tier: str, time_ns: int, region: str = ""
    ) -> tuple[Source, Tariff | Hourly | None]:
        key = provider, server, model, service_tier, region
        if (*key, time_ns // PERIOD_NS) not in self._tariffs:
            # A live session will soon need the next periods too.
            is_live, last = time.time_ns() - time_ns < PERIOD_NS, None
            for moment in range(time_ns, time_ns + (_AHEAD_NS if is_live else 1), PERIOD_NS):
                found = self._prices.tariff(provider, server, model, service_tier, moment, region)
                last = last if found == last else found  # Equal ones are then pickled once.
                # FREE is told by its identity, which a pickle would lose.
                self._tariffs[*key, moment // PERIOD_NS] = found[0] if found[1] is FREE else last or found
        known = self._tariffs[*key, time_ns // PERIOD_NS]
        return (known, FREE) if isinstance(known, str) else known

    @cached_property
    def _prices(self) -> Prices:
        return Prices(self._config.prices)

    @cached_property
    def _config(self) -> "Config":
        from spinwatch_collector.service.config import load_config

        return load_config(Path(self._named) if self._named else None)
