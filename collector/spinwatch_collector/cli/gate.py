"""Whether runs pass the limits and the baseline of `check`, and what could not be judged."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from spinwatch.core.limits import exceeded
from spinwatch_collector.cli.terminal import SHORT_ID
from spinwatch_queries import units
from spinwatch_queries.comparison import Comparison
from spinwatch_queries.comparison.side import Run, Side
from spinwatch_queries.errors import UserError
from spinwatch_queries.grouping import grouped
from spinwatch_queries.summary import COST, RunSummary


@dataclass(frozen=True)
class Gate:
    kinds: frozenset[str]
    max_cost: float | None
    allow_unchecked: bool

    def failures(self, runs: Sequence[RunSummary]) -> list[str]:
        return [f"{run.source}, run {run.run_id[:SHORT_ID]}: {why}" for run in runs for why in self._of(run)]

    def caveats(self, runs: Sequence[RunSummary]) -> list[str]:
        """Say what a pass does not cover."""
        asked = self.kinds | ({COST} if self.max_cost is not None else set())
        gaps = Counter(gap for run in runs for gap in {gap for kind in asked for gap in _gaps(run, kind)})
        return [f"Not fully checked in {units.count(count, 'run')}: {gap}" for gap, count in sorted(gaps.items())]

    def _of(self, run: RunSummary) -> Iterator[str]:
        found = Counter(finding.kind for finding in run.findings)
        for kind in sorted(self.kinds):
            if found[kind]:
                yield units.count(found[kind], f"{kind} finding")
            elif kind in run.unchecked and not self.allow_unchecked:
                yield f"{kind} could not be checked. {' '.join(_gaps(run, kind))}"
        if self.max_cost is None:
            return
        if exceeded(run.cost_usd or 0, self.max_cost):
            yield f"cost {units.cost(run)}, over the limit of {units.usd(self.max_cost)}"
        elif COST in run.unchecked and not self.allow_unchecked:
            yield f"cost unknown. {' '.join(_gaps(run, COST))}"
        elif any(part.cost_usd is None for part in run.spend) and not self.allow_unchecked:
            yield f"cost unknown: {run.cost_note}."  # What looks like a local server may be a proxy to a paid one.


def _gaps(run: RunSummary, kind: str) -> list[str]:
    gaps = [spot for spot, kinds in zip(run.blind_spots, run.blind_kinds, strict=True) if kind in kinds]
    return gaps or [f"{kind} is among the `disabled` kinds in spinwatch.toml."] * (kind in run.unchecked)


class _Report(msgspec.Struct):
    runs: list[Run]


def read_baseline(file: Path) -> list[Run]:
    try:
        runs = msgspec.json.decode(file.read_text("utf-8-sig"), type=_Report).runs
    except (ValueError, RecursionError) as error:
        remedy = "Save one as UTF-8 with `spinwatch check PATH --json`."
        raise UserError(f"{file} is no baseline ({error}). {remedy}") from None
    if not runs:
        raise UserError(f"The baseline {file} holds no run.")
    return runs


class Baseline:
    def __init__(
        self, earlier: Iterable[Run], runs: Sequence[RunSummary], tolerance: int, *, allow_unchecked: bool = False
    ) -> None:
        self._allow_unchecked = allow_unchecked
        later = msgspec.convert(runs, list[Run], from_attributes=True)
        before, after = (grouped(side, lambda run: run.agent) for side in (earlier, later))
        if before and before.keys().isdisjoint(after):
            raise UserError(f"The baseline has runs of {', '.join(before)}, and these are of {', '.join(after)}.")
        self._missing = [agent for agent in before if agent not in after]
        self._compared = {agent: Comparison(Side(before[agent]), Side(after[agent]), tolerance) for agent in after}

    def failures(self) -> Iterator[str]:
        for agent, compared in self._compared.items():
            yield from (f"{agent}: {rise.sentence}" for rise in compared.worse)
            if compared.unknown_cost and not self._allow_unchecked:
                yield f"{agent}: {compared.unknown_cost}"

    def caveats(self) -> Iterator[str]:
        """Say what a pass does not cover."""
        yield from (f"{agent}: it is in the baseline, and has no run now" for agent in self._missing)
        for agent, compared in self._compared.items():
            yield from (f"{agent}: {doubt}" for doubt in (compared.unknown_cost, *compared.doubts) if doubt)
            yield from (f"{agent}, within chance: {rise.sentence}" for rise in compared.within_chance)

    def markdown(self, failures: Sequence[str], caveats: Sequence[str]) -> str:
        """Write the comparison as a comment for a pull request."""
        lines = [f"**spinwatch: {units.count(len(failures), 'failure') if failures else 'passed'}**", ""]
        lines += ["| Agent | Runs | Cost per run | Tokens per run | Success | Findings |", "|---|--:|--:|--:|--:|--:|"]
        for agent, compared in self._compared.items():
            sides = [side for side in (compared.before, compared.after) if side.runs]
            checked = any(side.has_checks for side in sides)  # or the aborted runs alone would make a rate of 0%
            columns = zip(*(_figures(side, checked) for side in sides), strict=True)
            lines.append(f"| {' | '.join([_code(agent), *(' → '.join(column) for column in columns)])} |")
        return "\n".join([*lines, "", *(f"- {_code(line)}" for line in failures or caveats)]).rstrip()


def _figures(side: Side, checked: bool) -> list[str]:
    tokens = units.tokens(side.tokens.value if side.tokens.is_known else None)
    success = f"{side.success_rate:.0%}" if checked and side.success_rate is not None else units.UNKNOWN
    findings = sum(len(run.findings) for run in side.runs)
    return [f"{len(side.runs):,}", units.usd(*side.cost), tokens, success, f"{findings:,}"]


def _code(text: str) -> str:
    """In a code span, text from a trace cannot mention, link or format. It must not end the span or the cell."""
    return "`" + re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text or "unnamed").replace("`", "'").replace("|", "¦") + "`"
