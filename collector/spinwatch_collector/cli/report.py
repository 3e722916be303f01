"""Print runs, with their verdicts, findings and bills."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from spinwatch_collector.cli.terminal import SHORT_ID, cell, print_line, print_table, room, when
from spinwatch_queries import bill, missing_prices, prose, units
from spinwatch_queries.grouping import grouped
from spinwatch_queries.summary import ONLY_MINOR, Finding, RunSummary, by_fix, weight

FINDINGS_PER_FIX, MOST_NOTES, BILL_LINES = 3, 6, 12
MAX_AGENT_CHARS, MAX_ABOUT_CHARS = 24, 48
WIDE = 110  # columns
_SPARKS = "▁▂▃▄▅▆▇█"
_SPARK_WIDTH = 60


def print_runs(runs: Sequence[RunSummary], *, with_verdicts: bool = True) -> None:
    """Print a line for each run, and under it the verdict. What could not be checked is in footnotes."""
    gaps = Footnotes(runs)
    headers = ["Run", "Started", "Agent", "Calls", "Cost", "Wasted", "Not checked" * any(map(gaps.marks, runs))]
    abouts = [cell(units.about(run.title, run.project), MAX_ABOUT_CHARS) for run in runs]
    headers.append("About" * any(abouts))
    rows = [[*_row(run), gaps.marks(run), about] for run, about in zip(runs, abouts, strict=True)]
    notes = [f"{_incomplete(run)} {run.verdict * with_verdicts}".strip() for run in runs]
    print_table(headers, rows, numeric=[3, 4, 5], notes=notes, cut=[7] * (room() >= WIDE))
    gaps.print()


def print_verdict(run: RunSummary, *, with_gaps: bool = True) -> None:
    if run.findings and not run.verdict:
        print_line(ONLY_MINOR)
    elif run.blind_spots and not run.verdict:
        print_line("Nothing wasteful was found in what could be checked.")
    else:
        print_line(run.verdict or "Nothing wasteful was found.", "yellow" if run.verdict else "green")
    if run.dropped_spans:
        print_line(_incomplete(run), "yellow")
    if run.fix:
        print_line(run.fix, lead="Fix: ")
    if with_gaps and run.blind_spots:
        print_line(prose.joined(run.blind_spots), "dim", "Not checked: ")


def print_run(run: RunSummary, *, with_gaps: bool = True) -> None:
    """Print the verdict and the fix, then the totals and each finding."""
    print_line(f"{_agent(run)}  {run.run_id}", "bold")
    print_verdict(run, with_gaps=with_gaps)
    print()
    facts = [(name, value) for name, value in _facts(run).items() if value]
    longest = max(len(name) for name, _ in facts)
    for name, value in facts:
        print_line(value, lead=name.ljust(longest + 2))
    said = set(prose.sentences(run.fix))
    for findings in by_fix(run.findings):
        _print_findings(run, findings)
        if fix := prose.unsaid(findings[0].fix, said):
            print_line(fix, lead="  Fix: ")


def print_missing_prices(models: Iterable[str], file: str = missing_prices.FILE) -> None:
    if lines := missing_prices.lines_to_add(models):
        print()
        print_line(f"Some models have no price. {missing_prices.STEP.replace(missing_prices.FILE, file)}")
        print(f"\n{lines}\n")


def kind_of(finding: Finding) -> str:
    return f"{finding.kind} ({finding.cause})" if finding.cause else finding.kind


def amounts(usd: str, seconds: float | None, tokens: int | None) -> str:
    parts = [usd, seconds and units.seconds(seconds), tokens and f"{units.tokens(tokens)} tokens"]
    return ", ".join(part for part in parts if part and isinstance(part, str))


def _incomplete(run: RunSummary) -> str:
    return f"Incomplete: at least {units.count(run.dropped_spans, 'span')} never arrived." if run.dropped_spans else ""


def _waste(run: RunSummary, *finding: Finding) -> str:
    wasteful = finding[0] if finding else run
    return amounts(run.waste_in_usd(*finding), wasteful.wasted_seconds, wasteful.wasted_tokens)


def _row(run: RunSummary) -> list[str]:
    agent = cell(_agent(run) if room() >= WIDE else run.agent or "unnamed", MAX_AGENT_CHARS)
    wasted = _waste(run).partition(", ")[0] if run.findings else ""
    return [run.run_id[:SHORT_ID], when(run.start_ns), agent, f"{run.llm_calls:,}", units.cost(run), wasted]


def _facts(run: RunSummary) -> dict[str, str]:
    calls = [units.count(run.llm_calls, "model call"), units.count(run.tool_calls, "tool call")]
    return {
        "Title": run.title,
        "Project": run.project,
        "Source": run.source,
        "Started": f"{when(run.start_ns)}, took {units.seconds((run.end_ns - run.start_ns) / 1e9)}",
        "Models": ", ".join(run.models),
        "Calls": ", ".join(calls + ([units.count(run.failed_calls, "failed attempt")] if run.failed_calls else [])),
        "Tokens": f"{units.tokens(run.input_tokens)} in ({units.tokens(run.cache_read_tokens)} cached), "
        f"{'≥ ' * (run.is_uncounted and run.output_tokens is not None)}{units.tokens(run.output_tokens)} out",
        "Cost": units.cost(run) + (f" ({run.cost_note})" if run.cost_note else ""),
        "Wasted": _waste(run),
        "Stopped by": run.stopped_by,
        "Outcome": run.outcome,
        "User": run.user_id,
        "Tags": ", ".join(run.tags),
    }


def _print_findings(run: RunSummary, findings: list[Finding]) -> None:
    print()
    print_line(kind_of(findings[0]) + (f", {len(findings):,} times" if len(findings) > 1 else ""), "bold")
    largest = sorted(findings, key=weight, reverse=True)[:FINDINGS_PER_FIX]
    for finding in sorted(largest, key=lambda finding: finding.first_turn):
        about = "about " * (finding.estimated and not finding.wasted_usd)  # Dollars have a mark of their own.
        wasted = _waste(run, finding) and f" Wasted: {about}{_waste(run, finding)}."
        print_line(finding.summary + wasted, lead="  ")
    if len(findings) > FINDINGS_PER_FIX:
        print_line(f"and {len(findings) - FINDINGS_PER_FIX:,} more (--json lists all)", "dim", "  ")


def _agent(run: RunSummary) -> str:
    return f"{run.agent or 'unnamed'} {run.version}".strip()


class Footnotes:
    """Footnotes say what could not be checked. Each sentence is said once, beside others about the same runs."""

    def __init__(self, runs: Iterable[RunSummary]) -> None:
        concerned = defaultdict(set)
        for run in runs:
            for sentence in prose.sentences(" ".join(run.blind_spots)):
                concerned[sentence].add(id(run))
        notes = grouped(concerned, lambda sentence: frozenset(concerned[sentence]))
        self._notes = sorted(notes.items(), key=lambda note: len(note[0]), reverse=True)

    def marks(self, run: RunSummary) -> str:
        numbers = [number for number, (own, _) in enumerate(self._notes, 1) if id(run) in own]
        listed = dict.fromkeys(str(number) if number <= MOST_NOTES else "…" for number in numbers)
        return f"[{','.join(listed)}]" if listed else ""

    def print(self) -> None:
        for number, (own, sentences) in enumerate(self._notes[:MOST_NOTES], 1):
            print_line(f"In {units.count(len(own), 'run')}: {' '.join(sentences)}", "dim", f"[{number}] ")
        if len(self._notes) > MOST_NOTES:
            print_line("A run's own report lists the others.", "dim", "[…] ")


def print_bill(run: RunSummary, context: Sequence[Sequence[int]]) -> None:
    if not run.bill:
        return
    print()
    _print_split(run)
    _print_growth([sum(sizes) for sizes in context])
    if run.dearest:
        print()
        print_line("Dearest to carry", "bold")
    for item in run.dearest:
        usd = units.usd(item.usd, estimate=True) if item.usd else ""
        amount = amounts(usd, item.seconds, None) or f"{units.tokens(item.tokens)} tokens"
        carried = f"was carried for {units.count(item.turns, 'turn')}"
        print_line(f"The {bill.describe(item)} on turn {item.turn:,} {carried}: {amount}.", lead="  ")


def _print_split(run: RunSummary) -> None:
    folded = bill.folded(run.bill, BILL_LINES)
    lines = [line for _, line in folded]
    columns = {"The bill": [name for name, _ in folded], "Tokens": [units.tokens(line.tokens) for line in lines]}
    if any(line.seconds for line in lines):
        columns["Time"] = [units.seconds(line.seconds) for line in lines]
    if run.cost_usd:
        partial = run.cost_is_lower_bound
        columns["Cost"] = [units.usd(line.usd, line.is_lower_bound(partial), line.estimated) for line in lines]
    columns["Share"] = [f"{share:.0%}" for share in bill.shares(lines)]
    print_table(list(columns), list(zip(*columns.values(), strict=True)), numeric=range(1, len(columns)))
    notes = ["Tokens count once for each call that carried them. The split of the input is estimated."]
    if any(line.part == "head" for line in lines):
        notes.append(f"The fixed head is the unrecorded start of every prompt, {bill.HEAD_HOLDS}.")
    print_line(" ".join(notes), "dim")


def _print_growth(sizes: list[int]) -> None:
    known = [size for size in sizes if size]
    if len(known) < 2:
        return
    step, peak = -(-len(sizes) // _SPARK_WIDTH), max(known)
    tallest = [max(sizes[start : start + step]) for start in range(0, len(sizes), step)]
    sparks = "".join(_SPARKS[(size * len(_SPARKS) - 1) // peak] if size else " " for size in tallest)
    ends = f"{units.tokens(known[0])} tokens at first, {units.tokens(known[-1])} at last"
    print()
    print_line(f"Context by turn: {ends}, at most {units.tokens(peak)} on turn {sizes.index(peak) + 1:,}", "bold")
    print(f"  {sparks}")
