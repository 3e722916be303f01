"""The runs on one side of a comparison, and the figures of their average run."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec

from spinwatch_queries.analysis.outcome import ABORTED, FAILURE, SUCCESS
from spinwatch_queries.units import total

WASTE_KINDS = {"rejection_spiral", "cache_reread", "no_progress"}


class Finding(msgspec.Struct):
    kind: str
    cause: str
    subjects: list[str]
    summary: str = ""
    estimated: bool = False
    beyond_control: bool = False


class Guard(msgspec.Struct):
    name: str
    errors: int


class Run(msgspec.Struct):
    """What is compared of a run's summary. Baselines are read with it, so a field added here needs a default."""

    agent: str
    llm_calls: int
    cost_usd: float | None
    cost_is_lower_bound: bool
    input_tokens: int | None
    output_tokens: int | None
    calls_without_usage: int
    findings: list[Finding]
    run_id: str = ""
    start_ns: int = 0
    end_ns: int = 0
    outcome: str = ""
    stopped_by: str = ""
    guards: list[Guard] = []
    unchecked: list[str] = []
    cost_is_estimate: bool = False
    tool_calls: int = 0
    rejections: int = 0
    cache_read_tokens: int | None = None
    cache_reported_tokens: int = 0
    wasted_usd: float | None = None
    wasted_tokens: int | None = None
    wasted_seconds: float | None = None

    @property
    def tokens(self) -> int:
        return (self.input_tokens or 0) + (self.output_tokens or 0)

    @property
    def is_cut_short(self) -> bool:
        return self.outcome == ABORTED or bool(self.stopped_by) or any(guard.errors for guard in self.guards)


class Amount(NamedTuple):
    value: float | None
    partial: bool = False  # it is only a lower bound
    estimated: bool = False

    @property
    def is_known(self) -> bool:
        return self.value is not None and not self.partial


class Side:
    def __init__(self, runs: Iterable[Run]) -> None:
        self.runs = runs = sorted(runs, key=lambda run: run.start_ns)
        ended, successes = [run for run in runs if run.outcome], sum(run.outcome == SUCCESS for run in runs)
        self.has_checks = any(run.outcome in (SUCCESS, FAILURE) for run in ended)
        self.success_rate = successes / len(ended) if ended else None
        self.cost = _cost(runs, len(runs))
        self.cost_per_success = _cost(ended, successes)  # The failed runs were paid for too.
        self.tokens = Amount(self.mean("tokens"), any(run.calls_without_usage for run in runs))
        self.seconds = Amount(_shared([(run.end_ns - run.start_ns) / 1e9 for run in runs], len(runs)))
        reported = self.mean("cache_reported_tokens")
        self.hit_rate = Amount((self.mean("cache_read_tokens") or 0) / reported if reported else None)
        self.blind_runs = sum(not WASTE_KINDS.isdisjoint(run.unchecked) for run in runs)

    def mean(self, field: str) -> float | None:
        return _shared([getattr(run, field) for run in self.runs], len(self.runs))

    def wasted(self, field: str) -> Amount:
        """Healthy runs wasted nothing, but they must not turn an unknown waste into zero."""
        wasteful, in_usd = [run for run in self.runs if run.findings], field == "wasted_usd"
        estimated = any(finding.estimated for run in wasteful for finding in run.findings)
        return Amount(
            _shared([getattr(run, field) for run in wasteful] or [0], len(self.runs)),
            bool(self.blind_runs) or (in_usd and self.cost.partial),
            estimated or (in_usd and self.cost.estimated),
        )


def _shared(values: Sequence[float | None], among: int) -> float | None:
    return known / among if among and (known := total(values)) is not None else None


def _cost(runs: Sequence[Run], among: int) -> Amount:
    costs = [run.cost_usd if run.llm_calls else run.cost_usd or 0 for run in runs]
    is_partial = None in costs or any(run.cost_is_lower_bound for run in runs)
    return Amount(_shared(costs, among), is_partial, any(run.cost_is_estimate for run in runs))
