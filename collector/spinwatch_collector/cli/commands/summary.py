"""The first screen: store new sessions, and say what was spent and what to change."""

import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from rich.cells import cell_len
from rich.text import Text

from spinwatch.core.vendors.programs import PROGRAMS, named
from spinwatch_collector.cli import terminal
from spinwatch_collector.cli.commands.what_if import find_plan, in_short
from spinwatch_collector.cli.loading import Loading
from spinwatch_collector.cli.options import GivenStore
from spinwatch_collector.cli.terminal import print_line, warn, wrapped
from spinwatch_collector.inputs.privacy import keeps_content
from spinwatch_collector.service.operations import Caller
from spinwatch_collector.service.operations.spend import added_up, breakdown, spend_by
from spinwatch_collector.service.operations.status import store_place
from spinwatch_collector.service.operations.upkeep import catch_up
from spinwatch_collector.service.remote import Remote
from spinwatch_queries import agent_folders, applied, bill, prose, units
from spinwatch_queries.applied import Applied
from spinwatch_queries.errors import UserError
from spinwatch_queries.findings.diagnosis import names
from spinwatch_queries.reads.scope import ReadScope
from spinwatch_queries.what_if import words
from spinwatch_queries.what_if.changes import Result
from spinwatch_queries.what_if.plan import Plan

WAYS_TO_BEGIN = {
    "spinwatch import PATH": "reads sessions or traces that are kept elsewhere",
    "spinwatch wrap -- COMMAND": "records an agent in any language",
    "import spinwatch.auto": "records a Python agent, while `spinwatch up` runs",
    "spinwatch up --demo": "shows example agents in the dashboard",
    "spinwatch --help": "lists the commands",
}
MOST_LINES, WIDEST, CHANGES = 40, 100, 3
# The most rows of a chart and lines of a paragraph. The first pair that fits is used, so charts shrink first.
_SIZES = ((6, 4), (4, 4), (3, 3), (2, 3), (2, 2), (2, 1))
_GUTTER, _LONGEST_BAR = 4, 20
_MARKS = {"≥": "at least", "≈": "about", "≳": "roughly at least"}
_MADE = "You applied this. `spinwatch confirm` says what it saved."

Row = dict[str, Any]  # as `spend_by` gives it


def summary(store: GivenStore) -> None:
    """Say what was spent and what to change. This is the default, and first stores your coding agents' new sessions."""
    with ExitStack() as stack:
        with terminal.waiting("Opening the store"):  # This analyses whatever an interrupted import left.
            call = stack.enter_context(store.connect())
        stored = _store_sessions(call, store.folder)
        with terminal.waiting("Adding up"):
            if isinstance(call, Remote):  # A command that opens the store itself has done this.
                call(catch_up)
            screen = Screen(call)
        if screen.agents:
            plan = find_plan(call, ReadScope())
            screen.print(plan, applied.read(store.folder), stored or "Found no coding agent's sessions to store.")
        else:
            _print_how_to_begin(stored)


def _store_sessions(call: Caller, data_folder: Path) -> str:
    """Store what is new, and say what that was. With no sessions, the answer is empty."""
    host, folder = call(store_place)
    # Sessions are private, so only an `import` that names them may send them to a store that others read.
    if (
        host != socket.gethostname()
        or not os.access(folder, os.W_OK)
        or Path(folder) == data_folder.absolute() / "demo"
    ):
        return (
            "This store is not your own, so your sessions were not added. To keep them on this machine, run "
            f"`spinwatch --data {agent_folders.typed(data_folder)}`."
        )
    try:
        loading = Loading([folder for folders in agent_folders.existing().values() for folder in folders])
    except UserError:  # The folders hold no session yet.
        return ""
    try:
        loading.store(call)
    except KeyboardInterrupt:
        warn("Stopped. What was stored is kept, and `spinwatch` goes on from there.")
        raise
    tally, where = loading.tally, agent_folders.typed(Path(folder))
    if tally.new_spans or tally.updated_spans:
        files = units.count(tally.files - tally.unchanged_files, "new or changed session file")
        said = f"Stored {files}, {'with' if keeps_content() else 'without'} their text, in {where}."
    else:
        said = f"Nothing is new in {units.count(tally.files, 'session file')}. The store is {where}."
    return said + f" Skipped {units.count(tally.damaged, 'damaged record')}." * bool(tally.damaged)


def _print_how_to_begin(stored: str) -> None:
    agents = names([program.name for program in PROGRAMS if program.sessions], most=len(PROGRAMS))
    print_line("No model call is recorded yet.", "bold")
    print_line(
        stored
        or f"Found no sessions under {os.path.expanduser('~')}. "  # noqa: PTH111 (Path.home can raise)
        f"spinwatch looks for those of {agents}, and honours their variables, such as CLAUDE_CONFIG_DIR and CODEX_HOME."
    )
    print("\nUse a coding agent and run `spinwatch` again, or begin another way:")
    for command, what in WAYS_TO_BEGIN.items():
        print_line(what, lead=f"  {command:27}")


class Paragraph(NamedTuple):
    text: str = ""
    style: str = ""
    lead: str = ""


class Bar(NamedTuple):
    name: str
    amount: str
    weight: float = 0  # With none, no bar is drawn.


class Screen:
    """Where nothing cost money, as on a local model, a screen gives its amounts in tokens."""

    def __init__(self, call: Caller) -> None:
        self.agents, self._days, self._projects = (spend_by(call, [key]) for key in ("agent", "day", "project"))
        self._whole, self._width = added_up(self.agents), min(terminal.width(), WIDEST)
        self._is_priced = bool(self._whole["cost_usd"])
        self._breakdown = call(breakdown, priced=self._is_priced)

    def print(self, plan: Plan, made: Sequence[Applied], stored: str) -> None:
        top = [Paragraph(self._headline(), "bold"), Paragraph(in_short(plan), "bold green")]
        advice = [*_changes(plan, made), Paragraph(), *_next_commands(plan, self._whole), Paragraph()]
        for rows, most in _SIZES:
            charts = [Text(), *self._days_and_projects(rows), *self._where_it_went(rows)]
            notes = [Paragraph(note, "dim") for note in (*self._caveats(str([top, charts, advice])), stored)]
            if len(lines := self._wrapped(top, most) + charts + self._wrapped(advice + notes, most)) <= MOST_LINES:
                break
        terminal.print_styled(lines)

    def _wrapped(self, paragraphs: list[Paragraph], most: int) -> list[Text]:
        return [
            Text(line, style) for text, style, lead in paragraphs for line in wrapped(text, lead, self._width, most)
        ]

    def _headline(self) -> str:
        dates = " to ".join(dict.fromkeys([self._days[0]["day"], self._days[-1]["day"]]))
        each = [_agent(row["agent"]) + f" {self._bar(row).amount}" * (len(self.agents) > 1) for row in self.agents]
        spent = self._bar(self._whole).amount + " tokens" * (not self._is_priced)
        return f"Spent {spent} in {units.count(self._whole['runs'], 'run')}, {dates}: {names(each, 2)}."

    def _bar(self, row: Row, name: str = "") -> Bar:
        if self._is_priced:
            cost = units.usd(row["cost_usd"], row["cost_is_lower_bound"], row["cost_is_estimate"])
            return Bar(name, cost, row["cost_usd"] or 0)
        tokens = units.total([row["input_tokens"], row["output_tokens"]])
        return Bar(name, units.tokens(tokens), tokens or 0)

    def _days_and_projects(self, most: int) -> list[Text]:
        half = (self._width - _GUTTER) // 2
        days = _chart("Latest days", self._bars(self._days[::-1], "day", most), half)
        projects = _chart("Projects", self._bars(self._projects, "project", most), half)
        return [_padded(left, half + _GUTTER) + right for left, right in zip_longest(days, projects, fillvalue=Text())]

    def _bars(self, rows: list[Row], key: str, most: int) -> list[Bar]:
        """The rows that do not fit share the last line, so that a chart adds up to the total."""
        listed = rows if len(rows) <= most else rows[: most - 1]
        labels = units.short_paths([row[key] for row in listed])
        bars = [self._bar(row, label or "(none)") for row, label in zip(listed, labels, strict=True)]
        if rest := rows[len(listed) :]:
            bars.append(Bar(f"{len(rest):,} {'earlier' if key == 'day' else 'more'}", self._bar(added_up(rest)).amount))
        return bars

    def _where_it_went(self, most: int) -> list[Text]:
        parts, tools, listed = self._breakdown.parts, self._breakdown.tools, min(most - 1, 4)
        shares, asides = bill.shares(parts), {"head": " (instructions, tools)"}
        if tools:
            asides["tool_result"] = f" ({', '.join(tools[:2])}{', …' * (len(tools) > 2)})"
        bars = [
            Bar(bill.TITLES[line.part] + asides.get(line.part, ""), f"{share:.0%}", share)
            for line, share in zip(parts[:listed], shares, strict=False)
        ]
        if (rest := sum(shares[listed:])) >= 0.005:
            bars.append(Bar("The rest", f"{rest:.0%}"))
        return [Text(), *_chart("Where it went", bars, self._width)] if any(shares) else []

    def _caveats(self, shown: str) -> Iterator[str]:
        if self._is_priced:
            marks = ", ".join(f"{mark} means {meaning}" for mark, meaning in _MARKS.items() if mark in shown)
            yield "Costs are at API rates, whatever a subscription charges." + f" {marks}." * bool(marks)
        if models := self._breakdown.unpriced_models:
            yield f"No price is known for {names(models, 2)}: see `spinwatch reprice`."


def _agent(name: str) -> str:
    program = named(name)
    return program.name if program and program.id == name and not program.owns_code else name or "unnamed"


def _chart(title: str, bars: Sequence[Bar], width: int) -> list[Text]:
    amounts, heaviest = max(cell_len(bar.amount) for bar in bars), max(bar.weight for bar in bars)
    labels = [terminal.cell(bar.name, max(10, width - amounts - 8)) for bar in bars]
    widest = max(map(cell_len, labels))
    room, lines = min(width - widest - amounts - 3, _LONGEST_BAR), [Text(title, "bold")]
    for label, bar in zip(labels, bars, strict=True):
        drawn = "■" * round(room * bar.weight / heaviest) if heaviest else ""
        lines.append(Text.assemble(_padded(Text(label), widest), f"  {bar.amount:>{amounts}} ", (drawn, "cyan")))
    return lines


def _padded(text: Text, width: int) -> Text:
    return Text.assemble(text, " " * (width - text.cell_len))


def _changes(plan: Plan, made: Sequence[Applied]) -> Iterator[Paragraph]:
    if ranked := plan.ranked():
        some = f" ({CHANGES} of {len(ranked):,})" if len(ranked) > CHANGES else ""
        yield from (Paragraph(), Paragraph(f"What to change{some}, and what each would save alone", "bold"))
    for place, advice in enumerate(ranked[:CHANGES], 1):
        result = advice.result
        yield Paragraph(
            f"{words.title(result.changes)} in {_agent(advice.agent)}: {_saving(result)}", lead=f"{place}. "
        )
        is_made = any(entry.covers(advice.agent, result.changes) for entry in made)
        yield Paragraph(_MADE if is_made else "".join(prose.sentences(advice.how)[:1]), "cyan", "   ")


def _saving(result: Result) -> str:
    if result.saving_usd and result.saving_low_usd:
        return f"{units.mark(estimate=True)} {words.between(result.saving_low_usd, result.saving_usd)}"
    return words.effect(result).removeprefix("This would save ").removesuffix(".")


def _next_commands(plan: Plan, whole: Row) -> Iterator[Paragraph]:
    advice = plan.ranked()
    wasted = units.usd(whole["wasted_usd"], whole["cost_is_lower_bound"], estimate=True)
    commands = {
        "apply": "edits the settings, after a diff and a yes" * any(one.settings for one in advice),
        "what-if": "gives every change, with its risk" * bool(advice),
        "runs --sort waste": f"shows which runs wasted {wasted}" if whole["wasted_usd"] else "lists the runs",
    }
    for place, (command, what) in enumerate(pair for pair in commands.items() if pair[1]):
        yield Paragraph(what, lead=f"{'' if place else 'Next':6}spinwatch {command:19}")
