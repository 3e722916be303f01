"""Runs and findings for a terminal."""

import re
import sys
from collections.abc import Sequence
from datetime import datetime

import msgspec
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from spinwatch_queries import units
from spinwatch_queries.summary import Finding, RunSummary

SHORT_ID = 8
FINDINGS_PER_FIX = 3
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

console = Console(markup=False, emoji=False, highlight=False)


def plain(text: str) -> str:
    """Text from a trace must not move the cursor or recolour the terminal."""
    return _CONTROLS.sub("\N{REPLACEMENT CHARACTER}", text)


def print_json(value: object) -> None:
    sys.stdout.buffer.write(msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def print_runs(runs: Sequence[RunSummary]) -> None:
    """One line per run, and under it the verdict."""
    table = Table(box=None, pad_edge=False, header_style="dim")
    for title in ("Run", "Started", "Agent"):
        table.add_column(title, no_wrap=True, max_width=24)
    for title in ("Calls", "Cost", "Wasted"):
        table.add_column(title, justify="right", no_wrap=True)
    for run in runs:
        wasted = waste(run) if run.findings else ""
        table.add_row(run.run_id[:SHORT_ID], _started(run), _agent(run), f"{run.llm_calls:,}", cost(run), wasted)
    header, *lines = console.render_lines(table, console.options.update(width=200), pad=False)
    for line, verdict in zip([header, *lines], ["", *(run.verdict for run in runs)], strict=True):
        console.print(Text.assemble(*((part.text, part.style or "") for part in line)), soft_wrap=True)
        if verdict:
            _print_indented(verdict, "yellow")


def print_run(run: RunSummary) -> None:
    """The verdict and the fix first, then the totals and each finding."""
    console.print(f"{_agent(run)}  {run.run_id}", style="bold", soft_wrap=True)
    console.print(plain(run.verdict) or "Nothing wasteful was found.", style="yellow" if run.findings else "green")
    if run.fix:
        console.print(f"Fix: {plain(run.fix)}")
    facts = Table.grid(padding=(0, 2))
    facts.add_column(style="dim", no_wrap=True)
    facts.add_column(overflow="fold")
    for name, value in _facts(run).items():
        if value:
            facts.add_row(name, plain(value))
    console.print(Padding(facts, (1, 0, 0, 0), expand=False))
    same_fix: dict[str, list[Finding]] = {}
    for finding in run.findings:
        same_fix.setdefault(finding.fingerprint, []).append(finding)
    for findings in same_fix.values():
        _print_findings(findings)


def cost(run: RunSummary) -> str:
    return ("≥ " if run.cost_is_lower_bound and run.cost_usd is not None else "") + units.usd(run.cost_usd)


def waste(wasteful: RunSummary | Finding) -> str:
    parts = [
        wasteful.wasted_usd and units.usd(wasteful.wasted_usd),
        wasteful.wasted_seconds and units.seconds(wasteful.wasted_seconds),
        wasteful.wasted_tokens and f"{units.tokens(wasteful.wasted_tokens)} tokens",
    ]
    return ", ".join(part for part in parts if isinstance(part, str))


def _facts(run: RunSummary) -> dict[str, str]:
    gaps = [
        *(f"no price for {model}" for model in run.unpriced_models),
        *([f"no usage on {units.count(run.calls_without_usage, 'call')}"] if run.calls_without_usage else []),
    ]
    calls = [units.count(run.llm_calls, "model call"), units.count(run.tool_calls, "tool call")]
    return {
        "Source": run.source,
        "Started": f"{_started(run)}, took {units.seconds((run.end_ns - run.start_ns) / 1e9)}",
        "Models": ", ".join(run.models),
        "Calls": ", ".join(calls + ([units.count(run.failed_calls, "failed attempt")] if run.failed_calls else [])),
        "Tokens": f"{units.tokens(run.input_tokens)} in ({units.tokens(run.cache_read_tokens)} cached), "
        f"{units.tokens(run.output_tokens)} out",
        "Cost": cost(run) + (f" ({'; '.join(gaps)})" if gaps else ""),
        "Wasted": waste(run),
        "Stopped by": run.stopped_by,
        "Not checked": "\n".join(run.blind_spots),
    }


def _print_findings(findings: list[Finding]) -> None:
    first = findings[0]
    title = f"{first.kind} ({first.cause})" if first.cause else first.kind
    console.print(f"\n{plain(title)}" + (f", {len(findings):,} times" if len(findings) > 1 else ""), style="bold")
    for finding in findings[:FINDINGS_PER_FIX]:
        wasted = waste(finding) and f" Wasted: {'about ' if finding.estimated else ''}{waste(finding)}."
        _print_indented(finding.summary + wasted)
    if len(findings) > FINDINGS_PER_FIX:
        _print_indented(f"and {len(findings) - FINDINGS_PER_FIX:,} more (--json lists all)", "dim")
    _print_indented(f"Fix: {first.fix}")


def _print_indented(text: str, style: str = "") -> None:
    console.print(Padding(Text(plain(text), style), (0, 0, 0, 2), expand=False))


def _agent(run: RunSummary) -> str:
    return " ".join(plain(f"{run.agent or 'unnamed'} {run.version}").split())


def _started(run: RunSummary) -> str:
    return f"{datetime.fromtimestamp(run.start_ns / 1e9):%Y-%m-%d %H:%M}"
