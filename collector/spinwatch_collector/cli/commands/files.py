"""Import or check files, and say in a few lines what they held."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from spinwatch_collector.cli import report
from spinwatch_collector.cli.gate import Baseline, Gate, read_baseline
from spinwatch_collector.cli.loading import Loading, Tally
from spinwatch_collector.cli.options import AsJson, ConfigFile, GivenStore, Paths
from spinwatch_collector.cli.terminal import SHORT_ID, plain, print_json, print_line
from spinwatch_collector.service.access import throwaway
from spinwatch_queries import prose, units
from spinwatch_queries.comparison import TOLERANCE
from spinwatch_queries.errors import UserError
from spinwatch_queries.findings.kinds import KINDS
from spinwatch_queries.grouping import grouped
from spinwatch_queries.summary import RunSummary, weight

WORST_RUNS, RUNS_IN_FULL, LISTED_FIXES = 5, 3, 5
NO_RUN = "The files hold no agent run: nothing in them is a model call, a tool call, a guard or an agent."


def import_files(store: GivenStore, paths: Paths) -> None:
    """Store OTLP files, coding agents' sessions and trajectories. They are analysed; a repeat adds only what is new."""
    loading = Loading([path.absolute() for path in paths])
    with store.connect() as call:
        overview = Overview(loading.into(call))
    if overview.runs:
        overview.print_totals(loading.tally)
    elif not loading.tally.counted_elsewhere:
        raise UserError(NO_RUN + f" {_stored(loading.tally)}" * bool(loading.tally.spans))
    if sessions := loading.tally.counted_elsewhere:
        counted = units.count(sessions, "session")
        print_line(f"Counted already, by the gateway or in the session that was copied: {counted}.")
    print(_stored(loading.tally))
    if overview.worst:
        print("\nThe worst (`spinwatch show RUN` says what to change):")
        report.print_runs(overview.worst)
    report.print_missing_prices(overview.unpriced)


def _stored(tally: Tally) -> str:
    others = {"updated": tally.updated_spans, "known already": tally.spans - tally.new_spans - tally.updated_spans}
    rest = "".join(f", {number:,} {state}" for state, number in others.items() if number)
    return f"Stored {units.count(tally.new_spans, 'new span')}{rest}."


def check(
    paths: Paths,
    as_json: AsJson = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KIND",
            help=f"Exit 1 on a finding of this kind, or if it cannot be looked for. Repeatable. {', '.join(KINDS)}.",
        ),
    ] = None,
    max_cost: Annotated[
        float | None,
        typer.Option(metavar="USD", help="Exit 1 if any one run cost more, or has calls whose cost is unknown."),
    ] = None,
    allow_unchecked: Annotated[
        bool, typer.Option("--allow-unchecked", help="Warn instead of failing when a limit cannot be checked on a run.")
    ] = False,
    baseline_file: Annotated[
        Path | None,
        typer.Option(
            "--baseline",
            metavar="FILE",
            help="Exit 1 on worse outcomes, more cost or more findings than in this output of check --json.",
        ),
    ] = None,
    tolerance: Annotated[
        int, typer.Option(metavar="PERCENT", min=0, help="How much dearer than the baseline a run may be.")
    ] = TOLERANCE,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print a short summary for a pull request.")] = False,
    in_full: Annotated[bool, typer.Option("--all", help="Print every run with a finding in full.")] = False,
    config: ConfigFile = None,
) -> None:
    """Analyse trace files and transcripts without storing them. With a limit, this is a gate for CI."""
    kinds = frozenset(fail_on or ())
    if unknown := sorted(kinds - KINDS.keys()):
        raise UserError(f"{unknown[0]!r} is not a kind of finding. The kinds are {', '.join(KINDS)}.")
    if max_cost is not None and not (math.isfinite(max_cost) and max_cost >= 0):
        raise UserError("--max-cost takes an amount of dollars, zero or more.")
    if markdown and as_json:
        raise UserError("Give --json or --markdown, not both.")
    gated = bool(kinds) or max_cost is not None or baseline_file is not None
    earlier = read_baseline(baseline_file) if baseline_file else []

    loading = Loading(paths)
    with throwaway(config) as call:
        runs = sorted(loading.into(call), key=lambda run: (run.source, run.start_ns, run.run_id))
    if not runs:
        raise UserError(NO_RUN)

    gate = Gate(kinds, max_cost, allow_unchecked)
    failures, caveats = gate.failures(runs), gate.caveats(runs)
    if damaged := loading.tally.damaged:
        caveats.append(f"Not checked: {units.count(damaged, 'damaged record')}.")
    held = Baseline(earlier, runs, tolerance, allow_unchecked=allow_unchecked)
    if earlier:
        failures += held.failures()
        caveats += held.caveats()
    if gated:
        _print_outcome(failures, caveats, to_stderr=as_json or markdown)
    if markdown:
        print(held.markdown(failures, caveats))
    elif as_json:
        print_json({"runs": runs, "failures": failures})
    else:
        print_checked(runs, loading.tally, in_full=in_full)
    raise typer.Exit(1 if failures else 0)


def _print_outcome(failures: list[str], caveats: list[str], *, to_stderr: bool) -> None:
    passed = "Passed, as far as could be checked." if caveats else "Passed."
    said: set[str] = set()
    for whole in [f"FAILED {failure}" for failure in failures] or [passed, *caveats]:
        line = prose.unsaid(whole, said) or whole  # Many runs can fail for one gap, with one remedy.
        if to_stderr:
            print(plain(line).replace("\n", " "), file=sys.stderr)
        else:
            print_line(line)


class Overview:
    """An overview keeps only sums and the worst few runs, however many pass through."""

    def __init__(self, runs: Iterable[RunSummary]) -> None:
        self.runs = self._flagged = self._blind = self._calls = self._wasted_tokens = 0
        self._cost: float | None = None
        self._wasted_usd = self._wasted_seconds = 0.0
        self._lower_bound = self._estimate = self._waste_lower_bound = self._waste_estimate = False
        self.unpriced: set[str] = set()
        self._findings: Counter[str] = Counter()
        self.worst: list[RunSummary] = []
        for run in runs:
            self._add(run)

    def _add(self, run: RunSummary) -> None:
        self.runs += 1
        self._calls += run.llm_calls
        if run.cost_usd is not None:
            self._cost = (self._cost or 0) + run.cost_usd
        self._lower_bound |= run.cost_is_lower_bound or (run.cost_usd is None and run.llm_calls > 0)
        self._estimate |= run.cost_is_estimate
        self.unpriced.update(run.unpriced_models)
        self._blind += bool(run.blind_spots)
        if run.findings:
            self._flagged += 1
            self._wasted_usd += run.wasted_usd or 0
            self._waste_lower_bound |= run.cost_is_lower_bound or run.wasted_usd is None
            self._waste_estimate |= run.cost_is_estimate or any(finding.estimated for finding in run.findings)
            self._wasted_seconds += run.wasted_seconds or 0
            self._wasted_tokens += run.wasted_tokens or 0
            self._findings.update("minor " * finding.minor + finding.kind for finding in run.findings)
        if run.needs_attention:
            self.worst = sorted([*self.worst, run], key=_by_waste, reverse=True)[:WORST_RUNS]

    def print_totals(self, tally: Tally) -> None:
        counts = f"{units.count(self.runs, 'run')}, {units.count(self._calls, 'model call')}"
        print_line(f"{counts}, cost {units.usd(self._cost, self._lower_bound, self._estimate)}.", "bold")
        blind = f" {units.count(self._blind, 'run')} could not be fully checked." if self._blind else ""
        print_line(self._waste() + blind)
        print_line(_files(tally))

    def _waste(self) -> str:
        if not self._flagged:
            return "No findings."
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self._findings.most_common())
        usd = units.usd(self._wasted_usd, self._waste_lower_bound, self._waste_estimate) if self._wasted_usd else ""
        amounts = report.amounts(usd, self._wasted_seconds, self._wasted_tokens)
        wasted = f" Wasted: {amounts}." if amounts else ""
        return f"Findings in {units.count(self._flagged, 'run')}: {kinds}.{wasted}"


def print_checked(runs: Sequence[RunSummary], tally: Tally, *, in_full: bool) -> None:
    """Print the totals, and then a few runs in full, or else the fixes that many runs share."""
    (overview := Overview(runs)).print_totals(tally)
    ranked = sorted(runs, key=lambda run: (run.needs_attention, bool(run.verdict), _by_waste(run)), reverse=True)
    flagged = [run for run in ranked if run.verdict]
    if is_short := in_full or len(flagged) <= RUNS_IN_FULL:
        for run in flagged:
            print()
            report.print_run(run, with_gaps=False)
    else:
        _print_fixes(flagged)
    print()
    report.print_runs(listed := ranked if in_full else ranked[:WORST_RUNS], with_verdicts=False)
    if not is_short or len(listed) < len(runs):
        more = f"And {units.count(len(runs) - len(listed), 'more run')}. " * (len(listed) < len(runs))
        print_line(f"{more}--all gives each run's file, findings and fixes.")
    report.print_missing_prices(overview.unpriced)


def _print_fixes(runs: Sequence[RunSummary]) -> None:
    found = [(run, finding) for run in runs for finding in run.findings if not finding.minor]
    by_fix = grouped(found, lambda pair: pair[1].fix)
    groups = sorted(by_fix.values(), key=lambda group: weight(*(finding for _, finding in group)), reverse=True)
    said: set[str] = set()
    for place, group in enumerate(groups[:LISTED_FIXES], 1):
        run, worst = max(group, key=lambda pair: weight(pair[1]))
        where = units.count(len({run.run_id for run, _ in group}), "run")
        usd = sum(finding.wasted_usd or 0 for _, finding in group)
        lower_bound = any(run.cost_is_lower_bound for run, _ in group)
        estimate = any(run.cost_is_estimate or finding.estimated for run, finding in group)
        wasted = f", wasting {units.usd(usd, lower_bound, estimate)}" * bool(usd)
        print()
        print_line(f"{report.kind_of(worst)} in {where}{wasted}", "bold", f"{place}. ")
        print_line(worst.summary, lead=f"   In {run.run_id[:SHORT_ID]}: ")
        print_line(prose.unsaid(worst.fix, said) or worst.fix, lead="   Fix: ")


def _files(tally: Tally) -> str:
    left_out = {"other file": tally.skipped_files, "damaged record": tally.damaged}
    skipped = " and ".join(units.count(number, noun) for noun, number in left_out.items() if number)
    unchanged = f" ({tally.unchanged_files:,} unchanged)" if tally.unchanged_files else ""
    return f"Read {units.count(tally.files, 'file')}{unchanged}" + (f"; skipped {skipped}." if skipped else ".")


def _by_waste(run: RunSummary) -> tuple[bool, float, float, int]:
    wrong = not all(finding.is_waste for finding in run.findings)
    return wrong, run.wasted_usd or 0, run.wasted_seconds or 0, run.wasted_tokens or 0
