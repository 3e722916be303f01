import re

import pytest
from msgspec.structs import replace
from rich.console import Console

from spinwatch_collector.cli import report, terminal
from spinwatch_collector.cli.commands.files import Overview, print_checked
from spinwatch_collector.cli.loading import Tally
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.reads.runs import find_run, latest_runs
from spinwatch_queries.span import Span
from spinwatch_queries.summary import Finding
from tests.collector.cli.test_upkeep_commands import add
from tests.samples import run_id, spiral


def analysed(store, name):
    store.insert("span_rows", [Span(run_id="a", span_id="1", start_ns=1, end_ns=2, kind="llm", agent=name, model=name)])
    analyse_runs(store, ["a"], AnalysisSettings())
    return find_run(store, "a")


def test_trace_text_stays_text_and_unknown_is_not_zero(store, capsys):
    run = analysed(store, "[red]\x1b[2J:smile:")
    for show in (lambda: report.print_run(run), lambda: report.print_runs([run])):
        show()
        printed = capsys.readouterr().out
        assert "[red]\N{REPLACEMENT CHARACTER}[2J:smile:" in printed and "\x1b" not in printed
        assert "unknown" in printed and "$0" not in printed


def test_the_dearest_findings_are_shown_and_those_beyond_control_come_last(store, capsys):
    def finding(turn, fix, usd, **fields):
        place = {"span_ids": [], "first_turn": turn, "last_turn": turn}
        words = {"kind": "cache_reread", "cause": "", "summary": f"Turn {turn}.", "fix": fix, "fingerprint": fix}
        return Finding(**place, **words, wasted_usd=usd, **fields)

    run = analysed(store, "depot")
    run.findings = [finding(1, "Wait.", 99, beyond_control=True), finding(2, "Trim.", 1)]
    run.findings += [finding(turn, "Cache.", turn) for turn in range(3, 8)]
    report.print_run(run)
    assert re.findall(r"Turn (\d)\.", capsys.readouterr().out) == ["5", "6", "7", "2", "1"]


def test_piped_sentences_stay_on_one_unpadded_line(store, capsys):
    run = analysed(store, "first\nsecond")
    run.verdict, run.fix = "Long " * 40 + "verdict.", "Long " * 40 + "fix."
    report.print_run(run)
    report.print_runs([run])
    lines = capsys.readouterr().out.splitlines()
    assert {run.verdict, f"  {run.verdict}", f"Fix: {run.fix}"} <= set(lines)
    assert [line for line in lines if line.endswith(" ") or line.startswith("second")] == []


def test_the_totals_include_wasted_time(store, capsys):
    add(store, spiral())
    analyse_runs(store, [run_id(1)], AnalysisSettings())
    Overview(latest_runs(store, None) * 2).print_totals(Tally())
    assert "Wasted: $0.014, 4.0 s, 4,400 tokens." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cut", "printed"),
    [([0], ["Name" + " " * 22 + "Cost", "a" * 23 + "…    $1"]), ([], ["Name", "a" * 28, "  Cost: $1"])],
)
def test_a_table_fits_a_terminal_by_cutting_a_name_or_by_moving_a_column(capsys, monkeypatch, cut, printed):
    monkeypatch.setattr(terminal, "_console", Console(force_terminal=True, color_system=None, width=30, height=25))
    terminal.print_table(["Name", "Cost"], [["a" * 28, "$1"]], numeric=[1], cut=cut)
    assert capsys.readouterr().out.splitlines() == printed


def test_checking_many_runs_gives_the_total_first_and_each_fix_and_caveat_once(store, capsys):
    add(store, spiral())
    analyse_runs(store, [run_id(1)], AnalysisSettings())
    [run] = latest_runs(store, None)
    runs = [replace(run, run_id=run_id(n), blind_spots=[f"No prompts. Record agent {n % 2}."]) for n in range(30)]
    print_checked(runs, Tally(), in_full=False)
    printed = capsys.readouterr().out
    assert printed.startswith("30 runs, ") and len(printed.splitlines()) < 25
    assert printed.count(run.findings[0].fix) == printed.count("No prompts.") == 1
    print_checked(runs, Tally(), in_full=True)
    printed = capsys.readouterr().out
    assert all(run.run_id in printed for run in runs) and printed.count("No prompts.") == 1
