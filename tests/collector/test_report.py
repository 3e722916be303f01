from spinwatch_collector import report
from spinwatch_queries import lookup
from spinwatch_queries.analysis.pipeline import analyse_runs
from spinwatch_queries.analysis.settings import AnalysisSettings
from spinwatch_queries.span import Span


def test_trace_text_stays_text_and_unknown_is_not_zero(store, capsys):
    name = "[red]\x1b[2J:smile:"
    store.insert("span_rows", [Span(run_id="a", span_id="1", start_ns=1, end_ns=2, kind="llm", agent=name, model=name)])
    analyse_runs(store, ["a"], AnalysisSettings())
    run = lookup.find_run(store, "a")
    for show in (lambda: report.print_run(run), lambda: report.print_runs([run])):
        show()
        printed = capsys.readouterr().out
        assert "[red]\N{REPLACEMENT CHARACTER}[2J:smile:" in printed and "\x1b" not in printed
        assert "unknown" in printed and "$0" not in printed
